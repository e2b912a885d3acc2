"""Full-text search for the earlier passages that are relevant to a new message.

The weights were fitted on `benchmarks/talks/tuning` and on LoCoMo's talks 26, 41, 43, 47 and 49.
"""

import heapq
import json
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from lemon_widgets.context.recall.passages import Passage, quote_best, spans
from lemon_widgets.context.recall.request import ends_of, recall_share, request_in
from lemon_widgets.context.recall.terms import forms_of, keywords, searchable, split_questions, words_of
from lemon_widgets.context.tokens.counter import Count

_PEOPLE = ("user", "assistant")
_LONGEST_SPEAKER = 160
_MOST_KEYWORDS = 16
# Of a term with more matches than this, only the latest are read.
_MOST_MATCHES = 2048
_NAME = re.compile(r"(?<= )[A-Z][a-z]+")

# The weights of a keyword outside the request, of a keyword's first letters, and of a two-word phrase.
_OUTSIDE_REQUEST, _PREFIX, _PHRASE = 0.4, 0.4, 0.6
# The weight of a passage by someone other than the speaker whom the query names, or else by the assistant.
_OTHER_SPEAKER, _ASSISTANT = 0.45, 0.7

# A match also scores for its neighbours, by their distance. A topic is named once and then discussed, so
# later passages get more than earlier ones, and the answer to a question gets most.
_AROUND_STATEMENT = {step: (0.7 if step > 0 else 0.35) * 0.75 ** (abs(step) - 1) for step in range(-5, 6)}
_AROUND_STATEMENT[0] = 1
_AROUND_QUESTION = _AROUND_STATEMENT | {0: 0.8, 1: 1.2}
# Only the surroundings of this many of the best matches are scored.
_BEST_MATCHES = 24
# The weight of a term's further matches near a passage, after its best.
_REPEAT = 0.3

# Relevance is roughly the fraction of the request that the best passage matches. Between these two values,
# the message's share of the budget rises from none to all.
_LEAST_RELEVANCE, _FULL_RELEVANCE = 0.1, 0.3
# A smaller share means a match by chance, and nothing is quoted.
_LEAST_SHARE = 0.1
# Even an unrelated message has a passage with this similarity.
_CHANCE_SIMILARITY = 0.2

Scores = defaultdict[int, float]


class _Term(NamedTuple):
    """A search term's weight, and the rows that have it in a statement and in a question."""

    weight: float
    stated: set[int]
    asked: set[int]


