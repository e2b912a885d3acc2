import { Fragment } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { INTERRUPT } from "../header/StatusLine";
import { usePanel } from "../kernel/panel";
import { count, number } from "../text/format";
import type { Chat } from "../types";
import { Button } from "../ui/Button";
import { LiveAnswer } from "./Answer";
import { Attachments, MediaResultView } from "./Attachments";
import { Composer } from "./Composer";
import { ForkView } from "./ForkView";
import { useFollowing } from "./scrolling";
import { TrialView, useTrial } from "./TrialView";
import { TurnView } from "./TurnView";

export function ChatPane({ chat }: { chat: Chat }) {
  const { link, outbox, edit } = usePanel();
  const { log, away, toEnd } = useFollowing();
  const root = useRef<HTMLDivElement>(null);
  const [live, trial] = [link.get("live"), useTrial()];
  const stoppable = Boolean(live && !live.inCell) && !link.dead.value;
  useLayoutEffect(() => void outbox.resume(), []);
  const focusBox = () =>
    root.current?.querySelector<HTMLElement>(".lw-composer textarea")?.focus({ preventScroll: true });

  // While the first turn is asked again the conversation seems empty, though it has not been left.
  const conversation = useRef(chat.conversation);
  useLayoutEffect(() => {
    if (live || conversation.current === chat.conversation) return;
    conversation.current = chat.conversation;
    if (!chat.turns.some(({ id }) => id === edit.value?.turn)) edit.value = null;
    toEnd();
  }, [chat.conversation, live]);
  useLayoutEffect(() => {
    if (live && !live.inCell) outbox.started(live.question);
    if (stoppable) toEnd();
  }, [live?.question, stoppable]);
  useLayoutEffect(() => void (trial && toEnd()), [trial?.stamp]);

  // A button that goes with its turn, as Retry does, would drop the focus out of the panel.
  const focused = root.current?.contains(document.activeElement) ? document.activeElement : null;
  useLayoutEffect(
    () => void (focused?.isConnected === false && document.activeElement === document.body && focusBox()),
  );

  function send() {
    outbox.send();
    toEnd();
    focusBox();
  }

  return (
    <div class="lw-chat" ref={root}>
      <div class="lw-line lw-toolbar">
        <b class="lw-space lw-title">{chat.title || live?.question || "New conversation"}</b>
        <Button
          look="quiet"
          icon="plus"
          name="New conversation"
          disabled={!chat.turns.length || Boolean(live)}
          onPress={() => link.act("new_conversation").then(focusBox)}
        >
          New
        </Button>
      </div>
      <section class="lw-log" ref={log} tabIndex={0} aria-label="Conversation">
        <Transcript chat={chat} />
      </section>
      <Composer task={chat.task} onSend={send}>
        {away && (
          <Button class="lw-jump" icon="down" onPress={() => [toEnd(), focusBox()]}>
            Jump to latest
          </Button>
        )}
        {/* Send and Stop are one button, so that the focus stays on it. */}
        <Button
          look={stoppable ? undefined : "primary"}
          disabled={!stoppable && !outbox.canSend}
          onPress={stoppable ? () => void link.stop() : send}
        >
          {stoppable ? "Stop" : "Send"}
        </Button>
      </Composer>
    </div>
  );
}

function Transcript({ chat }: { chat: Chat }) {
  const { link, outbox } = usePanel();
  const [live, trial] = [link.get("live"), useTrial()];
  // A retry, an edit or a trial stands in place of the turn that it answers again, and of those after it.
  const turns = chat.turns.filter(
    (turn) => turn.depth < ((trial ?? live)?.depth ?? Number.POSITIVE_INFINITY),
  );
  const waiting = outbox.queue.value.filter((message) => !message.started);
  const { summarised } = chat;
  const results = chat.task ? chat.results : [];
  const mark = summarised && <p class="lw-mark">{count(summarised.turns, "earlier turn")} summarised</p>;
  const busy = Boolean(live) || link.dead.value;
  // A fork stands under the first turn that differs, where the arrows between the branches are.
  const [first, last] = [chat.earlier - 1, turns.at(-1)?.depth ?? -1];
  const forks = (depth: number) =>
    chat.forks
      .filter((fork) => Math.max(first, Math.min(fork.depth, last)) === depth)
      .map((fork) => <ForkView key={fork.id} fork={fork} busy={busy} />);
  return (
    <div class="lw-turns">
      {chat.earlier > 0 && (
        <Button onPress={() => link.act("show_earlier")}>Show earlier turns ({number(chat.earlier)})</Button>
      )}
      {summarised && summarised.depth < (turns[0]?.depth ?? 0) && mark}
      {forks(first)}
      {turns.map((turn) => (
        // Keyed by its place, a turn's buttons keep the focus when another branch takes that place.
        <Fragment key={turn.depth}>
          <TurnView turn={turn} busy={busy} />
          {turn.depth === summarised?.depth && mark}
          {forks(turn.depth)}
        </Fragment>
      ))}
      {chat.ahead > 0 && !live && (
        <p class="lw-mark">Run the cells to bring back {count(chat.ahead, "saved turn")}</p>
      )}
      {live && !trial && (
        <article class="lw-turn">
          <div class="lw-asked">
            <p class="lw-bubble">{live.question}</p>
          </div>
          <Attachments attachments={live.attachments} />
          <LiveAnswer live={live} />
          {live.inCell && <p class="lw-footer">A cell asked for this reply. {INTERRUPT}</p>}
        </article>
      )}
      {results.length > 0 && <p class="lw-mark">Outside the conversation</p>}
      {results.map((each) => (
        <MediaResultView key={each.key} result={each} />
      ))}
      {trial && <TrialView trial={trial} />}
      {waiting.map((message) => (
        <div key={message.key} class="lw-asked">
          <span class="lw-help">{live || link.held.value.includes("send") ? "Waiting" : "Sent"}</span>
          <p class="lw-bubble">{message.text || message.attached.map(({ name }) => name).join(", ")}</p>
        </div>
      ))}
      {!turns.length && !live && !trial && !waiting.length && !chat.task && (
        <div class="lw-empty">
          <b>Start a conversation</b>
          <p>
            Ask something here, or with <code>session.chat()</code> in a cell.
          </p>
          <p>Shift+Enter starts a new line.</p>
        </div>
      )}
    </div>
  );
}
