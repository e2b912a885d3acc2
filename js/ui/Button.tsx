import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { Icon, type IconName } from "./Icon";

const BOUNCE_MS = 400;

interface Props {
  children?: ComponentChildren;
  icon?: IconName;
  /** The accessible name, where there is no label or it says more than the label. */
  name?: string;
  hint?: string;
  look?: "primary" | "quiet";
  class?: string;
  disabled?: boolean;
  expanded?: boolean;
  pressed?: boolean;
  /** Quick presses are meant, as on a button that steps through a list. */
  repeats?: boolean;
  /** If this returns a promise, the button is off until it settles. */
  onPress?: () => unknown;
}

/** One press is one action. It is switched off with `aria-disabled`, as `disabled` drops the focus. */
export function Button({ children, icon, name, hint, look, disabled, onPress, ...props }: Props) {
  const [busy, setBusy] = useState(false);
  const pressedAt = useRef(Number.NEGATIVE_INFINITY);

  function press(event: MouseEvent) {
    // `detail` counts the clicks on one spot, even if another button has taken the place. A key gives 0.
    const again = event.detail ? event.detail > 1 : event.timeStamp - pressedAt.current < BOUNCE_MS;
    if (!event.detail) pressedAt.current = event.timeStamp;
    if (disabled || busy || (again && !props.repeats)) return;
    const outcome = onPress?.();
    if (!(outcome instanceof Promise) || props.repeats) return;
    setBusy(true);
    outcome.finally(() => setBusy(false));
  }

  return (
    <button
      type="button"
      class={`lw-button ${props.class ?? ""}`}
      data-look={look ?? (children ? "plain" : "quiet")}
      title={hint ?? (children ? undefined : name)}
      aria-label={name}
      aria-disabled={Boolean(disabled) || busy}
      aria-busy={busy || undefined}
      aria-expanded={props.expanded}
      aria-pressed={props.pressed}
      onClick={press}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}
