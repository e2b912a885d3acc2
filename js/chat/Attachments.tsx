import { useState } from "preact/hooks";
import { useFetched } from "../kernel/fetched";
import type { MediaResult, ShownAttachment } from "../types";
import { CopyButton } from "../ui/CopyButton";
import { Icon } from "../ui/Icon";

/** A turn's attachments, each of which opens to what was sent, or else what the model and its tools made. */
export function Attachments({
  attachments,
  generated = false,
}: {
  attachments: ShownAttachment[];
  generated?: boolean;
}) {
  const shown = attachments.filter((attachment) => attachment.generated === generated);
  if (!shown.length) return null;
  return (
    <div class={generated ? "lw-generated" : "lw-sent-files"}>
      {shown.map((attachment) =>
        generated ? (
          <Content key={attachment.key} of={attachment} />
        ) : (
          <Folded key={attachment.key} attachment={attachment} />
        ),
      )}
    </div>
  );
}

function Folded({ attachment }: { attachment: ShownAttachment }) {
  const [open, setOpen] = useState(false);
  return (
    <details class="lw-sent-file" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="clip" />
        <b>{attachment.name}</b>
        <span class="lw-help">{attachment.about}</span>
      </summary>
      {open && <Content of={attachment} />}
    </details>
  );
}

export function Content({ of: { key, kind, name } }: { of: Pick<ShownAttachment, "key" | "kind" | "name"> }) {
  const { result, held } = useFetched<{ url?: string; text?: string }>("attachment", { key }, [key]);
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
export function MediaResultView({ result }: { result: MediaResult }) {
  return (
    <article class="lw-turn">
      <div class="lw-asked">
        <p class="lw-bubble">{result.asked}</p>
      </div>
      <div class="lw-generated">
        {result.kind === "text" ? (
          <p>{result.text || "(No speech was heard.)"}</p>
        ) : (
          <Content of={{ ...result, name: result.asked }} />
        )}
      </div>
      <div class="lw-line lw-footer">
        <span class="lw-space">{result.caption}</span>
        {result.text && <CopyButton name="Copy transcript" text={result.text} />}
      </div>
    </article>
  );
}
