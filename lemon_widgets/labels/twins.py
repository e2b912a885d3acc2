"""Twins: texts that are the same but for case, punctuation or a small change. One would give away the other's answer."""

import re
from collections.abc import Sequence

# Numbers, words and symbols. A sign or a decimal point belongs to its number.
_TOKEN = re.compile(r"[-+]?\d+(?:[.,]\d+)*|[^\W\d_]+|[^\w\s.,!?;:'\"’“”…()。、！？-]")
_LEAST_COSINE = 0.7
# A piece of text that more than this share of the texts has is a form's wording, and makes no twins.
# A few twins are a large share of a small table. So the share is of 200 texts at least, but of at most 4 times its own.
_COMMON, _SMALL_TABLE, _MOST_GROWTH = 0.05, 200, 4
_LONGEST_COMPARED = 2000
_ROWS_AT_ONCE = 256


def bare(text: str) -> str:
    """A text without its case, punctuation and spacing."""
    return " ".join(_TOKEN.findall(text.casefold())) or text


def twins(texts: Sequence[str], among: Sequence[str]) -> list[set[int]]:
    """For each text, the places of its twins `among` the others.

    Twins have most of their runs of four letters in common, both of all runs and of the rare ones.
    """
    import numpy as np
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    own, others = list(map(bare, texts)), list(map(bare, among))
    rows = {text: row for row, text in enumerate(dict.fromkeys([*own, *others]))}
    counter = CountVectorizer(analyzer="char", ngram_range=(4, 4), binary=True, dtype=np.float32)
    runs = counter.fit_transform(f" {text[:_LONGEST_COMPARED]:_<2} " for text in rows)
    size = max(len(rows), min(_SMALL_TABLE, _MOST_GROWTH * len(rows)))
    is_rare = np.asarray(runs.sum(axis=0)).ravel() <= max(2, _COMMON * size)
    whole, rare = normalize(runs), runs.multiply(is_rare).tocsr()
    rare.eliminate_zeros()
    rare, theirs = normalize(rare), [rows[text] for text in others]
    equal: dict[str, set[int]] = {}
    for place, text in enumerate(others):
        equal.setdefault(text, set()).add(place)
    found, their_rare = [set(equal.get(text, ())) for text in own], rare[theirs].T.tocsr()
    for start in range(0, len(own), _ROWS_AT_ONCE):
        some = [rows[text] for text in own[start : start + _ROWS_AT_ONCE]]
        for row, place in zip(*(rare[some] @ their_rare >= _LEAST_COSINE).nonzero(), strict=True):
            if whole[some[row]].multiply(whole[theirs[place]]).sum() >= _LEAST_COSINE:
                found[start + row].add(int(place))
    return found
