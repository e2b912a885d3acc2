import { useState } from "preact/hooks";

/** The attributes of an element that takes dropped files. Dragged text is left to the browser. */
export function useDropping(take: (files: FileList) => void) {
  const [over, setOver] = useState(false);
  const handle = (isOver: boolean, isDrop: boolean) => (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    // Otherwise the browser would open the file in place of the notebook.
    event.preventDefault();
    event.stopPropagation();
    setOver(isOver);
    if (isDrop) take(event.dataTransfer.files);
  };
  return {
    "data-dropping": over || undefined,
    onDragOver: handle(true, false),
    onDragLeave: handle(false, false),
    onDrop: handle(false, true),
  };
}
