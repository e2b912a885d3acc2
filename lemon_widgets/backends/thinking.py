"""The sampling field `thinking`, in the words of each kind of server."""

from typing import Any


def for_ollama(sampling: dict[str, Any]) -> dict[str, Any]:
    thinking, rest = _split(sampling)
    return rest if thinking is None else rest | {"think": thinking}


def for_template(sampling: dict[str, Any]) -> dict[str, Any]:
    """llama-server and vLLM hand it to the chat template. Some templates read the switch, and some the level."""
    thinking, rest = _split(sampling)
    if thinking is None:
        return rest
    level = {"reasoning_effort": thinking} if isinstance(thinking, str) else {}
    given = rest.get("chat_template_kwargs")
    switches = (given if isinstance(given, dict) else {}) | {"enable_thinking": bool(thinking)} | level
    return rest | level | {"chat_template_kwargs": switches}


def for_lemonade(sampling: dict[str, Any]) -> dict[str, Any]:
    """Lemonade's own switch also reaches the engines that have no template options."""
    return for_template(sampling) | ({"enable_thinking": False} if sampling.get("thinking") is False else {})


def for_openai(sampling: dict[str, Any]) -> dict[str, Any]:
    thinking, rest = _split(sampling)
    if thinking is None:
        return rest
    return rest | {"reasoning_effort": {True: "medium", False: "none"}.get(thinking, thinking)}


def _split(sampling: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    rest = dict(sampling)
    return rest.pop("thinking", None), rest
