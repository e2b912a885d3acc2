import { useState } from "preact/hooks";
import { Bar, Legend, Total } from "../header/Meter";
import { useFetched } from "../kernel/fetched";
import { usePanel } from "../kernel/panel";
import { count, readable } from "../text/format";
import type { Context, Preview } from "../types";
import { Button } from "../ui/Button";
import { useOptimistic } from "../ui/optimistic";
import { Textarea } from "../ui/Textarea";

/** The next request can be as long as the window, so it is fetched only while the tab is `shown`. */
export function ContextTab({ context, shown }: { context: Context; shown: boolean }) {
  const { link } = usePanel();
  const [message, setMessage] = useState("");
  const { result: preview, held } = useFetched<Preview>("preview", shown ? { text: message } : null, [
    context,
    message,
  ]);
  // What a message recalls is sent with it, last of all. It is shown first, under the box.
  const earlier = preview?.messages.slice(0, message ? -1 : undefined) ?? [];

  return (
    <div class="lw-tab">
      <div class="lw-body lw-stack lw-context">
        <div class="lw-line">
          <span class="lw-heading lw-space">In the window</span>
          <Total meter={context.meter} />
        </div>
        <Bar meter={context.meter} />
        <Legend meter={context.meter} />
        <p>{context.about}</p>
        <div class="lw-line">
          <Button
            disabled={!context.canCompact}
            hint="Summarise the older turns"
            onPress={() => link.act("compact")}
          >
            Compact now
          </Button>
          <Button
            disabled={!context.canUndo}
            hint="Undo the last compaction or correction"
            onPress={() => link.act("undo_compaction")}
          >
            Undo
          </Button>
        </div>
        <WorkAhead on={context.worksAhead} />
        <Summary stored={context.summary} conversation={context.conversation} />
        <span class="lw-heading">What will be sent</span>
        <input
          type="text"
          aria-label="Next message"
          placeholder="Type a message to see what it recalls"
          value={message}
          onInput={(event) => setMessage(event.currentTarget.value)}
        />
        <section class="lw-stack" aria-label="What will be sent">
          {held && <p class="lw-help">This is shown when the running cell has ended.</p>}
          {!held && message && preview && (
            <p class="lw-help">With this message: {count(preview.tokens, "token")}.</p>
          )}
          {!held && message && preview?.messages.slice(-1).map(sent)}
          {!held && message && earlier.length > 0 && <span class="lw-heading">Before it</span>}
          {!held && earlier.map(sent)}
        </section>
      </div>
    </div>
  );
}

function sent({ role, text }: Preview["messages"][number]) {
  return role === "tools" ? (
    <details class="lw-sent">
      <summary>tool schemas</summary>
      <pre>{readable(text)}</pre>
    </details>
  ) : (
    <div class="lw-sent">
      <b>{role}</b>
      <p>{text}</p>
    </div>
  );
}

function WorkAhead({ on }: { on: boolean }) {
  const { link } = usePanel();
  const [checked, choose] = useOptimistic(on, (wanted) => link.act("work_ahead", { on: wanted }));
  return (
    <label class="lw-line">
      <input type="checkbox" checked={checked} onChange={(event) => choose(event.currentTarget.checked)} />
      Prepare for the next message when a reply ends
    </label>
  );
}

function Summary({ stored, conversation }: { stored: string | null; conversation: string }) {
  const { link, summaries } = usePanel();
  const typed = summaries.value[conversation] ?? null;
  if (stored === null && typed === null) return null;

  function keep(text?: string) {
    summaries.value = { ...summaries.value, [conversation]: text };
  }

  async function save() {
    if ((await link.act("correct_summary", { text: typed })) && summaries.value[conversation] === typed)
      keep();
  }

  return (
    <>
      <span class="lw-heading">Summary</span>
      <Textarea
        aria-label="Summary"
        rows={4}
        value={typed ?? stored ?? ""}
        onEdit={(text) => keep(text === stored ? undefined : text)}
      />
      <div class="lw-line">
        <span class="lw-space lw-help">The model reads this in place of the older turns.</span>
        <Button look="quiet" name="Revert summary" disabled={typed === null} onPress={() => keep()}>
          Revert
        </Button>
        <Button disabled={typed === null} onPress={save}>
          Save summary
        </Button>
      </div>
    </>
  );
}
