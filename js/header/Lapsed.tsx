import type { Link } from "../kernel/link";
import { Button } from "../ui/Button";

/** Clicks that a Run All has left out, because what they were made on has changed. They are offered in order. */
export function Lapsed({ link }: { link: Link }) {
  const [first, ...others] = link.get("lapsed") ?? [];
  if (!first || link.dead.value) return null;
  return (
    <div class="lw-line lw-lapsed">
      <span class="lw-space">
        Lapsed, since what came before it has changed: {first.words}
        {others.length > 0 && ` (and ${others.length} more)`}
      </span>
      <Button onPress={() => link.act("redo", { key: first.key })}>Do it again</Button>
      <Button onPress={() => link.act("dismiss")}>{others.length ? "Dismiss all" : "Dismiss"}</Button>
    </div>
  );
}
