import { useState } from "preact/hooks";
import { useFetched } from "../kernel/fetched";
import type { Exhibit, Made } from "../types";
import { CopyButton } from "../ui/CopyButton";
import { Icon } from "../ui/Icon";

/** A turn's attachments, each of which opens to what was sent, or else what the model and its tools made. */
export function Exhibits({ exhibits, made = false }: { exhibits: Exhibit[]; made?: boolean }) {
  const shown = exhibits.filter((exhibit) => exhibit.made === made);
  if (!shown.length) return null;
  return (
    <div class={made ? "lw-made" : "lw-exhibits"}>
      {shown.map((exhibit) =>
        made ? <Content key={exhibit.key} of={exhibit} /> : <Folded key={exhibit.key} exhibit={exhibit} />,
      )}
    </div>
  );
}

function Folded({ exhibit }: { exhibit: Exhibit }) {
  const [open, setOpen] = useState(false);
  return (
    <details class="lw-exhibit" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="clip" />
        <b>{exhibit.name}</b>
        <span class="lw-help">{exhibit.about}</span>
      </summary>
      {open && <Content of={exhibit} />}
    </details>
  );
}

function Content({ of: { key, kind, name } }: { of: Pick<Exhibit, "key" | "kind" | "name"> }) {
  const { result, held } = useFetched<{ url?: string; text?: string }>("exhibit", { key }, [key]);
  if (!result) return <p class="lw-help">{held ? "This opens when the running cell ends." : "Opening…"}</p>;
  if (!result.url) return <pre tabIndex={0}>{result.text}</pre>;
  return kind === "image" ? (
    <img src={result.url} alt={name} />
  ) : (
    // biome-ignore lint/a11y/useMediaCaption: there are no captions for a file that a user has attached
    <audio controls src={result.url} aria-label={name} />
  );
}

/** One result of an image or a speech model. */
export function MadeView({ made }: { made: Made }) {
  return (
    <article class="lw-turn">
      <div class="lw-asked">
        <p class="lw-bubble">{made.asked}</p>
      </div>
      <div class="lw-made">
        {made.kind === "text" ? (
          <p>{made.text || "(No speech was heard.)"}</p>
        ) : (
          <Content of={{ ...made, name: made.asked }} />
        )}
      </div>
      <div class="lw-line lw-footer">
        <span class="lw-space">{made.caption}</span>
        {made.text && <CopyButton name="Copy transcript" text={made.text} />}
      </div>
    </article>
  );
}
