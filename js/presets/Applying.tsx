import { useSignal } from "@preact/signals";
import { usePanel } from "../kernel/panel";
import { count } from "../text/format";
import type { Presets, Verdict } from "../types";
import { Button } from "../ui/Button";
import { Changes } from "./Changes";
import { stampOf, whole } from "./drafts";

/** The diff and its buttons, which keep their size and their place at the foot of the form. */
export function Applying({ presets, verdict }: { presets: Presets; verdict: Verdict }) {
  const { link, drafts } = usePanel();
  const tall = useSignal(false);
  const { action, changes, notes } = verdict;
  const problems = Object.entries(verdict.problems);
  const draft = drafts.picked;
  const reloads = action === "reload";
  const unfit = draft.entry.group === "others" || problems.length > 0;

  async function apply() {
    if (await link.act("apply", whole(draft))) drafts.applied(draft);
  }

  return (
    <div class="lw-applying">
      <section class="lw-diff" data-tall={tall.value && changes.length > 0} tabIndex={0} aria-label="Changes">
        <div>
          {problems.map(([key, sentence]) => (
            <p key={key} class="lw-problem">
              <b>{presets.fields.find((field) => field.key === key)?.label}.</b> {sentence}
            </p>
          ))}
          {verdict.memory && <p class={verdict.fits ? "lw-help" : "lw-problem"}>{verdict.memory}</p>}
          {changes.length > 0 && <Changes changes={changes} />}
          {notes.map((note) => (
            <p key={note} class="lw-help">
              {note}
            </p>
          ))}
        </div>
      </section>
      <div class="lw-line">
        <Button
          look="quiet"
          icon={tall.value ? "down" : "up"}
          hint="Give the list of changes more room"
          expanded={tall.value}
          disabled={!changes.length}
          onPress={() => {
            tall.value = !tall.value;
          }}
        >
          {changes.length ? count(changes.length, "change") : "No changes"}
        </Button>
        <span class="lw-space" />
        <Button
          hint={presets.canTry ? "Answer the last message under both presets" : "Send a message first"}
          disabled={
            !presets.canTry ||
            Boolean(link.get("live")) ||
            unfit ||
            !changes.length ||
            drafts.isRunning(draft)
          }
          onPress={() => link.act("try_both", { ...whole(draft), stamp: stampOf(draft) })}
        >
          Try both
        </Button>
        <Button
          look="primary"
          class="lw-apply"
          name={reloads ? `Reload ${presets.model} to apply preset` : `Apply preset for ${presets.model}`}
          disabled={action === "none" || unfit}
          onPress={apply}
        >
          {reloads ? "Reload to apply preset" : "Apply preset"}
        </Button>
      </div>
    </div>
  );
}
