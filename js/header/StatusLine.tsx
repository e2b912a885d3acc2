import { useEffect, useRef, useState } from "preact/hooks";
import { GONE, type Link, type Notice } from "../kernel/link";
import { Button } from "../ui/Button";
import { useBeside } from "../ui/beside";
import { Icon } from "../ui/Icon";
import { onEscape } from "../ui/keys";

// The panel makes these requests by itself, so the user is not waiting for them.
const UNASKED = [
  "check",
  "library",
  "list_conversations",
  "preview",
  "resend",
  "saved_output",
  "shown",
  "variables",
  "discard",
];
export const INTERRUPT = "To stop it, interrupt the kernel (■ in the toolbar).";

const LATE_MS = 1000;
// How long good news stands beside its control.
const [LEAST_MS, MS_A_LETTER] = [2500, 40];

/** One that `lasts` is true until the kernel answers. */
function sentence(link: Link): Notice & { lasts?: boolean } {
  const held = link.held.value.filter((action) => !UNASKED.includes(action));
  if (link.dead.value) return { text: GONE, failed: true };
  if (held.includes("stop"))
    return { text: `A running cell is holding up Stop. ${INTERRUPT}`, failed: false, lasts: true };
  if (held.length)
    return { text: "Waiting for the kernel, which is busy with a cell.", failed: false, lasts: true };
  return link.notice.value;
}

/** The work in hand. A wait that has no progress of its own is shown only once it lasts. */
function useWork(link: Link) {
  const work = link.dead.value ? null : link.get("status").work;
  const [hasLasted, setLasted] = useState(false);
  useEffect(() => {
    const timer = work ? setTimeout(() => setLasted(true), LATE_MS) : undefined;
    return () => [clearTimeout(timer), setLasted(false)];
  }, [Boolean(work)]);
  return work?.late && !hasLasted ? null : work;
}

/** The foot of a view. What it says of an action stands beside that action's control first.
 *
 * `problem` is a fault that lasts, such as a server that is down. It shows for as long as it is so.
 */
export function StatusLine({ link, problem = "" }: { link: Link; problem?: string }) {
  const [box, line] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
  const work = useWork(link);
  const own = sentence(link);
  const control = own.text || (work && !work.inCell) ? link.control.value : null;
  const isBeside = useBeside(box, control, () => link.dismiss());
  const { text, failed, button } =
    problem && !(isBeside || own.failed || own.lasts || own.button)
      ? { text: problem, failed: true, button: undefined }
      : own;
  // An error from while the fault lasted is out of date once the fault has gone.
  useEffect(() => () => void (problem && link.notice.peek().failed && link.say("")), [problem]);
  useEffect(() => {
    if (!isBeside || failed || button || work || own.lasts) return;
    const timer = setTimeout(() => link.dismiss(), LEAST_MS + MS_A_LETTER * text.length);
    return () => clearTimeout(timer);
  }, [isBeside, text, Boolean(work), link.notice.value]);

  function cancel() {
    line.current?.focus({ preventScroll: true });
    return link.stop();
  }

  /** A button here goes once it is pressed, and so hands the focus back. */
  function leaving(press: () => unknown) {
    const last = link.touched;
    (last?.querySelector<HTMLElement>("input, select") ?? last)?.focus({ preventScroll: true });
    return press();
  }
  const hide = () => leaving(() => link.dismiss());

  return (
    <div class="lw-status-line">
      <div class="lw-status" ref={box} data-failed={failed} onKeyDown={isBeside ? onEscape(hide) : undefined}>
        {failed && <Icon name="warning" />}
        {/* One node for good: a screen reader does not announce a region that was replaced. */}
        <div ref={line} role="status" aria-live="polite" tabIndex={-1}>
          {text}
        </div>
        {button && <Button onPress={() => leaving(button.press)}>{button.label}</Button>}
        {work && (
          <div class="lw-line lw-work">
            <span>
              {work.text} {work.inCell && INTERRUPT}
            </span>
            {work.fraction === null ? (
              <Icon name="spinner" />
            ) : (
              <progress aria-label="Progress" value={work.fraction} />
            )}
            {work.inCell || <Button onPress={cancel}>Cancel</Button>}
          </div>
        )}
        {isBeside && !work && <Button icon="close" name="Hide the message" onPress={hide} />}
      </div>
    </div>
  );
}
