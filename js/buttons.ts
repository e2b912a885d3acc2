import { arrange, button, copy, fill, h, keepingFocus, set } from "./dom";
import type { Button, Component } from "./types";

export const buttons: Component<{ buttons?: Button[] }> = (root, send) => {
  const elements = new Map<string, HTMLButtonElement>();
  let current: Button[] = [];

  function make(id: string) {
    const element = button("", () => {
      const { text, file } = current.find((spec) => spec.id === id) ?? {};
      if (text && file) download(text, file);
      else if (text) copy(text, element);
      send({ id });
    });
    elements.set(id, element);
    return element;
  }

  function draw(spec: Button) {
    const element = elements.get(spec.id) ?? make(spec.id);
    fill(element, spec.label);
    element.classList.toggle("lw-primary", Boolean(spec.primary));
    set(element, {
      title: spec.hint,
      "aria-label": spec.name,
      "aria-disabled": Boolean(spec.disabled),
      "aria-expanded": spec.expanded,
      "aria-pressed": spec.pressed,
    });
    return element;
  }

  return (value) => {
    current = value.buttons ?? [];
    keepingFocus(
      root,
      () => arrange(root, current.map(draw)),
      () => root.querySelector("button"),
    );
  };
};

function download(text: string, file: string) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  h("a", { href, download: file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
