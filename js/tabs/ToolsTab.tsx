import { useEffect, useState } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import { count } from "../text/format";
import type { Tool, ToolGroup, Tools } from "../types";
import { Button } from "../ui/Button";
import { useOptimistic } from "../ui/optimistic";

const STATES = [
  ["on", "On", "Sent with every request"],
  ["demand", "On demand", "The model can find it and enable it"],
  ["off", "Off", "The model can neither see nor call it"],
] as const;
const BUILT_IN_STATES = [
  ["demand", "When needed", "Sent with a table that does not fit"],
  STATES[2],
] as const;

/** Listing a server's tools starts it, so that waits until the tab is `shown`. */
export function ToolsTab({ tools: { groups, window, unlisted }, shown }: { tools: Tools; shown: boolean }) {
  const { link } = usePanel();
  const [search, setSearch] = useState("");
  useEffect(
    () => void (shown && unlisted && link.request("list_tools").catch(console.debug)),
    [shown, unlisted],
  );
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (tool: Tool) =>
    words.every((word) => `${tool.name} ${tool.about}`.toLowerCase().includes(word));
  const found = groups
    .map((group) => ({ ...group, tools: group.tools.filter(matches) }))
    .filter((group) => group.tools.length || !words.length);
  const all = groups.flatMap((group) => (group.built_in ? [] : group.tools));
  const enabled = all.filter((tool) => tool.state === "on");
  const tokens = enabled.reduce((sum, tool) => sum + (tool.evicted ? 0 : tool.tokens), 0);
  const share = window ? `, ${Math.ceil((100 * tokens) / window)}% of the window` : "";

  return (
    <div class="lw-tab">
      <div class="lw-line lw-toolbar">
        <input
          type="search"
          placeholder="Search tools"
          aria-label="Search tools"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      </div>
      <div class="lw-body lw-stack">
        {found.map((group) => (
          <Group key={group.title} group={group} />
        ))}
        {!found.length && <p class="lw-help">No tool matches that.</p>}
        {unlisted && <p class="lw-help">Listing the servers' tools…</p>}
      </div>
      <p class="lw-help lw-foot">
        {all.length
          ? `${enabled.length} of ${all.length} on: ${count(tokens, "token")}${share}.`
          : "No tools of your own yet. Add a function with @session.add_tool, or tick a server."}
      </p>
    </div>
  );
}

function Group({ group: { title, server, tools, built_in } }: { group: ToolGroup }) {
  const { link } = usePanel();
  return (
    <div class="lw-group">
      {server ? (
        <div class="lw-line lw-group-head">
          <label class="lw-line lw-space">
            <Tick name={title} on={server.on} />
            <b>{title}</b>
          </label>
          <span class="lw-tag" data-tone={server.failure ? "down" : server.state === "running" ? "up" : ""}>
            {server.state}
          </span>
        </div>
      ) : (
        <b class="lw-line lw-group-head">{title}</b>
      )}
      {server?.failure && (
        <div class="lw-stack lw-failure">
          <pre tabIndex={0}>{server.failure}</pre>
          <Button icon="retry" name={`Retry ${title}`} onPress={() => link.act("list_tools")}>
            Retry
          </Button>
        </div>
      )}
      {tools.map((tool) => (
        <Row key={tool.name} tool={tool} states={built_in ? BUILT_IN_STATES : STATES} />
      ))}
    </div>
  );
}

function Row({ tool, states }: { tool: Tool; states: typeof STATES | typeof BUILT_IN_STATES }) {
  const { link } = usePanel();
  const { name } = tool;
  const [state, choose] = useOptimistic(tool.state, (wanted) =>
    link.act("set_tool", { name, state: wanted }),
  );
  return (
    <div class="lw-tool">
      <div class="lw-line">
        <code class="lw-space">{name}</code>
        <fieldset class="lw-switch" aria-label={name} data-tone={state === "off" ? "down" : undefined}>
          {states.map(([key, label, hint]) => (
            <Button
              key={key}
              look="quiet"
              hint={hint}
              pressed={key === state}
              onPress={() => key !== state && choose(key)}
            >
              {label}
            </Button>
          ))}
        </fieldset>
      </div>
      <p class="lw-help">{tool.about}</p>
      <p class="lw-line">
        {tool.tokens > 0 && <span class="lw-help">{count(tool.tokens, "token")}</span>}
        {tool.asks && !tool.always && <span class="lw-tag">asks first</span>}
        {tool.evicted && (
          <span class="lw-tag" data-tone="reload" title="Left out of requests, as the window is too small">
            evicted
          </span>
        )}
        {tool.always && (
          <>
            <span class="lw-tag" data-tone="reload">
              always allowed
            </span>
            <Button look="quiet" name={`Revoke for ${name}`} onPress={() => link.act("revoke", { name })}>
              Revoke
            </Button>
          </>
        )}
      </p>
    </div>
  );
}

function Tick({ name, on }: { name: string; on: boolean }) {
  const { link, drafts } = usePanel();
  const [checked, choose] = useOptimistic(on, (wanted) =>
    drafts.alongWith(() => link.act("set_server", { name, on: wanted })),
  );
  return (
    <input
      type="checkbox"
      aria-label={name}
      checked={checked}
      onChange={(event) => choose(event.currentTarget.checked)}
    />
  );
}
