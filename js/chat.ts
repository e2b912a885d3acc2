import type { InitializeProps, RenderProps } from "@anywidget/types";
import { composer } from "./composer";
import { arrange, button, fill, h, keepingFocus, number } from "./dom";
import { markdown } from "./markdown";
import { Stream } from "./stream";
import { approval, block, turn } from "./turn";
import type { ChatMessage, Live, Send, Transcript } from "./types";

type State = { value: Transcript; live: Live | null };

/** Elements by the value that they show, so that an open fold or a selection survives an update. */
function reusing() {
  let known = new Map<string, HTMLElement>();
  return (items: [value: unknown, make: () => HTMLElement][]) => {
    const keyed = items.map(([value, make]) => [JSON.stringify(value), make] as const);
    known = new Map(keyed.map(([key, make]) => [key, known.get(key) ?? make()]));
    return [...known.values()];
  };
}

function transcript({ turns = [], earlier, mark }: Transcript, send: Send, edit: Parameters<typeof turn>[2]) {
  const items: [unknown, () => HTMLElement][] = turns.map((value) => [value, () => turn(value, send, edit)]);
  if (mark) {
    const text = `${number(mark.turns)} earlier turn${mark.turns === 1 ? "" : "s"} summarised`;
    const above = turns.filter((value) => value.depth <= mark.depth).length;
    items.splice(above, 0, [text, () => h("div", { class: "lw-mark" }, text)]);
  }
  const more = () => button(`Show earlier turns (${number(earlier)})`, () => send({ type: "earlier" }));
  if (earlier) items.unshift([earlier, more]);
  return items;
}

function view({ model, el }: RenderProps<State>, stream: Stream) {
  const send: Send = (action) => model.send(action);
  const input = composer(send);
  const log = h("div", { class: "lw-log", tabindex: "0", role: "region", "aria-label": "Conversation" });
  const empty = h("div", { class: "lw-empty" }, "Ask something here, or with session.chat() in a cell.");
  const thought = h("pre", {});
  const thinking = h("details", {}, h("summary", {}, "Reasoning"), thought);
  const answer = h("div", { class: "lw-assistant lw-arriving" });
  const reuse = reusing();
  let frame = 0;
  let atEnd = true;
  el.classList.add("lw-chat");
  el.append(log, input.element);

  function draw() {
    const live = model.get("live");
    const items = transcript(model.get("value"), send, input.edit);
    for (const [index, value] of live?.blocks.entries() ?? [])
      items.push([[index, value], () => block(value)]);
    const asking = live?.approval;
    if (asking) items.push([asking, () => approval(asking, send)]);
    const { text, reasoning } = live?.key === stream.key ? stream : { text: "", reasoning: "" };
    fill(thought, reasoning);
    fill(answer, markdown(text));
    const shown = [...reuse(items), ...(reasoning ? [thinking] : []), ...(live && !asking ? [answer] : [])];
    keepingFocus(
      log,
      () => arrange(log, shown.length ? shown : [empty]),
      (lost) => log.querySelector<HTMLElement>(`[data-place="${lost.dataset.place}"]`) ?? input.box,
    );
    input.setBusy(Boolean(live));
    if (atEnd) log.scrollTop = log.scrollHeight;
  }

  function redraw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  const onMessage = (message: ChatMessage) => message.type === "restore" && input.restore(message.text);
  log.addEventListener("scroll", () => {
    atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  });
  const resized = new ResizeObserver(redraw);
  resized.observe(log);
  model.on("change:value", redraw);
  model.on("change:live", redraw);
  model.on("msg:custom", onMessage);
  stream.addEventListener("change", redraw);
  draw();
  return () => {
    cancelAnimationFrame(frame);
    resized.disconnect();
    model.off("change:value", redraw);
    model.off("change:live", redraw);
    model.off("msg:custom", onMessage);
    stream.removeEventListener("change", redraw);
  };
}

export default () => {
  let stream: Stream;
  return {
    initialize({ model }: InitializeProps<State>) {
      stream = new Stream((action) => model.send(action));
      model.on("msg:custom", (message: ChatMessage) => message.type === "delta" && stream.receive(message));
      if (model.get("live")) stream.askForAll();
    },
    render: (props: RenderProps<State>) => view(props, stream),
  };
};
