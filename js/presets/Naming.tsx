import { useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import { Button } from "../ui/Button";
import { onEnter, onEscape } from "../ui/keys";
import { TextBox } from "../ui/TextBox";
import { type Draft, whole } from "./drafts";

/** What is being named. It is the entry that was picked when the menu was used, whatever is picked now. */
export interface Subject {
  purpose: "save_as" | "rename";
  key: string;
}

/** The answer to saving. With a `question`, nothing has been saved. */
export interface Saving {
  key: string;
  said: string;
  question?: string;
  undo?: object;
}

interface Props extends Omit<Subject, "key"> {
  draft: Draft;
  onClose: (outcome?: Saving) => void;
}

/** Asks for a name, and asks again before a preset of that name is replaced. */
export function Naming({ purpose, draft, onClose }: Props) {
  const { link, drafts } = usePanel();
  const renames = purpose === "rename" && !draft.entry.starter && draft.entry.saved;
  const name = useSignal(renames ? draft.entry.name : `My ${draft.entry.name}`);
  const description = useSignal(renames ? draft.entry.description : "");
  const [question, problem, busy] = [useSignal(""), useSignal(""), useSignal(false)];
  const box = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => box.current?.select(), []);

  async function save(replace: boolean) {
    if (busy.value) return;
    busy.value = true;
    const details = { name: name.value, description: description.value, replace };
    try {
      const outcome = await (renames
        ? link.request<Saving>("rename", { key: draft.entry.key, ...details })
        : link.request<Saving>("save_as", { ...whole(draft), ...details }));
      question.value = outcome.question ?? "";
      if (outcome.question) return;
      if (!renames) drafts.saved(draft, outcome.key);
      onClose(outcome);
      link.say(outcome.said);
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
      <b>{renames ? `Rename ${draft.entry.name}` : `Save a copy of ${draft.entry.name}`}</b>
      {purpose === "rename" && draft.entry.starter && (
        <p>A starter keeps its name, so this saves a copy of it.</p>
      )}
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
        <Button onPress={() => onClose()}>Cancel</Button>
        <Button look="primary" onPress={() => save(false)} disabled={busy.value || Boolean(question.value)}>
          {renames ? "Rename" : "Save preset"}
        </Button>
      </div>
    </fieldset>
  );
}
