import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./Button";
import { onEscape, rove } from "./keys";

interface PopupProps {
  button: Omit<Parameters<typeof Button>[0], "onPress">;
  children: (close: () => void) => ComponentChildren;
}

/** A button that opens something under itself, until Escape is pressed or the focus leaves. */
export function Popup({ button, children }: PopupProps) {
  const [open, setOpen] = useState(false);
  const root = useRef<HTMLDivElement>(null);
  const focus = (selector: string) => root.current?.querySelector<HTMLElement>(selector)?.focus();
  useLayoutEffect(() => void (open && focus(".lw-popup :is(button, input)")), [open]);

  function close() {
    setOpen(false);
    focus("button");
  }

  return (
    <div
      class="lw-anchor"
      ref={root}
      onKeyDown={open ? onEscape(close) : undefined}
      onFocusOut={({ relatedTarget }) => root.current?.contains(relatedTarget as Node) || setOpen(false)}
    >
      <Button {...button} repeats expanded={open} onPress={() => setOpen(!open)} />
      {open && (
        <div class="lw-popup" tabIndex={-1}>
          {children(close)}
        </div>
      )}
    </div>
  );
}

interface Item {
  label: string;
  disabled?: boolean;
  /** A line stands above it. */
  divided?: boolean;
  run: () => unknown;
}

export function Menu({ name, items }: { name: string; items: Item[] }) {
  return (
    <Popup button={{ icon: "more", name, look: "quiet" }}>
      {(close) => (
        <div class="lw-menu" onKeyDown={rove("ArrowUp", "ArrowDown")}>
          {items.map(({ label, disabled, divided, run }) => (
            <Button
              key={label}
              look="quiet"
              class={divided ? "lw-divided" : ""}
              disabled={disabled}
              onPress={() => {
                close();
                run();
              }}
            >
              {label}
            </Button>
          ))}
        </div>
      )}
    </Popup>
  );
}
