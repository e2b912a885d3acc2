"""Find the earlier messages that bear on a new one, to be quoted beside it."""

import json
import math
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lemon_widgets.context.recall.passages import Passage, Quotes, spans
from lemon_widgets.context.recall.reach import reach_of, sentences
from lemon_widgets.context.recall.scoring import Term, add_meaning, by_words
from lemon_widgets.context.recall.terms import forms_of, searchable

_PEOPLE = ("user", "assistant")
_LONGEST_SPEAKER = 160
_MOST_KEYWORDS = 16
# A term with more matches is common, and only its latest are read.
_MOST_MATCHES = 2048
_MISFITS = 6
# The least share of its room that a message gets, and the part of its words' weight that earns it all.
_LEAST_SHARE, _WELL_KNOWN = 1 / 8, 0.3
# A passage is quoted if it has this part of the best score, or, for a remark, of the weight of its words.
_BESIDE_THE_BEST, _STANDS_OUT = 0.2, 0.6
# What a word outside the question counts for, and a passage by someone whom the question is not about.
_ASIDE, _BYSTANDER = 0.4, 0.7

_ABOUT_ASSISTANT = re.compile(r"\b(?:your|did you|you (?:\w+ed|said|told|gave|wrote))\b", re.I)
_NAME = re.compile(r"(?<= )[A-Z][a-z]+")
_MINE = re.compile(r"\b(?:my|our) ([a-z]+)\b", re.I)

Count = Callable[[str], int]


class Scope(NamedTuple):
    """What a search takes in beside the words."""

    # Only the passages before this one are searched.
    end: int
    # What the prompt holds already.
    held: str = ""
    # The passages that are nearest in meaning, each with a strength up to 1.
    likeness: dict[int, float] | None = None


