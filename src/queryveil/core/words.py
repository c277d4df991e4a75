"""Text as words and stemmed terms, for the ranker, the router, the lexical alignment and the copy.

Whatever saves terms also saves the number of the rules that made them, and splits a query by the same rules.
Under other rules a repeated query could go to a second anchor, so no numbered set may ever change.
"""

import re
import threading
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np
import Stemmer
from numpy.typing import NDArray

from queryveil.core.scripts import respelled

RULES = 2  # the newest

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being between both but by can
    could did do does doing during each for from had has have having he her here him his how i if in into is
    it its me more most my no nor not of on or other our s she should so some such t than that the their
    them then there these they this those through to too very was we were what when where which while who
    whom whose why will with would you your""".split()  # noqa: SIM905
)

_ASCII_FOLD = bytes(b if b > 127 else ord(chr(b).lower()) if chr(b).isalnum() else 32 for b in range(256))
_LOW_HALF = np.uint64(2**32 - 1)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")  # found far sooner than with "+"
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI")
# A hyphen that ended a line of print, whether or not the line break has since become a space.
_BROKEN = re.compile(r"-(?<=[^\W\d_]-)\s+(?!(?:and|or|to)\b)(?=([^\W\d_]{2,40}))")
_HALF_WORD = re.compile(r"[^\W\d_]*")


class _Fold(dict[int, str]):
    """Rules 1, as a translation table: lower case, no accents, a space for punctuation, a word per ideograph."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicodedata.category(character)[0] not in "LMN":
            return " "
        if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
            folded = f" {character} "
        else:
            pieces = unicodedata.normalize("NFKD", character).casefold()
            folded = "".join(piece for piece in pieces if not unicodedata.combining(piece))
        self[code] = folded
        return folded


class _Stemmers(threading.local):
    def __init__(self) -> None:
        self.english = Stemmer.Stemmer("english", 0)  # no cache: it would keep query words


_FOLD = _Fold()
_STEMMERS = _Stemmers()


def words(text: str, rules: int = RULES) -> list[str]:
    """Every word of `text`, in lower case and without accents."""
    return _spaced(text, rules).decode().split()


def stems(some_words: Iterable[str]) -> list[str]:
    return list(_STEMMERS.english.stemWords(some_words))


def terms(text: str, rules: int = RULES) -> list[str]:
    """The stems of the words that are not stop words."""
    return stems([word for word in words(text, rules) if word not in STOP_WORDS])


def terms_remembering() -> Callable[[str], list[str]]:
    """`terms` for many rows. It stems a word once, and so must never be given a query."""
    term = lru_cache(2**19)(lambda word: "" if word in STOP_WORDS else stems([word])[0])
    return lambda text: list(filter(None, map(term, words(text))))


def term_keys(some_terms: Iterable[str]) -> NDArray[np.uint32]:
    """A number per term, so that a profile's tables can be arrays."""
    return np.array([zlib.crc32(term.encode()) for term in some_terms], dtype=np.uint32)


class WordIndex:
    """Where each word of some texts starts, sorted by its first letters.

    Splitting and stemming every word would cost more than the rest of a search. So words are found as
    array positions, and only those that begin like a wanted term are cut out and stemmed.
    """

    def __init__(self, texts: Sequence[str], rules: int = RULES) -> None:
        pieces = [_spaced(text, rules) for text in texts]
        self._blob = b" ".join([b"", *pieces, b" " * 8])
        letter = np.frombuffer(self._blob, dtype=np.uint8) != 32
        starts = np.flatnonzero(letter[1:] > letter[:-1]) + 1
        self._bounds = np.cumsum([0, *(len(piece) + 1 for piece in pieces)])
        self.lengths = np.diff(np.searchsorted(starts, self._bounds))  # of each text, in words
        self._heads = np.ndarray((len(self._blob) - 7,), dtype=">u8", buffer=self._blob, strides=(1,))
        # A word's first four bytes above its position, so that one sort orders both.
        self._entries = self._heads[starts].astype(np.uint64)
        self._entries &= ~_LOW_HALF
        self._entries |= starts.view(np.uint64)
        self._entries.sort()

    @staticmethod
    def size_for(texts: Sequence[str]) -> int:
        """Roughly the bytes of an index of `texts`. An ideograph, three bytes in UTF-8, starts two words."""
        characters = sum(map(len, texts))
        extra = sum(len(text.encode(errors="replace")) - len(text) for text in texts if not text.isascii())
        return 2 * characters + 12 * extra

    def count(self, term: str) -> NDArray[np.intp]:
        """How often `term` is in each text."""
        head = _kept_by_stemming(term).encode()[:8]
        ends = [head[:4].ljust(8, filler) for filler in (b"\x00", b"\xff")]
        first, last = self._entries.searchsorted(np.frombuffer(b"".join(ends), ">u8").astype(np.uint64))
        starts = (self._entries[first:last] & _LOW_HALF).astype(np.intp)
        starts = starts[self._heads[starts] >> np.uint64(64 - 8 * len(head)) == int.from_bytes(head)]
        blob = self._blob
        found = [blob[start : blob.index(32, start)] for start in starts.tolist()]
        distinct = [word for word in map(bytes.decode, set(found)) if word not in STOP_WORDS]
        forms = {word.encode() for word, stem in zip(distinct, stems(distinct), strict=True) if stem == term}
        starts = starts[np.fromiter(map(forms.__contains__, found), bool, len(found))]
        return np.bincount(self._bounds.searchsorted(starts, "right") - 1, minlength=len(self.lengths))


def _kept_by_stemming(term: str) -> str:
    """The start that every word with this stem has. Stemming mostly cuts, but it also writes a few endings."""
    if len(term) > 2 and term.endswith("ie"):  # "dying" to "die"
        return term[:-2]
    # "hoping" to "hope", "cry" to "cri", "sensibility" to "sensibl", "skies" to "sky"
    return term[:-1] if len(term) > 1 and term[-1] in "eily" else term


def _spaced(text: str, rules: int) -> bytes:
    if rules == 1:
        text = text if text.isascii() else _BEYOND_ASCII.sub(lambda run: run[0].translate(_FOLD), text)
    elif text.isascii():
        text = _BROKEN.sub(_joined, text) if "-" in text else text
    else:
        for hyphen in "\xad\u2010\ufffe":
            text = re.sub(hyphen + r"(?=\s)", "-", text) if hyphen in text else text
        text = _BEYOND_ASCII.sub(respelled, _BROKEN.sub(_joined, text))
    return text.encode().translate(_ASCII_FOLD)


def _joined(hyphen: re.Match[str]) -> str:
    """The whole word, between its halves: "hyper-" and "tension" are one word, "long-" and "term" are two."""
    before = _HALF_WORD.match(hyphen.string[max(0, hyphen.start() - 40) : hyphen.start()][::-1])
    return f" {before[0][::-1] if before else ''}{hyphen[1]} "
