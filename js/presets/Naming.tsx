import { useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import { Button } from "../ui/Button";
import { onEnter, onEscape } from "../ui/keys";
import { TextBox } from "../ui/TextBox";
import { whole } from "./drafts";

export type Purpose = "save_as" | "rename";

/** Asks for a name, and asks again before a preset of that name is replaced. */
export function Naming({ purpose, onClose }: { purpose: Purpose; onClose: () => void }) {
  const { link, drafts } = usePanel();
  const draft = drafts.picked;
  const renames = purpose === "rename" && !draft.entry.starter;
  const name = useSignal(renames ? draft.entry.name : `My ${draft.entry.name}`);
  const description = useSignal(renames ? draft.entry.description : "");
  const [question, problem, busy] = [useSignal(""), useSignal(""), useSignal(false)];
  const box = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => box.current?.select(), []);

  async function save(replace: boolean) {
    if (busy.value) return;
    busy.value = true;
    const details = { ...whole(draft), name: name.value, description: description.value, renames, replace };
    try {
      const outcome = await link.request<{ key?: string; said: string }>("save_as", details);
      question.value = outcome.key ? "" : outcome.said;
      if (!outcome.key) return;
      drafts.saved(draft, outcome.key);
      link.say(outcome.said);
      onClose();
    } catch (error) {
      problem.value = (error as Error).message;
    } finally {
      busy.value = false;
    }
  }

  return (
    <fieldset
      class="lw-card lw-stack"
      aria-label={renames ? "Rename the preset" : "Save as a new preset"}
      onKeyDown={(event) => [onEscape(onClose)(event), onEnter(() => save(false))(event)]}
    >
      {purpose === "rename" && !renames && <p>A starter keeps its name, so this saves a copy of it.</p>}
      <TextBox
        label="Name"
        name="name"
        box={box}
        value={name.value}
        onEdit={(text) => {
          name.value = text;
          question.value = problem.value = "";
        }}
      />
      <TextBox
        label="Description"
        placeholder="Optional"
        value={description.value}
        onEdit={(text) => {
          description.value = text;
        }}
      />
      <p role="alert" class={problem.value ? "lw-problem" : ""}>
        {problem.value || question.value}
      </p>
      <div class="lw-line">
        {question.value && <Button onPress={() => save(true)}>Replace it</Button>}
        <span class="lw-space" />
        <Button onPress={onClose}>Cancel</Button>
        <Button look="primary" onPress={() => save(false)} disabled={busy.value || Boolean(question.value)}>
          {renames ? "Rename" : "Save preset"}
        </Button>
      </div>
    </fieldset>
  );
}
