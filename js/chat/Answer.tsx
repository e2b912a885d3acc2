import { usePanel } from "../kernel/panel";
import { duration, readable, signature, spelledOut } from "../text/format";
import { Prose } from "../text/Prose";
import type { Call, Live, Part, Turn } from "../types";
import { Button } from "../ui/Button";
import { Icon, type IconName } from "../ui/Icon";
import { Content } from "./Attachments";

const ICONS: Record<Call["state"], IconName> = {
  waiting: "clock",
  running: "spinner",
  done: "check",
  denied: "denied",
  failed: "warning",
  stopped: "denied",
};

/** All that the model said and did in a turn. */
export function Answer({ parts, thinking }: { parts: Part[]; thinking?: boolean }) {
  const draw = (part: Part, index: number) => {
    if (part.kind === "call") return <ToolCall key={index} call={part} />;
    if (part.kind === "text") return <Prose key={index} text={part.text} />;
    return (
      <details key={index} class="lw-reasoning">
        <summary>{thinking && index === parts.length - 1 ? "Reasoning…" : "Reasoning"}</summary>
        <p>{part.text}</p>
      </details>
    );
  };
  return <>{parts.map(draw)}</>;
}

export function LiveAnswer({ live }: { live: Live }) {
  const { stream, link } = usePanel();
  const { key, text, reasoning } = stream.arrived.value;
  const arrived: Part[] = [
    { kind: "reasoning", text: reasoning },
    { kind: "text", text },
  ];
  const parts = [...live.parts, ...arrived.filter((part) => key === live.key && "text" in part && part.text)];
  const last = parts.at(-1);
  const calling = live.parts.some(
    (part) => part.kind === "call" && ["waiting", "running"].includes(part.state),
  );
  if (link.dead.value)
    return (
      <>
        <Answer parts={parts} />
        <Ending text="unfinished: the kernel has stopped" />
      </>
    );
  return (
    <div class="lw-arriving" aria-busy={!calling}>
      <Answer parts={parts} thinking />
      {last?.kind !== "text" && !calling && (
        <span class="lw-dots" role="img" aria-label="The model is working" />
      )}
    </div>
  );
}

export function Ending({ text }: { text: Turn["ending"] }) {
  return text ? (
    <p class="lw-line lw-ending">
      <Icon name="warning" />
      {text}
    </p>
  ) : null;
}

function ToolCall({ call }: { call: Call }) {
  const sections = {
    Arguments: spelledOut(call.arguments),
    Printed: call.printed,
    Result: readable(call.result),
  };
  return (
    <div class="lw-call" data-state={call.state}>
      <details open={call.approval || call.asks_in_cell ? true : undefined}>
        <summary>
          <Icon name={ICONS[call.state]} />
          <code>
            <b>{call.name}</b>({signature(call.arguments)})
          </code>
          <span class="lw-help">
            {call.state}
            {call.seconds !== null && ` · ${duration(call.seconds)}`}
          </span>
        </summary>
        {Object.entries(sections).map(
          ([title, text]) =>
            text && (
              <div key={title}>
                <span class="lw-heading">{title}</span>
                <pre tabIndex={0}>{text}</pre>
              </div>
            ),
        )}
      </details>
      {call.pictures.map((key) => (
        <Content key={key} of={{ key, kind: "image", name: `Drawn by ${call.name}` }} />
      ))}
      {call.approval && <Approval key={call.approval} id={call.approval} tool={call.name} />}
      {call.asks_in_cell && (
        <p class="lw-approval">This call waits for you. Answer in the box under the running cell.</p>
      )}
    </div>
  );
}

function Approval({ id, tool }: { id: string; tool: string }) {
  const { link } = usePanel();
  const answer = (choice: string) => () => link.approve(id, choice);
  return (
    <fieldset class="lw-line lw-approval" aria-label="Approval">
      <b class="lw-space">Allow the model to call {tool}?</b>
      <Button onPress={answer("deny")}>Deny</Button>
      <Button onPress={answer("always")}>Always allow</Button>
      <Button look="primary" onPress={answer("once")}>
        Allow once
      </Button>
    </fieldset>
  );
}
