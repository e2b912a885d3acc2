import { effect } from "@preact/signals";
import type { Link } from "./link";

const PATIENCE_MS = 1000;

interface Output {
  metadata?: { lemon_widgets?: { panel?: string; digest?: string } };
}

interface Outputs {
  length: number;
  get(index: number): Output;
  set(index: number, output: object): void;
}

/** What JupyterLab's and Notebook 7's widget manager tells of its notebook. */
export interface Manager {
  context?: { model?: { cells?: Iterable<{ outputs?: Outputs }> } };
}

/** The kernel keeps the transcript in the cell's output up to date, but a reloaded page does not hear that. */
export function keepSaved(link: Link, manager: Manager | undefined) {
  function* stale() {
    for (const { outputs } of manager?.context?.model?.cells ?? [])
      for (let index = 0; outputs && index < outputs.length; index++) {
        const mark = outputs.get(index).metadata?.lemon_widgets;
        if (mark?.digest && mark.panel === link.get("id") && mark.digest !== link.get("saved"))
          yield (output: object) => outputs.set(index, { output_type: "display_data", ...output });
      }
  }

  async function mend() {
    if (stale().next().done) return;
    const { output } = await link.request<{ output: object }>("saved_output");
    for (const replace of stale()) replace(output);
  }

  effect(() => {
    const timer = link.get("saved") ? setTimeout(() => mend().catch(console.debug), PATIENCE_MS) : undefined;
    return () => clearTimeout(timer);
  });
}
