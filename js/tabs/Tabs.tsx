import { useId, useState } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import { PresetsTab } from "../presets/PresetsTab";
import { rove } from "../ui/keys";
import { ContextTab } from "./ContextTab";
import { ConversationsTab } from "./ConversationsTab";
import { ToolsTab } from "./ToolsTab";

/** The tabs that this panel has. Hidden ones stay in the page, so that they keep what was typed. */
export function Tabs() {
  const { link } = usePanel();
  const [chosen, setChosen] = useState(0);
  const id = useId();
  const [presets, tools] = [link.get("presets"), link.get("tools")];
  const [context, conversations] = [link.get("context"), link.get("conversations")];
  const tabs = Object.entries({
    Presets: presets && (() => <PresetsTab presets={presets} />),
    Tools: tools && ((shown: boolean) => <ToolsTab tools={tools} shown={shown} />),
    Context: context && ((shown: boolean) => <ContextTab context={context} shown={shown} />),
    Conversations:
      conversations && ((shown: boolean) => <ConversationsTab conversations={conversations} shown={shown} />),
  }).filter(([, draw]) => draw);

  if (tabs.length < 2)
    return tabs[0] ? (
      <section class="lw-side-pane" aria-label={tabs[0][0]}>
        {tabs[0][1]?.(true)}
      </section>
    ) : null;
  return (
    <div class="lw-side-pane">
      <div role="tablist" onKeyDown={(event) => rove("ArrowLeft", "ArrowRight")(event)?.click()}>
        {tabs.map(([title], index) => (
          <button
            key={title}
            type="button"
            role="tab"
            id={`${id}-${title}`}
            aria-selected={index === chosen}
            tabIndex={index === chosen ? 0 : -1}
            onClick={() => setChosen(index)}
          >
            {title}
          </button>
        ))}
      </div>
      {tabs.map(([title, draw], index) => (
        <div key={title} role="tabpanel" aria-labelledby={`${id}-${title}`} hidden={index !== chosen}>
          {draw?.(index === chosen)}
        </div>
      ))}
    </div>
  );
}
