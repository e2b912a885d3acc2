// The workbench, and each of the panels, which are the workbench with only some of its parts.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ChatPane } from "./chat/ChatPane";
import { useDropping } from "./chat/dropping";
import { TrialView, useTrial } from "./chat/TrialView";
import { Header } from "./header/Header";
import { StatusLine } from "./header/StatusLine";
import type { Comm } from "./kernel/link";
import { mount } from "./kernel/mount";
import { makePanel, type Panel, PanelContext, usePanel } from "./kernel/panel";
import { Tabs } from "./tabs/Tabs";
import { Button } from "./ui/Button";
import { onEscape } from "./ui/keys";

/** It `lives` if it was drawn with a kernel. Otherwise the summary in the output above it stays in its place. */
function Workbench({ lives }: { lives: boolean }) {
  const { link, outbox } = usePanel();
  const [wide, setWide] = useState(false);
  const [tabs, setTabs] = useState(true);
  const root = useRef<HTMLDivElement>(null);
  const [model, chat, trial] = [link.get("model"), link.get("chat"), useTrial()];
  // Only the browser's top layer, where a popover goes, lets an output grow beyond its cell.
  useLayoutEffect(() => void (wide && root.current?.showPopover()), [wide]);

  const dropping = useDropping((files) => {
    root.current?.querySelector<HTMLElement>(".lw-composer textarea")?.focus();
    outbox.attachFiles(files);
  });

  return (
    <div
      {...(chat && dropping)}
      class={lives ? "lw-root lw-live" : "lw-root"}
      ref={root}
      popover={wide ? "manual" : undefined}
      data-tabs={tabs}
      tabIndex={-1}
      onKeyDown={onEscape(() => setWide(false))}
    >
      {lives && <style>{`.lw-summary[data-panel="${link.get("id")}"]{display:none}`}</style>}
      {model && (
        <Header model={model}>
          {chat && (
            <>
              <Button
                icon="sidebar"
                name="Show the tabs"
                repeats
                pressed={tabs}
                onPress={() => setTabs(!tabs)}
              />
              <Button
                icon={wide ? "shrink" : "grow"}
                name="Wide mode"
                pressed={wide}
                onPress={() => setWide(!wide)}
              />
            </>
          )}
        </Header>
      )}
      <div class="lw-main">
        <Tabs />
        {chat && <ChatPane chat={chat} />}
        {!chat && trial && (
          <div class="lw-log">
            <TrialView trial={trial} />
          </div>
        )}
      </div>
      <StatusLine link={link} problem={model?.problem || link.get("presets")?.problem} />
    </div>
  );
}

export default () => {
  let panel: Panel;
  return {
    initialize({ model }: { model: Comm }) {
      panel = makePanel(model);
    },
    render: ({ el }: { el: HTMLElement }) =>
      mount(
        el,
        panel.link,
        <PanelContext.Provider value={panel}>
          <Workbench lives={!el.closest(".jupyter-widgets-disconnected")} />
        </PanelContext.Provider>,
      ),
  };
};
