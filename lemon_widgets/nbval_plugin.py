"""A pytest plugin that makes `--nbval` compare what a cell answered, and ignore whether it was replayed.

A replay shows other notices and captions than the run that recorded it. So each output of the library says in
its metadata where the lasting part of its plain text begins, and only that part is compared.
"""

from typing import Any

_KEY = "lemon_widgets"


def lasting_from(index: int = 0) -> dict[str, Any]:
    """The metadata of an output whose plain text is the same in every run from `index` on."""
    return {_KEY: {"lasting_from": index}}


def pytest_runtest_setup(item: Any) -> None:
    if compare := getattr(item, "compare_outputs", None):
        item.compare_outputs = lambda test, ref, **options: compare(_lasting(test), _lasting(ref), **options)


def _lasting(outputs: list[Any]) -> list[Any]:
    kept = []
    for output in outputs:
        if not (mark := output.get("metadata", {}).get(_KEY)):
            kept.append(output)
        elif text := output["data"].get("text/plain", "")[mark["lasting_from"] :].strip():
            kept.append(type(output)(output, data={"text/plain": text}))
    return kept
