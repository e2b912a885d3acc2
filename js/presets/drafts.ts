import { batch, type Signal, untracked } from "@preact/signals";
import type { Keep } from "../kernel/kept";
import type { Change, Entry, Field, Presets, Texts, Verdict } from "../types";

/** A preset as the form shows it. It holds the entry that it began from, which may since have gone. */
export interface Draft {
  entry: Entry;
  texts: Texts;
  /** Each edited box as it was before, by which the kernel sees what others have saved since. */
  was?: Texts;
}

/** What an action did to the drafts: each that it changed, before and after, and the key that it was taken on. */
export interface DraftEdit {
  before: Record<string, Draft | null>;
  after: Record<string, Draft | null>;
  subject: string;
}

export interface Choice {
  key: string;
  label: string;
  group: string;
}

const GROUPS = { running: "Not saved", yours: "Yours", starters: "Starters", others: "For other models" };

const differing = (texts: Texts, from: Texts) =>
  Object.keys({ ...texts, ...from }).filter((key) => (texts[key] ?? "") !== (from[key] ?? ""));

export const same = (first: Texts, second: Texts) => !differing(first, second).length;

const part = (texts: Texts, keys: string[]) => Object.fromEntries(keys.map((key) => [key, texts[key] ?? ""]));

/** A draft's edits, made on what its entry has since become. */
function rebased(draft: Draft, entry: Entry): Draft {
  const edited = differing(draft.texts, draft.entry.texts);
  const was = part({ ...draft.entry.texts, ...draft.was }, edited);
  return { entry, texts: { ...entry.texts, ...part(draft.texts, edited) }, was };
}

const under = (key: string, draft: Draft) => ({ ...draft, entry: { ...draft.entry, key } });

/** What an action carries, so that the kernel acts on exactly what is on screen. */
export const whole = ({ entry, texts }: Draft) => ({ preset: entry.preset, texts });
export const stampOf = (draft: Draft) => JSON.stringify([draft.entry.key, draft.texts]);

/** The one owner of what is typed into the form. A draft lasts until it is saved or reverted. */
export class Drafts {
  private readonly edited: Signal<Record<string, Draft>>;
  /** `null` follows the running preset. */
  private readonly chosen: Signal<string | null>;
  private readonly taken: Signal<string>;
  /** The stamps of the last results of Tune speed that were put into the form, and dismissed. */
  private readonly takenSpeed: Signal<string>;
  readonly dismissedSpeed: Signal<string>;

  constructor(
    private readonly source: () => Presets | undefined,
    keep: Keep,
  ) {
    this.edited = keep("drafts", {});
    this.chosen = keep<string | null>("preset", null);
    this.taken = keep("given", "");
    this.takenSpeed = keep("speed", "");
    this.dismissedSpeed = keep("speed-dismissed", "");
  }

  private get presets() {
    return this.source() as Presets;
  }

  get running() {
    return this.listed(this.presets.running) as Entry;
  }

  get picked(): Draft {
    const keys = [this.chosen.value, this.presets.offered];
    return keys.map((key) => this.find(key)).find(Boolean) ?? (this.find(this.presets.running) as Draft);
  }

  get isEdited() {
    return this.picked.entry.key in this.edited.value;
  }

  isRunning({ entry, texts }: Draft) {
    return entry.id === this.running.id && same(texts, this.running.texts);
  }

  /** What Save sends as `was`. A draft that did not begin from the file has none. */
  baseOf({ entry, was }: Draft) {
    return this.listed(entry.key) && entry.group !== "running" ? (was ?? {}) : null;
  }

  /** The picker's options, in the order of their groups. */
  get choices(): Choice[] {
    const edited = Object.values(this.edited.value);
    // An edit that has been applied is the running preset, which then needs no line of its own.
    const applied = edited.some((draft) => this.isRunning(draft));
    const listed = this.presets.entries.filter(
      ({ key, group }) => group !== "running" || !applied || key === this.picked.entry.key,
    );
    const keys = new Set([...listed, ...edited.map((draft) => draft.entry)].map((entry) => entry.key));
    const choices = [...keys].map((key) => {
      const draft = this.find(key) as Draft;
      const marks = [this.isRunning(draft) && "running", key in this.edited.value && "edited"].filter(
        Boolean,
      );
      const label = draft.entry.name + (marks.length ? ` (${marks.join(", ")})` : "");
      return { key, label, group: GROUPS[this.listed(key)?.group ?? "running"] };
    });
    return Object.values(GROUPS).flatMap((group) => choices.filter((choice) => choice.group === group));
  }

  pick(key: string) {
    this.chosen.value = key;
  }

  /** Picks what code has put into this panel's form, once each time. */
  takeGiven(panel?: string) {
    const { given = null, timesGiven } = this.source() ?? {};
    if (!timesGiven || this.taken.peek() === `${panel}:${timesGiven}`) return;
    this.taken.value = `${panel}:${timesGiven}`;
    this.chosen.value = given;
  }

  /** Puts a result of Tune speed into the form once, also if it came while the page was being reloaded. */
  takeSpeed() {
    const speed = this.source()?.speed;
    if (!speed || this.takenSpeed.peek() === speed.stamp) return;
    untracked(() => {
      this.takenSpeed.value = speed.stamp;
      if (!this.find(speed.key)) return;
      this.pick(speed.key);
      for (const [field, text] of Object.entries(speed.edits)) this.edit(field, text);
    });
  }

