import { effect } from "@preact/signals";
import { type Drafts, whole } from "../presets/drafts";
import type { Link } from "./link";

const PAUSE_MS = 200;

/** Tells the kernel what a panel with a `value` shows, after each pause in its changes. */
export function reportShown(link: Link, drafts: Drafts) {
  function shown() {
    const presets = link.get("presets");
    if (!presets) return { model: link.get("model")?.name };
    const follows = drafts.picked.entry.key === presets.running && !drafts.isEdited;
    const draft = whole(drafts.picked);
    // The running preset goes along as a text, so that a change to it is reported too.
    const form = follows ? { preset: null, texts: { running: draft.preset } } : draft;
    return { ...form, given: presets.timesGiven };
  }

  let [told, timer] = ["", undefined as ReturnType<typeof setTimeout> | undefined];
  effect(() => {
    const now = link.get("reports") ? JSON.stringify(shown()) : told;
    if (now === told) return;
    told = now;
    clearTimeout(timer);
    timer = setTimeout(() => link.request("shown", JSON.parse(now)).catch(console.debug), PAUSE_MS);
  });
}
