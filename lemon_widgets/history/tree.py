"""The conversation tree, and all else that a list of records adds up to."""

from collections import defaultdict
from collections.abc import Iterator

from lemon_widgets.errors import PresetError
from lemon_widgets.history.records import Damage, Record
from lemon_widgets.messages import Message
from lemon_widgets.presets.preset import Preset, as_data
from lemon_widgets.presets.settings import Settings, effect_of, shareable, short_name

UNFINISHED = ("stopped", "error", "incomplete")


class Node:
    """A turn, or a point where the history was replaced. The root is such a point."""

    __slots__ = ("children", "depth", "id", "parent", "record", "start")

    def __init__(self, record: Record, parent: "Node | None") -> None:
        self.record = record
        self.id: str | None = record["id"]
        self.parent: Node = parent or self
        self.children: list[Node] = []
        self.depth: int = parent.depth + 1 if parent else 0
        # Where this node's history begins.
        self.start: Node = parent.start if parent and record["type"] == "turn" else self

    @property
    def messages(self) -> list[Message]:
        messages: list[Message] = self.record.get("messages", [])
        return messages

    @property
    def reply(self) -> Record:
        """Empty for a turn that was given, not asked."""
        reply: Record = self.record.get("reply", {})
        return reply

    @property
    def origin(self) -> Record | None:
        """The call in code that made this node, if one did."""
        return self.record.get("origin")

    def latest_leaf(self) -> "Node":
        node = self
        while node.children:
            node = node.children[-1]
        return node


class Branch:
    """The path from the root to a node. A move costs only as much as the path changes."""

    def __init__(self, head: Node) -> None:
        self.path: list[Node] = []
        self.move(head)

    @property
    def head(self) -> Node:
        return self.path[-1]

    def __contains__(self, node: Node | None) -> bool:
        return node is not None and node.depth < len(self.path) and self.path[node.depth] is node

    def move(self, head: Node) -> None:
        missing, node = [], head
        while node not in self and node.depth:
            missing.append(node)
            node = node.parent
        self.path[node.depth :] = [node, *reversed(missing)]

    def after(self, node: Node) -> list[Node]:
        return self.path[node.depth + 1 :]

    def turns(self) -> list[Node]:
        """The turns of the history that is in force."""
        return self.after(self.head.start)


class Tree:
    def __init__(self) -> None:
        self.root = Node({"type": "history", "id": None}, None)
        self.records: list[Record] = []
        self.by_id: dict[str, Record] = {}
        self.nodes: dict[str | None, Node] = {None: self.root}
        self.by_cell: dict[tuple[str, int], list[Node]] = defaultdict(list)
        self.settings: dict[str, Settings] = {}
        self.effects: dict[str, str] = {}
        self.withheld: dict[str, list[str]] = {}
        self.summaries: dict[str, list[Record]] = defaultdict(list)  # by their first turn
        self.compactions: list[Record] = []
        self.runs: dict[str, list[Record]] = defaultdict(list)
        # Calls in code that changed the state, the latest last.
        self.calls: dict[str, None] = {}
        # For the turns that enabled or disabled tools.
        self.tools_before: dict[Node, list[str]] = {}
        # The state as the records leave it.
        self.head = self.root
        self.settings_id: str | None = None
        self.tools: list[str] = []

    def apply(self, record: Record) -> bool:
        """Add a checked record, unless it is here already. Raises `Damage` if it refers to nothing."""
        if record["type"] != "state" and (known := self.by_id.get(record["id"])):
            # A shared copy begins at its last `history` record, which then has no parent.
            if known != record and record["type"] not in ("settings", "history"):
                raise Damage(f"another record has the id {record['id']!r:.40}")
            return False
        try:
            getattr(self, f"_on_{record['type']}")(record)
        except KeyError as missing:
            raise Damage(f"it refers to {missing!s:.40}, which no earlier line defines") from None
        if record["type"] != "state":
            self.by_id[record["id"]] = record
        self.records.append(record)
        return True

    def _on_history(self, record: Record) -> Node:
        parent = self.nodes[record["parent"]]
        node = self.nodes[record["id"]] = Node(record, parent)
        parent.children.append(node)
        if "cell" in (origin := record.get("origin", ())):
            self.by_cell[origin["cell"], origin.get("n", 0)].append(node)
        return node

    def _on_turn(self, record: Record) -> None:
        if reply := record.get("reply"):
            _ = self.settings[reply["settings"]], self.settings[reply.get("next_settings", reply["settings"])]
        node = self._on_history(record)
        if reply:
            self.head = node
            if reply["tools"] != self.tools:
                self.tools_before[node] = self.tools

    def _on_settings(self, record: Record) -> None:
        try:
            preset, withheld = shareable(Preset(**record["preset"]))
        except PresetError as error:
            raise Damage(str(error)) from None
        self.settings[record["id"]] = Settings(record["model"], preset)
        self.effects[record["id"]] = record.get("effect") or effect_of(preset)
        self.withheld[record["id"]] = withheld + record.get("withheld", [])

    def _on_state(self, record: Record) -> None:
        if "settings" in record:
            _ = self.settings[record["settings"]]
            self.settings_id = record["settings"]
        if "head" in record:
            self.head = self.nodes[record["head"]]
        if "tools" in record:
            self.tools = sorted(set(record["tools"]))
        if "call" in record:
            self.calls.pop(record["call"], None)
            self.calls[record["call"]] = None

    def _on_summary(self, record: Record) -> None:
        if self.nodes[record["first"]].depth > self.nodes[record["last"]].depth:
            raise Damage("its last turn comes before its first")
        self.summaries[record["first"]].append(record)

    def _on_compaction(self, record: Record) -> None:
        _ = [self.nodes[record[key]] for key in ("at", "through", "stubs_through")]
        if any(self.by_id[summary]["type"] != "summary" for summary in record["summaries"]):
            raise Damage("it lists a record that is no summary")
        self.compactions.append(record)

    def _on_undo(self, record: Record) -> None:
        self.compactions = [kept for kept in self.compactions if kept["id"] != record["compaction"]]

    def _on_run(self, record: Record) -> None:
        _ = self.settings[record["settings"]]
        self.runs[record["key"]].append(record)

    def records_of(self, nodes: list[Node]) -> Iterator[Record]:
        """The records of some nodes, each after the settings that it needs."""
        for node in nodes:
            for key in ("settings", "next_settings"):
                if key in node.reply:
                    yield self.by_id[node.reply[key]]
            yield node.record


def settings_record(settings: Settings) -> Record:
    preset, withheld = shareable(settings.preset)
    model = settings.model and short_name(settings.model)
    record = {"type": "settings", "id": settings.id, "model": model, "preset": as_data(preset)}
    return record | ({"withheld": withheld, "effect": effect_of(settings.preset)} if withheld else {})
