"""The session's messages are worded for code. A panel says them with the controls that do the same."""

import re

_DOWNLOAD = "pick it under Model, and press Download"
_SERVER = "the server's button at the top left"

# fmt: off
PHRASES = {
    r"Press Download, or call download_model\(.*?\)": "Press Download",
    r"To fetch it, call download_model\(.*?\)": f"To fetch it, {_DOWNLOAD}",
    r"Fetch one with download_model\(name\)": f"To fetch one, {_DOWNLOAD}",
    r"Fetch one, as with download_model\((.*?)\)": rf"To fetch one such as \1, {_DOWNLOAD}",
    r"Choose one with select_model\(name\) or Session\(model=name\)": "Pick one under Model",
    r"set_base_url\(\.\.\.\);": f"{_SERVER};",
    r"call set_base_url\(\.\.\.\)": f"connect again with {_SERVER}",
    r"Check base_url": "Check the address",
    r"give base_url a server": "connect to a server",
    r"list_conversations\(\) and open_conversation\(\) lead back": "the Conversations tab leads back",
    r"list_conversations\(\) gives the ids": "The Conversations tab lists them",
    r"session\.load\((.*?)\)": r"loading \1 in the Conversations tab",
    r"session\.preset\.replace\(ctx_size=(.*?)\)": r"a Context size of \1",
    r"transcribe\(\) turns": "A transcription model turns",
    r"transcribe\(\) takes": "This model takes",
    r"raise max_tokens or ctx_size": "raise Reply length or Context size",
    r"raise ctx_size": "raise Context size",
    r"by max_tokens": "by Reply length",
    r"and max_tokens counts": "and Reply length counts",
    r"preset's mcp_server_ids": "preset's Tool servers",
    r"use repeat_penalty": "use Repeat penalty",
    r"Remove it from llamacpp_args": "Remove it from Arguments",
    r"ctx_size and llamacpp_device are": "Context size and Device are",
    r"llamacpp_args cannot": "Arguments cannot",
    r"cannot use \w+_backend": "cannot use the backend",
}
# fmt: on


def for_panel(text: str) -> str:
    for written, shown in PHRASES.items():
        text = re.sub(written, shown, text)
    return text
