import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import type { Presets } from "../types";
import { Button } from "../ui/Button";
import { chooseFile, copy, download } from "../ui/files";
import { Menu } from "../ui/Menu";
import { Note } from "../ui/Note";
import { Picker } from "../ui/Picker";
import { Applying } from "./Applying";
import { type Draft, whole } from "./drafts";
import { Form } from "./Form";
import { Naming, type Purpose } from "./Naming";
import { useVerdict } from "./verdict";

/** Something that stays above the form until it is dismissed. */
interface Report {
  text: string;
  list?: string[];
  code?: string;
  undo?: () => Promise<unknown>;
}

export function PresetsTab({ presets }: { presets: Presets }) {
  const { link, drafts } = usePanel();
  const verdict = useVerdict(presets);
  const naming = useSignal<Purpose | null>(null);
  const reports = useSignal<Report[]>([]);
  const [top, body] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
  const draft = drafts.picked;
  const { entry } = draft;
  const invalid = Object.keys(verdict.problems).length > 0;
  useEffect(() => drafts.follow(), [entry.key, drafts.isEdited]);

  const focusPicker = () => top.current?.querySelector("select")?.focus();
  function report(made: Report) {
    reports.value = [made, ...reports.value];
    body.current?.scrollTo(0, 0);
  }
  function dismiss(old: Report) {
    reports.value = reports.value.filter((each) => each !== old);
    focusPicker();
  }
  function askName(purpose: Purpose | null) {
    naming.value = purpose;
    if (purpose) body.current?.scrollTo(0, 0);
    else focusPicker();
  }
  async function save(saving: Draft) {
    const outcome = await link.act<{ key: string }>("save", whole(saving));
    if (outcome) drafts.saved(saving, outcome.key);
  }
  async function remove() {
    const outcome = await link.act<{ said: string; undo: object }>("delete", { key: entry.key });
    if (!outcome) return;
    const made: Report = {
      text: outcome.said,
      async undo() {
        const back = await link.act<{ key: string }>("undelete", outcome.undo);
        if (!back) return;
        drafts.pick(back.key);
        dismiss(made);
      },
    };
    report(made);
  }
  async function importFile(file: { name: string; data: string }) {
    const outcome = await link.act<{ key: string; said: string; remarks: string[] }>("import_file", file);
    if (outcome?.key) drafts.pick(outcome.key);
    if (outcome?.remarks.length) report({ text: outcome.said, list: outcome.remarks });
  }
  async function exportAs(form: "json" | "python") {
    const forms = await link.act<{ json: string; python: string }>("export_preset", whole(draft));
    if (forms && form === "json") download(forms.json, `${entry.id}.json`);
    else if (forms) report({ text: (await copy(forms.python)) ? "Copied:" : "To copy:", code: forms.python });
  }

  return (
    <div class="lw-tab">
      <div class="lw-line lw-toolbar" ref={top}>
        <Picker name="Preset" value={entry.key} choices={drafts.choices} onPick={(key) => drafts.pick(key)} />
        <Button
          hint="Keep this in the folder's preset file"
          disabled={invalid || (!drafts.isEdited && entry.group !== "running")}
          onPress={() => save(draft)}
        >
          Save
        </Button>
        <Menu
          name="More preset actions"
          items={[
            { label: "Save as", disabled: invalid, run: () => askName("save_as") },
            { label: "Rename", disabled: invalid, run: () => askName("rename") },
            { label: "Revert edits", disabled: !drafts.isEdited, run: () => drafts.revert() },
            { label: "Import", divided: true, run: () => chooseFile(importFile) },
            { label: "Export", disabled: invalid, run: () => exportAs("json") },
            { label: "Copy as Python", disabled: invalid, run: () => exportAs("python") },
            {
              label: entry.starter && entry.saved ? "Restore the starter" : "Delete",
              divided: true,
              disabled: !entry.saved,
              run: remove,
            },
          ]}
        />
      </div>
      <div class="lw-body" ref={body}>
        {naming.value && <Naming key={naming.value} purpose={naming.value} onClose={() => askName(null)} />}
        {reports.value.map((each) => (
          <Note key={each} onDismiss={() => dismiss(each)}>
            {each.text} {each.undo && <Button onPress={each.undo}>Undo</Button>}
            {each.code && <pre>{each.code}</pre>}
            {each.list && (
              <ul>
                {each.list.map((line) => (
                  <li key={line}>{line}</li>
                ))}
              </ul>
            )}
          </Note>
        ))}
        <Form fields={presets.fields} problems={verdict.problems} />
      </div>
      <Applying presets={presets} verdict={verdict} />
    </div>
  );
}
