import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import type { Model } from "../types";
import { Button } from "../ui/Button";
import { onEnter } from "../ui/keys";
import { Popup } from "../ui/Menu";
import { useOptimistic } from "../ui/optimistic";
import { TextBox } from "../ui/TextBox";
import { Bar, Total } from "./Meter";
import { ModelPicker } from "./ModelPicker";

const OFFERS = { load: "Load", download: "Download", unload: "Unload" };

/** The server, the model, the running preset and the meter. */
export function Header({ model, children }: { model: Model; children?: ComponentChildren }) {
  const { link } = usePanel();
  const [name, choose] = useOptimistic(model.name, (wanted) => link.act("select_model", { name: wanted }));
  const { server, offer } = model;
  const dead = link.dead.value;
  const badge = (
    <span class="lw-badge" data-tone={dead ? "down" : server.state}>
      {dead ? "No kernel" : server.label}
    </span>
  );
  return (
    <div class="lw-header">
      <Popup button={{ look: "quiet", hint: "Change the server", children: badge }}>
        {(close) => <Address current={server.address} onDone={close} />}
      </Popup>
      <span class="lw-line lw-model">
        <ModelPicker
          models={model.models}
          name={name}
          state={name === model.name && !dead ? model.state : ""}
          onPick={choose}
          onAdd={(source) => link.act("add_model", { source })}
        />
        <Button class="lw-offer" disabled={!offer} onPress={() => link.act(offer ?? "load", { name })}>
          {OFFERS[offer ?? "load"]}
        </Button>
      </span>
      <span class="lw-running" title="The running preset">
        <span class="lw-help">Preset</span> {model.preset}
      </span>
      <span class="lw-line lw-meter">
        <Bar meter={model.meter} />
        <Total meter={model.meter} />
      </span>
      <span class="lw-line lw-views">{children}</span>
    </div>
  );
}

function Address({ current, onDone }: { current: string; onDone: () => void }) {
  const { link } = usePanel();
  const [address, setAddress] = useState(current);

  async function connect() {
    if (await link.act("connect", { address })) onDone();
  }

  return (
    <div class="lw-stack lw-address" onKeyDown={onEnter(connect)}>
      <TextBox label="Server" placeholder="found automatically" value={address} onEdit={setAddress} />
      <p class="lw-help">An address such as localhost:11434, or “embedded” for the built-in engine.</p>
      <Button look="primary" onPress={connect}>
        Connect
      </Button>
    </div>
  );
}
