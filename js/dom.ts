type Attributes = Record<string, string | boolean | undefined>;
type Child = Node | string | false | null | undefined;

/** Strings become text nodes, so nothing that is passed here is ever read as HTML. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes,
  ...children: Child[]
) {
  const element = document.createElement(tag);
  set(element, attributes);
  fill(element, ...children);
  return element;
}

export function set(element: Element, attributes: Attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
}

export function fill(element: Element, ...children: Child[]) {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
}

/** It is switched off with `aria-disabled`, because a disabled button drops the focus. */
export function button(label: string, press: () => void, attributes: Attributes = {}) {
  const element = h("button", { type: "button", class: "lw-button", ...attributes }, label);
  element.addEventListener("click", () => element.getAttribute("aria-disabled") !== "true" && press());
  return element;
}

/** Put `wanted` into `parent` without moving those that are there, since a move drops the focus. */
export function arrange(parent: Element, wanted: Element[]) {
  const kept = new Set(wanted);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  wanted.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

/** If `change` removes the focused element from `root`, focus the one that `heir` finds. */
export function keepingFocus(
  root: Element,
  change: () => void,
  heir: (lost: HTMLElement) => HTMLElement | null,
) {
  const focused = document.activeElement;
  const inside = focused instanceof HTMLElement && root.contains(focused);
  change();
  if (inside && !focused.isConnected) heir(focused)?.focus({ preventScroll: true });
}

export async function copy(text: string, source: HTMLElement) {
  const label = source.textContent;
  try {
    await navigator.clipboard.writeText(text);
    source.textContent = "Copied";
  } catch {
    source.textContent = "Select it to copy";
  }
  setTimeout(() => fill(source, label), 1500);
}

export const number = (value: number) => value.toLocaleString("en-US");
