import { useId } from "preact/hooks";
import { number } from "../text/format";
import type { Field } from "../types";
import { Button } from "../ui/Button";
import { Picker } from "../ui/Picker";
import { Textarea } from "../ui/Textarea";
import { roughly, scale } from "./slider";

interface Props {
  field: Field;
  text: string;
  running: string;
  problem?: string;
  /** The value above which the model may not fit in memory. */
  limit?: number;
  onEdit: (text: string) => void;
}

/** One setting. It takes the same room whether or not it is changed, so that nothing moves. */
export function Setting({ field, text, running, problem, limit, onEdit }: Props) {
  const id = useId();
  const labelOf = (value: string) => field.choices.find(([choice]) => choice === value)?.[1] ?? value;
  const changed = text !== running;
  const was =
    field.kind === "number" || running.length <= 14 ? `was ${labelOf(running) || "not set"}` : "changed";
  const box = {
    id,
    value: text,
    placeholder: field.empty,
    "aria-label": field.name,
    "aria-describedby": `${id}-help`,
    "aria-invalid": Boolean(problem),
  };
  const reset = () => {
    onEdit(running);
    document.getElementById(id)?.focus();
  };
  const input = (
    <input
      {...box}
      type="text"
      autocomplete="off"
      spellcheck={false}
      onInput={(event) => onEdit(event.currentTarget.value)}
    />
  );
  return (
    <div class="lw-setting" data-changed={changed} data-kind={field.kind}>
      <div class="lw-line">
        <label for={id}>
          {field.label} {field.name.includes(" ") || <code>{field.name}</code>}
        </label>
        {changed && (
          <>
            <span class="lw-was" title={running}>
              {was}
            </span>
            <Button
              icon="undo"
              name={`Reset ${field.name}`}
              hint="Back to the running value"
              onPress={reset}
            />
          </>
        )}
        {field.kind === "number" && input}
        {field.kind === "list" && (
          <Picker
            id={id}
            name={field.name}
            value={text}
            choices={[...new Set(["", ...field.choices.map(([choice]) => choice), running, text])].map(
              (key) => ({ key, label: labelOf(key) || field.empty, group: "" }),
            )}
            onPick={onEdit}
          />
        )}
        {field.kind === "switch" && (
          <input
            id={id}
            type="checkbox"
            role="switch"
            aria-label={field.name}
            aria-checked={text !== "no"}
            checked={text !== "no"}
            onChange={(event) =>
              onEdit(event.currentTarget.checked ? (running === "yes" ? "yes" : "") : "no")
            }
          />
        )}
      </div>
      {field.kind === "line" && input}
      {field.kind === "lines" && <Textarea {...box} rows={2} onEdit={onEdit} />}
      <Slider field={field} text={text} limit={limit} onEdit={onEdit} />
      <p id={`${id}-help`} class={problem ? "lw-problem" : "lw-help"}>
        {problem ??
          (limit === undefined ? field.help : `The free memory holds about ${number(limit)} tokens.`)}
      </p>
    </div>
  );
}

function Slider({ field, text, limit, onEdit }: Pick<Props, "field" | "text" | "limit" | "onEdit">) {
  if (!field.slider) return null;
  const { min, max, step, toPosition, toText } = scale(field.slider);
  const value = roughly(text, field.slider);
  const position = Math.min(Math.max(toPosition(value ?? field.default ?? field.slider.low), min), max);
  const share = (place: number) => `${(100 * (place - min)) / (max - min)}%`;
  return (
    <input
      type="range"
      {...{ min, max, step }}
      value={position}
      data-unset={value === null}
      data-empty={value === null && field.default === null}
      style={{
        "--lw-filled": share(position),
        "--lw-fits": share(limit === undefined ? max : toPosition(limit)),
      }}
      aria-label={`${field.label} slider`}
      aria-valuetext={text || field.empty}
      onInput={(event) => onEdit(toText(event.currentTarget.valueAsNumber))}
    />
  );
}
