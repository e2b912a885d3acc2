import { type Signal, signal } from "@preact/signals";
import type { Keep } from "../kernel/kept";
import type { Link } from "../kernel/link";
import { handOver, type Pending } from "./attaching";

export interface QueuedMessage {
  text: string;
  attached: Pending[];
  /** The transcript shows it now, so the outbox need not. */
  started: boolean;
}

/** The message box's text, and the messages that were sent from it and are not recorded yet. */
export class Outbox {
  readonly text: Signal<string>;
  readonly attached = signal<Pending[]>([]);
  readonly queue = signal<QueuedMessage[]>([]);

  constructor(
    private readonly link: Pick<Link, "act">,
    keep: Keep,
  ) {
    this.text = keep("message", "");
  }

  attach(more: Pending[]) {
    const isNew = ({ name, file }: Pending) =>
      !this.attached.value.some((had) => had.name === name && had.file === file);
    this.attached.value = [...this.attached.value, ...more.filter(isNew)];
  }

  attachFiles(files: ArrayLike<File>) {
    this.attach(Array.from(files, (file) => ({ name: file.name, file })));
  }

  detach(pending: Pending) {
    this.attached.value = this.attached.value.filter((other) => other !== pending);
  }

  /** Only a transcription needs no words. */
  canSend(wordless = false) {
    return Boolean(this.text.value.trim()) || (wordless && this.attached.value.length > 0);
  }

  send(wordless = false) {
    if (!this.canSend(wordless)) return;
    const [text, attached] = [this.text.value, this.attached.value];
    this.text.value = "";
    this.attached.value = [];
    this.queue.value = [...this.queue.value, { text, attached, started: false }];
    if (this.queue.value.length === 1) void this.deliver();
  }

  /** The reply to `question` has begun. */
  started(question: string) {
    const [first, ...others] = this.queue.peek();
    if (first?.text === question && !first.started)
      this.queue.value = [{ ...first, started: true }, ...others];
  }

  private async deliver() {
    for (let first = this.queue.value[0]; first; first = this.queue.value[0]) {
      const more = first.attached.length ? { attached: await handOver(this.link, first.attached) } : null;
      const outcome =
        more && !more.attached
          ? undefined
          : await this.link.act<{ recorded: boolean; whole: boolean }>("send", { text: first.text, ...more });
      this.queue.value = this.queue.value.slice(outcome?.recorded ? 1 : 0);
      // What was queued behind a reply that failed or was stopped may no longer be what the user wants.
      if (!outcome?.whole) this.takeBack();
    }
  }

  private takeBack() {
    const texts = [...this.queue.value.map((message) => message.text), this.text.value];
    for (const message of this.queue.value) this.attach(message.attached);
    this.queue.value = [];
    this.text.value = texts.filter(Boolean).join("\n\n");
  }
}
