"""The `lemon-widgets` command."""

import argparse
import asyncio
import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model
from lemon_widgets.session.facade import Session


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="lemon-widgets", description="Local language models in Jupyter.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "lab", help="copy the example notebooks here and open JupyterLab, which gets other options"
    )
    check = commands.add_parser("check", help="report the server, model and window, and send one prompt")
    table = commands.add_parser(
        "map", help="run a preset's task over a CSV, Excel, Parquet or JSON Lines file"
    )
    table.add_argument("preset", help="a name from this folder's lemon-presets.json, or a preset file")
    table.add_argument("input", type=Path)
    table.add_argument("-o", "--output", type=Path, required=True, help="its name picks the format")
    table.add_argument("--into", default="reply", help="the name of the new column")
    for command in (check, table):
        command.add_argument("--model", help="default: LEMON_MODEL, or the model that is loaded")
    diff = commands.add_parser("diff", help="say what has changed between two session files")
    diff.add_argument(
        "files", nargs="+", type=Path, metavar="OLD NEW", help="or the arguments of a git diff driver"
    )
    mcp = commands.add_parser("mcp", help="serve Lemon-Tools over stdio")
    mcp.add_argument("--directory", type=Path, default=Path(), help="the folder of lemon-presets.json")
    for command in (check, table, mcp):
        command.add_argument(
            "--base-url", default=os.environ.get("LEMON_BASE_URL"), help='an address, or "embedded"'
        )
    options, others = parser.parse_known_args(arguments)
    if others and options.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        if options.command == "lab":
            _lab(others)
        elif options.command == "check":
            _check(options.base_url, options.model)
        elif options.command == "map":
            from lemon_widgets.commands.mapping import map_file

            return map_file(
                options.preset, options.input, options.output, options.base_url, options.model, options.into
            )
        elif options.command == "diff":
            _diff(options.files)
        else:
            _mcp(options.directory, options.base_url)
    except LemonError as error:
        print(f"lemon-widgets: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _lab(arguments: list[str]) -> None:
    if not importlib.util.find_spec("jupyterlab"):
        raise missing_extra("lab", "JupyterLab")
    copy_examples(Path.cwd())
    from jupyterlab.labapp import main as launch

    launch(["quickstart.ipynb", *arguments])


def copy_examples(target: Path) -> None:
    package = Path(__file__).parent
    # A wheel has them inside the package, and an editable install beside it.
    source = package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    recorded = (source / f"{name}.lemon.jsonl" for name in ("sessions", "tables", "tuning"))
    for example in [*sorted(source.glob("*.ipynb")), *recorded]:
        if (target / example.name).exists() or (target / example.name).is_symlink():
            print(f"Kept your {example.name}", flush=True)
            continue
        try:
            shutil.copyfile(example, target / example.name)
        except OSError as error:
            raise LemonError(f"{example.name} could not be copied here: {error.strerror}.") from None
        print(f"Wrote {example.name}", flush=True)


def _check(base_url: str | None, model: str | None) -> None:
    from lemon_widgets.backends.embedded import starter
    from lemon_widgets.backends.embedded.backend import DEFAULT_MODEL

    preset = Preset(name="Check", sampling={"max_tokens": 200})
    with (
        tempfile.TemporaryDirectory() as scratch,
        Session("check", directory=scratch, base_url=base_url, model=model, preset=preset) as session,
    ):
        session.list_models()
        print(f"server  {session.snapshot().server.label}", flush=True)
        reply = session.chat("Say hello in one sentence.")
        window = session.snapshot().window
        print(f"model   {reply.model}")
        print(f"window  {f'{window:,} tokens' if window else 'not reported; pass context_window='}")
        print(
            f"speed   {f'{reply.tokens_per_second:,.0f} tokens/s' if reply.tokens_per_second else 'not measured'}"
        )
        print(f"reply   {' '.join((reply.text or reply.reasoning).split())!r}")
    if same_model(reply.model, starter.NAME):
        print(
            "note    This is the tiny starter model, and its answers are weak. For a better one, call\n"
            f'        session.download_model("{DEFAULT_MODEL}") or session.add_model("path/to/model.gguf"),\n'
            "        or start Lemonade, Ollama or LM Studio."
        )


def _diff(files: list[Path]) -> None:
    from lemon_widgets.commands.differences import differences

    if len(files) in (7, 9):  # git gives the path, and then a file, a digest and a mode for each side
        print(files[0])
        files = [files[1], files[4]]
    if len(files) != 2:
        raise LemonError("diff takes two session files: the old one, and the new one.")
    print(*differences(*files), sep="\n")


def _mcp(directory: Path, base_url: str | None) -> None:
    if not importlib.util.find_spec("mcp"):
        raise missing_extra("mcp", "Serving Lemon-Tools")
    from lemon_widgets.tools.mcp_server import serve

    asyncio.run(serve(directory.absolute(), base_url, os.environ.get("LEMON_API_KEY")))
