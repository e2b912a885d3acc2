import { useEffect, useRef } from "preact/hooks";
import { GONE, type Link } from "../kernel/link";
import { Button } from "../ui/Button";
import { Icon } from "../ui/Icon";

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

function sentence(link: Link, problem: string) {
  const held = link.held.value.filter((action) => !UNASKED.includes(action));
  if (link.dead.value) return { text: GONE, failed: true };
  if (held.includes("stop"))
    return { text: `A running cell is holding up Stop. ${INTERRUPT}`, failed: false };
  if (held.length) return { text: "Waiting for the kernel, which is busy with a cell.", failed: false };
  const notice = link.notice.value;
  return problem && !notice.failed ? { text: problem, failed: true } : notice;
}

/** `problem` is a fault that lasts, such as a server that is down. It shows for as long as it is so. */
export function StatusLine({ link, problem = "" }: { link: Link; problem?: string }) {
  const { text, failed } = sentence(link, problem);
  const work = link.dead.value ? null : link.get("status").work;
  const line = useRef<HTMLDivElement>(null);
  // An error from while the fault lasted is out of date once the fault has gone.
  useEffect(() => () => void (problem && link.notice.peek().failed && link.say("")), [problem]);

  function cancel() {
    line.current?.focus();
    return link.stop();
  }

  return (
    <div class="lw-status" data-failed={failed}>
      {failed && <Icon name="warning" />}
      {/* One node for good: a screen reader does not announce a region that was replaced. */}
      <div ref={line} role="status" aria-live="polite" tabIndex={-1}>
        {text}
      </div>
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
    </div>
  );
}
