import { useState } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import { count } from "../text/format";
import type { Tool, ToolGroup, Tools } from "../types";
import { Button } from "../ui/Button";
import { useOptimistic } from "../ui/optimistic";

export function ToolsTab({ tools: { groups, window, unlisted } }: { tools: Tools }) {
  const { link } = usePanel();
  const [search, setSearch] = useState("");
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (tool: Tool) =>
    words.every((word) => `${tool.name} ${tool.about}`.toLowerCase().includes(word));
  const found = groups
    .map((group) => ({ ...group, tools: group.tools.filter(matches) }))
    .filter((group) => group.tools.length || !words.length);
  const all = groups.flatMap((group) => group.tools);
  const enabled = all.filter((tool) => tool.on);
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
        {unlisted && <Button onPress={() => link.act("list_tools")}>List the servers' tools</Button>}
      </div>
      <p class="lw-help lw-foot">
        {all.length
          ? `${enabled.length} of ${all.length} enabled: ${count(tokens, "token")}${share}.`
          : "No tools yet. Add a function with @session.add_tool, or tick a server."}
      </p>
    </div>
  );
}

function Group({ group: { title, server, tools } }: { group: ToolGroup }) {
  const { link } = usePanel();
  return (
    <div class="lw-group">
      {server ? (
        <div class="lw-line lw-group-head">
          <label class="lw-line lw-space">
            <Tick action="set_server" name={title} on={server.on} />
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
        <Row key={tool.name} tool={tool} />
      ))}
    </div>
  );
}

function Row({ tool }: { tool: Tool }) {
  const { link } = usePanel();
  return (
    <div class="lw-tool">
      <label class="lw-line">
        <Tick action="set_tool" name={tool.name} on={tool.on} />
        <code>{tool.name}</code>
        {tool.asks && !tool.always && <span class="lw-tag">asks first</span>}
        {tool.evicted && (
          <span class="lw-tag" data-tone="reload" title="Left out of requests, as the window is too small">
            evicted
          </span>
        )}
        <span class="lw-space" />
        {tool.tokens > 0 && <span class="lw-help">{count(tool.tokens, "token")}</span>}
      </label>
      <p class="lw-help">{tool.about}</p>
      {tool.always && (
        <p class="lw-line">
          <span class="lw-tag" data-tone="reload">
            always allowed
          </span>
          <Button
            look="quiet"
            name={`Revoke for ${tool.name}`}
            onPress={() => link.act("revoke", { name: tool.name })}
          >
            Revoke
          </Button>
        </p>
      )}
    </div>
  );
}

function Tick({ action, name, on }: { action: string; name: string; on: boolean }) {
  const { link, drafts } = usePanel();
  const [checked, choose] = useOptimistic(on, (wanted) =>
    drafts.alongWith(() => link.act(action, { name, on: wanted })),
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
