// The values that lemon_widgets/widgets/ sends. Each key of `State` is a trait, and a module there.

import type { Results, Review, Use } from "./results/types";

export interface State {
  status: Status;
  /** The panel's own name, which ends with the kernel. */
  id?: string;
  saved?: string;
  reports?: boolean;
  model?: Model;
  presets?: Presets;
  tools?: Tools;
  context?: Context;
  conversations?: Conversations;
  chat?: Chat;
  live?: Live;
  trial?: Trial;
  results?: Results;
  uses?: Use[];
  review?: Review;
}

export interface Status {
  text: string;
  failed: boolean;
  stamp: unknown;
  work: { text: string; fraction: number | null; inCell: boolean; late?: boolean } | null;
}

export interface Meter {
  parts: Record<string, number>;
  reserve: number;
  window: number | null;
}

export interface Model {
  server: { label: string; state: "connecting" | "up" | "down"; address: string };
  problem: string;
  models: { name: string; state: string; about: string }[];
  name: string;
  state: string;
  /** What can be done with the model now. */
  offer: "load" | "download" | "unload" | null;
  preset: string;
  meter: Meter;
}

export type Texts = Record<string, string>;

export interface Field {
  key: string;
  /** The accessible name, which is the setting's own name where it has one. */
  name: string;
  label: string;
  help: string;
  kind: "number" | "line" | "lines" | "list" | "switch";
  choices: [text: string, label: string][];
  effect: "live" | "reload";
  more: boolean;
  slider: { low: number; high: number; step: number | null } | null;
  /** What stands in an empty box. */
  empty: string;
  /** The value that the server uses if none is set, where it says. */
  default: number | null;
}

export interface Entry {
  key: string;
  id: string;
  name: string;
  description: string;
  group: "running" | "yours" | "starters" | "others";
  starter: boolean;
  saved: boolean;
  /** The whole preset as JSON, which holds what the form has no box for. */
  preset: string;
  texts: Texts;
  fields: string[];
}

export type Runs = [text: string, differs: boolean][];

export interface Change {
  field: string;
  label: string;
  effect: "live" | "reload" | "unsupported";
  note: string;
  sides: [Runs, Runs];
}

/** What applying a draft would do. */
export interface Verdict {
  action: "none" | "live" | "reload";
  changes: Change[];
  notes: string[];
  problems: Texts;
  memory?: string;
  fits?: boolean;
  /** The largest context size that the free memory holds, if that is a limit. */
  mostTokens?: number | null;
}

export interface Presets {
  fields: Field[];
  entries: Entry[];
  /** Keys of entries. `offered` is one that was saved or linked for this model, and is not running. */
  running: string;
  offered: string | null;
  /** The one that code has put into the form, and how often it has done that. */
  given: string | null;
  timesGiven: number;
  /** The last result of Tune speed, with its edits to the draft under `key`. */
  speed: { stamp: string; key: string; said: string; remarks: string[]; edits: Texts } | null;
  /** Why the preset file cannot be read. */
  problem: string;
  verdict: Verdict;
  model: string;
  canTry: boolean;
}

export interface Tool {
  name: string;
  about: string;
  state: "on" | "demand" | "off";
  tokens: number;
  asks: boolean;
  always: boolean;
  evicted: boolean;
}

export interface ToolGroup {
  title: string;
  server: { on: boolean; state: string; failure: string } | null;
  tools: Tool[];
  /** The library sends these tools when they are needed, so they can only be switched off. */
  built_in?: boolean;
}

export interface Tools {
  groups: ToolGroup[];
  window: number | null;
  unlisted: boolean;
}

export interface Context {
  meter: Meter;
  about: string;
  summary: string | null;
  conversation: string;
  canCompact: boolean;
  canUndo: boolean;
  worksAhead: boolean;
}

export interface Preview {
  messages: { role: string; text: string }[];
  tokens: number;
}

export interface Conversations {
  file: string;
  stem: string;
  notices: string[];
}

export interface Branch {
  id: string;
  title: string;
  turns: number;
  time: string | null;
}

export interface Listing {
  items: (Branch & { open: boolean; branches: Branch[] })[];
  files: string[];
}

export interface Call {
  kind: "call";
  name: string;
  arguments: string;
  state: "waiting" | "running" | "done" | "denied" | "failed" | "stopped";
  seconds: number | null;
  result: string;
  printed: string;
  /** The id of the question that awaits a click. */
  approval: string | null;
  asks_in_cell: boolean;
  /** The keys of the images that it made. */
  pictures: string[];
}

export type Part = { kind: "text" | "reasoning"; text: string } | Call;

/** An attachment, or an image or a sound that was `generated` in a turn. The action `attachment` gives its content. */
export interface ShownAttachment {
  key: string;
  name: string;
  about: string;
  kind: "text" | "image" | "audio";
  generated: boolean;
}

/** A result of an image or a speech model. */
export interface MediaResult extends Pick<ShownAttachment, "key" | "kind"> {
  asked: string;
  text: string;
  caption: string;
}

export interface Turn {
  id: string;
  depth: number;
  question: string | null;
  attachments: ShownAttachment[];
  parts: Part[];
  caption: string;
  /** Why the reply ended, if that needs saying. */
  ending: string;
  branch: [position: number, count: number];
}

/** An earlier branch with `count` messages from the workbench. It leaves the conversation after `depth` turns. */
export interface Fork {
  id: string;
  depth: number;
  count: number;
}

export interface Chat {
  conversation: string;
  title: string;
  turns: Turn[];
  earlier: number;
  /** What a message is for, if the model does not chat. */
  task: "image" | "tts" | "transcription" | null;
  results: MediaResult[];
  /** Saved turns that come back as their cells run. */
  ahead: number;
  forks: Fork[];
  summarised: { depth: number; turns: number } | null;
}

export interface Live {
  /** Names the message that is arriving, whose text comes as `Delta`s. */
  key: string;
  depth: number;
  question: string;
  attachments: ShownAttachment[];
  parts: Part[];
  inCell: boolean;
}

export interface Trial {
  /** The draft that is being tried. */
  stamp: string;
  over: boolean;
  /** Only the picture that was chosen is left. */
  chosen: boolean;
  depth: number;
  question: string;
  sides: {
    name: string;
    state: "waiting" | "running" | "ended";
    turn: Turn | null;
    picture: { url: string; caption: string } | null;
    error: string;
  }[];
}

/** With a `key`, the whole reply so far; without, what follows message `n - 1`. */
export interface Delta {
  type: "delta";
  n: number;
  key?: string;
  text: string;
  reasoning: string;
}

export type Message =
  | Delta
  | { type: "received"; id: string }
  | { type: "queued"; id: string }
  | { type: "done"; id: string; result?: unknown; error?: string; stopped?: boolean };
