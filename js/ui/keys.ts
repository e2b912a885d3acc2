const SUPPRESS = "data-lm-suppress-shortcuts";

/** A key handler for Escape. Only the innermost thing that is open closes. */
export const onEscape = (close: () => void) => (event: KeyboardEvent) => {
  if (event.key !== "Escape" || event.isComposing) return;
  event.stopPropagation();
  close();
};

/** A key handler for Enter in a form's boxes. A notebook swallows the key, so no form submits by itself. */
export const onEnter = (submit: () => void) => (event: KeyboardEvent) => {
  if (event.key !== "Enter" || event.isComposing || !(event.target instanceof HTMLInputElement)) return;
  event.preventDefault();
  submit();
};

/** A key handler that moves the focus among an element's buttons, and returns the one that got it. */
export const rove = (back: string, forward: string) => (event: KeyboardEvent) => {
  const buttons = [...(event.currentTarget as Element).querySelectorAll("button")];
  const at = buttons.indexOf(event.target as HTMLButtonElement);
  const index = { [back]: at - 1, [forward]: at + 1, Home: 0, End: -1 }[event.key];
  if (index === undefined) return undefined;
  event.preventDefault();
  const next = buttons.at(index % buttons.length);
  next?.focus();
  return next;
};

/** Keeps the notebook's shortcuts, such as "d d", away from the controls in `element`. Ctrl+S still saves. */
export function tameKeyboard(element: HTMLElement, signal: AbortSignal) {
  const mark = ({ target, key, ctrlKey, metaKey }: KeyboardEvent) => {
    if (!(target instanceof Element && element.contains(target))) return;
    if ((ctrlKey || metaKey) && key?.toLowerCase() === "s") target.removeAttribute(SUPPRESS);
    else target.setAttribute(SUPPRESS, "true");
  };
  // The window hears of a key before the notebook does.
  window.addEventListener("keydown", mark, { capture: true, signal });
}
