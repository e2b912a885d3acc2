import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Model } from "../types";
import { Icon } from "../ui/Icon";

interface Props {
  models: Model["models"];
  name: string;
  state: string;
  onPick: (name: string) => void;
  onAdd: (source: string) => void;
}

/** A list to search by typing. Only Enter or a click chooses, since a choice also changes the preset. */
export function ModelPicker({ models, name, state, onPick, onAdd }: Props) {
  // `null` while the list is closed.
  const [search, setSearch] = useState<string | null>(null);
  const [place, setPlace] = useState(0);
  const [id, list] = [useId(), useRef<HTMLDivElement>(null)];
  const words = (search ?? "").toLowerCase().split(/\s+/);
  const matches = models.filter((model) =>
    words.every((word) => `${model.name} ${model.about} ${model.state}`.toLowerCase().includes(word)),
  );
  // What names a file or a Hugging Face repository, and no model, can be added.
  const source = !matches.length && /[/\\]\S|\.gguf/i.test(search ?? "") ? (search ?? "") : "";
  const found = source
    ? [{ name: `Add ${source}`, about: "Copies or downloads it to the server", state: "" }]
    : matches;
  const [isOpen, current] = [search !== null, Math.min(place, found.length - 1)];
  useLayoutEffect(
    () => list.current?.children[current]?.scrollIntoView({ block: "nearest" }),
    [current, isOpen],
  );

  function open() {
    setSearch("");
    setPlace(
      Math.max(
        models.findIndex((model) => model.name === name),
        0,
      ),
    );
  }

  function choose(wanted: string | undefined) {
    setSearch(null);
    if (source) onAdd(source);
    else if (wanted && wanted !== name) onPick(wanted);
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    if (event.isComposing) return;
    if (!isOpen && (step !== undefined || event.key === "Enter")) open();
    else if (step !== undefined) setPlace((current + step) % Math.max(found.length, 1));
    else if (event.key === "Enter") choose(found[current]?.name);
    else if (event.key === "Escape" && isOpen) setSearch(null);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  const shown = (name || "No model") + (state && ` (${state})`);
  return (
    <span class="lw-picker">
      <input
        type="text"
        role="combobox"
        aria-label="Model"
        aria-expanded={isOpen}
        aria-controls={id}
        aria-activedescendant={isOpen && current >= 0 ? `${id}-${current}` : undefined}
        autocomplete="off"
        spellcheck={false}
        value={search ?? shown}
        placeholder="Search by name, size or ability"
        onFocus={(event) => event.currentTarget.select()}
        onClick={() => isOpen || open()}
        onBlur={() => setSearch(null)}
        onKeyDown={onKeyDown}
        onInput={({ currentTarget: { value } }) => [
          setSearch(isOpen ? value : value.replace(shown, "")),
          setPlace(0),
        ]}
      />
      <Icon name="down" />
      {isOpen && (
        <div class="lw-popup lw-models" onMouseDown={(event) => event.preventDefault()}>
          <div id={id} ref={list} role="listbox" aria-label="Models" tabIndex={-1}>
            {found.map((model, index) => (
              // biome-ignore lint/a11y/useKeyWithClickEvents: the box has the focus, and takes the keys
              <div
                key={model.name}
                id={`${id}-${index}`}
                role="option"
                tabIndex={-1}
                aria-label={model.name}
                aria-describedby={`${id}-${index}-about`}
                aria-selected={index === current}
                onClick={() => choose(model.name)}
              >
                <span class="lw-line">
                  <b class="lw-space lw-title">{model.name}</b>
                  {model.state && (
                    <span class="lw-tag" data-tone={model.state === "loaded" ? "up" : ""}>
                      {model.state}
                    </span>
                  )}
                </span>
                <span id={`${id}-${index}-about`}>{model.about}</span>
              </div>
            ))}
          </div>
          {!source && (
            <p class="lw-help">
              {!found.length && "No model matches that. "}To add one, type the path of a GGUF file, or a
              Hugging Face name such as org/repo:Q4_K_M.
            </p>
          )}
        </div>
      )}
    </span>
  );
}
