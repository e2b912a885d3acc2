import type { ComponentChildren } from "preact";
import { useId, useRef, useState } from "preact/hooks";
import { useFetched } from "../kernel/fetched";
import { usePanel } from "../kernel/panel";
import type { Chat } from "../types";
import { Button } from "../ui/Button";
import { Icon } from "../ui/Icon";
import { Textarea } from "../ui/Textarea";
import { mentionAt } from "./attaching";

const PLACEHOLDERS = {
  chat: "Message (@ attaches a variable)",
  image: "Describe a picture",
  tts: "Text to speak",
  transcription: "Attach an audio file to transcribe",
};

interface Props {
  task: Chat["task"];
  onSend: () => void;
  /** The buttons after the box. */
  children: ComponentChildren;
}

/** The message box. It takes files by its button or a paste, and the kernel's variables after `@`. */
export function Composer({ task, onSend, children }: Props) {
  const { outbox } = usePanel();
  const root = useRef<HTMLDivElement>(null);
  const box = () => root.current?.querySelector("textarea");
  const [typed, setTyped] = useState<string>();
  const [place, setPlace] = useState(0);
  const [list, text] = [useId(), outbox.text.value];
  const { result } = useFetched<{ named: string[]; offers: { name: string; about: string }[] }>(
    "variables",
    text.includes("@") && !task ? { text, typed: typed ?? null } : null,
    [text, typed],
  );
  const named = (result?.named ?? []).filter((name) => text.includes(`@${name}`));
  // The last answer may be to fewer messages than are there now.
  const offers = (result?.offers ?? []).filter(
    ({ name }) => typed !== undefined && name.toLowerCase().includes(typed.toLowerCase()),
  );
  const current = Math.min(place, offers.length - 1);

  function follow() {
    const now = box();
    setTyped(now ? mentionAt(now.value, now.selectionStart) : undefined);
    setPlace(0);
  }

  function choose(name: string) {
    const now = box();
    if (!now) return;
    now.setRangeText(`${name} `, now.selectionStart - (typed?.length ?? 0), now.selectionStart, "end");
    outbox.text.value = now.value;
    setTyped(undefined);
  }

  function onKey(event: KeyboardEvent) {
    const offer = offers[current];
    if (!offer || event.isComposing || event.shiftKey) return;
    if (event.key === "Enter" && offer.name === typed) return; // it is complete, so Enter sends
    const step = { ArrowDown: 1, ArrowUp: offers.length - 1 }[event.key];
    if (step !== undefined) setPlace((current + step) % offers.length);
    else if (event.key === "Enter" || event.key === "Tab") choose(offer.name);
    else if (event.key === "Escape") setTyped(undefined);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  function onPaste(event: ClipboardEvent) {
    // A spreadsheet copies its cells both as text and as a picture, and the text is what is meant.
    const data = event.clipboardData;
    if (!data?.files.length || (data.types.includes("text/html") && data.getData("text/plain").trim()))
      return;
    event.preventDefault();
    outbox.attachFiles(data.files);
  }

  function browse() {
    const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
    input.addEventListener("change", () => outbox.attachFiles(input.files ?? []));
    input.click();
  }

  return (
    <div class="lw-composer" ref={root} onKeyDownCapture={onKey}>
      {offers.length > 0 && (
        <div class="lw-offers" id={list} role="listbox" aria-label="Variables">
          {offers.map(({ name, about }, index) => (
            <div
              key={name}
              id={`${list}-${index}`}
              role="option"
              tabIndex={-1}
              aria-selected={index === current}
              onMouseDown={(event) => [event.preventDefault(), choose(name)]}
            >
              <code>{name}</code> <span>{about}</span>
            </div>
          ))}
        </div>
      )}
      {outbox.attached.value.length + named.length > 0 && (
        <ul class="lw-pending" aria-label="Attachments">
          {outbox.attached.value.map((pending) => (
            <li key={pending.key}>
              <Icon name="clip" />
              <span>{pending.name}</span>
              <Button
                icon="close"
                name={`Remove ${pending.name}`}
                onPress={() => [outbox.detach(pending), box()?.focus()]}
              />
            </li>
          ))}
          {named.map((name) => (
            <li key={name} class="lw-named" title="It is attached for as long as the message names it">
              <Icon name="clip" />
              <span>{name}</span>
            </li>
          ))}
        </ul>
      )}
      <Button icon="clip" name="Attach files" onPress={browse} />
      <Textarea
        aria-label="Message"
        aria-controls={offers.length ? list : undefined}
        aria-activedescendant={offers.length ? `${list}-${current}` : undefined}
        placeholder={PLACEHOLDERS[task ?? "chat"]}
        rows={1}
        value={outbox.text.value}
        onEnter={() => [setTyped(undefined), onSend()]}
        onPaste={onPaste}
        onClick={follow}
        onBlur={() => setTyped(undefined)}
        onEdit={(edited) => {
          outbox.text.value = edited;
          follow();
        }}
      />
      {children}
    </div>
  );
}
