"""How likely each label was, from the alternatives that a server lists at each token of one reply.

A server lists only the likeliest few, and only along the tokens that it chose. So an alternative that
begins several labels tells how likely they are together, and a label that begins with none is just unlikely.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from lemon_widgets.logprobs import Token, bytes_of
from lemon_widgets.schemas.labels import Labels

Group = tuple[int, ...]
# What a model puts around a word. The tokens of JSON may carry some of it too.
_DECORATION = " \t\r\n*`\"'“”«([+"
_JOINERS = str.maketrans("_-", "  ")
_WORD_GOES_ON = re.compile(rb"[\w\x80-\xff]")
_JSON_TEXT = r'"(?:[^"\\]|\\.)*+"'
_JSON_MARKS = re.compile(rf"({_JSON_TEXT})\s*+:\s*+|{_JSON_TEXT}|[][{{}}]")


class Spelling:
    """Tells which labels the start of a reply (`said`) can still become, as a `Group` of their indexes.

    Case, quotes, brackets, hyphens and Markdown count only where they tell labels apart.
    """

    def __init__(self, labels: Labels) -> None:
        self.all = tuple(range(len(labels.values)))
        for self._is_loose in (True, False):
            self._words = [(self._plain(word.encode()), i) for i in self.all for word in labels.words(i)]
            if all(word for word, _ in self._words) and len(dict(self._words)) == len(self._words):
                break

    def _plain(self, data: bytes) -> bytes:
        text = data.decode(errors="surrogateescape")
        text = text.lstrip(_DECORATION).casefold().translate(_JOINERS) if self._is_loose else text.lstrip()
        return text.encode(errors="surrogateescape")

    @property
    def tokens_needed(self) -> int:
        """The most tokens that it takes to tell the labels apart, and one for a quote or the like before them."""
        words = sorted(word for word, _ in self._words)
        shared = (
            next((i for i, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), len(one))
            for one, other in pairwise(words)
        )
        return max(shared) + 2

    def has_begun(self, said: bytes) -> bool:
        return bool(self._plain(said))

    def whole(self, said: bytes) -> Group:
        """The longest label that `said` spells, if no more than the end of a word follows it."""
        text = self._plain(said)
        spelt = [
            (len(word), index)
            for word, index in self._words
            if text.startswith(word) and not _WORD_GOES_ON.match(text, len(word))
        ]
        return (max(spelt)[1],) if spelt else ()

    def longer(self, said: bytes) -> Group:
        text = self._plain(said)
        return tuple(dict.fromkeys(i for word, i in self._words if word.startswith(text) and word != text))

    def possible(self, said: bytes) -> Group:
        text = self._plain(said)
        return tuple(sorted({i for word, i in self._words if word.startswith(text)})) or self.whole(said)

    def onward(self, said: bytes, tokens: Collection[bytes]) -> dict[bytes, Group]:
        """The labels that each of the possible next tokens can lead to.

        A tokenizer takes the longest token that fits, so beside "10" a "1" is not the start of 10.
        """
        groups = {data: self.possible(said + data) for data in tokens}
        for data in (data for data in tokens if len(groups[data]) > 1 and self.whole(said + data)):
            taken = {i for other in tokens if other != data and other.startswith(data) for i in groups[other]}
            groups[data] = tuple(i for i in groups[data] if i not in taken or (i,) == self.whole(said + data))
        return groups


@dataclass
class Likelihoods:
    """The probability of each label that is `known`, and of each group whose labels are not told apart."""

    known: dict[int, float] = field(default_factory=dict)
    groups: dict[Group, float] = field(default_factory=dict)
    # The labels that the server did not list, and the most that they can have together.
    unlisted: tuple[Group, float] = ((), 0.0)

    @property
    def total(self) -> float:
        """How likely it is that the reply begins with any label."""
        return sum(self.known.values()) + sum(self.groups.values())

    def best(self, bias: Sequence[float]) -> Group:
        """The likeliest label, or the group that may hold it. `bias` multiplies each label's probability."""
        weights: dict[Group, float] = {(label,): p * bias[label] for label, p in self.known.items()}
        for group, p in self.groups.items():
            weights[group] = max((self.known.get(label, 0) + p) * bias[label] for label in group)
        return max(weights, key=weights.__getitem__)

    def confidence(self, label: int, bias: Sequence[float]) -> float | None:
        """A label's share of the probability of all labels."""
        parts = [*(((each,), p) for each, p in self.known.items()), *self.groups.items(), self.unlisted]
        total = sum(p * fmean(bias[each] for each in group) for group, p in parts if group)
        return self.known[label] * bias[label] / total if label in self.known and total else None

    def split(self, group: Group, within: "Likelihoods", labels: Group) -> "Likelihoods":
        """A copy with `group` divided by `within`, the likelihoods of a reply that was limited to it."""
        known, even = dict(self.known), [float(label in group) for label in labels]
        for label in within.known.keys() & group:
            known[label] = known.get(label, 0) + self.groups[group] * (within.confidence(label, even) or 0)
        rest = max(self.groups[group] + sum(self.known.values()) - sum(known.values()), 0)
        others = {other: p for other, p in self.groups.items() if other != group}
        return Likelihoods(known, others | {group: rest}, self.unlisted)

    def shares(self) -> dict[int, float]:
        """An estimate for each listed label, with a group's probability divided evenly."""
        shares = defaultdict(float, self.known)
        for group, p in self.groups.items():
            for label in group:
                shares[label] += p / len(group)
        total = sum(shares.values())
        return {label: p / total for label, p in shares.items()}


