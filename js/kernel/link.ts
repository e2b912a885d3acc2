import { computed, type Signal, signal } from "@preact/signals";
import type { Message, State } from "../types";

interface KernelStatus {
  content: { execution_state: string };
}

/** The part of anywidget's model that is used. */
export interface Comm {
  get(name: string): unknown;
  on(event: string, listener: (message: Message) => void): void;
  send(content: unknown, callbacks: { iopub: { status(message: KernelStatus): void } }): void;
}

export interface Notice {
  text: string;
  failed: boolean;
  button?: { label: string; press: () => unknown };
}

/** What an action says of itself. What is `evident` on the screen is said only at the foot, for screen readers. */
interface Outcome {
  said?: string;
  failed?: boolean;
  evident?: boolean;
}

const LATE_MS = 500;
const QUEUED = "Waiting for the work in hand to finish.";
export const GONE = "This panel's kernel has stopped. Run its cell again; what you typed is kept.";

/** The way to the kernel: state comes as traits, and each action is a request with one answer. */
export class Link {
  /** The latest outcome, from the session or from an action of this panel. */
  readonly notice = signal<Notice>({ text: "", failed: false });
  readonly dead = signal(false);
  /** The control of the last action, beside which its outcome is told until the user moves on. */
  readonly control = signal<HTMLElement | null>(null);
  /** The control that was last pressed, typed in or given the focus. */
  touched: HTMLElement | null = null;
  /** Requests that the kernel has not picked up. Most kernels hold them while a cell runs. */
  private readonly overdue = signal<{ id: string; action: string }[]>([]);
  readonly held = computed(() => this.overdue.value.map((request) => request.action));
  private decisions = 0;
  private readonly traits = new Map<string, Signal<unknown>>();
  private readonly timers = new Map<string, ReturnType<typeof setTimeout>>();
  private readonly open = new Map<string, (answer: Extract<Message, { type: "done" }>) => void>();

  constructor(private readonly comm: Comm) {
    comm.on("msg:custom", (message) => {
      this.dead.value = false; // a lost receipt can make a living kernel seem dead
      this.receive(message);
    });
    let said = "";
    const follow = () => {
      const { text, failed, stamp } = this.get("status");
      // What this panel last said is out of date once the session has said something or has moved on.
      const now = JSON.stringify([text, stamp]);
      if (now !== said) this.notice.value = { text, failed };
      said = now;
    };
    follow();
    comm.on("change:status", follow);
  }

  /** A trait's value. A component that reads it is drawn again when it changes. */
  get<Name extends keyof State>(name: Name): State[Name] {
    let trait = this.traits.get(name);
    if (!trait) {
      const made = signal(this.comm.get(name));
      this.comm.on(`change:${name}`, () => {
        made.value = this.comm.get(name);
      });
      this.traits.set(name, made);
      trait = made;
    }
    return (trait.value ?? undefined) as State[Name];
  }

  /** Rejects with the kernel's sentence about what went wrong. */
  request<Result>(action: string, details: object = {}): Promise<Result> {
    if (this.dead.peek()) return Promise.reject(new Error(GONE));
    // Every page that shows this widget hears every answer, so a counter would not do.
    const id = Math.random().toString(36).slice(2);
    const late = () => {
      this.overdue.value = [...this.overdue.value, { id, action }];
    };
    this.timers.set(id, setTimeout(late, LATE_MS));
    return new Promise((resolve, reject) => {
      this.open.set(id, ({ result, error, stopped }) =>
        error ? reject(Object.assign(new Error(error), { stopped })) : resolve(result as Result),
      );
      // A new kernel drops a message for an old widget without a word, and then says that it is idle.
      const status = ({ content }: KernelStatus) => {
        if (content.execution_state === "idle" && this.timers.has(id)) this.die();
      };
      try {
        this.comm.send({ id, action, details }, { iopub: { status } });
      } catch {
        this.die(); // the kernel was shut down
      }
    });
  }

  /** A request whose outcome goes to the status line. It gives `undefined` if it failed. */
  async act<Result extends object = object>(action: string, details: object = {}) {
    const control = this.touched;
    this.say("");
    try {
      const result = await this.request<Result & Outcome>(action, details);
      if (result.said) this.say(result.said, result.failed, control);
      if (result.evident) this.dismiss();
      return result as Result;
    } catch (error) {
      this.say((error as Error).message, !(error as { stopped?: boolean }).stopped, control);
      return undefined;
    }
  }

  /** Answers a tool's question, unless a later answer or Stop overtakes it while a cell holds it up. */
  async approve(approval: string, answer: string) {
    const decision = ++this.decisions;
    // A message cannot be taken back, so the answer is sent only once the kernel is seen to be listening.
    if ((await this.act("ping")) && decision === this.decisions)
      await this.act("approve", { approval, answer });
  }

  stop() {
    this.decisions += 1;
    return this.act("stop");
  }

  /** Tells something beside a control. One that has gone has handed the focus on, and so the message too. */
  say(text: string, failed = false, control = this.touched) {
    this.notice.value = { text, failed };
    this.control.value = control?.isConnected ? control : this.touched;
  }

  /** Says something that the user can answer with a button. */
  offer(text: string, label: string, press: () => unknown) {
    this.say(text);
    this.notice.value = { text, failed: false, button: { label, press } };
  }

  /** The message goes back to the foot of the view. */
  dismiss() {
    this.control.value = null;
  }

  die() {
    this.dead.value = true;
    for (const id of [...this.open.keys()]) this.receive({ type: "done", id, error: GONE });
  }

  private receive(message: Message) {
    if (message.type === "delta" || !this.open.has(message.id)) return;
    if (message.type === "queued") return this.say(QUEUED);
    clearTimeout(this.timers.get(message.id));
    this.timers.delete(message.id);
    this.overdue.value = this.overdue.value.filter((request) => request.id !== message.id);
    if (message.type === "received") return;
    if (this.notice.peek().text === QUEUED) this.say("");
    this.open.get(message.id)?.(message);
    this.open.delete(message.id);
  }
}
