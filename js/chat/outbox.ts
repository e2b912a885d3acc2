import type { Signal } from "@preact/signals";
import type { Keep } from "../kernel/kept";
import type { Link } from "../kernel/link";
import { type Pending, upload } from "./attaching";

export interface QueuedMessage {
  key: string;
  panel?: string;
  text: string;
  attached: Pending[];
  /** The transcript shows it now, so the outbox need not. */
  started: boolean;
}

// Each panel has its own copy of this file. The page keeps the files, for the panel after a restart.
const page = globalThis as { lemonWidgetsFiles?: Map<string, File> };
page.lemonWidgetsFiles ??= new Map();
const files = page.lemonWidgetsFiles;

const newKey = () => Math.random().toString(36).slice(2);

/** The message box's text and files, and the messages that were sent from it and are not recorded yet. */
export class Outbox {
  readonly text: Signal<string>;
  readonly attached: Signal<Pending[]>;
  readonly queue: Signal<QueuedMessage[]>;
  private uploads: Promise<unknown> | undefined;
  private hasResumed = false;

  constructor(
    private readonly link: Link,
    keep: Keep,
  ) {
    this.text = keep("message", "");
    this.attached = keep<Pending[]>("attached", []);
    this.queue = keep<QueuedMessage[]>("queue", []);
  }

  /** After a reload, messages go on their way. After a restart they return to the box, and files are sent again. */
  async resume() {
    if (this.hasResumed) return;
    this.hasResumed = true;
    const id = this.link.get("id");
    if (this.queue.value.every((message) => message.panel === id)) void this.deliver();
    else {
      const [first] = this.queue.value;
      // Alone in the box, an unanswered question is sent in place of itself. Joined to more, it would be doubled.
      const isJoined = this.queue.value.length > 1 || this.canSend;
      if (first?.started && isJoined && (await this.wasKept(first)))
        this.queue.value = this.queue.value.slice(1);
      this.takeBack();
    }
    const absent = this.attached.value.filter((pending) => pending.panel !== id);
    const lost = absent.filter(({ key }) => !files.has(key)).map(({ name }) => name);
    this.attachFiles(absent.flatMap(({ key }) => files.get(key) ?? []));
    for (const pending of absent) this.detach(pending);
    if (lost.length) this.link.say(`Attach ${lost.join(", ")} again: the page no longer has it.`, true);
  }

  attachFiles(more: ArrayLike<File>) {
    for (const file of Array.from(more)) {
      const pending = { name: file.name, key: newKey() };
      files.set(pending.key, file);
      this.attached.value = [...this.attached.value, pending];
      this.uploads = Promise.resolve(this.uploads).then(() => this.handOver(pending, file));
    }
  }

  detach({ key }: Pending) {
    this.attached.value = this.attached.value.filter((other) => other.key !== key);
    files.delete(key);
    this.uploads = Promise.resolve(this.uploads).then(() =>
      this.link.request("discard", { key }).catch(console.debug),
    );
  }

  get canSend() {
    return Boolean(this.text.value.trim()) || this.attached.value.length > 0;
  }

  send() {
    if (!this.canSend) return;
    const [text, attached] = [this.text.value, this.attached.value];
    this.text.value = "";
    this.attached.value = [];
    const message = { key: newKey(), panel: this.link.get("id"), text, attached, started: false };
    this.queue.value = [...this.queue.value, message];
    if (this.queue.value.length === 1) void this.deliver();
    else if (this.link.dead.value) this.takeBack(1);
  }

  /** The reply to `question` has begun. */
  started(question: string) {
    const [first, ...others] = this.queue.peek();
    if (first?.text.trim() === question.trim() && !first.started)
      this.queue.value = [{ ...first, started: true }, ...others];
  }

  private async wasKept({ text }: QueuedMessage) {
    return (await this.link.request<{ kept: boolean }>("was_kept", { text }).catch(() => null))?.kept;
  }

  private async handOver(pending: Pending, file: File) {
    try {
      await upload(this.link, pending.key, file);
      const panel = this.link.get("id");
      this.attached.value = this.attached.value.map((each) =>
        each.key === pending.key ? { ...each, panel } : each,
      );
    } catch (error) {
      if (!this.link.dead.value) this.detach(pending);
      this.link.say((error as Error).message, true);
    }
  }

  private async deliver() {
    for (let first = this.queue.value[0]; first; first = this.queue.value[0]) {
      const { key, text, attached } = first;
      const had = attached.filter((pending) => files.has(pending.key));
      if (had.length) await this.uploads;
      // A file that was refused meanwhile has been said so, and the message is not sent without it.
      const outcome = had.every((pending) => files.has(pending.key))
        ? await this.link.act<{ recorded: boolean; whole: boolean }>("send", { key, text, attached })
        : undefined;
      // Only the next kernel can tell whether the message that was being answered is in the conversation.
      if (this.link.dead.value && this.queue.value[0]?.started) return this.takeBack(1);
      for (const pending of outcome?.recorded ? attached : []) files.delete(pending.key);
      const kept = attached.filter((pending) => files.has(pending.key) || !had.includes(pending));
      const [, ...others] = this.queue.value;
      this.queue.value = outcome?.recorded ? others : [{ ...first, attached: kept }, ...others];
      // What was queued behind a reply that failed or was stopped may no longer be what the user wants.
      if (!outcome?.whole) this.takeBack();
    }
  }

  private takeBack(from = 0) {
    const queue = this.queue.value.slice(from);
    this.queue.value = this.queue.value.slice(0, from);
    this.attached.value = [...queue.flatMap((message) => message.attached), ...this.attached.value];
    this.text.value = [...queue.map((message) => message.text), this.text.value].filter(Boolean).join("\n\n");
  }
}
