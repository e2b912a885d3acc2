import { type ComponentChild, h, render } from "preact";
import { ignoreStrayClicks } from "../ui/clicks";
import { tameKeyboard } from "../ui/keys";
import { Libraries } from "./libraries";
import type { Link } from "./link";
import { ViewContext } from "./view";

/** Draws `content` in a widget's element, and returns the function that takes it away. */
export function mount(element: HTMLElement, link: Link, content: ComponentChild) {
  // ipywidgets gives the panel's box this class when it knows that the kernel has gone.
  const marked = new MutationObserver(() => element.closest(".jupyter-widgets-disconnected") && link.die());
  // A view is drawn before it is put into its box, and getting a size is the sign that it is there.
  const placed = new ResizeObserver(() =>
    marked.observe(element.parentElement ?? element, { attributeFilter: ["class"] }),
  );
  placed.observe(element);
  const removed = new AbortController();
  tameKeyboard(element, removed.signal);
  const touch = ({ target }: Event) => {
    const near = (selector: string) => (target as Element).closest<HTMLElement>(selector);
    // A control of several parts counts as one, so that a message covers none of them.
    if (!near(".lw-status"))
      link.touched = near(".lw-picker, .lw-address") ?? near("button, input, textarea");
  };
  for (const type of ["pointerdown", "keydown", "focusin"]) element.addEventListener(type, touch, true);
  ignoreStrayClicks(element);
  element.classList.add("lw-view");
  render(h(ViewContext.Provider, { value: { link, libraries: new Libraries(link) } }, content), element);
  return () => {
    removed.abort();
    marked.disconnect();
    placed.disconnect();
    render(null, element);
  };
}
