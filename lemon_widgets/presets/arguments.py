"""The flags in `llamacpp_args`, each under its long name."""

import shlex
from collections.abc import Mapping

from lemon_widgets.errors import PresetError

_REPEATED = {
    "--lora",
    "--lora-scaled",
    "--override-kv",
    "--override-tensor",
    "--control-vector",
    "--logit-bias",
}


def flags_in(arguments: str | None) -> dict[str, str]:
    """Each flag with its value as it was written, which is empty for a switch."""
    from lemon_widgets.presets.importers.llamacpp import long_flag  # a session seldom needs the importers

    try:
        words = shlex.split(arguments or "", posix=False)
    except ValueError as error:
        raise PresetError(f"llamacpp_args cannot be read: {error}.") from None
    flags, flag = dict[str, str](), ""
    for word in words:
        if word.startswith("-") and word.lstrip("-")[:1].isalpha():
            name, _, value = word.partition("=")
            flag = long_flag(name)
            # A setting that is given again is replaced, but a flag such as --lora adds up.
            flags[flag] = (
                f"{flags[flag]} {flag} {value}".strip() if flag in flags and flag in _REPEATED else value
            )
        else:
            flags[flag] = f"{flags.get(flag, '')} {word}".strip()
    return flags


def with_flags(arguments: str | None, flags: Mapping[str, object]) -> str:
    """`arguments`, with these flags in place of any that they had."""
    return " ".join(f"{flag} {value}".strip() for flag, value in {**flags_in(arguments), **flags}.items())
