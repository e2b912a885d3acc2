import { effect, signal } from "@preact/signals";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Outbox } from "../chat/outbox";
import { Drafts } from "../presets/drafts";
import { Undos } from "../presets/undos";
import { type Keep, keeper } from "./kept";
import { type Comm, Link } from "./link";
import { keepSaved, type Manager } from "./saved";
import { reportShown } from "./shown";
import { Stream } from "./stream";

/** What the views of one widget share. */
export function makePanel(comm: Comm & { widget_manager?: Manager }) {
  const link = new Link(comm);
  // A session that saves nothing has no scope, and leaves nothing in the browser's storage either.
  const keep: Keep = comm.get("scope")
    ? keeper(String(comm.get("scope")))
    : (_name, initial) => signal(initial);
  const stream = new Stream(() => link.request("resend"));
  comm.on("msg:custom", (message) => message.type === "delta" && stream.receive(message));
  if (link.get("live")) stream.askForAll();
  const drafts = new Drafts(() => link.get("presets"), keep);
  effect(() => drafts.takeGiven(link.get("id")));
  effect(() => drafts.takeSpeed());
  reportShown(link, drafts);
  keepSaved(link, comm.widget_manager);
  return {
    link,
    stream,
    drafts,
    undos: new Undos(link, drafts, keep),
    outbox: new Outbox(link, keep),
    /** The corrections that are being typed, by conversation. */
    summaries: keep<Record<string, string | undefined>>("summaries", {}),
    edit: keep<{ turn: string; text: string } | null>("edit", null),
  };
}

export type Panel = ReturnType<typeof makePanel>;
export const PanelContext = createContext<Panel | null>(null);
export const usePanel = () => useContext(PanelContext) as Panel;
