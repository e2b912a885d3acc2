import { useId, useState } from "preact/hooks";
import { useFetched } from "../kernel/fetched";
import { usePanel } from "../kernel/panel";
import type { Conversations, Listing } from "../types";
import { Button } from "../ui/Button";
import { TextBox } from "../ui/TextBox";
import { ConversationRow } from "./ConversationRow";

export function ConversationsTab({ conversations, shown }: { conversations: Conversations; shown: boolean }) {
  const { link } = usePanel();
  const { notices } = conversations;
  const [search, setSearch] = useState("");
  const { result: listing, held } = useFetched<Listing>("list_conversations", shown ? { search } : null, [
    conversations,
    search,
  ]);
  return (
    <div class="lw-tab">
      <div class="lw-line lw-toolbar">
        <input
          type="search"
          placeholder="Search titles and messages"
          aria-label="Search conversations"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      </div>
      <div class="lw-body lw-stack">
        {!link.get("chat") && (
          <Button icon="plus" onPress={() => link.act("new_conversation")}>
            New conversation
          </Button>
        )}
        {held && <p class="lw-help">The list is brought up to date when the running cell has ended.</p>}
        {listing?.items.length === 0 && (
          <p class="lw-help">
            {search
              ? "No conversation holds that."
              : "Each conversation is listed here once it has a message."}
          </p>
        )}
        <ul class="lw-conversations" aria-label="Conversations">
          {listing?.items.map((item) => (
            <ConversationRow key={item.branches.at(-1)?.id ?? item.id} item={item} />
          ))}
        </ul>
        <Files stem={conversations.stem} files={listing?.files ?? []} />
        {notices.length > 0 && (
          <details class="lw-more">
            <summary>Latest notices</summary>
            <ul class="lw-notices">
              {notices.map((notice) => (
                <li key={notice}>{notice}</li>
              ))}
            </ul>
          </details>
        )}
      </div>
      <p class="lw-help lw-foot">{conversations.file}</p>
    </div>
  );
}

function Files({ stem, files }: { stem: string; files: string[] }) {
  const { link } = usePanel();
  const [target, setTarget] = useState(`${stem}-copy`);
  const [source, setSource] = useState("");
  const id = useId();
  return (
    <details class="lw-more">
      <summary>Share or load a file</summary>
      <div class="lw-stack">
        <TextBox label="Copy as" value={target} onEdit={setTarget} />
        <div class="lw-line">
          <Button hint="This branch alone, to share" onPress={() => link.act("save_copy", { name: target })}>
            Session copy
          </Button>
        </div>
        <TextBox
          label="Other file"
          list={id}
          placeholder="name.lemon.jsonl"
          value={source}
          onEdit={setSource}
        />
        <datalist id={id}>
          {files.map((file) => (
            <option key={file} value={file} />
          ))}
        </datalist>
        <div class="lw-line">
          <Button onPress={() => link.act("load_session", { name: source })}>Load session</Button>
        </div>
      </div>
    </details>
  );
}
