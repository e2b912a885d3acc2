import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

function middleOf(element: Element) {
  const { left, width } = element.getBoundingClientRect();
  return left + width / 2;
}

/** Lifts `box` out of its place to stand beside `control`, for as long as that is in view.
 *
 * A press or a key anywhere else calls `onLeave`. The box is a popover, which no pane or cell can cut off.
 */
export function useBeside(
  box: RefObject<HTMLElement | null>,
  control: HTMLElement | null,
  onLeave: () => void,
) {
  const [seen, setSeen] = useState<HTMLElement | null>(null);
  const isBeside = control !== null && seen === control;

  useLayoutEffect(() => {
    // Two views of one widget share their state, and only the one that has the control shows this.
    if (!control || control.closest(".lw-view") !== box.current?.closest(".lw-view")) return;
    const watcher = new IntersectionObserver((entries) =>
      setSeen(entries.at(-1)?.isIntersecting ? control : null),
    );
    const leave = (event: Event) => {
      const key = (event as KeyboardEvent).key;
      if (key !== "Tab" && key !== "Shift" && !box.current?.contains(event.target as Node)) onLeave();
    };
    const over = new AbortController();
    watcher.observe(control);
    for (const type of ["pointerdown", "keydown"])
      window.addEventListener(type, leave, { capture: true, signal: over.signal });
    return () => [watcher.disconnect(), over.abort(), setSeen(null)];
  }, [control]);

  useLayoutEffect(() => {
    const element = box.current;
    if (!(isBeside && element?.isConnected)) return;
    // It reaches towards the middle of its view.
    const [own, view] = [control, control.closest(".lw-view") ?? control].map(middleOf);
    element.dataset.reaches = Number(own) < Number(view) ? "right" : "left";
    element.popover = "manual";
    element.showPopover({ source: control });
    return () => element.removeAttribute("popover");
  }, [isBeside, control]);

  return isBeside;
}
