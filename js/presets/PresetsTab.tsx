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
import { Naming, type Saving, type Subject } from "./Naming";
import type { Undo } from "./undos";
import { useVerdict } from "./verdict";

const FORMATS = { json: "Lemonade", Modelfile: "Ollama", "preset.json": "LM Studio", ini: "llama.cpp" };

/** What stays above the form until it is dismissed, or until the next takes its place. */
interface Report {
  text: string;
  list?: string[];
  code?: string;
  button?: [label: string, press: () => Promise<unknown>];
}

export function PresetsTab({ presets }: { presets: Presets }) {
  const { link, drafts, undos } = usePanel();
  const verdict = useVerdict(presets);
  const naming = useSignal<Subject | null>(null);
  const note = useSignal<Report | null>(null);
  const undo = undos.latest;
  const [top, body] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
  const draft = drafts.picked;
  const { entry } = draft;
  const named = naming.value && drafts.find(naming.value.key);
  const invalid = Object.keys(verdict.problems).length > 0;
  useEffect(() => drafts.follow(), [entry.key, drafts.isEdited]);
  useEffect(() => void (undo && body.current?.scrollTo(0, 0)), [undo]);

  const focusPicker = () => top.current?.querySelector("select")?.focus();
  function report(made: Report | null) {
    note.value = made;
    if (!made) return focusPicker();
    body.current?.scrollTo(0, 0);
    link.dismiss();
  }
  function askName(purpose: Subject["purpose"]) {
    naming.value = { purpose, key: entry.key };
  }
  function endNaming() {
    naming.value = null;
    focusPicker();
  }
  async function save(saving: Draft, replace = false) {
    const outcome = await link.act<Saving>("save", { ...whole(saving), was: drafts.baseOf(saving), replace });
    if (outcome?.question) link.offer(outcome.question, "Replace it", () => save(saving, true));
    else if (outcome)
      undos.addIfLost(
        { said: outcome.said, file: outcome.undo, drafts: drafts.saved(saving, outcome.key) },
        replace,
      );
  }
  async function remove() {
    const outcome = await link.act<Saving>("delete", { key: entry.key });
    if (outcome)
      undos.add({
        said: outcome.said,
        file: outcome.undo,
        drafts: { before: {}, after: {}, subject: entry.key },
      });
  }
  function takeBack(last: Undo) {
    focusPicker();
    return undos.use(last);
  }
  function revert() {
    undos.add({ said: `Your edits of ${entry.name} are reverted.`, drafts: drafts.revert() });
  }
  async function importFile(file: { name: string; data: string }) {
    const outcome = await link.act<{ key: string; said: string; remarks: string[] }>("import_file", file);
    if (outcome?.key) drafts.pick(outcome.key);
    if (outcome) report(outcome.remarks.length ? { text: outcome.said, list: outcome.remarks } : null);
  }
  async function exportAs(suffix: string) {
    const file = await link.act<{ name: string; text: string; remarks: string[] }>("export_preset", {
      ...whole(draft),
      suffix,
    });
    if (!file) return;
    if (suffix === "py")
      return report({ text: (await copy(file.text)) ? "Copied:" : "To copy:", code: file.text });
    download(file.text, file.name);
    report(file.remarks.length ? { text: `${file.name} cannot hold everything:`, list: file.remarks } : null);
  }
  async function tuneSpeed() {
    if (await link.act("tune_speed", { ...whole(draft), key: entry.key })) body.current?.scrollTo(0, 0);
  }
  function dismissSpeed() {
    drafts.dismissedSpeed.value = presets.speed?.stamp ?? "";
    focusPicker();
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
            { label: "Rename", run: () => askName("rename") },
            { label: "Revert edits", disabled: !drafts.isEdited, run: revert },
            { label: "Tune speed (up to 5 min)", divided: true, disabled: invalid, run: tuneSpeed },
            { label: "Import", divided: true, run: () => chooseFile(importFile) },
            ...Object.entries(FORMATS).map(([suffix, program]) => ({
              label: `Export for ${program}`,
              disabled: invalid,
              run: () => exportAs(suffix),
            })),
            { label: "Copy as Python", disabled: invalid, run: () => exportAs("py") },
            {
              label: entry.starter && entry.saved ? "Restore the starter" : "Delete",
              divided: true,
              disabled: !entry.saved,
              run: remove,
            },
          ]}
        />
      </div>
      {naming.value && named && (
        <Naming key={naming.value} purpose={naming.value.purpose} draft={named} onClose={endNaming} />
      )}
      <div class="lw-body" ref={body}>
        {undo && (
          <ReportView
            key={undo}
            report={{ text: undo.said, button: ["Undo", () => takeBack(undo)] }}
            onDismiss={() => [undos.drop(undo), focusPicker()]}
          />
        )}
        {note.value && <ReportView report={note.value} onDismiss={() => report(null)} />}
        {presets.speed && presets.speed.stamp !== drafts.dismissedSpeed.value && (
          <ReportView
            report={{ text: presets.speed.said, list: presets.speed.remarks }}
            onDismiss={dismissSpeed}
          />
        )}
        <Form fields={presets.fields} verdict={verdict} />
      </div>
      <Applying presets={presets} verdict={verdict} />
    </div>
  );
}

function ReportView({
  report: { text, button, code, list },
  onDismiss,
}: {
  report: Report;
  onDismiss: () => void;
}) {
  return (
    <Note onDismiss={onDismiss}>
      {text} {button && <Button onPress={button[1]}>{button[0]}</Button>}
      {code && <pre tabIndex={0}>{code}</pre>}
      {list && (
        <ul tabIndex={0}>
          {list.map((line) => (
            <li key={line}>{line}</li>
          ))}
        </ul>
      )}
    </Note>
  );
}
