import { useState } from "preact/hooks";
import type { Link } from "../kernel/link";
import { Changes } from "../presets/Changes";
import { count, duration } from "../text/format";
import { Button } from "../ui/Button";
import { Icon } from "../ui/Icon";
import { SaveButton } from "./SaveButton";
import { rangeOf } from "./scale";
import type { Head, Results, Score } from "./types";

const VERBS = { none: "In use", live: "Apply", reload: "Reload" };

/** The columns' heads, which stay in view, and under them the diff of one. */
export function Heads({ link, results }: { link: Link; results: Results }) {
  const [opened, setOpened] = useState<number | null>(null);
  const uses = link.get("uses") ?? [];
  const range = results.share ? ([0, 1] as const) : rangeOf(results.columns);
  const changes = opened === null ? [] : (uses[opened]?.changes ?? []);
  return (
    <thead>
      <tr>
        <th scope="col" class="lw-corner">
          <span class="lw-heading">Prompt</span>
        </th>
        {results.columns.map((head, column) => (
          <th scope="col" key={head.name} data-best={head.mark === "Best"}>
            <div class="lw-head">
              <Figures head={head} range={range} />
              {uses[column] && (
                <div class="lw-line">
                  <UseButton
                    link={link}
                    column={column}
                    name={head.name}
                    leads={column === (results.tuned ?? results.top) && Boolean(head.mark)}
                  />
                  {column === results.tuned && <SaveButton link={link} column={column} />}
                  {uses[column].changes.length > 0 && (
                    <Button
                      look="quiet"
                      name={`${count(uses[column].changes.length, "change")}: ${head.name}`}
                      expanded={opened === column}
                      onPress={() => setOpened(opened === column ? null : column)}
                    >
                      {count(uses[column].changes.length, "change")}
                    </Button>
                  )}
                </div>
              )}
            </div>
          </th>
        ))}
      </tr>
      {opened !== null && changes.length > 0 && (
        <tr>
          <td colSpan={results.columns.length + 1} class="lw-across">
            <section class="lw-diff" data-tall="true" tabIndex={0} aria-label="Changes">
              <p class="lw-help">From what is running to {results.columns[opened]?.name}:</p>
              <Changes changes={changes} />
            </section>
          </td>
        </tr>
      )}
    </thead>
  );
}

/** Applies a column's model and preset. */
export function UseButton({
  link,
  column,
  name,
  leads,
}: {
  link: Link;
  column: number;
  name: string;
  leads?: boolean;
}) {
  const action = link.get("uses")?.[column]?.action ?? "live";
  return (
    <Button
      name={`${VERBS[action]}: ${name}`}
      look={leads ? "primary" : undefined}
      icon={action === "none" ? "check" : undefined}
      disabled={action === "none"}
      onPress={() => link.act("use_column", { column })}
    >
      {VERBS[action]}
    </Button>
  );
}

function Figures({ head, range }: { head: Head; range: readonly [number, number] }) {
  const { name, mark, score, f1, seconds, speed, differences } = head;
  const facts = [
    typeof f1 === "number" && `F1 ${f1.toFixed(2)}`,
    typeof seconds === "number" && `${duration(seconds)} a reply`,
    speed && `${Math.round(speed)} tok/s`,
    ...(head.facts ?? []),
  ];
  return (
    <>
      <div class="lw-line">
        <b class="lw-name">{name}</b>
        {mark && (
          <span class="lw-tag lw-line" data-tone={mark === "Best" ? "up" : undefined}>
            {mark === "Best" && <Icon name="star" />}
            {mark}
          </span>
        )}
      </div>
      {score && (
        <>
          <div class="lw-score">
            <b>{score.text}</b>{" "}
            <span class="lw-help" title="The 95% interval">
              {score.interval}
            </span>
          </div>
          <Interval score={score} range={range} />
        </>
      )}
      <div class="lw-help">{facts.filter(Boolean).join(" · ")}</div>
      <div class="lw-help lw-differs" title={differences.join("\n")}>
        {differences.join(" · ")}
      </div>
    </>
  );
}

export function Interval({ score, range }: { score: Score; range: readonly [number, number] }) {
  const at = (value: number) => (100 * (value - range[0])) / (range[1] - range[0] || 1);
  const [low, high] = [at(score.low ?? score.mean), at(score.high ?? score.mean)];
  return (
    <span class="lw-interval" aria-hidden="true">
      <i style={{ left: `${low}%`, width: `${high - low}%` }} />
      <i style={{ left: `${at(score.mean)}%` }} />
    </span>
  );
}