class RecallIndex:
    """A full-text index of a conversation or a document, for use from one thread at a time.

    A row is a position in `passages`.

    >>> index = RecallIndex()
    >>> index.add([("assistant", "What is your dog called?"), ("user", "Biscuit.")])
    >>> index.recall("Who are my dogs?", 100, len)
    ['assistant: What is your dog called?', 'user: Biscuit.']
    """

    def __init__(self) -> None:
        self.passages: list[Passage] = []
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE passage USING fts5(stated, asked, content='', columnsize=0, tokenize='porter ascii')"
        )

    def add(self, messages: Iterable[tuple[str, str]]) -> None:
        """Append (speaker, text) pairs, in conversation order.

        A speaker is "user", "assistant", or a label such as 'tool get_user({"id": 1})'.
        """
        with self._db:
            self._db.executemany(
                "INSERT INTO passage(rowid, stated, asked) VALUES (?, ?, ?)", self._add_passages(messages)
            )

    def close(self) -> None:
        self._db.close()
        self.passages = []

    def find(self, query: str, budget: int, count: Count) -> list[str]:
        """The best passages, as lines "speaker: text" in conversation order, within `budget` tokens."""
        scores, _ = self._search(ends_of(query), len(self.passages), {})
        return quote_best(self.passages, scores, budget, count, "")

    def recall(
        self,
        message: str,
        budget: int,
        count: Count,
        *,
        end: int | None = None,
        sent: str = "",
        similarities: dict[int, float] | None = None,
    ) -> list[str]:
        """Like `find`, but a message that asks for little or matches poorly gets less of the budget, or none.

        Only the rows before `end` are searched, and no line of `sent` is quoted again. `similarities` rates
        the rows that are nearest in meaning, from 0 to 1.
        """
        message = ends_of(message)
        if (most := recall_share(message)) < _LEAST_SHARE:
            return []
        scores, relevance = self._search(
            message, len(self.passages) if end is None else end, similarities or {}
        )
        share = most * min((relevance - _LEAST_RELEVANCE) / (_FULL_RELEVANCE - _LEAST_RELEVANCE), 1)
        if share < _LEAST_SHARE:
            return []
        return quote_best(self.passages, scores, int(budget * share), count, sent)

    def topic_of(self, message: str) -> str:
        """The message without a speaker's name, which would match what is said to them and not by them."""
        name, _ = self._named_speaker(message, len(self.passages))
        return re.sub(rf" {name}\b(['’]s)?", "", message) if name else message

    def _search(self, query: str, end: int, similarities: dict[int, float]) -> tuple[dict[int, float], float]:
        """The score of each matching row, and the relevance of the best one."""
        name, is_by_other = self._named_speaker(query, end)

        def prior(row: int) -> float:
            """A row's weight by its speaker and its length. A long passage matches more by chance."""
            passage = self.passages[row]
            length: float = (max(passage.end - passage.start, 60) / 60) ** -0.2
            return length * ((_OTHER_SPEAKER if name else _ASSISTANT) if is_by_other(passage) else 1)

        def weighted(scores: Scores) -> dict[int, float]:
            return {row: score * prior(row) for row, score in scores.items() if 0 <= row < end}

        requested, others = self._terms(self.topic_of(query) if name else query, end)
        scores = _score(requested + others, prior)
        # Other sentences help to rank the passages, but do not make a request more or less relevant.
        best = max(weighted(_score(requested, prior) if requested and others else scores).values(), default=0)
        by_words = best / (sum(term.weight for term in requested or others) or 1)
        by_meaning = (max(similarities.values(), default=0) - _CHANCE_SIMILARITY) * 3
        # The passage that is nearest in meaning scores as much as the best match in words.
        scale = max(scores.values(), default=1) / (max(similarities.values(), default=0) or 1)
        _spread([(row, scale * each, _AROUND_STATEMENT) for row, each in similarities.items()], scores)
        is_about_speaker = name and recall_share(query) > 0.3 and f", {name}" not in query
        return weighted(scores), max(by_words, by_meaning, _FULL_RELEVANCE if is_about_speaker else 0)

    def _add_passages(self, messages: Iterable[tuple[str, str]]) -> Iterator[tuple[int, str, str]]:
        """Append the messages' passages, and yield the row, the statements and the questions of each."""
        for name, message in messages:
            speaker = name if len(name) <= _LONGEST_SPEAKER else name[: _LONGEST_SPEAKER - 1] + "…"
            for start, end in spans(message):
                if text := message[start:end].strip():
                    # A tool's name and arguments say what every part of its result is about.
                    label = speaker.removeprefix("tool ")
                    stated, asked = split_questions(text) if speaker in _PEOPLE else (f"{label} {text}", "")
                    self.passages.append(Passage(speaker, message, start, end))
                    yield len(self.passages) - 1, searchable(stated), asked and searchable(asked)

    def _terms(self, query: str, end: int) -> tuple[list[_Term], list[_Term]]:
        """The search terms of the query's questions or orders, and those of its other sentences."""
        requested, half = keywords(request_in(query)), _MOST_KEYWORDS // 2
        others = [word for word in keywords(query) if word not in requested]
        before = {word: first for first, word in pairwise(words_of(query))}

        def terms(words: list[str], weight: float) -> Iterator[_Term]:
            for word in words[:half] + words[half:][-half:]:
                yield self._term(" OR ".join(f'"{form}"' for form in forms_of(word)), weight, end)
                if len(word) >= 5:  # a prefix joins what stemming misses, such as allergy and allergic
                    yield self._term(f'"{word[:5]}"*', weight * _PREFIX, end)
                if word in requested and word in before:  # a phrase tells "my dog" from other dogs
                    phrase = self._term(f'"{searchable(before[word])} {word}"', _PHRASE, end)
                    if phrase.stated or phrase.asked:  # an absent one must not lower the relevance
                        yield phrase

        return list(terms(requested, 1)), list(terms(others, _OUTSIDE_REQUEST))

    def _term(self, search: str, weight: float, end: int) -> _Term:
        """Look up an FTS5 expression, and weight it by its inverse document frequency."""
        stated, asked = (self._rows(f"{column}: ({search})", end) for column in ("stated", "asked"))
        matches = sum(
            len(rows) * end / (end - min(rows)) if len(rows) == _MOST_MATCHES else len(rows)
            for rows in (stated, asked)
        )
        rarity = math.log(1 + (max(end - matches, 0) + 0.5) / (max(matches, 1) + 0.5))
        return _Term(weight * rarity**1.3, set(stated), set(asked))

    def _rows(self, search: str, end: int) -> list[int]:
        latest = "SELECT rowid FROM passage WHERE passage MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?"
        # One array is several times quicker to read than a row at a time.
        [(array,)] = self._db.execute(
            f"SELECT json_group_array(rowid) FROM ({latest})", (search, end, _MOST_MATCHES)
        )
        rows: list[int] = json.loads(array)
        return rows

    def _named_speaker(self, query: str, end: int) -> tuple[str, Callable[[Passage], bool]]:
        """The speaker whom the query names, if any, and a test for passages by someone else.

        A name is a speaker's if it begins lines, as in "Ada: ", or mostly addresses, as in "Thanks, Ada!".
        """
        for name in _NAME.findall(query[-500:])[:4]:
            named = [self.passages[row] for row in self._rows(f'"{searchable(name)}"', end)[:100]]
            is_labelled = re.compile(rf"(?:[\[(].{{1,40}}[\])] )?{name}: ").match
            if any(is_labelled(passage.message) for passage in named):
                return name, _unlabelled(is_labelled)
            addresses = re.compile(rf"(?:,|^\w+) {name}[.!?,]").search
            others = [passage.speaker for passage in named if addresses(passage.text)]
            if len(others) >= max(3, len(named) / 2):
                return name, _spoken_by(max(others, key=others.count))
        return "", _spoken_by("assistant")


