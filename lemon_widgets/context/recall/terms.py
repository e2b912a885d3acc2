"""Splitting text in any script into words, keywords and sentences, for full-text search."""

import re
import string
import unicodedata
from itertools import pairwise

_STOP_WORDS = """
a about after again ago all also am an and any anything are aren as at be because been before being both
but by can cannot could couldn d did didn do does doesn doing don done during each else even ever for from
get gets getting got had hadn has hasn have haven having he her here hers herself him himself his how i if
in into is isn it its itself just let ll m many me might mine more most much must my myself no nor not now
of off on once only onto or other our ours out over re really s shall she should shouldn so some something
such t than that the their theirs them themselves then there these they this those to too up us ve very
was wasn we were weren what when where whether which while who whom whose why will with would wouldn you
your yours yourself
ah alright awesome brilliant bye cheers continue cool excellent fine good goodbye great haha hello helpful hey
hi hmm lol nice nope oh ok okay perfect please sorry sounds sure thank thanks thx wow yeah yep yes
danke gracias grazie merci obrigado да нет спасибо شكرا धन्यवाद
"""
# The irregular forms of English words, which SQLite's stemmer does not join.
_IRREGULAR = """
eat,ate,eaten become,became begin,began,begun buy,bought break,broke,broken bring,brought build,built
come,came catch,caught child,children choose,chose,chosen drink,drank draw,drew,drawn drive,drove,driven
feed,fed foot,feet fall,fell feel,felt fly,flew,flown forget,forgot fight,fought find,found give,gave,given
grow,grew,grown hear,heard hold,held hide,hid,hidden keep,kept know,knew lead,led leave,left lend,lent
lose,lost make,made mean,meant man,men meet,met mouse,mice pay,paid run,ran ride,rode sing,sang sit,sat
see,saw,seen send,sent shoot,shot sleep,slept sell,sold spend,spent speak,spoke,spoken steal,stole,stolen
swim,swam teach,taught tooth,teeth think,thought throw,threw take,took,taken go,went,gone,goes wake,woke
woman,women win,won wear,wore,worn write,wrote,written
"""
_STOP = frozenset(_STOP_WORDS.split())
# Stop words are indexed for phrases such as "my dog". A tag keeps the stemmer from confusing them with
# keywords, such as "even" with "evening".
_TAGGED = {word: f"0{word}" for word in _STOP}
_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
_FORMS = {word: forms.split(",") for forms in _IRREGULAR.split() for word in forms.split(",")}

_QUESTION_MARKS = ("?", "？", "؟")
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？\n])")
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Scripts without spaces between words, and Korean, whose particles are joined to the word.
_UNSPACED = f"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\uac00-\ud7a3"
# `\w` leaves out combining marks, which would cut Hindi or Tamil words into single letters.
_MARKS = "".join(chr(c) for c in range(0x0900, 0x0E00) if unicodedata.category(chr(c)).startswith("M"))
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]+|[{_MARKS}]+)+)")
_LONE_WORD = re.compile(f"[{_HAN}]|^[\uac00-\ud7a3]")
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u200c\u200d]")
_CAMEL_CASE_PART = re.compile(r"[A-Z](?<=[a-z].)[a-z]+")
# Common prefixes and endings of Arabic, Russian and Hindi.
_AFFIX = re.compile(r"^(?:[وبفك]?ال|لل)(?=..)|(?<=...)(?:[аеиоуыьэюя]+[мх]?|ами|[ةيه]|[ािीुूेों]+)$")
_UNSPACED_STOP_WORDS = re.compile(
    "谢谢|謝謝|好的|什么|什麼|[的了吗嗎呢吧是我你]|ありがとう|ございま(?:す|した)|はい|ですか?|"
    "ขอบคุณ|ครับ|ค่ะ|อะไร|감사합니다|고마워요?"
)


def searchable(text: str) -> str:
    """`text` as it is given to the index, which stems it. `parseHeader` is also indexed as "header"."""
    words = text.lower().translate(_PUNCTUATION).split() if text.isascii() else words_of(text)
    return " ".join([*map(_TAGGED.get, words, words), *_CAMEL_CASE_PART.findall(text)])


def words_of(text: str) -> list[str]:
    """The words in lower case and without accents. None contains a space or a quote."""
    bare = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text)))
    words: list[str] = []
    for run, word in _WORD.findall(_UNSPACED_STOP_WORDS.sub(" ", bare).casefold()):
        if run:
            # Without a dictionary, overlapping pairs of characters serve as words. Some characters are words alone.
            words += [*map("".join, pairwise(run)), *_LONE_WORD.findall(run)]
        else:
            words.append(word if word.isascii() or word in _STOP else _AFFIX.sub("", word))
    return words


def keywords(text: str) -> list[str]:
    """The distinct words other than stop words, in order."""
    return list(dict.fromkeys(word for word in words_of(text) if word not in _STOP))


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def split_questions(text: str) -> tuple[str, str]:
    """The statements of `text`, and the sentences that end in a question mark."""
    if not any(mark in text for mark in _QUESTION_MARKS):
        return text, ""
    parts = [(each, each.rstrip("!\n ").endswith(_QUESTION_MARKS)) for each in sentences(text)]
    return " ".join(each for each, asks in parts if not asks), " ".join(each for each, asks in parts if asks)


def forms_of(word: str) -> list[str]:
    return _FORMS.get(word, [word])
