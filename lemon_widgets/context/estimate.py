"""A token count for servers that offer no tokenizer."""

import math
import re

_PIECE = re.compile(rb"[A-Z]?[a-z]{1,7}|[A-Z]{1,2}|[!-/:-@\[-`{-~]{1,2}|\s{2,16}|[^ ]")


def estimate_tokens(text: str) -> int:
    """Estimate how many tokens `text` takes, erring on the high side."""
    data = text.encode("utf-8", "surrogatepass")
    return min(len(data), math.ceil(len(_PIECE.findall(data))))
