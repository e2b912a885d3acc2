import type { Signal } from "@preact/signals";
import type { Keep } from "../kernel/kept";
import type { Link } from "../kernel/link";
import type { DraftEdit, Drafts } from "./drafts";

/** One action that can be taken back: what it said, and what it did to the file and to the drafts. */
export interface Undo {
  said: string;
  /** The details for the kernel's `undo`. */
  file?: object;
  drafts: DraftEdit;
}

/** The actions that took a preset or an edit away, latest first. Each lasts until it is used or dismissed. */
export class Undos {
  private readonly list: Signal<Undo[]>;

  constructor(
    private readonly link: Link,
    private readonly drafts: Drafts,
    keep: Keep,
  ) {
    this.list = keep<Undo[]>("undos", []);
  }

  get latest() {
    return this.list.value[0];
  }

  add(undo: Undo) {
    this.list.value = [undo, ...this.list.value];
    this.link.dismiss(); // its note says the same
  }

  /** Adds a save or a rename, if the user was `asked` about it or it has dropped another preset's edits. */
  addIfLost(undo: Undo, asked: boolean) {
    const { before, subject } = undo.drafts;
    if (asked || Object.entries(before).some(([key, draft]) => draft && key !== subject)) this.add(undo);
  }

  drop(undo: Undo) {
    this.list.value = this.list.value.filter((each) => each !== undo);
  }

  async use(undo: Undo) {
    const back = undo.file ? await this.link.act<{ keys?: Record<string, string> }>("undo", undo.file) : {};
    if (!back) return;
    this.drafts.undo(undo.drafts, back.keys);
    this.drop(undo);
  }
}
