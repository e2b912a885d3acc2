"""Telling one server's recorded runs from another's, with no address in the file."""

import linecache
from collections import defaultdict

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.replay.site import Site, calling_line
from lemon_widgets.storage.records import new_id


class ServerMarks:
    """A server is known by the line of code that chose it. The session's first one has the empty mark."""

    def __init__(self) -> None:
        self._addresses: dict[str, list[str | None]] = defaultdict(list)

    def mark_for(self, site: Site | None, url: str | None) -> str:
        """Call this on the thread of the code that chose `url`. No run can repeat a click's choice."""
        line = linecache.getline(*calling_line()).strip() if site else new_id()
        if url not in (addresses := self._addresses[line]):
            addresses.append(url)
        return fingerprint([line, addresses.index(url)])[:6]
