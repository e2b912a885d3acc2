import type { MarkedToken, Token, Tokens } from "marked";
import { type ComponentChildren, h } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { useView } from "../kernel/view";
import { CopyButton } from "../ui/CopyButton";
import { type Formula, isSafeAddress, parse } from "./markdown";

/** A model's Markdown. Its tokens become elements directly, so its text is never read as HTML. */
export function Prose({ text }: { text: string }) {
  return <div class="lw-prose">{useMemo(() => draw(parse(text)), [text])}</div>;
}

const draw = (tokens: Token[] = []) => tokens.map((token) => element(token as MarkedToken | Formula));

function element(token: MarkedToken | Formula): ComponentChildren {
  switch (token.type) {
    case "text":
      return token.tokens ? draw(token.tokens) : token.text.replace(/&#?\w+;/g, decode);
    case "escape":
      return token.text;
    case "codespan":
      return <code>{token.text}</code>;
    case "paragraph":
      return <p>{draw(token.tokens)}</p>;
    case "heading":
      return h(`h${token.depth}`, null, draw(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, draw(token.tokens));
    case "br":
    case "hr":
      return h(token.type, null);
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "list": {
      const items = token.items.map((item) => h("li", null, draw(item.tokens)));
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "link":
    case "image":
      return link(token);
    case "table":
      return table(token);
    case "code":
      return <Code code={token.text} language={token.lang?.split(/\s/)[0] ?? ""} />;
    case "formula":
      return <Maths {...token} />;
    case "space":
    case "def":
      return null;
    default:
      return token.raw;
  }
}

const decode = (entity: string) =>
  new DOMParser().parseFromString(`<pre>.${entity}`, "text/html").body.textContent.slice(1);

/** An image becomes a link, so that nothing is fetched. */
function link(token: Tokens.Link | Tokens.Image) {
  if (!isSafeAddress(token.href)) return token.raw;
  return (
    <a href={token.href} target="_blank" rel="noopener noreferrer">
      {token.type === "image" ? `image: ${token.text || token.href}` : draw(token.tokens)}
    </a>
  );
}

function table({ header, rows }: Tokens.Table) {
  const row = (tag: string, cells: Tokens.TableCell[]) =>
    h(
      "tr",
      null,
      cells.map((cell) => h(tag, { style: { textAlign: cell.align } }, draw(cell.tokens))),
    );
  return (
    <div class="lw-sideways" tabIndex={0}>
      <table>
        <thead>{row("th", header)}</thead>
        <tbody>{rows.map((cells) => row("td", cells))}</tbody>
      </table>
    </div>
  );
}

function Code({ code, language }: { code: string; language: string }) {
  const { libraries } = useView();
  const highlighter = language ? libraries.get("highlighter") : undefined;
  const html = useMemo(() => highlighter?.highlight(code, language), [highlighter, code, language]);
  return (
    <div class="lw-code">
      <div class="lw-line">
        <span class="lw-space">{language}</span>
        <CopyButton name="Copy code" text={code} />
      </div>
      <pre class="lw-sideways" tabIndex={0}>
        {html ? <code dangerouslySetInnerHTML={{ __html: html }} /> : <code>{code}</code>}
      </pre>
    </div>
  );
}

function Maths({ raw, tex, display }: Formula) {
  const maths = useView().libraries.get("maths");
  const place = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (place.current && !maths?.typeset(tex, display, place.current)) place.current.textContent = raw;
  }, [maths, raw]);
  return (
    <span ref={place} class={display ? "lw-formula lw-sideways" : ""} tabIndex={display ? 0 : undefined} />
  );
}
