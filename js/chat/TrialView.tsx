import { useEffect, useRef } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import { stampOf } from "../presets/drafts";
import type { Trial } from "../types";
import { Button } from "../ui/Button";
import { Facts } from "../ui/Facts";
import { Answer, Ending, LiveAnswer } from "./Answer";

/** The trial, unless the form has moved on from the draft that it tried. */
export function useTrial() {
  const { link, drafts } = usePanel();
  const trial = link.get("trial");
  if (trial?.chosen) return link.get("chat") ? undefined : trial;
  return trial && (!trial.over || trial.stamp === stampOf(drafts.picked)) ? trial : undefined;
}

/** The last message, answered under the running preset and under the draft. */
export function TrialView({ trial }: { trial: Trial }) {
  const { link, drafts } = usePanel();
  const live = link.get("live");
  const root = useRef<HTMLElement>(null);
  // In a narrow panel this is under the form, and so off the screen.
  useEffect(() => void (trial.over || root.current?.scrollIntoView({ block: "nearest" })), [trial.over]);

  async function use(side: number) {
    const draft = drafts.picked;
    if ((await link.act("use_side", { side })) && side === 1) drafts.applied(draft);
  }

  return (
    <section class="lw-turn lw-trial" aria-label="Comparison" ref={root}>
      <div class="lw-asked">
        <p class="lw-bubble">{trial.question}</p>
      </div>
      <div class="lw-sides">
        {trial.sides.map(({ name, state, turn, picture, error }, index) => (
          <div class="lw-card lw-stack" key={name}>
            <b>{name}</b>
            <div class="lw-space">
              {state === "waiting" && <p class="lw-help">Waiting for its turn…</p>}
              {state === "running" && (live ? <LiveAnswer live={live} /> : <span class="lw-dots" />)}
              {turn && <Answer parts={turn.parts} />}
              {picture && <img class="lw-picture" src={picture.url} alt={trial.question} />}
              <Ending text={error || turn?.ending || ""} />
            </div>
            <span class="lw-help">
              <Facts text={turn?.caption ?? picture?.caption} />
            </span>
            {trial.chosen || (
              <Button
                name={`Use this one: ${name}`}
                disabled={!(turn || picture) || !trial.over}
                onPress={() => use(index)}
              >
                Use this one
              </Button>
            )}
          </div>
        ))}
      </div>
      <div class="lw-line lw-footer">
        <span class="lw-space">
          {trial.chosen ? "Its preset is applied." : "Nothing is applied until you choose."}
        </span>
        <Button look="quiet" disabled={!trial.over} onPress={() => link.act("close_trial")}>
          Close
        </Button>
      </div>
    </section>
  );
}
