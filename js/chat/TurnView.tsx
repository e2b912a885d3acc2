import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import type { Turn } from "../types";
import { Button } from "../ui/Button";
import { CopyButton } from "../ui/CopyButton";
import { Facts } from "../ui/Facts";
import { onEscape } from "../ui/keys";
import { Textarea } from "../ui/Textarea";
import { Answer, Ending } from "./Answer";
import { Attachments } from "./Attachments";

export const textOf = (turn: Turn) =>
  turn.parts.flatMap((part) => (part.kind === "text" ? [part.text] : [])).join("\n\n");

/** `busy` is set while a reply is arriving, when the conversation cannot be changed. */
export function TurnView({ turn, busy }: { turn: Turn; busy: boolean }) {
  const { link, edit } = usePanel();
  const [position, count] = turn.branch;
  const { question } = turn;
  const ofCalls = turn.parts.flatMap((part) => (part.kind === "call" ? part.pictures : []));
  const step = (by: number) => () => link.act("switch_branch", { depth: turn.depth, step: by });

  function startEditing() {
    edit.value = { turn: turn.id, text: question ?? "" };
  }

  return (
    <article class="lw-turn">
      {edit.value?.turn === turn.id ? (
        <Editor turn={turn} text={edit.value.text} busy={busy} />
      ) : (
        question !== null && (
          <div class="lw-asked">
            <span class="lw-actions">
              <Button icon="edit" name="Edit message" disabled={busy} onPress={startEditing} />
            </span>
            <p class="lw-bubble">{question}</p>
          </div>
        )
      )}
      <Attachments attachments={turn.attachments} />
      <Answer parts={turn.parts} />
      <Attachments attachments={turn.attachments.filter(({ key }) => !ofCalls.includes(key))} generated />
      <Ending text={turn.ending} />
      <div class="lw-line lw-footer">
        <span class="lw-space">
          <Facts text={turn.caption} />
        </span>
        <span class="lw-actions">
          <CopyButton name="Copy reply" text={textOf(turn)} />
          {question !== null && (
            <Button
              icon="retry"
              name="Retry"
              disabled={busy}
              onPress={() => link.act("retry", { turn: turn.id })}
            />
          )}
        </span>
        {count > 1 && (
          <span class="lw-line lw-branches">
            <Button
              icon="left"
              name="Previous branch"
              repeats
              disabled={busy || position === 1}
              onPress={step(-1)}
            />
            {position}/{count}
            <Button
              icon="right"
              name="Next branch"
              repeats
              disabled={busy || position === count}
              onPress={step(1)}
            />
          </span>
        )}
      </div>
    </article>
  );
}

function Editor({ turn, text, busy }: { turn: Turn; text: string; busy: boolean }) {
  const { link, edit } = usePanel();
  const [sending, setSending] = useState(false);
  const root = useRef<HTMLFieldSetElement>(null);
  useLayoutEffect(() => {
    const box = root.current?.querySelector("textarea");
    // An edit that outlived a page refresh must not take the focus from the notebook.
    if (
      root.current?.closest(".lw-root")?.contains(document.activeElement) ||
      document.activeElement === document.body
    )
      box?.focus();
    box?.setSelectionRange(text.length, text.length);
  }, []);

  function close() {
    const article = root.current?.closest("article");
    edit.value = null;
    requestAnimationFrame(() => article?.querySelector<HTMLElement>(".lw-asked button")?.focus());
  }

  async function send() {
    if (busy || sending || !text.trim()) return;
    setSending(true);
    const outcome = await link.act<{ recorded: boolean }>("edit", { turn: turn.id, text });
    setSending(false);
    if (outcome?.recorded) edit.value = null;
  }

  return (
    <fieldset class="lw-editor" ref={root} onKeyDown={onEscape(close)}>
      <Textarea
        aria-label="Edited message"
        rows={1}
        value={text}
        onEnter={send}
        onEdit={(typed) => {
          edit.value = { turn: turn.id, text: typed };
        }}
      />
      <div class="lw-line">
        <span class="lw-space lw-help">Sending starts a new branch here.</span>
        <Button name="Cancel edit" onPress={close}>
          Cancel
        </Button>
        <Button look="primary" name="Send edit" disabled={busy || sending || !text.trim()} onPress={send}>
          Send
        </Button>
      </div>
    </fieldset>
  );
}
