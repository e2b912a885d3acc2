import { useFetched } from "../kernel/fetched";
import { usePanel } from "../kernel/panel";
import type { Presets, Verdict } from "../types";
import { estimate, stampOf, whole } from "./drafts";

/** What applying the picked draft would do. */
export function useVerdict(presets: Presets): Verdict {
  const { drafts } = usePanel();
  const draft = drafts.picked;
  const known = drafts.isRunning(draft) && draft.entry.name === drafts.running.name;
  const { result, asked, held } = useFetched<Verdict>("check", known ? null : whole(draft), [
    stampOf(draft),
    presets,
  ]);
  if (known) return presets.verdict;
  // While the user types, the answer about a moment ago is nearer the truth than an estimate.
  const recent = asked?.preset === draft.entry.preset && !held;
  return result && recent ? result : estimate(presets.fields, drafts.running.texts, draft.texts);
}
