import type { TextareaHTMLAttributes } from "preact";

interface Props extends TextareaHTMLAttributes<HTMLTextAreaElement> {
  value: string;
  onEdit: (text: string) => void;
  /** With this, Enter sends, and the box grows with its text. */
  onEnter?: () => void;
}

export function Textarea({ onEdit, onEnter, ...attributes }: Props) {
  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    // JupyterLab swallows the key. Unlike a new value, this command can be undone in the box.
    if (event.shiftKey || !onEnter) document.execCommand("insertLineBreak");
    else onEnter();
  }

  const box = (
    <textarea {...attributes} onKeyDown={onKeyDown} onInput={(event) => onEdit(event.currentTarget.value)} />
  );
  // The style sheet draws an unseen copy of the text, which gives the box its height.
  return onEnter ? (
    <div class="lw-growing" data-text={attributes.value}>
      {box}
    </div>
  ) : (
    box
  );
}
