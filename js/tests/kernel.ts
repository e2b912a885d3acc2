import { keeper } from "../kernel/kept";
import { Link } from "../kernel/link";
import type { Message } from "../types";

/** A stand-in for the widget's model, and the kernel's side of it. */
export function connected() {
  const traits: Record<string, unknown> = { status: { text: "", failed: false, work: null } };
  const listeners: [string, (message: Message) => void][] = [];
  const sent: { id: string; action: string; details: object }[] = [];
  const emit = (event: string, message?: object) => {
    for (const [name, listener] of listeners) if (name === event) listener(message as Message);
  };
  let goIdle = () => {};
  const link = new Link({
    get: (name) => traits[name],
    on: (event, listener) => listeners.push([event, listener]),
    send(content, { iopub }) {
      sent.push(content as (typeof sent)[number]);
      goIdle = () => iopub.status({ content: { execution_state: "idle" } });
    },
  });
  return {
    link,
    sent,
    goIdle: () => goIdle(),
    set(name: string, value: unknown) {
      traits[name] = value;
      emit(`change:${name}`);
    },
    /** Answers the latest request, and lets what awaits that run. */
    async answer(message: object) {
      emit("msg:custom", { type: "done", id: sent.at(-1)?.id, ...message });
      await new Promise(setImmediate);
    },
  };
}

/** Makers of kept signals that share one storage, as a page does before and after a refresh. */
export function tab() {
  const items = new Map<string, string>();
  const storage = { getItem: (key: string) => items.get(key), setItem: items.set.bind(items) };
  return (scope = "test") => keeper(scope, () => storage as unknown as Storage);
}
