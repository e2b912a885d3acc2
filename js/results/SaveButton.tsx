import type { Link } from "../kernel/link";
import { Button } from "../ui/Button";

/** Saves a column's preset under its own name, and asks before it replaces another of that name. */
export function SaveButton({ link, column }: { link: Link; column: number }) {
  async function save(replace: boolean) {
    const outcome = await link.act<{ question?: string }>("save_column", { column, replace });
    if (outcome?.question) link.offer(outcome.question, "Replace it", () => save(true));
  }

  return <Button onPress={() => save(false)}>Save</Button>;
}
