// The values that lemon_widgets/widgets/ sends.

export type Send = (action: Record<string, unknown>) => void;

/** Builds its elements once, and returns the function that updates them. */
export type Component<Value> = (root: HTMLElement, send: Send) => (value: Value) => void;

export interface Button {
  id: string;
  label: string;
  /** The accessible name, where it says more than the label. */
  name?: string;
  hint?: string;
  primary?: boolean;
  disabled?: boolean;
  expanded?: boolean;
  pressed?: boolean;
  /** Copied on a click, or downloaded if `file` names it. */
  text?: string;
  file?: string;
  /** Asks for a file, and sends its name and its bytes in base 64. */
  upload?: boolean;
}

export interface Block {
  kind: "user" | "assistant" | "fold";
  title?: string;
  text: string;
}

export interface Turn {
  id: string;
  depth: number;
  blocks: Block[];
  caption: string;
  position: [number, number];
  previous: string | null;
  next: string | null;
}

export interface Transcript {
  turns?: Turn[];
  earlier: number;
  mark: { depth: number; turns: number } | null;
}

export interface Live {
  key: string;
  blocks: Block[];
  in_cell: boolean;
  approval: { id: string; tool: string; arguments: unknown } | null;
}

export type ChatMessage =
  /** With a `key`, the whole reply so far; without, what follows message `n - 1`. */
  | { type: "delta"; n: number; key?: string; text: string; reasoning: string }
  | { type: "restore"; text: string };
