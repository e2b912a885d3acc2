"""Find the earlier messages that bear on a new one, to be quoted beside it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from lemon_widgets.context.passages import Passage, Quotes, spans
from lemon_widgets.context.postings import Postings
from lemon_widgets.context.ranking import Ranking
from lemon_widgets.context.terms import PARTIAL, Vocabulary

_LONGEST_SPEAKER = 160
_QUERY_EDGE = 1000
_TERMS_LOOKED_UP = 48
_TERMS_SCORED = 20
_PARTIAL_WEIGHT = 0.4
_REPEATS = 3
_MISFITS = 6

_ABOUT_ASSISTANT = re.compile(r"\b(?:your|did you|you (?:\w+ed|said|told|gave|wrote))\b", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
_NAME = re.compile(r"\b[A-Z]\w+")
_QUESTION_MARKS = ("?", "？", "؟")
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s|(?<=[。！？\n])")


class RecallIndex:
    """A full-text index of a conversation, for use from one thread at a time.

    >>> index = RecallIndex()
    >>> index.add([("assistant", "What is your dog called?"), ("user", "Biscuit.")])
    >>> index.find("Who are my dogs?", 100, len)
    ['assistant: What is your dog called?', 'user: Biscuit.']
    """

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._postings = Postings()
        self._passages: list[Passage] = []
        self._first_row: dict[int, int] = {}
        self._repeats: dict[int, tuple[int, ...]] = {}
        self._written: Counter[str] = Counter()
        self._stated_length = 0

    def add(self, messages: Iterable[tuple[str, str]]) -> None:
        """Append (speaker, text) pairs, in conversation order.

        A speaker is "user", "assistant", or a label such as 'tool get_user({"id": 1})'.
        """
        start = len(self._passages)
        self._passages += [passage for speaker, text in messages for passage in self._cut(speaker, text)]
        self._postings.add(self._register(start))

    def find(self, query: str, budget: int, count: Callable[[str], int]) -> list[str]:
        """Lines "speaker: text" in conversation order, with `sum(count(line) + 1) <= budget`."""
        found = self._postings.search(self._query_terms(query), _TERMS_SCORED)
        if not found:
            return []
        weights = {
            term: rarity * (_PARTIAL_WEIGHT if term.startswith(PARTIAL) else 1)
            for term, (rarity, _) in found.items()
        }
        usual_length = 1 + self._stated_length / len(self._passages)
        names = frozenset(_NAME.findall(query[-_QUERY_EDGE:]))
        ranking = Ranking(self._passages, weights, self._assistant_weight(query), usual_length, names)
        seeds = ranking.seeds({term: rows for term, (_, rows) in found.items()})
        # The latest repeats of a passage have neighbours of their own, such as a newer answer.
        seeds += [row for seed in seeds[:8] for row in self._repeats.get(seed, ())]
        quotes, misfits = Quotes(self._passages, budget, count), 0
        for row in ranking.best_first(seeds):
            misfits += not quotes.take(row)
            if misfits == _MISFITS:
                break
        return quotes.lines()

    def close(self) -> None:
        """Free the index. It cannot be used afterwards."""
        self._vocabulary.close()
        self._postings.close()
        self._passages, self._first_row, self._repeats = [], {}, {}

    def _cut(self, speaker: str, message: str) -> Iterator[Passage]:
        if len(speaker) > _LONGEST_SPEAKER:
            speaker = speaker[: _LONGEST_SPEAKER - 1] + "…"
        # A tool's name and arguments say what every part of its result is about.
        label = "" if speaker in ("user", "assistant") else speaker.removeprefix("tool ")
        for start, end in spans(message):
            if text := message[start:end].strip():
                statements, questions = (f"{label} {text}", "") if label else _split_questions(text)
                stated = self._vocabulary.terms(statements, speaker)
                asked = [term for term in self._vocabulary.terms(questions, speaker) if term not in stated]
                personal = bool(_FIRST_PERSON.search(statements))
                yield Passage(speaker, message, start, end, " ".join(stated), " ".join(asked), personal)

    def _register(self, start: int) -> Iterator[tuple[int, str]]:
        """Take note of the passages from `start` on, and give the rows to index."""
        for row, passage in enumerate(self._passages[start:], start):
            self._stated_length += len(passage.stated)
            if passage.speaker in ("user", "assistant"):
                self._written[passage.speaker] += passage.end - passage.start
            # Indexed once, a much repeated question neither makes its words common nor buries its answer.
            terms = passage.terms
            first = self._first_row.setdefault(hash(terms), row)
            if first == row:
                yield row, terms
            else:
                self._repeats[first] = (*self._repeats.get(first, ()), row)[-_REPEATS:]

    def _query_terms(self, query: str) -> list[str]:
        # What is asked about a pasted document stands before or after it.
        if len(query) > 2 * _QUERY_EDGE:
            query = f"{query[:_QUERY_EDGE]} {query[-_QUERY_EDGE:]}"
        terms, half = self._vocabulary.query_terms(query), _TERMS_LOOKED_UP // 2
        return terms if len(terms) <= _TERMS_LOOKED_UP else terms[:half] + terms[-half:]

    def _assistant_weight(self, query: str) -> float:
        """A wordy assistant matches more by chance; one that writes no more than the user is an equal."""
        if _ABOUT_ASSISTANT.search(query[-_QUERY_EDGE:]):
            return 1
        share = (self._written["user"] + 1) / (self._written["assistant"] + 1)
        return min(max(float(share**0.3), 0.65), 1)


def _split_questions(text: str) -> tuple[str, str]:
    """The statements of `text`, and its questions."""
    if not any(mark in text for mark in _QUESTION_MARKS):
        return text, ""
    sentences = _SENTENCE_END.split(text)
    statements = (sentence for sentence in sentences if not sentence.endswith(_QUESTION_MARKS))
    questions = (sentence for sentence in sentences if sentence.endswith(_QUESTION_MARKS))
    return " ".join(statements), " ".join(questions)
