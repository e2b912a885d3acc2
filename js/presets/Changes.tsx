import { Fragment } from "preact";
import type { Change, Runs } from "../types";

const EFFECTS = { live: "at once", reload: "reload", unsupported: "unsupported" };

export function Changes({ changes }: { changes: Change[] }) {
  return (
    <table aria-label="What would change">
      <thead class="lw-unseen">
        <tr>
          {["field", "running", "next", "effect"].map((name) => (
            <th key={name} scope="col">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {changes.map(({ field, label, effect, note, sides }) => (
          <Fragment key={field}>
            <tr>
              <th scope="row" title={field}>
                {label}
              </th>
              <Side runs={sides[0]} mark="del" />
              <Side runs={sides[1]} mark="ins" />
              <td>
                <span class="lw-tag" data-tone={effect}>
                  {EFFECTS[effect]}
                </span>
              </td>
            </tr>
            {note && (
              <tr>
                <td colSpan={4} class="lw-help">
                  {note}
                </td>
              </tr>
            )}
          </Fragment>
        ))}
      </tbody>
    </table>
  );
}

function Side({ runs, mark: Mark }: { runs: Runs; mark: "del" | "ins" }) {
  return (
    <td class="lw-side" title={runs.map(([text]) => text).join("")}>
      {runs.map(([text, differs]) => (differs ? <Mark>{text}</Mark> : text))}
    </td>
  );
}
