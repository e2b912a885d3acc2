import { arrange, button, fill, h, keepingFocus, number } from "./dom";
import type { Component, Send } from "./types";

interface Tools {
  tools?: { name: string; about: string; on: boolean; tokens: number; marks: string[] }[];
  servers?: { name: string; state: string; on: boolean }[];
  window?: number | null;
  unlisted?: boolean;
}

export const tools: Component<Tools> = (root, send) => {
  const search = h("input", { type: "search", placeholder: "Search tools", "aria-label": "Search tools" });
  const [servers, total] = [h("div", {}), h("div", { class: "lw-quiet" })];
  const list = h("div", { class: "lw-scroll", role: "group", "aria-label": "Tools" });
  const start = button("List the servers' tools", () => send({ type: "start" }));
  const [serverRow, toolRow] = [checkboxes("server", send), checkboxes("tool", send)];
  root.append(search, total, list, h("b", {}, "Servers in the running preset"), servers);
  let current: Tools = {};

  function draw() {
    const { tools = [], window } = current;
    const cost = (tokens: number) =>
      `${number(tokens)} tokens${window ? `, ${Math.ceil((100 * tokens) / window)}%` : ""}`;
    const words = search.value.toLowerCase().split(/\s+/);
    const found = tools.filter((tool) =>
      words.every((word) => `${tool.name} ${tool.about}`.toLowerCase().includes(word)),
    );
    arrange(
      list,
      found.map((tool) =>
        toolRow(tool.name, tool.on, tool.marks, tool.tokens ? cost(tool.tokens) : "", tool.about),
      ),
    );
    const rows = (current.servers ?? []).map((server) =>
      serverRow(server.name, server.on, [], server.state, ""),
    );
    arrange(servers, current.unlisted ? [...rows, start] : rows);
    const enabled = tools.filter((tool) => tool.on);
    const tokens = enabled.reduce((sum, tool) => sum + (tool.marks.includes("evicted") ? 0 : tool.tokens), 0);
    const sentence = `${enabled.length} of ${tools.length} enabled: ${cost(tokens)}${window ? " of the window" : ""}.`;
    fill(
      total,
      tools.length ? sentence : "No tools yet. Add a function with @session.add_tool, or tick a server.",
    );
    list.hidden = found.length === 0;
  }

  search.addEventListener("input", draw);
  return (value) => {
    current = value;
    keepingFocus(root, draw, () => search);
  };
};

/** Rows that keep their elements between updates, so that a checkbox keeps the focus. */
function checkboxes(type: string, send: Send) {
  const rows = new Map<string, [HTMLElement, HTMLInputElement, HTMLElement]>();

  function make(name: string): [HTMLElement, HTMLInputElement, HTMLElement] {
    const [box, text] = [h("input", { type: "checkbox", "aria-label": name }), h("span", {})];
    box.addEventListener("change", () => send({ type, name, on: box.checked }));
    return [h("label", { class: "lw-check" }, box, text), box, text];
  }

  return (name: string, on: boolean, marks: string[], aside: string, about: string) => {
    const parts = rows.get(name) ?? make(name);
    rows.set(name, parts);
    const [row, box, text] = parts;
    box.checked = on;
    const tags = marks.map((mark) => h("span", { class: "lw-tag" }, mark));
    fill(text, h("span", { class: "lw-aside" }, aside), name, ...tags, about && h("small", {}, about));
    return row;
  };
}
