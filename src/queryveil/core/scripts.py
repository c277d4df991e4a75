"""Spelling text beyond ASCII so that words which a reader takes for the same are the same.

Saved profiles depend on every rule here: a change needs a new `words.RULES`.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from operator import add

import Stemmer

# Accents that typesetting leaves beside their letter, variation selectors, and marks inside a word.
_UNREAD = re.compile("[¨¯¸ˆˇ˘-˝ـ׳״ʼ\u0300-\u036f\ufe00-\ufe0f\U000e0100-\U000e01ef\ufffe\u093c\u09bc]")
_OPTIONAL_MARKS = ("LATIN", "GREEK", "ARABIC", "HEBREW")  # in other scripts a mark makes another letter
_SAME_LETTER = str.maketrans(
    dict(zip("øłđðħıёىیةکٱँ", "olddhiеييهكاं", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

_KANA = "\u3041-\u30ff\u31f0-\u31ff"
_HAN = "\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_MARKS = "".join(
    c for c in map(chr, [*range(0xE00, 0x10A0), *range(0x1780, 0x1800)]) if unicodedata.category(c)[0] == "M"
)
_CLUSTER = re.compile(f".[{_MARKS}]*")
_WITHOUT_KANA = dict.fromkeys([*range(0x3041, 0x3100), *range(0x31F0, 0x3200)])
# The article and the endings that Larkey, Ballesteros and Connell's light stemmer removes.
_ARABIC_STEM = re.compile(r"(?:[وف]?(?:[بك]?ال|لل)(?=..))?(.{2,}?)(?:ي?(?:ات|ون|ين|ان|ها|ه)|ي)?")


class _Letters(dict[int, str]):
    """A translation table: one form and case for each letter and digit, and a space for punctuation."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category == "Cf" or _UNREAD.match(character):
            spelled = ""
        elif category[0] not in "LMN":
            return " "
        elif category == "Nd":
            spelled = str(unicodedata.decimal(character))
        else:
            spelled = unicodedata.normalize("NFKC", character).casefold()
            if unicodedata.name(spelled[0], "").startswith(_OPTIONAL_MARKS):
                pieces = unicodedata.normalize("NFKD", spelled)
                spelled = "".join(piece for piece in pieces if not unicodedata.combining(piece))
            spelled = spelled.translate(_SAME_LETTER).replace("\u2044", " ")  # the stroke of a fraction
        self[code] = spelled
        return spelled


class _Stemmers(threading.local):
    def __init__(self) -> None:
        self.made: dict[str, Stemmer.Stemmer] = {}


_LETTERS = _Letters()
_STEMMERS = _Stemmers()


def _pairs(units: str | list[str]) -> list[str]:
    """Where nothing marks a word's end, two texts that share the word share its pairs of letters."""
    return list(map(add, units, units[1:])) or list(units)


def _chinese_or_japanese(run: str) -> list[str]:
    """An ideograph can be a word by itself, where a kana is only a sound."""
    return _pairs(run) + (list(run.translate(_WITHOUT_KANA)) if len(run) > 1 else [])


def _korean(word: str) -> list[str]:
    """Particles follow a noun with no space, and a noun may be a single syllable."""
    return _pairs(word) + ([word[0]] if len(word) > 1 else [])


def _without_prefixes(word: str, letters: str, most: int) -> list[str]:
    """`word`, and what it would be if its first letters were particles. Only a dictionary could tell."""
    count = min(len(word) - len(word.lstrip(letters)), most, max(0, len(word) - 3))
    return [word[start:] for start in range(count + 1)]


def _arabic(word: str) -> Iterable[str]:
    forms = _without_prefixes(word, "وفبلك", 2)
    return dict.fromkeys(match[1] if (match := _ARABIC_STEM.fullmatch(form)) else form for form in forms)


def _snowball(language: str) -> Callable[[str], list[str]]:
    def stem(word: str) -> list[str]:
        if language not in _STEMMERS.made:
            _STEMMERS.made[language] = Stemmer.Stemmer(language, 0)  # no cache: it would keep query words
        return [_STEMMERS.made[language].stemWord(word) or word]

    return stem


def _with_start(word: str) -> list[str]:
    """For languages that add endings, and have no stemmer."""
    return [word, word[:4]] if len(word) > 4 else [word]


_SCRIPTS: dict[str, Callable[[str], Iterable[str]]] = {
    _HAN + _KANA: _chinese_or_japanese,
    "\uac00-\ud7a3": _korean,
    _SOUTHEAST_ASIAN: lambda run: _pairs(_CLUSTER.findall(run)),
    "\u0620-\u06ff\u0750-\u077f": _arabic,
    "\u05d0-\u05ea": lambda word: _without_prefixes(word, "והבכלמש", 3),
    "\u0400-\u052f": _snowball("russian"),
    "\u0370-\u03ff": _snowball("greek"),
    "\u0900-\u097f": _snowball("hindi"),
    "\u0531-\u058f\u0980-\u0dff\u10a0-\u10ff": _with_start,  # Armenian, Bengali to Sinhala, Georgian
}
_SPLITTERS = list(_SCRIPTS.values())


def respelled(run: re.Match[str]) -> str:
    """A run of characters beyond ASCII as letters, with a space around each word that it holds whole."""
    letters = unicodedata.normalize("NFC", run[0]).translate(_LETTERS)
    if (
        run[0][0] in _RAISED_DIGITS
        and run.start() > 2
        and run.string[run.start() - 3 : run.start()].isalpha()
    ):
        letters = " " + letters  # the footnote of "asthma¹²", but not the power of "cm²"
    return (
        letters if letters.isascii() else _in_one_script().sub(_split, unicodedata.normalize("NFC", letters))
    )


@cache
def _in_one_script() -> re.Pattern[str]:
    """Compiled on first use, since that takes longer than a search."""
    return re.compile("|".join(f"([{letters}]+)" for letters in _SCRIPTS))


def _split(run: re.Match[str]) -> str:
    return f" {' '.join(_SPLITTERS[(run.lastindex or 1) - 1](run[0]))} "
