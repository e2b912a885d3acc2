"""The sampling field `thinking`, in the words of each kind of server."""

from typing import Any


def for_ollama(sampling: dict[str, Any]) -> dict[str, Any]:
    thinking, rest = _split(sampling)
    return rest if thinking is None else rest | {"think": thinking}


def for_template(sampling: dict[str, Any]) -> dict[str, Any]:
    """Sampling fields for llama-server and vLLM, which hand `thinking` to the chat template.

    Some templates read the switch, and some the level, so both are sent.
    """
    thinking, rest = _split(sampling)
    if thinking is None:
        return rest
    level = {"reasoning_effort": thinking} if isinstance(thinking, str) else {}
    given = rest.get("chat_template_kwargs")
    switches = (given if isinstance(given, dict) else {}) | {"enable_thinking": bool(thinking)} | level
    return rest | level | {"chat_template_kwargs": switches}


def for_lemonade(sampling: dict[str, Any], recipe: str | None) -> dict[str, Any]:
    """Sampling fields for Lemonade.

    Its own switch writes /no_think into the message, so only engines with no template options get that.
    """
    needs_switch = sampling.get("thinking") is False and recipe not in ("llamacpp", "vllm")
    return for_template(sampling) | ({"enable_thinking": False} if needs_switch else {})


def for_openai(sampling: dict[str, Any]) -> dict[str, Any]:
    thinking, rest = _split(sampling)
    if thinking is None:
        return rest
    return rest | {"reasoning_effort": {True: "medium", False: "none"}.get(thinking, thinking)}


def _split(sampling: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    rest = dict(sampling)
    return rest.pop("thinking", None), rest
