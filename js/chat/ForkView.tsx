import { useState } from "preact/hooks";
import { useFetched } from "../kernel/fetched";
import { usePanel } from "../kernel/panel";
import { count } from "../text/format";
import type { Fork, Turn } from "../types";
import { Button } from "../ui/Button";
import { Answer } from "./Answer";

/** Messages from the workbench that stayed on an earlier branch, because the cells before them have changed. */
export function ForkView({ fork, busy }: { fork: Fork; busy: boolean }) {
  const { link } = usePanel();
  const [open, setOpen] = useState(false);
  const details = { fork: fork.id };
  const { result } = useFetched<{ turns: Turn[] }>("fork_turns", open ? details : null, [fork.count]);
  return (
    <div class="lw-fork">
      <div class="lw-line">
        <span class="lw-space lw-help">
          {count(fork.count, "message")} from the workbench {fork.count === 1 ? "is" : "are"} on an earlier
          branch
        </span>
        <Button look="quiet" repeats expanded={open} onPress={() => setOpen(!open)}>
          {open ? "Hide" : "Show"}
        </Button>
        <Button
          hint="Send them at the end of this conversation"
          disabled={busy}
          onPress={() => link.act("send_again", details)}
        >
          Send again
        </Button>
      </div>
      {result?.turns.map((turn) => (
        <div key={turn.id} class="lw-turn">
          <div class="lw-asked">
            <p class="lw-bubble">{turn.question || turn.attachments.map(({ name }) => name).join(", ")}</p>
          </div>
          <Answer parts={turn.parts} />
        </div>
      ))}
    </div>
  );
}