def _spoken_by(speaker: str) -> Callable[[Passage], bool]:
    return lambda passage: passage.speaker == speaker


def _unlabelled(is_labelled: Callable[[str], object]) -> Callable[[Passage], bool]:
    return lambda passage: not is_labelled(passage.message)


def _score(terms: list[_Term], prior: Callable[[int], float]) -> Scores:
    """The scores of the rows around the best matches. Some of these rows may lie outside the index."""
    # Statements are ranked apart, so that a question that was often asked does not displace its answer.
    best = _best_rows([(term.weight, term.stated) for term in terms], prior, _BEST_MATCHES)
    best += _best_rows([(term.weight, term.asked) for term in terms], prior, _BEST_MATCHES // 2)
    near = {row + step for row in best for step in (-2, -1, 0, 1, 2)}
    scores: Scores = defaultdict(float)
    for weight, stated, asked in terms:
        rows = (stated & near) | (asked & near)
        _spread(
            [(row, weight, _AROUND_STATEMENT if row in stated else _AROUND_QUESTION) for row in rows], scores
        )
    return scores


def _best_rows(matches: list[tuple[float, set[int]]], prior: Callable[[int], float], most: int) -> list[int]:
    totals: Scores = defaultdict(float)
    for weight, rows in matches:
        for row in rows:
            totals[row] += weight
    ranked = heapq.nlargest(5 * most, zip(totals.values(), totals, strict=True))
    return [
        row for _, row in sorted(((score * prior(row), row) for score, row in ranked), reverse=True)[:most]
    ]


def _spread(matches: list[tuple[int, float, dict[int, float]]], scores: Scores) -> None:
    """Add one term's matches, each (row, weight, factors by distance), to the scores of the rows around them."""
    best: Scores = defaultdict(float)
    for row, weight, factors in sorted(matches):
        for step, factor in factors.items():
            score, before = weight * factor, best[row + step]
            if score > before:
                best[row + step] = score
                scores[row + step] += score - (1 - _REPEAT) * before
            else:
                scores[row + step] += _REPEAT * score
