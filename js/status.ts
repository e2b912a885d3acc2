import { button, fill, h, set } from "./dom";
import type { Component } from "./types";

interface Status {
  text?: string;
  failed?: boolean;
  work?: { text: string; done: number; total: number } | null;
}

export const status: Component<Status> = (root, send) => {
  // One node for good: a screen reader does not announce a region that was replaced.
  const line = h("div", { role: "status", "aria-live": "polite", tabindex: "-1" });
  const [label, bar] = [h("span", {}), h("progress", { "aria-label": "Progress" })];
  const stop = button("Cancel", () => send({ type: "stop" }));
  const work = h("div", { class: "lw-work" }, bar, label, stop);
  root.append(work, line);
  requestAnimationFrame(() => tameKeyboard(root.closest(".lw-panel")));

  return (value) => {
    if (line.textContent !== (value.text ?? "")) fill(line, value.text);
    line.className = value.failed ? "lw-bad" : "";
    if (!value.work && document.activeElement === stop) line.focus();
    work.hidden = !value.work;
    fill(label, value.work?.text);
    set(bar, { value: value.work?.total ? String(value.work.done / value.work.total) : undefined });
  };
};

/** Keep the notebook's one-key shortcuts, such as "d d", away from every control in a panel. */
function tameKeyboard(panel: Element | null) {
  panel?.addEventListener("focusin", ({ target }) => {
    if (target instanceof Element) set(target, { "data-lm-suppress-shortcuts": true });
  });
}
