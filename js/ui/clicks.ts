/** Where a first click has closed a menu or a note, the second of a double click must not hit what lay beneath. */
export function ignoreStrayClicks(element: HTMLElement) {
  let first: Node | undefined;
  const watch = (event: MouseEvent) => {
    if (event.type === "mousedown" && event.detail === 1) first = event.target as Node;
    if (event.detail < 2 || first?.isConnected !== false) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click", "dblclick"] as const) element.addEventListener(type, watch, true);
}