  edit(field: string, text: string) {
    const { entry, texts, was } = this.picked;
    const draft = { entry, texts: { ...texts, [field]: text }, was };
    batch(() => {
      this.chosen.value = entry.key;
      this.put(entry.key, same(draft.texts, this.listed(entry.key)?.texts ?? {}) ? undefined : draft);
    });
  }

  revert() {
    const { key } = this.picked.entry;
    return this.tracked(key, () => this.put(key, undefined));
  }

  /** `draft` is now in the file under `key`. What was typed since it was sent stays, as an edit of that. */
  saved(draft: Draft, key: string) {
    const [now, entry] = [this.edited.value[draft.entry.key], this.listed(key)];
    const later = now ? differing(rebased(now, draft.entry).texts, draft.texts) : [];
    const kept = now && entry && later.length > 0;
    return this.moved(
      draft.entry.key,
      key,
      kept ? { entry, texts: { ...entry.texts, ...part(now.texts, later) } } : undefined,
    );
  }

  /** The preset of `old` is now listed under `key`, and its edits go with it. */
  renamed(old: string, key: string) {
    const [draft, entry] = [this.edited.value[old], this.listed(key)];
    return this.moved(old, key, draft && entry && rebased(draft, entry));
  }

  /** Takes an edit back. `keys` has the presets that came back under another key. What was typed since stays. */
  undo({ before, after, subject }: DraftEdit, keys: Record<string, string> = {}) {
    batch(() => {
      for (const [key, left] of Object.entries(after)) {
        const now = this.edited.value[key];
        this.put(key, undefined);
        if (now && !(left && same(now.texts, left.texts))) this.setAside(now);
      }
      for (const [key, draft] of Object.entries(before))
        if (draft) this.put(keys[key] ?? key, under(keys[key] ?? key, draft));
      this.chosen.value = keys[subject] ?? subject;
    });
  }

  /** `draft` is now running. The kernel writes "0.7" where "0.70" was typed, so its texts are taken. */
  applied(draft: Draft) {
    const now = draft.entry.key in this.edited.value && this.find(draft.entry.key);
    const { texts } = this.running;
    // The entry of a running preset that is not saved has become the edit, which leaves none.
    const isEntry = now && this.listed(now.entry.key) && same(now.entry.texts, texts);
    if (now && same(now.texts, draft.texts))
      this.put(draft.entry.key, isEntry ? undefined : { ...now, texts });
    this.follow();
  }

  /** Makes a change to the running preset outside the form, and to the boxes of its draft that still agreed. */
  async alongWith(change: () => Promise<unknown>) {
    const before = this.source() && this.running.texts;
    await change();
    for (const key of before ? Object.keys(this.edited.value) : []) {
      const { entry, texts, was } = this.find(key) as Draft;
      const after = this.running.texts;
      const agreed = Object.keys({ ...before, ...after }).filter(
        (field) => (texts[field] ?? "") === (before?.[field] ?? ""),
      );
      const carried = Object.fromEntries(agreed.map((field) => [field, after[field] ?? ""]));
      if (entry.id === this.running.id) this.put(key, { entry, texts: { ...texts, ...carried }, was });
    }
  }

  /** While the picker is on the running preset, it goes with it when a cell or the model changes that. */
  follow() {
    if (this.chosen.value === this.presets.running && !this.isEdited && !this.presets.offered)
      this.chosen.value = null;
  }

  /** Whatever was being edited under `key` gives way to `draft`. */
  private moved(old: string, key: string, draft: Draft | undefined) {
    return this.tracked(old, () => {
      const isShown = [this.chosen.value, this.picked.entry.key].includes(old);
      this.put(old, undefined);
      this.put(key, draft);
      if (isShown) this.chosen.value = key;
    });
  }

  private tracked(subject: string, change: () => void): DraftEdit {
    const before = this.edited.value;
    batch(change);
    const after = this.edited.value;
    const keys = Object.keys({ ...before, ...after }).filter((key) => before[key] !== after[key]);
    const only = (drafts: typeof before) => Object.fromEntries(keys.map((key) => [key, drafts[key] ?? null]));
    return { before: only(before), after: only(after), subject };
  }

  /** Keeps a draft as one that belongs to no listed preset. */
  private setAside(draft: Draft) {
    let key = `aside:${draft.entry.key}`;
    while (key in this.edited.value) key = `aside:${key}`;
    this.put(key, under(key, draft));
  }

  private listed(key: string | null) {
    return this.presets.entries.find((entry) => entry.key === key);
  }

  find(key: string | null): Draft | undefined {
    const [entry, draft] = [this.listed(key), this.edited.value[key ?? ""]];
    return entry ? (draft ? rebased(draft, entry) : { entry, texts: entry.texts }) : draft;
  }

  private put(key: string, draft: Draft | undefined) {
    const { [key]: _, ...others } = this.edited.value;
    this.edited.value = draft ? { ...others, [key]: draft } : others;
  }
}

/** The verdict as far as the texts alone tell, for while a cell keeps the kernel from answering. */
export function estimate(fields: Field[], running: Texts, next: Texts): Verdict {
  const changes = fields.flatMap(({ key, label, effect }): Change[] => {
    const [before, after] = [running[key] || "default", next[key] || "default"];
    return before === after
      ? []
      : [{ field: key, label, effect, note: "", sides: [[[before, false]], [[after, false]]] }];
  });
  const action = changes.some((change) => change.effect === "reload") ? "reload" : "live";
  return { action, changes, notes: [], problems: {} };
}
