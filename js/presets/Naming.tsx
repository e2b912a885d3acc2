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
  onClose: () => void;
}

/** Asks for a name, and asks again before a preset of that name is replaced. */
export function Naming({ purpose, draft, onClose }: Props) {
  const { link, drafts, undos } = usePanel();
  const renames = purpose === "rename" && !draft.entry.starter && draft.entry.saved;
  const name = useSignal(renames ? draft.entry.name : `My ${draft.entry.name}`);
  const description = useSignal(renames ? draft.entry.description : "");
  const busy = useSignal(false);
  const box = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    box.current?.select();
    return () => void (link.notice.peek().button && link.say("")); // its question goes with it
  }, []);

  async function save(replace: boolean): Promise<void> {
    if (busy.value) return;
    busy.value = true;
    const details = { name: name.value, description: description.value, replace };
    const outcome = await (renames
      ? link.act<Saving>("rename", { key: draft.entry.key, ...details })
      : link.act<Saving>("save_as", { ...whole(draft), ...details }));
    busy.value = false;
    if (outcome?.question) return link.offer(outcome.question, "Replace it", () => latest.current(true));
    if (!outcome) return;
    const edit = renames ? drafts.renamed(draft.entry.key, outcome.key) : drafts.saved(draft, outcome.key);
    onClose();
    link.say(outcome.said);
    undos.addIfLost({ said: outcome.said, file: outcome.undo, drafts: edit }, replace);
  }
  // The form can be edited while the question stands.
  const latest = useRef(save);
  latest.current = save;

  return (
    <fieldset
      class="lw-card lw-stack lw-naming"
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
          link.say("");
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
      <div class="lw-line">
        <span class="lw-space" />
        <Button onPress={() => onClose()}>Cancel</Button>
        <Button look="primary" onPress={() => save(false)} disabled={busy.value}>
          {renames ? "Rename" : "Save preset"}
        </Button>
      </div>
    </fieldset>
  );
}
