import { usePanel } from "../kernel/panel";
import { count } from "../text/format";
import type { Field, Verdict } from "../types";
import { Setting } from "./Setting";

const HEADINGS = { live: "Applies at once", reload: "Needs a reload" };

export function Form({ fields, verdict: { problems, mostTokens } }: { fields: Field[]; verdict: Verdict }) {
  const { drafts } = usePanel();
  const { entry, texts } = drafts.picked;
  const running = drafts.running.texts;
  // A setting that this model has no use for is shown while it holds a value, so that it can be cleared.
  const shown = fields.filter(({ key }) => entry.fields.includes(key) || entry.texts[key] || texts[key]);
  const more = shown.filter((field) => field.more);
  const changed = more.filter(({ key }) => (texts[key] ?? "") !== (running[key] ?? "")).length;

  const groups = (list: Field[]) =>
    Object.entries(HEADINGS).map(([effect, heading]) => {
      const members = list.filter((field) => field.effect === effect);
      return (
        members.length > 0 && (
          <fieldset key={effect} data-tone={effect}>
            <legend class="lw-heading">{heading}</legend>
            {members.map((field) => (
              <Setting
                key={field.key}
                field={field}
                text={texts[field.key] ?? ""}
                running={running[field.key] ?? ""}
                problem={problems[field.key]}
                limit={field.key === "ctx_size" ? (mostTokens ?? undefined) : undefined}
                onEdit={(text) => drafts.edit(field.key, text)}
              />
            ))}
          </fieldset>
        )
      );
    });

  return (
    <>
      {entry.description && <p class="lw-help lw-description">{entry.description}</p>}
      {groups(shown.filter((field) => !field.more))}
      <details class="lw-more">
        <summary>More {changed > 0 && <span class="lw-tag">{count(changed, "change")}</span>}</summary>
        {groups(more)}
      </details>
    </>
  );
}
