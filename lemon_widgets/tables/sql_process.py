"""The program that runs one query of a model in DuckDB. It reads a pickled request, and prints JSON.

It is a process of its own because DuckDB's limits have gaps: one call of a function, such as `repeat` or
`levenshtein`, can neither be interrupted nor be held to the memory limit. A process can just end.
"""

import json
import os
import pickle
import sys
import threading
import time
from typing import Any, NoReturn

import psutil

_MEMORY = 512 << 20  # bytes, besides a multiple of the tables' own size
_LOCKED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,  # so that the order of groups and the last digits of a sum are the same each time
}


def run(sql: str, tables: dict[str, Any], zone: str, seconds: float, rows: int, characters: int) -> NoReturn:
    import duckdb

    memory = _MEMORY + 3 * sum(table.nbytes for table in tables.values())
    database = duckdb.connect(config={**_LOCKED, "memory_limit": f"{memory}B"})
    for name, table in tables.items():
        database.register(name, table)
    zones = (
        {name for [name] in database.sql("SELECT name FROM pg_timezone_names()").fetchall()} if zone else ()
    )
    database.execute(
        f"SET TimeZone = '{(zone := zone if zone in zones else 'UTC')}'; SET lock_configuration = true"
    )
    threading.Thread(target=_watch, args=(seconds, memory + _MEMORY // 2), daemon=True).start()
    try:
        if [each.type for each in database.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            _end(error="only one SELECT is allowed")
        result = database.sql(sql)
        shown = (
            f"#{place}" if str(kind) == "DOUBLE" else f"left(#{place}::VARCHAR, {characters})"
            for place, kind in enumerate(result.types, 1)
        )
        _end(names=result.columns, rows=result.limit(rows).project(", ".join(shown)).fetchall(), zone=zone)
    except duckdb.OutOfMemoryException:
        _end(error="it needs too much memory")
    except duckdb.Error as error:
        _end(error=" ".join(str(error).partition("\n\nLINE ")[0].split())[:300].rstrip(".!"))


def _watch(seconds: float, memory: int) -> NoReturn:
    process = psutil.Process()
    deadline, most = time.monotonic() + seconds, process.memory_info().rss + memory
    while time.monotonic() < deadline:
        if process.memory_info().rss > most:
            _end(error="it needs too much memory")
        time.sleep(0.01)
    _end(error=f"it took more than {seconds} seconds")


def _end(**outcome: Any) -> NoReturn:
    print(f"\n{json.dumps(outcome)}", flush=True)
    os._exit(0)


if __name__ == "__main__":
    sys.modules["pandas"] = None  # type: ignore[assignment]  # pyarrow would import it, which doubles the start
    run(*pickle.load(sys.stdin.buffer))