def likelihoods(
    spelling: Spelling, text: str, tokens: Sequence[Token], *, start: int = 0
) -> Likelihoods | None:
    """The likelihoods for the label at `start` of a reply's text. None if the tokens tell nothing."""
    found: dict[Group, float] = defaultdict(float)
    said, reach, unlisted = b"", 1.0, None
    for own, options in _choices(text, tokens, start):
        if unlisted is None or not spelling.has_begun(said):
            # Ollama turns a part of a character into U+FFFD, so such a token may begin any label.
            garbled = sum(p for data, p in options.items() if "\ufffd".encode() in data)
            least, rest = min(options.values()), max(1 - sum(options.values()), 0)
            unlisted = reach * (least + garbled), reach * (rest + garbled)
        telling = [data for data in options if data and (spelling.has_begun(said + data) or data == own)]
        onward = spelling.onward(said, telling)
        if whole := spelling.whole(said):  # it ends here, unless a longer label goes on
            onward = {data: group for data, group in onward.items() if group not in ((), whole)}
            found[whole] += reach * max(1 - sum(options[data] for data in onward), 0)
        for data, group in onward.items():
            found[group] += 0 if data == own else reach * options[data]
        said, reach = said + own, reach * options[own] if onward.get(own) else 0
        if not (reach and spelling.longer(said)):
            break
    if unlisted is None:
        return None
    # Where the end of a reply has no entry, nothing tells "PG" from the start of "PG-13".
    found[spelling.possible(said)] += reach
    return _gathered({group: p for group, p in found.items() if group and p}, spelling.all, *unlisted)


def _gathered(found: dict[Group, float], labels: Group, each: float, together: float) -> Likelihoods | None:
    known = {group[0]: p for group, p in found.items() if len(group) == 1}
    groups = {}
    for group, p in ((group, p) for group, p in found.items() if len(group) > 1):
        # Such a group is mostly the chosen token in another case, so its labels divide as they did after that.
        if (told := sum(known.get(label, 0) for label in group)) >= p:
            known |= {label: known[label] * (1 + p / told) for label in group if label in known}
        else:
            groups[group] = p
    unlisted = tuple(label for label in labels if not any(label in group for group in found))
    return Likelihoods(known, groups, (unlisted, min(each * len(unlisted), together))) if found else None


def _choices(text: str, tokens: Iterable[Token], start: int) -> Iterator[tuple[bytes, dict[bytes, float]]]:
    """Each token from `start` on, with the probabilities at its place, for as long as those can be trusted."""
    rest, before = bytes_of(text).lstrip(), len(bytes_of(text[:start].lstrip()))
    is_first = True
    for token in tokens:
        own = bytes_of(token.token)
        spelt = own.lstrip() if is_first else own
        if not rest.startswith(spelt):  # a token was held back, and the server has no entry for it
            return
        rest, is_first = rest[len(spelt) :], is_first and not spelt
        if before >= max(len(spelt), 1):
            before -= len(spelt)
            continue
        lead, before = spelt[:before], 0
        listed = [(bytes_of(other), logprob) for other, logprob in token.top_logprobs]
        if own not in dict(listed):
            if not listed or token.logprob > min(logprob for _, logprob in listed):
                return
            listed.append((own, token.logprob))
        options: dict[bytes, float] = defaultdict(float)
        for data, logprob in listed:
            options[data.removeprefix(lead)] += math.exp(min(logprob, 0))
        yield own.removeprefix(lead), options


def value_start(text: str, field: str | None) -> int | None:
    """Where a field's value begins in a reply's JSON, after any opening quote."""
    if field is None:
        return len(text) - len(text.lstrip().removeprefix('"'))
    depth = 0
    for mark in _JSON_MARKS.finditer(text):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if depth == 1 and mark[1] and mark[1] in (json.dumps(field), json.dumps(field, ensure_ascii=False)):
            return mark.end() + text.startswith('"', mark.end())
    return None
