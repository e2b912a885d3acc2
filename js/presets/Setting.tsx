import { useId } from "preact/hooks";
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
  onEdit: (text: string) => void;
}

/** One setting. It takes the same room whether or not it is changed, so that nothing moves. */
export function Setting({ field, text, running, problem, onEdit }: Props) {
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
      <Slider field={field} text={text} onEdit={onEdit} />
      <p id={`${id}-help`} class={problem ? "lw-problem" : "lw-help"}>
        {problem ?? field.help}
      </p>
    </div>
  );
}

function Slider({ field, text, onEdit }: Pick<Props, "field" | "text" | "onEdit">) {
  if (!field.slider) return null;
  const { min, max, step, toPosition, toText } = scale(field.slider);
  const value = roughly(text, field.slider);
  const position = Math.min(Math.max(toPosition(value ?? field.default ?? field.slider.low), min), max);
  return (
    <input
      type="range"
      {...{ min, max, step }}
      value={position}
      data-unset={value === null}
      data-empty={value === null && field.default === null}
      style={{ "--lw-filled": `${(100 * (position - min)) / (max - min)}%` }}
      aria-label={`${field.label} slider`}
      aria-valuetext={text || field.empty}
      onInput={(event) => onEdit(toText(event.currentTarget.valueAsNumber))}
    />
  );
}
