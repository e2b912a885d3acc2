const DOUBLE_CLICK_MS = 500;
const NEAR = 5; // pixels

/** Where a first click has closed a menu or a note, the second of a double click must not hit what lay beneath. */
export function ignoreStrayClicks(element: HTMLElement) {
  let first: PointerEvent | undefined;
  let isStray = false;
  const swallow = (event: Event) => {
    if (!isStray || (event.type === "click" && !(event as MouseEvent).detail)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  element.addEventListener(
    "pointerdown",
    (event) => {
      isStray =
        (first?.target as Node | undefined)?.isConnected === false &&
        event.timeStamp - (first?.timeStamp ?? 0) < DOUBLE_CLICK_MS &&
        Math.hypot(event.x - (first?.x ?? 0), event.y - (first?.y ?? 0)) < NEAR;
      if (!isStray) first = event;
    },
    true,
  );
  for (const type of ["mousedown", "click", "dblclick"]) element.addEventListener(type, swallow, true);
}
