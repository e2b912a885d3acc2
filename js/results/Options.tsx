import type { Link } from "../kernel/link";
import { UseButton } from "./Heads";
import { SaveButton } from "./SaveButton";
import { Chosen } from "./Tables";
import type { Results } from "./types";

/** A tuning's presets from the classifier alone to always both, with what each scores and costs. */
export function Options({ link, results }: { link: Link; results: Results }) {
  return (
    <section class="lw-options lw-sideways" tabIndex={0} aria-label="Options">
      <table class="lw-plain">
        <thead>
          <tr>
            <th scope="col">Who answers</th>
            <th scope="col">Held-out score</th>
            <th scope="col">Rows asked</th>
            <th scope="col">Seconds a row</th>
            <th scope="col">100,000 rows</th>
            <td />
          </tr>
        </thead>
        <tbody>
          {results.options?.map(({ words, score, asked, seconds, whole, chosen }, place) => (
            <tr key={words}>
              <th scope="row">
                {words} {chosen && <Chosen />}
              </th>
              <td>
                <b>{score.text}</b> <span class="lw-help">{score.interval}</span>
              </td>
              <td>{asked}</td>
              <td>{seconds}</td>
              <td>{whole}</td>
              <td>
                <div class="lw-line">
                  <UseButton link={link} column={results.columns.length + place} name={words} />
                  <SaveButton link={link} column={results.columns.length + place} name={words} />
                </div>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
