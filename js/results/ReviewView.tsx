import { useEffect, useId, useRef, useState } from "preact/hooks";
import type { Link } from "../kernel/link";
import { number } from "../text/format";
import { Button } from "../ui/Button";
import { Icon } from "../ui/Icon";
import { onEnter, onEscape } from "../ui/keys";
import { Shares } from "./Shares";
import type { Review, ReviewRow } from "./types";

const [PAGE, MOST_BUTTONS] = [8, 10];

/** The browser owns the place in the review, and each correction names its row, so quick keys cannot miss.
 *
 * The place after the last row is the review's end.
 */
export function ReviewView({ link, review }: { link: Link; review: Review }) {
  const { labels, keys, total, checked, changed, version } = review;
  const [place, setPlace] = useState(review.next);
  const [rows, setRows] = useState<ReviewRow[]>([]);
  const [typed, setTyped] = useState("");
  const latest = useRef(place);
  const [root, other] = [useRef<HTMLElement>(null), useRef<HTMLInputElement>(null)];
  const list = useId();
  const start = Math.floor(Math.min(place, total - 1) / PAGE) * PAGE;

  useEffect(() => {
    let wanted = true;
    link
      .request<{ rows: ReviewRow[] }>("rows", { start: Math.max(start - PAGE, 0), count: 3 * PAGE })
      .then((found) => wanted && setRows(found.rows), console.debug);
    return () => {
      wanted = false;
    };
  }, [start, version]);

  function go(to: number) {
    latest.current = Math.min(Math.max(to, 0), total);
    setPlace(latest.current);
  }

  async function choose(label: string | null) {
    const at = latest.current;
    root.current?.focus({ preventScroll: true }); // so that Enter accepts, and does not press a button again
    if (!rows.some((row) => row.place === at)) return false; // nobody has seen it yet
    go(at + 1);
    const isSaved = Boolean(await link.act("correct", { place: at, label }));
    if (!isSaved) go(at);
    return isSaved;
  }

  async function undo() {
    root.current?.focus({ preventScroll: true });
    const undone = await link.act<{ place: number | null }>("undo");
    if (typeof undone?.place === "number") go(undone.place);
  }

  /** What is typed stands for the one label that holds it. Any other text becomes a label only if the user says so. */
  async function chooseTyped() {
    const [text, at] = [typed.trim(), latest.current];
    const holding = labels.filter((label) => label.toLowerCase().includes(text.toLowerCase()));
    const same =
      holding.find((label) => label === text) ?? holding.find((label) => label.length === text.length);
    const known = same ?? (holding.length === 1 ? holding[0] : undefined);
    async function save(label: string) {
      go(at);
      if (await choose(label)) setTyped("");
    }
    if (!text || at === total) return;
    if (known !== undefined) return save(known);
    const others = holding.length
      ? `${number(holding.length)} labels have that in them.`
      : "There is no such label.";
    link.offer(others, `Add the label “${text}”`, () => save(text));
  }

  function press(event: KeyboardEvent) {
    const { key, target } = event;
    if (target instanceof HTMLInputElement || event.altKey) return;
    const label = Object.hasOwn(keys, key) ? keys[key] : undefined;
    const plain: Record<string, (() => unknown) | undefined> = {
      Enter: target instanceof HTMLButtonElement || event.shiftKey ? undefined : () => choose(null),
      ArrowDown: () => go(latest.current + 1),
      ArrowUp: () => go(latest.current - 1),
      PageDown: () => go(latest.current + PAGE),
      PageUp: () => go(latest.current - PAGE),
      u: undo,
      "/": () => other.current?.focus(),
      ...(label === undefined ? {} : { [key]: () => choose(label) }),
    };
    const act = event.ctrlKey || event.metaKey ? key === "z" && undo : plain[key];
    if (!act) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat || key.startsWith("Arrow")) act();
  }

  const keyOf = (label: string) => Object.keys(keys).find((key) => keys[key] === label);
  const current = rows.find((row) => row.place === place);
  return (
    <section
      class="lw-review"
      tabIndex={0}
      aria-label={`Review of ${review.column}`}
      ref={root}
      onKeyDown={press}
    >
      <div class="lw-line lw-verdict">
        <span class="lw-space">
          <b>
            {number(checked)} of {number(total)} checked
          </b>
          , {number(changed)} changed
        </span>
        <progress aria-label="Checked" value={checked} max={total} />
      </div>
      <div class="lw-current" aria-live="polite">
        <section class="lw-values" tabIndex={0} aria-label="The row">
          {place === total && (
            <p>
              {checked === total
                ? "All rows are checked."
                : `That was the last row. Unchecked: ${number(total - checked)}.`}
            </p>
          )}
          {current?.values.map(([name, text]) => (
            <p key={name}>
              {current.values.length > 1 && <span class="lw-help">{name} </span>}
              {text}
            </p>
          ))}
        </section>
        {current && <Label row={current} />}
        {place === total && checked < total && (
          <div>
            <Button
              onPress={() => {
                go(review.next);
                root.current?.focus();
              }}
            >
              Go to the first unchecked row
            </Button>
          </div>
        )}
      </div>
      <div class="lw-toolbar">
        <Button look="primary" repeats disabled={place === total} onPress={() => choose(null)}>
          <kbd>Enter</kbd> Accept
        </Button>
        {labels
          .filter((label, index) => index < MOST_BUTTONS || keyOf(label))
          .map((label) => (
            <Button key={label} repeats disabled={place === total} onPress={() => choose(label)}>
              {keyOf(label) && <kbd>{keyOf(label)}</kbd>} <span class="lw-title">{label}</span>
            </Button>
          ))}
        <input
          ref={other}
          type="text"
          list={list}
          aria-label="Another label"
          placeholder="/  Another label…"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
          onKeyDown={(event) => {
            onEnter(chooseTyped)(event);
            onEscape(() => root.current?.focus())(event);
          }}
        />
        <datalist id={list}>
          {labels.map((label) => (
            <option key={label} value={label} />
          ))}
        </datalist>
        <Button repeats disabled={!review.canUndo} onPress={undo}>
          <kbd>U</kbd> Undo
        </Button>
      </div>
      <ol class="lw-queue">
        {rows
          .filter((row) => row.place >= start && row.place < start + PAGE)
          .map((row) => (
            <li key={row.place}>
              <button
                type="button"
                tabIndex={-1}
                aria-current={row.place === place}
                onClick={() => {
                  go(row.place);
                  root.current?.focus();
                }}
              >
                <span class="lw-space lw-title">{row.values.map(([, text]) => text).join(" · ")}</span>
                <Label row={row} />
              </button>
            </li>
          ))}
      </ol>
      <div class="lw-line lw-pager">
        <span class="lw-space lw-help">
          {place < total && `Row ${number(place + 1)} of ${number(total)}. `}
          <span class="lw-unfocused">Click here to use the keys.</span>
        </span>
        <Button icon="left" name="Previous page" repeats disabled={!start} onPress={() => go(start - PAGE)} />
        <Button
          icon="right"
          name="Next page"
          repeats
          disabled={start + PAGE >= total}
          onPress={() => go(start + PAGE)}
        />
      </div>
      {review.estimate && <Shares estimate={review.estimate} />}
    </section>
  );
}

function Label({ row: { given, checked, confidence } }: { row: ReviewRow }) {
  const isChanged = checked !== null && checked !== given;
  return (
    <span class="lw-line lw-label">
      {isChanged && given !== null && <del class="lw-title">{given}</del>}
      <span class="lw-tag lw-line" data-tone={checked === null ? undefined : "up"}>
        {checked !== null && (
          <span role="img" aria-label="checked">
            <Icon name="check" />
          </span>
        )}
        <span class="lw-title">{checked ?? given ?? "no label"}</span>
      </span>
      {confidence !== null && <span class="lw-help">{isChanged ? "" : confidence.toFixed(2)}</span>}
    </span>
  );
}
