import { Marked, type Token, type TokenizerExtension } from "marked";

// lemon_widgets/markdown/parser.py holds the same two patterns and explains them.
// tests/data/markdown.json keeps the two files in step.
const DISPLAY = /^(?:\$\$([^`$]+?)\$\$|\\\[([^`$]+?)\\\])/;
const INLINE =
  /^(?:\\\(([^`$]+?)\\\)|\$(?!\s)([^`$\n]*[^`$\s\\])\$(?![\p{L}\p{N}_])|\$ ([A-Za-z]|[^`$\n]*[\\^_=][^`$\n]*) \$(?![\p{L}\p{N}_]))/u;

export interface Formula {
  type: "formula";
  raw: string;
  tex: string;
  display: boolean;
}

function formula(source: string, pattern: RegExp): Formula | undefined {
  const [raw, ...groups] = pattern.exec(source) ?? [];
  const tex = groups.find(Boolean)?.trim();
  return raw && tex ? { type: "formula", raw, tex, display: pattern === DISPLAY } : undefined;
}

/** A formula on lines of its own, where a line that starts with "-" or "=" is no list or heading. */
function formulaBlock(source: string) {
  const found = formula(source, DISPLAY);
  const alone = found && !/\n\s*\n/.test(found.raw) && /^ *(\n|$)/.test(source.slice(found.raw.length));
  return alone ? found : undefined;
}

const extensions: TokenizerExtension[] = [
  {
    name: "formula",
    level: "block",
    start: (source) =>
      [...source.matchAll(/\n(?=\$\$|\\\[)/g)].find(({ index }) => formulaBlock(source.slice(index + 1)))
        ?.index,
    tokenizer: formulaBlock,
  },
  {
    name: "formula",
    level: "inline",
    start: (source) => /\$|\\[([]/.exec(source)?.index,
    tokenizer: (source) => formula(source, DISPLAY) ?? formula(source, INLINE),
  },
];

// A model's HTML is not recognised, and so is shown as text.
const marked = new Marked({
  breaks: true,
  extensions,
  tokenizer: { html: () => undefined, tag: () => undefined },
});

export const parse = (text: string): Token[] => marked.lexer(text);

export const isSafeAddress = (address: string) => /^(https?:\/\/|mailto:)/i.test(address);
