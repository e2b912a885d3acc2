import type { Ref } from "preact";

interface Props {
  label: string;
  /** The accessible name, where it is not the label. */
  name?: string;
  value: string;
  placeholder?: string;
  /** The id of a list of suggestions. */
  list?: string;
  box?: Ref<HTMLInputElement>;
  onEdit: (text: string) => void;
}

/** A one-line box under its label. */
export function TextBox({ label, name, box, onEdit, ...attributes }: Props) {
  return (
    <label class="lw-labelled">
      {label}
      <input
        {...attributes}
        ref={box}
        type="text"
        aria-label={name}
        spellcheck={false}
        onInput={(event) => onEdit(event.currentTarget.value)}
      />
    </label>
  );
}
