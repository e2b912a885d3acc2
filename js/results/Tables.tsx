import { count, number } from "../text/format";
import { Icon } from "../ui/Icon";
import type { Results } from "./types";

/** The scores after the first: those of a record's fields, or of other scorers. */
export function Scores({ results }: { results: Results }) {
  return (
    <figure class="lw-figure">
      <figcaption class="lw-heading">Scores</figcaption>
      <section class="lw-scroll" tabIndex={0} aria-label="Scores">
        <table class="lw-plain">
          <thead>
            <tr>
              <td />
              {results.columns.map(({ name }) => (
                <th key={name} scope="col">
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {results.scores?.map(({ name, columns }) => (
              <tr key={name}>
                <th scope="row">{name}</th>
                {columns.map((score, index) => (
                  <td key={index}>
                    {score?.text ?? "none"} <span class="lw-help">{score?.interval}</span>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </section>
    </figure>
  );
}

export function Trials({ results: { trials = [], requests = 0 } }: { results: Results }) {
  const hasPrompts = new Set(trials.map(({ prompt }) => prompt)).size > 1;
  return (
    <details class="lw-trials">
      <summary>
        The search: {count(trials.length, "trial")}, and {count(requests, "request")} in all
      </summary>
      <table class="lw-plain">
        <thead>
          <tr>
            <th scope="col">Tried</th>
            <th scope="col">Rows</th>
            <th scope="col">Score on them</th>
          </tr>
        </thead>
        <tbody>
          {trials.map(({ words, prompt, rows, score, chosen }, index) => (
            <tr key={index}>
              <th scope="row">
                {words} {hasPrompts && <span class="lw-help">{prompt}</span>}
                {chosen && <Chosen />}
              </th>
              <td>{number(rows)}</td>
              <td>{score}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </details>
  );
}

export function Timings({ timings: [heads, ...lines] }: { timings: NonNullable<Results["timings"]> }) {
  return (
    <details class="lw-trials">
      <summary>The search: {count(lines.length, "set")} of options</summary>
      <table class="lw-plain">
        <thead>
          <tr>
            {heads?.cells.map((name) => (
              <th key={name} scope="col">
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {lines.map(({ cells: [name, ...figures], chosen }) => (
            <tr key={name}>
              <th scope="row">
                {name} {chosen && <Chosen />}
              </th>
              {figures.map((figure, index) => (
                <td key={index}>{figure}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </details>
  );
}

/** Marks the line of a table that a search has picked. */
export function Chosen() {
  return (
    <span class="lw-tag" data-tone="up">
      <Icon name="check" /> chosen
    </span>
  );
}
