import type { Link } from "../kernel/link";
import { Button } from "../ui/Button";

/** Saves a column's preset under its own name, and asks before it replaces another of that name. */
export function SaveButton({ link, column, name }: { link: Link; column: number; name?: string }) {
  async function save(replace: boolean) {
    const outcome = await link.act<{ question?: string; said: string; undo: object }>("save_column", {
      column,
      replace,
    });
    if (outcome?.question) link.offer(outcome.question, "Replace it", () => save(true));
    else if (outcome && replace) link.offer(outcome.said, "Undo", () => link.act("undo", outcome.undo));
  }

  return (
    <Button name={name && `Save: ${name}`} onPress={() => save(false)}>
      Save
    </Button>
  );
}
