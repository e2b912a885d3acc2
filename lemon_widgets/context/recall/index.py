"""Find the earlier messages that bear on a new one, to be quoted beside it."""

import json
import math
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from lemon_widgets.context.recall.passages import Passage, Quotes, spans
from lemon_widgets.context.recall.scoring import Term, add_meaning, by_words
from lemon_widgets.context.recall.terms import forms_of, keywords, searchable, split_questions, words_of

_PEOPLE = ("user", "assistant")
_LONGEST_SPEAKER = 160
_MOST_KEYWORDS = 16
# A term with more matches is common, and only its latest are read.
_MOST_MATCHES = 2048
_MISFITS = 6
# What is asked about a pasted document stands within so many characters of its start or its end.
_EDGE = 1000
# A passage is quoted if it has this part of the best score.
_BESIDE_THE_BEST = 0.1
# What counts for less: a word outside the question, a word's first letters, and a word after its neighbour.
_ASIDE, _PREFIX, _PAIR = 0.4, 0.4, 0.6
# So does a passage by another than the speaker who is named, or else by the assistant.
_NOT_NAMED, _ASSISTANT = 0.45, 0.7
# The evidence with which a question begins to earn room, and with which it earns all of it.
_LEAST, _ENOUGH = 0.1, 0.3
# A message that earns less of the room has matched by chance.
_LEAST_SHARE = 0.1
# Some passage is this near in meaning to anything.
_CHANCE = 0.2
# An order, or a question without its mark, has about so many keywords. A remark has more.
_FEW = 5

_NAME = re.compile(r"(?<= )[A-Z][a-z]+")

Count = Callable[[str], int]


