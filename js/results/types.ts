// What lemon_widgets/widgets/results.py and review.py send.
import type { Change, Runs } from "../types";

export interface Score {
  mean: number;
  low: number | null;
  high: number | null;
  text: string;
  interval: string;
}

export interface Head {
  name: string;
  differences: string[];
  mark?: string;
  score?: Score | null;
  f1?: number | null;
  seconds?: number | null;
  speed?: number | null;
  facts?: string[];
}

export interface Results {
  sentences: string[];
  columns: Head[];
  /** `counts` has the number of lines for each column, where that differs. */
  filters: { key: Filter; count: number; counts?: number[] }[];
  first: Page;
  /** The column with the highest score, and the one that `tune` has made. */
  top?: number;
  tuned?: number;
  share?: boolean;
  plots?: boolean;
  scores?: { name: string; columns: (Score | null)[] }[];
  fields?: string[];
  sorts?: ("score" | "confidence")[];
  confusion?: Confusion | null;
  trials?: { words: string; prompt: string; rows: number; score: string; chosen: boolean }[];
  requests?: number;
  /** From the classifier alone to always both. Their buttons follow those of the columns. */
  options?: { words: string; score: Score; asked: string; seconds: string; whole: string; chosen: boolean }[];
  /** What `tune_speed` tried. The first line has the headings. */
  timings?: { cells: string[]; chosen: boolean }[];
}

export interface Use {
  action: "none" | "live" | "reload";
  changes: Change[];
}

export type Filter = "all" | "wrong" | "disagree" | "failed" | "cut" | "changed" | "same";

/** A matrix's column and field, and the places of the expected and the given label. */
export type Cell = [number, string | null, number, number];

export interface Query {
  filter: Filter;
  search: string;
  sort: string;
  column: number | null;
  cell: Cell | null;
  page: number;
}

export interface Reply {
  outcome: "right" | "wrong" | "failed" | "answered" | "waiting" | "same" | "changed";
  cut: boolean;
  /** Only its start is here. */
  hasMore: boolean;
  runs: Runs;
  /** A reply in free text, which is shown in place of the runs. */
  markdown?: string | null;
  note: string;
  picture: string | null;
}

export interface Line {
  key: number;
  prompt: string;
  expected: string | null;
  cells: Reply[][];
  more: number;
}

export interface Page {
  lines: Line[];
  total: number;
  start: number;
  size: number;
}

export interface Section {
  name: string;
  request: [string, string][];
  parts: [string, string][];
}

export interface Confusion {
  column: number;
  field: string | null;
  /** The first `expected` of them are expected somewhere, and the others were only given. */
  labels: string[];
  expected: number;
  cells: [expected: number, given: number, count: number][];
}

export interface Review {
  version: number;
  column: string;
  labels: string[];
  /** The label of each number key. */
  keys: Record<string, string>;
  estimate: Estimate | null;
  total: number;
  checked: number;
  changed: number;
  /** The place of the first row that is not checked, or `total`. */
  next: number;
  canUndo: boolean;
}

export interface ReviewRow {
  place: number;
  values: [string, string][];
  given: string | null;
  confidence: number | null;
  checked: string | null;
}

export interface Estimate {
  sentence: string;
  shares: { label: string; share: number; low: number; high: number; text: string; interval: string }[];
}
