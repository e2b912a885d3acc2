import { signal } from "@preact/signals";
import type { Delta } from "../types";

/** The message that is arriving. It belongs to the model, so a view that opens late has all of it. */
export class Stream {
  readonly arrived = signal({ key: "", text: "", reasoning: "" });
  private last = Number.NaN;
  private asking = false;

  constructor(private readonly askKernel: () => Promise<unknown>) {}

  receive({ n, key, text, reasoning }: Delta) {
    if (!key && n !== this.last + 1) return this.askForAll();
    const before = key ? { key, text: "", reasoning: "" } : this.arrived.value;
    this.last = n;
    this.arrived.value = { ...before, text: before.text + text, reasoning: before.reasoning + reasoning };
  }

  /** After a page refresh or a lost message. */
  askForAll() {
    if (this.asking) return;
    this.asking = true;
    const done = () => {
      this.asking = false;
    };
    this.askKernel().then(done, done);
  }
}
