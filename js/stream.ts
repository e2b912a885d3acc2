import type { ChatMessage, Send } from "./types";

/** The reply in progress. It belongs to the model, so a view that opens late has all of it. */
export class Stream extends EventTarget {
  key = "";
  text = "";
  reasoning = "";
  private last = Number.NaN;
  private askedAt = Number.NEGATIVE_INFINITY;

  constructor(private send: Send) {
    super();
  }

  receive(delta: Extract<ChatMessage, { type: "delta" }>) {
    if (delta.key) Object.assign(this, { key: delta.key, text: "", reasoning: "" });
    else if (delta.n !== this.last + 1) return this.askForAll();
    this.last = delta.n;
    this.text += delta.text;
    this.reasoning += delta.reasoning;
    this.dispatchEvent(new Event("change"));
  }

  /** After a page refresh or a lost message. */
  askForAll() {
    if (performance.now() - this.askedAt < 1000) return;
    this.askedAt = performance.now();
    this.send({ type: "snapshot" });
  }
}
