import { button, h } from "./dom";
import { markdown } from "./markdown";
import type { Block, Live, Send, Turn } from "./types";

export function block({ kind, title, text }: Block) {
  if (kind === "fold") return h("details", {}, h("summary", {}, title), h("pre", {}, text));
  return h("div", { class: `lw-${kind}` }, kind === "user" ? text : markdown(text));
}

export function turn(value: Turn, send: Send, edit: (turn: Turn) => void) {
  // `data-place` finds the same button again when a sibling takes the turn's place.
  const control = (label: string, name: string, press: () => void, enabled = true) =>
    button(label, press, {
      class: "lw-link",
      "aria-label": name,
      "aria-disabled": !enabled,
      "data-place": `${value.depth} ${name}`,
    });
  const step = (label: string, name: string, id: string | null) =>
    control(label, name, () => send({ type: "show", id }), id !== null);
  const [position, count] = value.position;
  const branches = [
    step("‹", "Previous branch", value.previous),
    `${position}/${count}`,
    step("›", "Next branch", value.next),
  ];
  const asked = value.blocks[0]?.kind === "user";
  const footer = h(
    "div",
    { class: "lw-footer" },
    h("span", { class: "lw-caption" }, value.caption),
    count > 1 && h("span", {}, ...branches),
    asked && control("Retry", "Retry", () => send({ type: "retry", id: value.id })),
    asked && control("Edit", "Edit message", () => edit(value)),
  );
  return h("div", { class: "lw-turn" }, ...value.blocks.map(block), footer);
}

export function approval({ id, tool, arguments: values }: NonNullable<Live["approval"]>, send: Send) {
  const choice = (label: string, answer: string) =>
    button(label, () => send({ type: "approve", id, answer }));
  return h(
    "div",
    { class: "lw-approval", role: "group", "aria-label": "Approval" },
    h("b", {}, `Allow the model to call ${tool}?`),
    h("pre", {}, JSON.stringify(values, null, 2)),
    h(
      "div",
      { class: "lw-buttons" },
      choice("Allow once", "once"),
      choice("Always allow", "always"),
      choice("Deny", "deny"),
    ),
  );
}
