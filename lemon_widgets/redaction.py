"""What must not reach a file, a display or an error: keys, logins, and the paths of the user's machine."""

import copy
import re
import shlex
from collections.abc import Callable
from typing import Any

_Test = Callable[[str, Any], bool]

_PATH = re.compile(r"""(^|[="'])([/\\~]|[A-Za-z]:[/\\])""")
_HOME = re.compile(
    r"""(?<![\w./])(/home/[^/\s"']+|/Users/[^/\s"']+|/root\b|[A-Za-z]:[/\\]+Users[/\\]+[^/\\"']+)"""
)
_LOGIN = re.compile(r"""(?<=//)[^/\s]*@""")
_SECRET_NAME = re.compile(
    r"(^|[-_])(key|apikey|token|secret|password|auth|authorization|headers?|hft)($|[-_])", re.IGNORECASE
)
_PRIVATE_NAME = re.compile(
    r"(^|[-_])(url|api[-_]base|host|rpc|"
    r"endpoint|proxy|fallbacks|config|file|path|dir|repo|remote|tools|plugin|hf|hfr|mu)($|[-_])",
    re.IGNORECASE,
)


def redacted(text: str) -> str:
    """A message without the logins of its addresses, and with ~ for a home folder."""
    return without_home(without_login(text))


def masked(name: str, value: Any) -> Any:
    """An option's value for a display or an export. A path shows, since two presets may differ in nothing else."""
    if isinstance(value, dict):
        return {key: "…" if _SECRET_NAME.search(name) else masked(key, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked(name, inner) for inner in value]
    if not isinstance(value, str):
        return value
    if name.endswith("args"):
        flags = [(flag[0].partition("=")[0], " ".join(flag)) for flag in _flags(value)]
        value = " ".join(f"{flag} …" if _SECRET_NAME.search(flag) else words for flag, words in flags)
    return "…" if _SECRET_NAME.search(name) else redacted(value)


def without_login(text: str) -> str:
    return _LOGIN.sub("", text)


def without_home(text: str) -> str:
    return _HOME.sub("~", text)


def is_path(text: str) -> bool:
    return bool(_PATH.match(text))


def withhold(options: dict[str, Any]) -> list[str]:
    """Take the free-form options that name a key, a file or another host out of `options`. Returns their names."""
    return _take_out(
        options, lambda name, value: _is_command(name, value) or _is_private(name, value), _is_private
    )


def withhold_secrets(options: dict[str, Any]) -> list[str]:
    """`withhold`, for keys and logins alone."""
    return _take_out(options, _is_secret, _is_secret)


def _take_out(options: dict[str, Any], extra_goes: _Test, flag_goes: _Test) -> list[str]:
    extra = options.get("extra", {})
    withheld = [key for key, value in extra.items() if extra_goes(key, value)]
    for key in withheld:
        del extra[key]
    for key in [key for key in options if key.endswith("_args") and isinstance(options[key], str)]:
        flags = _flags(options[key])
        if private := [flag for flag in flags if flag_goes(flag[0], flag)]:
            withheld += [flag[0].partition("=")[0] if flag[0][0] == "-" else key for flag in private]
            options[key] = " ".join(word for flag in flags if flag not in private for word in flag)
    return withheld


def label_of(name: str, value: Any) -> str:
    """An option's value for a preset's name, with … in place of whatever `withhold` would take out."""
    options = {name: dict(value) if isinstance(value, dict) else value}
    if name in ("sampling", "recipe_options") and isinstance(value, dict):
        options = copy.deepcopy(value)
    if not withhold(options):
        return str(value)
    return f"{options.get(name) or ''} …".lstrip()


def _is_command(name: str, value: Any) -> bool:
    """Whether an option is a command line, which cannot be checked as `chat_template_kwargs` can."""
    return name.endswith("args") and not isinstance(value, dict)


def _has_private_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _PRIVATE_NAME.search(name))


def _is_private(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return _has_private_name(name) or any(_is_private(*item) for item in value.items())
    if isinstance(value, list):
        return any(_is_private(name, item) for item in value)
    return isinstance(value, str) and bool(
        _has_private_name(name.partition("=")[0].strip("\"'")) or _PATH.search(value) or "://" in value
    )


def _is_secret(name: str, value: Any) -> bool:
    is_named = bool(_SECRET_NAME.search(name.partition("=")[0].strip("\"'")))
    if isinstance(value, dict):
        return is_named or any(_is_secret(*item) for item in value.items())
    if isinstance(value, list):
        return any(_is_secret(name, item) for item in value)
    if isinstance(value, str) and name.endswith("args") and not name.startswith("-"):
        return any(_is_secret(flag[0], flag) for flag in _flags(value) if flag[0].startswith("-"))
    return isinstance(value, str) and (is_named or bool(_LOGIN.search(value)))


def _flags(arguments: str) -> list[list[str]]:
    """Command-line words, as typed, grouped by the flag that they follow."""
    try:
        words = shlex.split(arguments, posix=False)
    except ValueError:
        words = arguments.split()
    flags: list[list[str]] = []
    for word in words:
        if not flags or re.match(r"""["']?--?[A-Za-z]""", word):
            flags.append([])
        flags[-1].append(word)
    return flags
