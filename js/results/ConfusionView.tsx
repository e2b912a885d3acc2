import { useState } from "preact/hooks";
import { useAnswer } from "../kernel/fetched";
import type { Link } from "../kernel/link";
import { number } from "../text/format";
import { rove } from "../ui/keys";
import { Picker } from "../ui/Picker";
import type { Cell, Confusion, Results } from "./types";

const MOST_IN_A_MATRIX = 12;
const MOST_LISTED = 100;

interface Props {
  link: Link;
  results: Results;
  picked: Cell | null;
  onPick: (cell: Cell | null, name: string) => void;
}

/** A matrix for a few labels, and for many a list of the commonest mistakes. A cell filters the rows. */
export function ConfusionView({ link, results, picked, onPick }: Props) {
  const first = results.confusion as Confusion;
  const [wanted, setWanted] = useState<{ column: number; field: string | null } | null>(null);
  const fetched = useAnswer<{ confusion: Confusion | null }>(link, "confusion", wanted, [wanted]);
  const confusion = fetched.result?.confusion ?? first;
  const { column, field, labels } = confusion;
  const choice = (key: string | number, label: string) => ({ key: String(key), label, group: "" });

  /** A picked cell belongs to the matrix that it was picked in. */
  function show(other: { column: number; field: string | null }) {
    setWanted(other);
    if (picked) onPick(null, "");
  }

  const button: MakeButton = ([expected, given, count], index, content) => {
    const cell: Cell = [column, field, expected, given];
    const isPicked = JSON.stringify(cell) === JSON.stringify(picked);
    const name = `${labels[expected]} → ${labels[given]}`;
    return (
      <button
        type="button"
        tabIndex={index ? -1 : 0}
        aria-pressed={isPicked}
        aria-label={`${number(count)} expected ${labels[expected]}, given ${labels[given]}`}
        onClick={() => onPick(isPicked ? null : cell, name)}
      >
        {content}
      </button>
    );
  };

  return (
    <figure class="lw-figure lw-confusion">
      <figcaption class="lw-line">
        <span class="lw-heading">Confusion</span>
        {results.columns.length > 1 && (
          <Picker
            name="Preset of the confusion"
            value={String(column)}
            choices={results.columns.map(({ name }, index) => choice(index, name))}
            onPick={(key) => show({ column: Number(key), field })}
          />
        )}
        {field && (
          <Picker
            name="Field of the confusion"
            value={field}
            choices={(results.fields ?? []).map((name) => choice(name, name))}
            onPick={(key) => show({ column, field: key })}
          />
        )}
      </figcaption>
      {labels.length > MOST_IN_A_MATRIX ? (
        <Mistakes confusion={confusion} button={button} />
      ) : (
        <Matrix confusion={confusion} button={button} />
      )}
    </figure>
  );
}

type MakeButton = (
  cell: Confusion["cells"][number],
  index: number,
  content: preact.ComponentChildren,
) => preact.VNode;

function Matrix({ confusion, button }: { confusion: Confusion; button: MakeButton }) {
  const { labels, cells } = confusion;
  const ordered = [...cells].sort((one, other) => one[0] - other[0] || one[1] - other[1]);
  const total = (row: number) => cells.reduce((sum, cell) => sum + (cell[0] === row ? cell[2] : 0), 0);
  return (
    <div class="lw-scroll">
      <table class="lw-matrix" onKeyDown={rove("ArrowLeft", "ArrowRight")}>
        <thead>
          <tr>
            <td class="lw-help">expected ↓ given →</td>
            {labels.map((label, index) => (
              <th key={index} scope="col" title={label}>
                {label}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {labels.slice(0, confusion.expected).map((label, row) => (
            <tr key={row}>
              <th scope="row" title={label}>
                {label}
              </th>
              {labels.map((_, given) => {
                const index = ordered.findIndex((cell) => cell[0] === row && cell[1] === given);
                const cell = ordered[index];
                return (
                  <td
                    key={given}
                    data-right={row === given}
                    style={{ "--lw-share": cell ? cell[2] / total(row) : 0 }}
                  >
                    {cell && button(cell, index, number(cell[2]))}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Mistakes({ confusion: { labels, cells }, button }: { confusion: Confusion; button: MakeButton }) {
  const [search, setSearch] = useState("");
  const has = (index: number) => labels[index]?.toLowerCase().includes(search.trim().toLowerCase());
  const found = cells
    .filter(([expected, given]) => (search ? has(expected) || has(given) : expected !== given))
    .sort((one, other) => other[2] - one[2]);
  return (
    <>
      <input
        type="search"
        aria-label="Find a label"
        placeholder="Find a label…"
        value={search}
        onInput={(event) => setSearch(event.currentTarget.value)}
      />
      <p class="lw-help">
        {found.length ? `Expected → given, the commonest ${search ? "" : "mistakes "}first` : "None."}
      </p>
      <ul class="lw-mistakes" onKeyDown={rove("ArrowUp", "ArrowDown")}>
        {found.slice(0, MOST_LISTED).map((cell, index) => (
          <li
            key={`${cell[0]} ${cell[1]}`}
            style={{ "--lw-share": cell[2] / (found[0]?.[2] ?? 1) }}
            data-right={cell[0] === cell[1]}
          >
            {button(
              cell,
              index,
              <>
                <b>{number(cell[2])}</b>
                <span class="lw-title">
                  {labels[cell[0]]} → {labels[cell[1]]}
                </span>
              </>,
            )}
          </li>
        ))}
      </ul>
    </>
  );
}
