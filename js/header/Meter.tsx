import { number } from "../text/format";
import type { Meter } from "../types";

const ORDER = ["system prompt", "examples", "tools", "summary", "recalled", "recent turns", "reserve"];

function segments({ parts, reserve }: Meter) {
  const all: Record<string, number> = { ...parts, reserve };
  return ORDER.map((name) => ({ name, tokens: all[name] ?? 0 })).filter(({ tokens }) => tokens > 0);
}

const usedOf = (meter: Meter) => Object.values(meter.parts).reduce((sum, tokens) => sum + tokens, 0);

export function Total({ meter }: { meter: Meter }) {
  const used = number(usedOf(meter));
  return (
    <span class="lw-total" title={meter.window ? undefined : "The window is known once the model is loaded"}>
      {meter.window ? `${used} / ${number(meter.window)} tokens` : `${used} tokens`}
    </span>
  );
}

export function Bar({ meter }: { meter: Meter }) {
  const shown = segments(meter);
  const scale = Math.max(meter.window ?? 0, usedOf(meter) + meter.reserve, 1);
  const label = `Tokens in the window: ${shown.map(({ name, tokens }) => `${name} ${number(tokens)}`).join(", ")}`;
  return (
    <span class="lw-bar" role="img" aria-label={label} title={label}>
      {meter.window &&
        shown.map(({ name, tokens }) => (
          <i key={name} data-part={name} style={{ width: `${(100 * tokens) / scale}%` }} />
        ))}
    </span>
  );
}

export function Legend({ meter }: { meter: Meter }) {
  return (
    <ul class="lw-legend">
      {segments(meter).map(({ name, tokens }) => (
        <li key={name}>
          <i data-part={name} /> {name === "reserve" ? "kept for the reply" : name} <b>{number(tokens)}</b>
        </li>
      ))}
    </ul>
  );
}
