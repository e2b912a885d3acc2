import DOMPurify from "dompurify";
import { Marked } from "marked";
import { button, copy, h, set } from "./dom";

const escaped = (text: string) => h("span", {}, text).innerHTML.replaceAll('"', "&quot;");

// A model's HTML is shown as text, and an image becomes a link, so that nothing is fetched.
const marked = new Marked({
  breaks: true,
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    image: ({ href, text }) => `<a href="${escaped(href)}">image: ${escaped(text || href)}</a>`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const TAGS =
  "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";

export function markdown(text: string) {
  const content = DOMPurify.sanitize(marked.parse(text, { async: false }), {
    ALLOWED_TAGS: TAGS.split(" "),
    ALLOWED_ATTR: ["href", "start", "align"],
    ADD_URI_SAFE_ATTR: ["start", "align"],
    ALLOWED_URI_REGEXP: /^(https?:|mailto:)/i,
    RETURN_DOM_FRAGMENT: true,
  }) as DocumentFragment;
  for (const link of content.querySelectorAll("a"))
    set(link, { target: "_blank", rel: "noopener noreferrer" });
  for (const block of content.querySelectorAll("pre")) {
    const code = (block.textContent ?? "").replace(/\n$/, "");
    const copier = button("Copy", () => copy(code, copier), { "aria-label": "Copy code" });
    block.prepend(copier);
  }
  return content;
}
