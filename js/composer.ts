import { button, fill, h } from "./dom";
import type { Send, Turn } from "./types";

/** The message box. Send and Stop are one button, so that the focus stays on it. */
export function composer(send: Send) {
  const box = h("textarea", {
    rows: "2",
    "aria-label": "Message",
    placeholder: "Message (Shift+Enter for a new line)",
  });
  const action = button("Send", () => (busy ? send({ type: "stop" }) : submit()), {
    class: "lw-button lw-primary",
  });
  const cancel = button("Cancel edit", () => edit(null), { class: "lw-link" });
  const banner = h(
    "div",
    { class: "lw-editing", hidden: true },
    "Sending starts a new branch here. ",
    cancel,
  );
  let busy = false;
  let instead: string | null = null;
  let draft = "";

  function submit() {
    if (busy || !box.value.trim()) return;
    send({ type: "send", text: box.value, instead });
    if (instead) edit(null);
    else box.value = "";
  }

  function edit(turn: Turn | null) {
    if (!instead) draft = box.value;
    instead = turn?.id ?? null;
    box.value = turn?.blocks[0]?.text ?? draft;
    box.focus();
    banner.hidden = !turn;
  }

  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  });

  return {
    element: h("div", {}, banner, h("div", { class: "lw-composer" }, box, action)),
    box,
    edit,
    restore(text: string) {
      box.value = [text, box.value].filter(Boolean).join("\n");
    },
    setBusy(value: boolean) {
      busy = value;
      fill(action, busy ? "Stop" : "Send");
    },
  };
}
