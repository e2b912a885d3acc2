import { arrange, button, copy, fill, h, keepingFocus, set } from "./dom";
import type { Button, Component } from "./types";

export const buttons: Component<{ buttons?: Button[] }> = (root, send) => {
  const elements = new Map<string, HTMLButtonElement>();
  let current: Button[] = [];

  function make(id: string) {
    const element = button("", () => {
      const { text, file, upload } = current.find((spec) => spec.id === id) ?? {};
      if (upload) return choose((details) => send({ id, details }));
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

// More than any preset file may hold, so the kernel names the limit without receiving a whole model.
const UPLOAD_BYTES = 3_000_000;

function choose(done: (details: { name: string; data: string }) => void) {
  const input = h("input", { type: "file" });
  input.addEventListener("change", () => {
    const [file, reader] = [input.files?.[0], new FileReader()];
    if (!file) return;
    reader.onload = () => done({ name: file.name, data: String(reader.result).split(",")[1] ?? "" });
    reader.readAsDataURL(file.slice(0, UPLOAD_BYTES));
  });
  input.click();
}
