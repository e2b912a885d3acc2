import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Outbox } from "../chat/outbox";
import { Drafts } from "../presets/drafts";
import { keeper } from "./kept";
import { type Comm, Link } from "./link";
import { Stream } from "./stream";

/** What the views of one widget share. */
export function makePanel(comm: Comm) {
  const link = new Link(comm);
  const keep = keeper(String(comm.get("scope")));
  const stream = new Stream(() => link.request("resend"));
  comm.on("msg:custom", (message) => message.type === "delta" && stream.receive(message));
  if (link.get("live")) stream.askForAll();
  return {
    link,
    stream,
    drafts: new Drafts(() => link.get("presets"), keep),
    outbox: new Outbox(link, keep),
    summary: keep<string | null>("summary", null),
    edit: keep<{ turn: string; text: string } | null>("edit", null),
  };
}

export type Panel = ReturnType<typeof makePanel>;
export const PanelContext = createContext<Panel | null>(null);
export const usePanel = () => useContext(PanelContext) as Panel;
