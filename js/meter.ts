import { fill, h, number } from "./dom";
import type { Component } from "./types";

type Parts = Record<string, number>;

const ORDER = ["system prompt", "tools", "summary", "recalled", "recent turns", "reserve"];

function ordered(parts: Parts) {
  return ORDER.filter((name) => name in parts).map((name) => ({
    text: `${name} ${number(parts[name] ?? 0)}`,
    tokens: parts[name] ?? 0,
    swatch: `lw-part lw-part-${name.split(" ")[0]}`,
  }));
}

export const meter: Component<{ parts?: Parts; reserve?: number; window?: number | null }> =
  (root) =>
  ({ parts = {}, reserve = 0, window }) => {
    const used = Object.values(parts).reduce((sum, tokens) => sum + tokens, 0);
    const shown = ordered({ ...parts, reserve });
    const scale = Math.max(window ?? 0, used + reserve, 1);
    const segments = shown.map(({ text, tokens, swatch }) =>
      h("span", { class: swatch, title: text, style: `width:${(100 * tokens) / scale}%` }),
    );
    const label = `Tokens in the window: ${shown.map(({ text }) => text).join(", ")}`;
    fill(
      root,
      Boolean(window) && h("div", { class: "lw-bar", role: "img", "aria-label": label }, ...segments),
      h("span", {}, window ? `${number(used)} / ${number(window)} tokens` : "window not known yet"),
    );
  };

export const prompt: Component<{ messages?: [string, string][]; parts?: Parts }> = (root) => {
  const legend = h("div", { class: "lw-legend" });
  const list = h("div", {
    class: "lw-scroll",
    tabindex: "0",
    role: "region",
    "aria-label": "What will be sent",
  });
  root.append(legend, list);
  return ({ messages = [], parts = {} }) => {
    fill(legend, ...ordered(parts).map(({ text, swatch }) => h("span", {}, h("i", { class: swatch }), text)));
    fill(list, ...messages.map(message));
  };
};

function message([role, text]: [string, string]) {
  const body = h("pre", {}, text || "…");
  if (role === "tools") return h("details", {}, h("summary", {}, "tool schemas"), body);
  return h("div", {}, h("b", {}, role), body);
}
