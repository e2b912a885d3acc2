"""The computer that Lemonade runs on: its memory, its engines, and its files where it is this one."""

import contextlib
import filecmp
import re
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from lemon_widgets.backends.adding import name_is_taken, pieces_of
from lemon_widgets.backends.protocol import Machine
from lemon_widgets.backends.streams import amount
from lemon_widgets.errors import LemonError
from lemon_widgets.loop import in_thread
from lemon_widgets.status import Report

_GIB = 2**30
BY_SETTING = (
    "Lemonade cannot be given this file from here. Put it in a folder on the server's computer, "
    "and run there: lemonade config set extra_models_dir=FOLDER"
)


def engines_in(info: dict[str, Any]) -> dict[str, dict[str, bool]]:
    return {
        recipe: {
            name: backend.get("state") not in ("installable", "update_required")
            for name, backend in about["backends"].items()
            if backend.get("state") != "unsupported"
        }
        for recipe, about in info.get("recipes", {}).items()
        if about.get("backends")
    }


def machine_in(info: dict[str, Any], stats: dict[str, Any]) -> Machine:
    """The free memory and the cores. What does not fit a graphics card goes to the main memory, so both count."""
    devices, total = info.get("devices") or {}, re.match(r"([\d.]+) GB", str(info.get("Physical Memory")))
    cores, threads = (
        int(amount((devices.get("cpu") or {}).get(key))) or None for key in ("cores", "threads")
    )
    if not total or stats.get("memory_gb") is None:
        return Machine(None, cores, threads)
    free = float(total[1]) - stats["memory_gb"]
    cards = [card for kind in ("amd_gpu", "nvidia_gpu") for card in devices.get(kind) or ()]
    on_cards, used = sum(amount(card.get("vram_gb")) for card in cards), stats.get("vram_gb")
    free += 0 if used is None else max(on_cards - used, 0)
    return Machine(round(max(free, 0) * _GIB), cores, threads, may_have_more=bool(on_cards) and used is None)


async def holds_copy(folder: Path, parts: list[Path]) -> bool:
    copies = {part: folder / f"{part.stem}.gguf" for part in parts}
    return await in_thread(
        lambda: all(copy.exists() and filecmp.cmp(part, copy, shallow=False) for part, copy in copies.items())
    )


@contextlib.asynccontextmanager
async def copied(parts: list[Path], folder: Path, name: str, report: Report) -> AsyncIterator[None]:
    """Put the files into a new folder of Lemonade's store, which stays only if the block succeeds."""
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise name_is_taken(name) from None
    except OSError:
        raise LemonError(BY_SETTING) from None
    with contextlib.ExitStack() as unless_done:
        unless_done.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            for part in parts:
                with (folder / f"{part.stem}.gguf").open("wb") as copy:
                    async for data in pieces_of(part, "Copying", report):
                        copy.write(data)
        except OSError as error:
            raise LemonError(f"{parts[0].name} could not be copied to {folder}: {error.strerror}.") from None
        yield
        unless_done.pop_all()