class Scope(NamedTuple):
    """What a search takes in beside the words."""

    # Only the passages before this one are searched.
    end: int
    # What the prompt holds already.
    held: str = ""
    # The passages that are nearest in meaning, each by how far it stands above the rest, up to 1.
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
        scores, _ = self._search(ends_of(query), Scope(len(self.passages)))
        return _quoted(scores, Quotes(self.passages, budget, count, ""))

    def recall(self, message: str, room: int, count: Count, scope: Scope | None = None) -> list[str]:
        """`find`, for a message that may have no need of the past. It takes the room that its evidence earns."""
        message, scope = ends_of(message), scope or Scope(len(self.passages))
        scores, evidence = self._search(message, scope)
        share = min(max(evidence - _LEAST, 0) / (_ENOUGH - _LEAST), 1) * asking(message)
        if share < _LEAST_SHARE:
            return []
        return _quoted(scores, Quotes(self.passages, int(room * share), count, scope.held))

    def topic_of(self, message: str) -> str:
        """The message without the name of a speaker, which is in all that is said to them and little of their own."""
        name, _ = self._speaker_in(message, len(self.passages))
        return re.sub(rf" {name}\b(['’]s)?", "", message) if name else message

    def _search(self, query: str, scope: Scope) -> tuple[dict[int, float], float]:
        """The passages' scores, and the evidence: about how much of the query the best one accounts for."""
        name, is_bystander = self._speaker_in(query, scope.end)

        def worth(row: int) -> float:
            """A long passage matches more by chance, and costs more to quote."""
            passage = self.passages[row]
            length: float = (max(passage.end - passage.start, 60) / 60) ** -0.2
            return length * ((_NOT_NAMED if name else _ASSISTANT) if is_bystander(passage) else 1)

        def weighed(scores: dict[int, float]) -> dict[int, float]:
            return {row: score * worth(row) for row, score in scores.items() if 0 <= row < scope.end}

        terms, likeness = (
            self._terms(self.topic_of(query) if name else query, scope.end),
            scope.likeness or {},
        )
        scores = by_words(terms, worth)
        matched = max(weighed(scores).values(), default=0) / (sum(term.weight for term in terms) or 1)
        add_meaning(scores, likeness)
        is_about_them = name and asking(query) > 0.5 and f", {name}" not in query
        nearness = (max(likeness.values(), default=0) - _CHANCE) * 3
        return weighed(scores), max(matched, nearness, _ENOUGH if is_about_them else 0)

    def _cut(self, messages: Iterable[tuple[str, str]]) -> Iterator[tuple[int, str, str]]:
        """Keep the passages, and give the row of the index for each."""
        for name, message in messages:
            speaker = name if len(name) <= _LONGEST_SPEAKER else name[: _LONGEST_SPEAKER - 1] + "…"
            for start, end in spans(message):
                if text := message[start:end].strip():
                    # A tool's name and arguments say what every part of its result is about.
                    label = speaker.removeprefix("tool ")
                    stated, asked = split_questions(text) if speaker in _PEOPLE else (f"{label} {text}", "")
                    self.passages.append(Passage(speaker, message, start, end))
                    yield len(self.passages) - 1, searchable(stated), asked and searchable(asked)

    def _terms(self, query: str, end: int) -> list[Term]:
        asked, half = keywords(split_questions(query)[1]), _MOST_KEYWORDS // 2
        others = [word for word in keywords(query) if word not in asked]
        before = {word: first for first, word in pairwise(words_of(query))}
        terms = []
        for words, worth in [(asked, 1), (others, _ASIDE)]:
            for word in words[:half] + words[half:][-half:]:
                terms.append(self._term(" OR ".join(f'"{form}"' for form in forms_of(word)), worth, end))
                if len(word) >= 5:  # this joins what stemming misses, such as allergy and allergic
                    terms.append(self._term(f'"{word[:5]}"*', worth * _PREFIX, end))
                # And this tells "my dog" from other dogs. A pair that was never said is no sign of anything.
                if word in asked and word in before:
                    pair = self._term(f'"{before[word]} {word}"', _PAIR, end)
                    terms += [pair] * bool(pair.stated or pair.asked)
        return terms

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

    def _speaker_in(self, query: str, end: int) -> tuple[str, Callable[[Passage], bool]]:
        """Whom the query names, and which passages are by others. People state their own facts.

        A name is known by a transcript's "Ada: ", or by being mostly called, as in "Thanks, Ada!".
        """
        for name in _NAME.findall(query[-500:])[:4]:
            named = [self.passages[row] for row in self._rows(f'"{name}"', end)[:100]]
            signs = re.compile(rf"(?:[\[(].{{1,40}}[\])] )?{name}: ").match
            if any(signs(passage.message) for passage in named):
                return name, _unsigned(signs)
            calls = re.compile(rf"(?:,|^\w+) {name}[.!?,]").search
            callers = [passage.speaker for passage in named if calls(passage.text)]
            if len(callers) >= max(3, len(named) / 2):
                return name, _spoken_by(max(callers, key=callers.count))
        return "", _spoken_by("assistant")


def asking(message: str) -> float:
    """How likely the message is to want an answer from the past, by its marks and its length alone."""
    words, asked = len(keywords(message)), len(keywords(split_questions(message)[1]))
    if words < 2:  # one word stands out wherever it occurs
        return asked
    brevity = min(_FEW / words, 1) ** 3
    return max((asked / words) ** 2, brevity if message.rstrip()[-1].isalnum() else math.sqrt(brevity) / 4)


def ends_of(text: str) -> str:
    return f"{text[:_EDGE]}\n{text[-_EDGE:]}" if len(text) > 2 * _EDGE else text


def _quoted(scores: dict[int, float], quotes: Quotes) -> list[str]:
    least, misfits = _BESIDE_THE_BEST * max(scores.values(), default=0), 0
    for score, row in sorted(zip(scores.values(), scores, strict=True), reverse=True):
        if score < least or (misfits := misfits + (not quotes.take(row))) == _MISFITS:
            break
    return quotes.lines()


def _spoken_by(speaker: str) -> Callable[[Passage], bool]:
    return lambda passage: passage.speaker == speaker


def _unsigned(signs: Callable[[str], object]) -> Callable[[Passage], bool]:
    return lambda passage: not signs(passage.message)
