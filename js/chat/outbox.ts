import { type Signal, signal } from "@preact/signals";
import type { Keep } from "../kernel/kept";
import type { Link } from "../kernel/link";

export interface Letter {
  text: string;
  /** The transcript shows it now, so the outbox need not. */
  started: boolean;
}

/** The message box's text, and the messages that were sent from it and are not recorded yet. */
export class Outbox {
  readonly text: Signal<string>;
  readonly letters = signal<Letter[]>([]);

  constructor(
    private readonly link: Pick<Link, "act">,
    keep: Keep,
  ) {
    this.text = keep("message", "");
  }

  send() {
    const text = this.text.value;
    if (!text.trim()) return;
    this.text.value = "";
    this.letters.value = [...this.letters.value, { text, started: false }];
    if (this.letters.value.length === 1) void this.deliver();
  }

  /** The reply to `question` has begun. */
  started(question: string) {
    const [first, ...others] = this.letters.peek();
    if (first?.text === question && !first.started)
      this.letters.value = [{ ...first, started: true }, ...others];
  }

  private async deliver() {
    for (let first = this.letters.value[0]; first; first = this.letters.value[0]) {
      const outcome = await this.link.act<{ recorded: boolean; whole: boolean }>("send", {
        text: first.text,
      });
      this.letters.value = this.letters.value.slice(outcome?.recorded ? 1 : 0);
      // What was queued behind a reply that failed or was stopped may no longer be what the user wants.
      if (!outcome?.whole) this.takeBack();
    }
  }

  private takeBack() {
    const texts = [...this.letters.value.map((letter) => letter.text), this.text.value];
    this.letters.value = [];
    this.text.value = texts.filter(Boolean).join("\n\n");
  }
}
