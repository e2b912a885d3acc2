// The buttons of a comparison or a tuning, whose result is plain HTML in the output above.
import { render } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { StatusLine } from "./header/StatusLine";
import { type Comm, Link } from "./kernel/link";
import { mount } from "./kernel/mount";
import { Button } from "./ui/Button";
import { tameKeyboard } from "./ui/keys";

/** The places that the nearest table above `element`, in the same cell, leaves for the buttons. */
function placesAbove(element: Element) {
  const tables = [...(element.closest(".jp-OutputArea")?.querySelectorAll(".lw-comparison") ?? [])];
  const above = tables.filter(
    (table) => table.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING,
  );
  return [...(above.at(-1)?.querySelectorAll<HTMLElement>(".lw-use") ?? [])];
}

function Choices({ link }: { link: Link }) {
  const root = useRef<HTMLDivElement>(null);
  const [places, setPlaces] = useState<HTMLElement[]>([]);
  const columns = link.get("columns") ?? [];
  const placed = places.length === columns.length;

  // A view is drawn before it is put into the page, and getting a size is the sign that it is there.
  useEffect(() => {
    const element = root.current as HTMLElement;
    const observer = new ResizeObserver(() => setPlaces(placesAbove(element)));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);

  const buttons = columns.map(({ name, running }, column) => (
    <Button
      key={name}
      name={`Use this preset: ${name}`}
      icon={running ? "check" : undefined}
      pressed={running}
      onPress={() => link.act("use_column", { column })}
    >
      {placed ? "Use this preset" : `Use this preset: ${name}`}
    </Button>
  ));
  useEffect(() => {
    for (const [index, place] of placed ? places.entries() : []) {
      place.classList.add("lw-view");
      place.addEventListener("focusin", tameKeyboard);
      render(buttons[index], place);
    }
  });
  useEffect(() => () => void places.map((place) => render(null, place)), [places[0]]);

  return (
    <div class="lw-choices" ref={root}>
      {placed || <div class="lw-line">{buttons}</div>}
      <StatusLine link={link} />
    </div>
  );
}

function Tuned({ link, running, reloads }: { link: Link; running: boolean; reloads: boolean }) {
  return (
    <div class="lw-choices">
      <div class="lw-line">
        <Button
          look="primary"
          icon={running ? "check" : undefined}
          disabled={running}
          onPress={() => link.act("apply_tuned")}
        >
          {running ? "Applied" : reloads ? "Reload" : "Apply"}
        </Button>
        <Button onPress={() => link.act("save_tuned")}>Save</Button>
      </div>
      <StatusLine link={link} />
    </div>
  );
}

function Buttons({ link }: { link: Link }) {
  const tuned = link.get("tuned");
  return tuned ? <Tuned link={link} {...tuned} /> : <Choices link={link} />;
}

export default () => {
  let link: Link;
  return {
    initialize({ model }: { model: Comm }) {
      link = new Link(model);
    },
    render: ({ el }: { el: HTMLElement }) => mount(el, link, <Buttons link={link} />),
  };
};
