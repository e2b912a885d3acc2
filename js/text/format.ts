export const number = (value: number) => value.toLocaleString("en-US");

export const count = (value: number, noun: string) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(seconds: number) {
  if (seconds < 0.9995) return `${Math.max(Math.round(seconds * 1000), 1)} ms`;
  const whole = Math.round(seconds);
  return whole < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

/** A moment as briefly as will do: the time for today, the day for this year, and else the date. */
export function moment(time: Date, now: Date, locale?: string) {
  const clock = time.toLocaleTimeString(locale, { timeStyle: "short" });
  if (time.toDateString() === now.toDateString()) return `Today, ${clock}`;
  if (time.getFullYear() !== now.getFullYear())
    return time.toLocaleDateString(locale, { dateStyle: "medium" });
  return `${time.toLocaleDateString(locale, { month: "short", day: "numeric" })}, ${clock}`;
}

// A string, an empty container, a structural sign or a bare value. Parsing would round long numbers.
const JSON_PIECE = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;

function isJson(text: string) {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** JSON set out over several lines, and any other text as it is. */
export function readable(text: string) {
  if (!isJson(text)) return text;
  let depth = 0;
  const line = (step: number) => {
    depth += step;
    return `\n${"  ".repeat(depth)}`;
  };
  const pieces = (text.match(JSON_PIECE) ?? []).map((piece) => {
    if (piece === "{" || piece === "[") return piece + line(1);
    if (piece === "}" || piece === "]") return line(-1) + piece;
    if (piece === ",") return piece + line(0);
    return piece === ":" ? ": " : piece[0] === '"' ? JSON.stringify(JSON.parse(piece)) : piece;
  });
  return pieces.join("");
}

/** `readable`, except that an argument with several lines of text stands as those lines, under its name. */
export function spelledOut(text: string) {
  if (!isJson(text)) return text;
  return readable(text).replace(
    /^( *)("(?:[^"\\]|\\.)*": )?("(?:[^"\\]|\\.)*")(,?)$/gm,
    (line, indent, name, value) => {
      const lines = JSON.parse(value).split("\n");
      return lines.length < 2 ? line : [indent + (name ?? "").trim(), ...lines].join(`\n${indent}│ `);
    },
  );
}

/** A call's arguments as they would be written in Python: `table="users", limit=3`. */
export function signature(text: string) {
  const lines = readable(text).split("\n");
  if (lines[0] !== "{") return text.trim() === "{}" ? "" : text;
  const inner = lines.slice(1, -1).map((line) => line.replace(/^ {2}"([^"]*)": /, "$1=").trim());
  return inner.map((line) => line.replace(/,$/, ", ")).join("");
}
