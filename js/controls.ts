// Every view but the chat. They are small, and each instance carries the whole bundle.
import type { RenderProps } from "@anywidget/types";
import { buttons } from "./buttons";
import { diff } from "./diff";
import { fill } from "./dom";
import { meter, prompt } from "./meter";
import { status } from "./status";
import { tools } from "./tools";
import type { Component } from "./types";

const text: Component<{ text?: string; tone?: string }> = (root) => (value) => {
  fill(root, value.text);
  root.dataset.tone = value.tone ?? "";
};

const components = { badge: text, buttons, diff, meter, prompt, status, text, tools };

function render({ model, el }: RenderProps<{ kind: keyof typeof components; value: object }>) {
  el.classList.add(`lw-${model.get("kind")}`);
  const update = components[model.get("kind")](el, (action) => model.send(action));
  const draw = () => update(model.get("value"));
  model.on("change:value", draw);
  draw();
  return () => model.off("change:value", draw);
}

export default { render };
