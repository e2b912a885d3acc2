import { useState } from "preact/hooks";
import { useAnswer } from "../kernel/fetched";
import type { Link } from "../kernel/link";
import { Prose } from "../text/Prose";
import { Button } from "../ui/Button";
import { Icon, type IconName } from "../ui/Icon";
import type { Line, Reply, Section } from "./types";

const ICONS: Partial<Record<Reply["outcome"], IconName>> = {
  right: "check",
  same: "check",
  wrong: "close",
  changed: "changed",
  failed: "warning",
};

/** A prompt with its replies. It opens to the whole replies, side by side, and to the requests under them. */
export function LineView({ link, line }: { link: Link; line: Line }) {
  const [isOpen, setOpen] = useState(false);
  const { result, held } = useAnswer<{ sections: Section[]; line: Line }>(
    link,
    "details",
    isOpen ? { key: line.key } : null,
    [isOpen],
  );
  const { cells } = (isOpen && result?.line) || line;
  return (
    <>
      <tr>
        <th scope="row">
          <button type="button" class="lw-opener" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            <Icon name={isOpen ? "down" : "right"} />
            <span>
              <span class="lw-words">{line.prompt}</span>
              {line.expected !== null && <span class="lw-help lw-words">expected: {line.expected}</span>}
            </span>
          </button>
        </th>
        {cells.map((replies, column) => (
          <td key={column} data-outcome={replies.length === 1 ? replies[0]?.outcome : undefined}>
            {replies.map((reply, index) => (
              <ReplyView
                key={index}
                reply={reply}
                prompt={line.prompt}
                mark={column ? "ins" : "del"}
                onMore={isOpen ? undefined : () => setOpen(true)}
              />
            ))}
            {line.more > 0 && <span class="lw-help">{line.more} more</span>}
          </td>
        ))}
      </tr>
      {isOpen && <Details sections={result?.sections} held={held} span={cells.length + 1} />}
    </>
  );
}

interface ReplyProps {
  reply: Reply;
  prompt: string;
  mark: "ins" | "del";
  onMore?: () => void;
}

function ReplyView({ reply, prompt, mark: Mark, onMore }: ReplyProps) {
  const { outcome, cut, hasMore, runs, markdown, note, picture } = reply;
  const icon = ICONS[outcome];
  return (
    <div class="lw-reply" data-outcome={outcome} data-more={hasMore}>
      {icon && (
        <span role="img" aria-label={outcome} title={outcome}>
          <Icon name={icon} />
        </span>
      )}
      <div class="lw-space">
        {picture && <img class="lw-picture" src={picture} alt={prompt} />}
        {markdown ? (
          <Prose text={markdown} />
        ) : (
          <span class="lw-words">
            {runs.map(([text, differs]) => (differs ? <Mark>{text}</Mark> : text))}
          </span>
        )}
        {hasMore && onMore && (
          <Button look="quiet" onPress={onMore}>
            Show all
          </Button>
        )}
        {cut && (
          <span class="lw-tag" data-tone="reload">
            <Icon name="cut" /> cut off
          </span>
        )}
      </div>
      {note && <span class="lw-help">{note}</span>}
    </div>
  );
}

function Details({ sections, held, span }: { sections?: Section[]; held: boolean; span: number }) {
  return (
    <tr>
      <td colSpan={span} class="lw-across lw-details">
        {!sections && <p class="lw-help">{held ? "This opens when the running cell ends." : "Opening…"}</p>}
        <div>
          {sections?.map(({ name, request, parts }) => (
            <div key={name} class="lw-card">
              <b>{name}</b>
              <Parts name={`The request of ${name}`} parts={request} toEnd />
              <Parts name={`The reply of ${name}`} parts={parts} />
            </div>
          ))}
        </div>
      </td>
    </tr>
  );
}

/** A request ends with what is the row's own, so that is where it opens. */
function Parts({ name, parts, toEnd }: { name: string; parts: [string, string][]; toEnd?: boolean }) {
  const [opened] = useState(() => (box: HTMLElement | null) => {
    if (box && toEnd) requestAnimationFrame(() => box.scrollTo({ top: box.scrollHeight }));
  });
  return (
    // biome-ignore lint/a11y/useSemanticElements: a fieldset is for controls
    <div class="lw-parts" role="group" tabIndex={0} aria-label={name} ref={opened}>
      {parts.map(([role, text], index) => (
        <div key={index}>
          <span class="lw-help">{role}</span>
          <pre>{text}</pre>
        </div>
      ))}
    </div>
  );
}
