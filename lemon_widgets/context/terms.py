"""Turn text in any script into the terms that recall matches on."""

import re
import sqlite3
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

# Marks a term that is not a whole word, and so is weaker evidence.
PARTIAL = "_"

_STOP_WORDS = """
a about after again ago all also am an and any anything are aren as at be because been before being both
but by can cannot could couldn d did didn do does doesn doing don done during each else even ever for from
get gets getting got had hadn has hasn have haven having he her here hers herself him himself his how i if
in into is isn it its itself just let ll m many me might mine more most much must my myself no nor not now
of off on once only onto or other our ours out over re really s shall she should shouldn so some something
such t than that the their theirs them themselves then there these they this those to too up us ve very
was wasn we were weren what when where whether which while who whom whose why will with would wouldn you
your yours yourself
ah alright bye haha hello hey hi hmm lol nope oh ok okay please sorry sure thank thanks thx wow yeah yep yes
danke gracias grazie merci obrigado да нет спасибо شكرا धन्यवाद
"""
# Words that matter beside others ("Great Dane", "fine") but ask for nothing by themselves.
_SMALL_TALK = """
ahead amazing awesome brilliant carry continue cool excellent fine go good goodbye great help helpful helps
interesting lot makes next nice noted perfect right see sense sounds understood well
"""
# Words with which people point at the past instead of naming what they want from it.
_ASKING = "earlier kind know likely mention mentioned recall remember remind said say tell told type"
# Porter's algorithm only strips suffixes.
_IRREGULAR = """
ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring
built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink drew:draw
drawn:draw drove:drive driven:drive fed:feed feet:foot fell:fall felt:feel flew:fly flown:fly forgot:forget
fought:fight found:find gave:give given:give grew:grow grown:grow heard:hear held:hold hid:hide hidden:hide
kept:keep knew:know led:lead left:leave lent:lend lost:lose made:make meant:mean men:man met:meet mice:mouse
paid:pay ran:run rode:ride sang:sing sat:sit saw:see seen:see sent:send shot:shoot slept:sleep sold:sell
spent:spend spoke:speak spoken:speak stole:steal stolen:steal swam:swim taught:teach teeth:tooth
thought:think threw:throw took:take taken:take went:go gone:go goes:go woke:wake women:woman won:win
wore:wear worn:wear wrote:write written:write
"""
_STOP = frozenset(_STOP_WORDS.split())
_FILLER = _STOP | frozenset(_SMALL_TALK.split())
_FRAMING = frozenset(_ASKING.split())
_BASE_FORM = dict(pair.split(":") for pair in _IRREGULAR.split())

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Korean has spaces, but its particles stick to the word.
_UNSPACED = f"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\uac00-\ud7a3"
# `\w` leaves out combining marks, which would cut Hindi or Tamil words into single letters.
_MARKS = "".join(chr(c) for c in range(0x0900, 0x0E00) if unicodedata.category(chr(c)).startswith("M"))
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:[^\W{_UNSPACED}]+|[{_MARKS}]+)+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_LONE_WORD = re.compile(f"[{_HAN}]|^[\uac00-\ud7a3]")
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u200c\u200d]")
_IDENTIFIER_PART = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])|\d+")
_MINE = re.compile(r"\b(?:[Mm]y|[Oo]ur) ([a-z]+)\b")
_YOURS = re.compile(r"\b[Yy]our ([a-z]+)\b")
_AFFIX = re.compile(r"^(?:[وبفك]?ال|لل)(?=..)|(?<=...)(?:[аеиоуыьэюя]+[мх]?|ами|[ةيه]|[ािीुूेों]+)$")
_UNSPACED_FILLER = re.compile(
    "谢谢|謝謝|好的|什么|什麼|[的了吗嗎呢吧是我你]|ありがとう|ございま(?:す|した)|はい|ですか?|"
    "ขอบคุณ|ครับ|ค่ะ|อะไร|감사합니다|고마워요?"
)


class Vocabulary:
    """Finds the terms of texts, with SQLite's Porter stemmer for English words."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(
            "CREATE VIRTUAL TABLE word USING fts5(text, content='', columnsize=0, tokenize='porter ascii');"
            "CREATE VIRTUAL TABLE stem USING fts5vocab(word, row);"
        )
        self._word_terms = lru_cache(maxsize=30_000)(self._analyse)

    def terms(self, text: str, speaker: str) -> list[str]:
        """The distinct terms of `text`, in order. None holds a space or a quote."""
        return self._terms(_words(text)) + self._belongings(text, speaker)

    def query_terms(self, query: str) -> list[str]:
        """The terms worth searching for: none if the query is only small talk."""
        words = _words(query)
        if all(word.lower() in _FILLER for word in words):
            return []
        terms = self._terms([word for word in words if word.lower() not in _FRAMING]) or self._terms(words)
        owned = self._belongings(query, "user")
        # "How long did the trip take me?" is about "my trip".
        return terms + (_as_owned(terms) if not owned and {"I", "me"} & set(words) else owned)

    def close(self) -> None:
        self._word_terms.cache_clear()
        self._db.close()

    def _terms(self, words: list[str]) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(map(self._word_terms, words))))

    def _belongings(self, text: str, speaker: str) -> list[str]:
        """Terms for what is the user's, which tell "my dog" from other dogs."""
        return _as_owned(self._terms((_YOURS if speaker == "assistant" else _MINE).findall(text)))

    def _analyse(self, word: str) -> tuple[str, ...]:
        if _IS_UNSPACED.match(word):
            return _character_pairs(word)
        folded = word.casefold()
        if folded in _STOP:
            return ()
        if not folded.isascii():
            return _with_prefix(_AFFIX.sub("", folded))
        parts = _IDENTIFIER_PART.findall(word)
        whole = _with_prefix(self._stem(folded)) if folded.isalpha() else (folded.strip(PARTIAL)[:64],)
        # The many fragments of a hash mean nothing, and would fill the index.
        if parts != [word] and len(parts) <= (6 if "_" in word or word.isalpha() else 2):
            whole += tuple(chain.from_iterable(map(self._word_terms, parts)))
        return tuple(filter(None, whole))

    def _stem(self, word: str) -> str:
        self._db.execute("INSERT INTO word(rowid, text) VALUES (1, ?)", (_BASE_FORM.get(word, word)[:64],))
        stem: str = self._db.execute("SELECT term FROM stem").fetchone()[0]
        self._db.rollback()
        return stem


def is_small_talk(text: str) -> bool:
    return all(word.lower() in _FILLER for word in _words(text))


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text)
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(_UNSPACED_FILLER.sub(" ", unicodedata.normalize("NFC", bare)))


def _as_owned(terms: list[str]) -> list[str]:
    return [f"my_{term}" for term in terms if not term.startswith(PARTIAL)]


def _with_prefix(stem: str) -> tuple[str, ...]:
    """A shared beginning joins what stemming misses: allergy and allergic, or forms in other languages."""
    return (stem, PARTIAL + stem[:5]) if len(stem) >= 5 else (stem,)


def _character_pairs(run: str) -> tuple[str, ...]:
    """Without a dictionary, overlapping pairs stand in for words; some characters are words alone."""
    return (*map("".join, pairwise(run)), *(PARTIAL + char for char in _LONE_WORD.findall(run)))