class RecallIndex:
    """A full-text index of a conversation or a document, for use from one thread at a time.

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
                "INSERT INTO passage(rowid, stated, asked) VALUES (?, ?, ?)", self._cut(messages)
            )

    def close(self) -> None:
        self._db.close()
        self.passages = []

    def find(self, query: str, budget: int, count: Count) -> list[str]:
        """Lines "speaker: text" in conversation order, with `sum(count(line) + 1) <= budget`."""
        reach, scope = reach_of(query), Scope(len(self.passages))
        terms = self._terms(reach.asked, 1, query, scope) + self._terms(reach.others, _ASIDE, query, scope)
        return _quoted(self._scores(terms, query, scope), 0, Quotes(self.passages, budget, count, ""))

    def recall(self, message: str, room: int, count: Count, scope: Scope | None = None) -> list[str]:
        """`find`, for a message that may have no need of the past. It takes only the room that it has earned."""
        reach, scope = reach_of(message), scope or Scope(len(self.passages))
        asked, others = (
            self._terms(reach.asked, 1, message, scope),
            self._terms(reach.others, _ASIDE, message, scope),
        )
        if not asked and len(reach.others) < 2:  # one word stands out wherever it occurs
            return []
        # A question whose words were hardly ever used is about something new, unless it says otherwise.
        known = sum(term.weight for term in asked if term.stated or term.asked or reach.is_pointed)
        share = reach.share * min(known / (_weight(asked) or 1) / _WELL_KNOWN, 1)
        quotes = Quotes(self.passages, int(room * max(share, _LEAST_SHARE)), count, scope.held)
        least = 0 if known else _weight(asked + others) * _STANDS_OUT
        return _quoted(self._scores(asked + others, message, scope), least, quotes)

    def _cut(self, messages: Iterable[tuple[str, str]]) -> Iterator[tuple[int, str, str]]:
        """Keep the passages, and give the row of the index for each."""
        for name, message in messages:
            speaker = name if len(name) <= _LONGEST_SPEAKER else name[: _LONGEST_SPEAKER - 1] + "…"
            for start, end in spans(message):
                if text := message[start:end].strip():
                    # A tool's name and arguments say what every part of its result is about.
                    label = speaker.removeprefix("tool ")
                    stated, asked = _split_questions(text) if speaker in _PEOPLE else (f"{label} {text}", "")
                    self.passages.append(Passage(speaker, message, start, end))
                    yield len(self.passages) - 1, searchable(stated), asked and searchable(asked)

    def _terms(self, words: list[str], worth: float, query: str, scope: Scope) -> list[Term]:
        mine, half, searches = set(_MINE.findall(query.casefold())), _MOST_KEYWORDS // 2, []
        for word in words[:half] + words[half:][-half:]:
            searches.append((" OR ".join(f'"{form}"' for form in forms_of(word)), worth))
            if len(word) >= 5:  # this joins what stemming misses, such as allergy and allergic
                searches.append((f'"{word[:5]}"*', worth * 0.4))
            if word in mine:  # and this tells "my dog" from other dogs
                searches.append((f'"my {word}" OR "our {word}" OR "your {word}"', worth))
        return [self._term(search, weight, scope.end) for search, weight in searches]

    def _term(self, search: str, worth: float, end: int) -> Term:
        stated, asked = (self._rows(f"{column}: ({search})", end) for column in ("stated", "asked"))
        matches = sum(
            len(rows) * end / (end - min(rows)) if len(rows) == _MOST_MATCHES else len(rows)
            for rows in (stated, asked)
        )
        rarity = math.log(1 + (max(end - matches, 0) + 0.5) / (max(matches, 1) + 0.5))
        return Term(worth * rarity**1.3, set(stated), set(asked))

    def _rows(self, search: str, end: int) -> list[int]:
        latest = "SELECT rowid FROM passage WHERE passage MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?"
        # One array is several times quicker to read than a row at a time.
        [(array,)] = self._db.execute(
            f"SELECT json_group_array(rowid) FROM ({latest})", (search, end, _MOST_MATCHES)
        )
        rows: list[int] = json.loads(array)
        return rows

    def _scores(self, terms: list[Term], query: str, scope: Scope) -> dict[int, float]:
        is_bystander = self._bystanders(query, scope.end)

        def worth(row: int) -> float:
            """A long passage matches more by chance, and costs more to quote."""
            passage = self.passages[row]
            length: float = (max(passage.end - passage.start, 60) / 60) ** -0.2
            return length * (_BYSTANDER if is_bystander(passage) else 1)

        scores = by_words(terms, worth)
        add_meaning(scores, scope.likeness or {})
        return {row: score * worth(row) for row, score in scores.items() if 0 <= row < scope.end}

    def _bystanders(self, query: str, end: int) -> Callable[[Passage], bool]:
        """People state their own facts. A name is known by a transcript's "Ada: ", or by "Thanks, Ada!"."""
        for name in _NAME.findall(query[-500:])[:4]:
            named = [self.passages[row] for row in self._rows(f'"{name}"', end)[:100]]
            signs = re.compile(rf"(?:[\[(].{{1,40}}[\])] )?{name}: ").match
            if any(signs(passage.message) for passage in named):
                return lambda passage: not signs(passage.message)
            calls = re.compile(rf"(?:,|Hey|Hi|Thanks) {name}[.!?,]").search
            if len(callers := [passage.speaker for passage in named if calls(passage.text)]) >= 3:
                return _spoken_by(max(callers, key=callers.count))
        return _spoken_by("user" if _ABOUT_ASSISTANT.search(query[-500:]) else "assistant")


def _quoted(scores: dict[int, float], least: float, quotes: Quotes) -> list[str]:
    least, misfits = max(least, _BESIDE_THE_BEST * max(scores.values(), default=0)), 0
    for score, row in sorted(zip(scores.values(), scores, strict=True), reverse=True):
        if score < least or (misfits := misfits + (not quotes.take(row))) == _MISFITS:
            break
    return quotes.lines()


def _weight(terms: list[Term]) -> float:
    return sum(term.weight for term in terms)


def _spoken_by(speaker: str) -> Callable[[Passage], bool]:
    return lambda passage: passage.speaker == speaker


def _split_questions(text: str) -> tuple[str, str]:
    """The statements of `text`, and its questions."""
    if "?" not in text and (text.isascii() or not ("？" in text or "؟" in text)):
        return text, ""
    parts = [(sentence, sentence.endswith(("?", "？", "؟"))) for sentence in sentences(text)]
    return " ".join(each for each, asks in parts if not asks), " ".join(each for each, asks in parts if asks)
