import { useState } from "preact/hooks";
import { useAnswer } from "../kernel/fetched";
import type { Link } from "../kernel/link";
import { number } from "../text/format";
import { Button } from "../ui/Button";
import { Picker } from "../ui/Picker";
import { ConfusionView } from "./ConfusionView";
import { Heads } from "./Heads";
import { LineView } from "./LineView";
import { Options } from "./Options";
import { Plot } from "./Plot";
import { Scores, Timings, Trials } from "./Tables";
import type { Page, Query, Results } from "./types";

const START: Query = { filter: "all", search: "", sort: "input", column: null, cell: null, page: 0 };
const FILTERS = {
  all: "All",
  wrong: "Wrong",
  disagree: "Disagree",
  failed: "Failed",
  cut: "Cut off",
  changed: "Changed",
  same: "Same",
};
const SORTS = { score: ["Lowest score", "Highest score"], confidence: ["Least sure", "Surest"] } as const;

export function ResultsView({ link, results }: { link: Link; results: Results }) {
  const [query, setQuery] = useState(START);
  const [cellName, setCellName] = useState("");
  const change = (part: Partial<Query>) => setQuery((now) => ({ ...now, page: 0, ...part }));
  const fetched = useAnswer<Page>(link, "lines", query === START ? null : { ...query }, [query]);
  const page = fetched.result ?? results.first;
  const isBehind = query !== START && JSON.stringify(fetched.asked) !== JSON.stringify(query);
  const [verdict, ...more] = results.sentences;

  return (
    <section class="lw-results" aria-label="Results">
      <div class="lw-top">
        {verdict && (
          <div class="lw-verdict">
            <p>
              <b>{verdict}</b>
            </p>
            {more.map((words) => (
              <p key={words}>{words}</p>
            ))}
          </div>
        )}
        <div class="lw-figures">
          {results.confusion && (
            <ConfusionView
              link={link}
              results={results}
              picked={query.cell}
              onPick={(cell, name) => {
                setCellName(name);
                change({ cell, filter: "all" });
              }}
            />
          )}
          {Boolean(results.scores?.length) && <Scores results={results} />}
          {results.plots && <Plot results={results} />}
        </div>
      </div>
      {Boolean(results.options?.length) && <Options link={link} results={results} />}
      {results.trials && <Trials results={results} />}
      {results.timings && <Timings timings={results.timings} />}
      {results.first.total > 0 && (
        <>
          <Toolbar results={results} query={query} cellName={cellName} change={change} />
          <section class="lw-sheet" tabIndex={0} aria-label="Replies" aria-busy={isBehind} key="sheet">
            <table style={{ "--lw-columns": results.columns.length }}>
              <Heads link={link} results={results} />
              <tbody>
                {page.lines.map((line) => (
                  <LineView key={line.key} link={link} line={line} />
                ))}
              </tbody>
            </table>
            {!page.total && <p class="lw-help lw-nothing">No prompt matches.</p>}
          </section>
          <Pager page={page} onTurn={(to) => change({ page: to })} />
        </>
      )}
    </section>
  );
}

interface ToolbarProps {
  results: Results;
  query: Query;
  cellName: string;
  change: (part: Partial<Query>) => void;
}

function Toolbar({ results, query, cellName, change }: ToolbarProps) {
  const { filters, columns, sorts = [] } = results;
  const choice = (key: string | number, label: string) => ({ key: String(key), label, group: "" });
  const orders = sorts.flatMap((key) => [
    choice(`${key} up`, SORTS[key][0]),
    choice(`${key} down`, SORTS[key][1]),
  ]);
  return (
    <div class="lw-toolbar">
      {filters.map(({ key, count, counts }) => (
        <Button
          key={key}
          class="lw-chip"
          pressed={query.filter === key && !query.cell}
          onPress={() => change({ filter: key, cell: null })}
        >
          {FILTERS[key]}{" "}
          <span>{number(query.column === null ? count : (counts?.[query.column] ?? count))}</span>
        </Button>
      ))}
      {query.cell && (
        <Button class="lw-chip" pressed icon="close" onPress={() => change({ cell: null })}>
          <span class="lw-title">{cellName}</span>
        </Button>
      )}
      <input
        type="search"
        aria-label="Search"
        placeholder="Search…"
        value={query.search}
        onInput={(event) => change({ search: event.currentTarget.value })}
      />
      {columns.length > 1 && sorts.length > 0 && (
        <Picker
          name="Preset to filter and sort by"
          value={String(query.column ?? "")}
          choices={[choice("", "Any preset"), ...columns.map(({ name }, index) => choice(index, name))]}
          onPick={(key) => change({ column: key ? Number(key) : null, cell: null })}
        />
      )}
      {orders.length > 0 && (
        <Picker
          name="Order"
          value={query.sort}
          choices={[choice("input", "As given"), ...orders]}
          onPick={(sort) => change({ sort })}
        />
      )}
    </div>
  );
}

function Pager({ page, onTurn }: { page: Page; onTurn: (page: number) => void }) {
  const { start, size, total, lines } = page;

  function turn(step: number) {
    onTurn(start / size + step);
    document.activeElement?.closest(".lw-results")?.querySelector(".lw-sheet")?.scrollTo({ top: 0 });
  }

  return (
    <div class="lw-line lw-pager">
      <span class="lw-space lw-help" aria-live="polite">
        {total > 0 && `${number(start + 1)} to ${number(start + lines.length)} of ${number(total)}`}
      </span>
      <Button icon="left" name="Previous page" repeats disabled={!start} onPress={() => turn(-1)} />
      <Button
        icon="right"
        name="Next page"
        repeats
        disabled={start + size >= total}
        onPress={() => turn(1)}
      />
    </div>
  );
}
