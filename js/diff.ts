import { fill, h } from "./dom";
import type { Component } from "./types";

type Runs = [text: string, differs: boolean][];

interface Row {
  field: string;
  effect: "live" | "reload" | "unsupported";
  note: string;
  sides: [Runs, Runs];
}

export const diff: Component<{ rows?: Row[]; notes?: string[] }> =
  (root) =>
  ({ rows = [], notes = [] }) => {
    const heads = ["field", "running", "next", "effect"].map((name) => h("th", { scope: "col" }, name));
    const parts = [h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...rows.flatMap(lines))];
    fill(
      root,
      rows.length > 0 && h("table", { "aria-label": "What would change" }, ...parts),
      ...notes.map((note) => h("div", { class: "lw-quiet" }, note)),
    );
  };

function lines({ field, effect, note, sides }: Row) {
  const badge = h("td", {}, h("span", { class: `lw-tag lw-${effect}` }, effect));
  const main = h(
    "tr",
    {},
    h("th", { scope: "row" }, field),
    side(sides[0], "del"),
    side(sides[1], "ins"),
    badge,
  );
  if (!note) return [main];
  return [
    main,
    h("tr", { class: "lw-note" }, h("td", {}), h("td", { colspan: "3", class: "lw-quiet" }, note)),
  ];
}

function side(runs: Runs, tag: "del" | "ins") {
  return h("td", {}, ...runs.map(([text, differs]) => (differs ? h(tag, {}, text) : text)));
}
