import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { usePanel } from "../kernel/panel";
import { count, moment } from "../text/format";
import type { Branch, Listing } from "../types";
import { Button } from "../ui/Button";
import { download } from "../ui/files";
import { onEnter, onEscape } from "../ui/keys";
import { TextBox } from "../ui/TextBox";

/** A conversation as it was left, with its branches folded under it. */
export function ConversationRow({ item }: { item: Listing["items"][number] }) {
  const [renames, setRenames] = useState(false);
  const root = useRef<HTMLLIElement>(null);
  function close() {
    setRenames(false);
    requestAnimationFrame(() => root.current?.querySelector("button")?.focus());
  }
  return (
    <li ref={root} aria-current={item.open}>
      {renames ? (
        <Renaming item={item} onClose={close} />
      ) : (
        <Row branch={item} isOpen={item.open} onRename={() => setRenames(true)} />
      )}
      {item.branches.length > 0 && (
        <details>
          <summary class="lw-help">
            {item.branches.length === 1 ? "With what was undone" : `${item.branches.length} branches`}
          </summary>
          {item.branches.map((branch) => (
            <Row
              key={branch.id}
              branch={branch}
              isOpen={item.open && branch.id === item.id && branch.turns === item.turns}
            />
          ))}
        </details>
      )}
    </li>
  );
}

function Row({ branch, isOpen, onRename }: { branch: Branch; isOpen: boolean; onRename?: () => void }) {
  const { link } = usePanel();
  const { id: conversation, title, turns, time } = branch;

  async function save() {
    const file = await link.act<{ name: string; text: string }>("export_conversation", {
      conversation,
      turns,
      title,
    });
    if (file) download(file.text, file.name);
  }

  return (
    <div class="lw-line lw-row">
      <Button look="quiet" onPress={() => isOpen || link.act("open_conversation", { conversation })}>
        <span class="lw-title">{title}</span>
        <span class="lw-help">
          {count(turns, "turn")}
          {time && ` · ${moment(new Date(time), new Date())}`}
          {isOpen && !onRename && " · open"}
        </span>
      </Button>
      {onRename && <Button icon="edit" name={`Rename ${title}`} hint="Rename" onPress={onRename} />}
      <Button icon="export" name={`Export ${title}`} hint="Download it as Markdown" onPress={save} />
    </div>
  );
}

function Renaming({ item, onClose }: { item: Branch; onClose: () => void }) {
  const { link } = usePanel();
  const [title, setTitle] = useState(item.title);
  const box = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => box.current?.select(), []);

  async function rename() {
    if (await link.act("rename_conversation", { conversation: item.id, title })) onClose();
  }

  return (
    <fieldset class="lw-stack" onKeyDown={(event) => [onEscape(onClose)(event), onEnter(rename)(event)]}>
      <TextBox label="Title" box={box} value={title} onEdit={setTitle} />
      <div class="lw-line">
        <span class="lw-space" />
        <Button onPress={onClose}>Cancel</Button>
        <Button look="primary" onPress={rename}>
          Rename
        </Button>
      </div>
    </fieldset>
  );
}
