"""Text as words and stemmed terms, for the ranker, the router, the lexical alignment and the copy.

Whatever saves terms also saves the number of the rules that made them, and splits a query by the same rules.
Under other rules a repeated query could go to a second anchor, so no numbered set may ever change.
"""

import re
import threading
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import Stemmer
from numpy.typing import NDArray

from queryveil.core.identifiers import Stretches, other_spellings
from queryveil.core.scripts import respelled

RULES = 3  # the newest

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being between both but by can
    could did do does doing during each for from had has have having he her here him his how i if in into is
    it its me more most my no nor not of on or other our s she should so some such t than that the their
    them then there these they this those through to too very was we were what when where which while who
    whom whose why will with would you your""".split()  # noqa: SIM905
)

_ASCII_FOLD = bytes(b if b > 127 else ord(chr(b).lower()) if chr(b).isalnum() else 32 for b in range(256))
_WINDOW = 24  # bytes: longer words are cut out one by one
_FIRST_BYTES = np.tri(_WINDOW, k=-1, dtype=np.uint8) * np.uint8(255)  # a mask for each length
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")  # found far sooner than with "+"
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI")
# A hyphen that ended a line of print, whether or not the line break has since become a space.
_BROKEN = re.compile(r"-(?<=[^\W\d_]-)\s+(?!(?:and|or|to)\b)(?=([^\W\d_]{2,40}))")
_TYPESET = re.compile("[\u2010-\u2013\u2019\u2212（），－．／：＿]")
_AS_TYPED = {"\u2019": "'"} | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
_CODE_STOP_WORDS = frozenset(word for word in STOP_WORDS if len(word) > 1)  # "a 12" may be "A12"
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
    return _respelled(text, rules).translate(_ASCII_FOLD).decode().split()


def stems(some_words: Iterable[str]) -> list[str]:
    return list(_STEMMERS.english.stemWords(some_words))


def words_and_codes(text: str, rules: int = RULES) -> tuple[list[str], list[str]]:
    """`words`, and the other spellings of any codes among them. A text's length is that of the first."""
    spelled = _respelled(text, rules)
    codes = other_spellings(spelled.decode(), _CODE_STOP_WORDS) if rules >= 3 else []
    return spelled.translate(_ASCII_FOLD).decode().split(), codes


def terms(text: str, rules: int = RULES) -> list[str]:
    """The stems of the words and codes that are not stop words."""
    return stems([word for word in chain(*words_and_codes(text, rules)) if word not in STOP_WORDS])


def terms_for(distinct_words: Collection[str]) -> list[str]:
    """The term of each, or "" for a stop word."""
    pairs = zip(distinct_words, stems(distinct_words), strict=True)
    return ["" if word in STOP_WORDS else stem for word, stem in pairs]


def terms_remembering(rules: int = RULES) -> Callable[[str], list[str]]:
    """`terms` for many rows. It stems a word once, and so must never be given a query."""
    term = lru_cache(2**19)(lambda word: "" if word in STOP_WORDS else stems([word])[0])
    return lambda text: list(filter(None, map(term, chain(*words_and_codes(text, rules)))))


def term_keys(some_terms: Iterable[str]) -> NDArray[np.uint32]:
    """A number per term, so that a profile's tables can be arrays."""
    return np.array([zlib.crc32(term.encode()) for term in some_terms], dtype=np.uint32)


class WordPositions:
    """Where each word of some texts starts, and a key made of its first letters.

    Splitting and stemming every word would cost more than the rest of a search. So words are found as
    array positions, and only those that begin like a wanted term are cut out and stemmed.
    """

    def __init__(self, texts: Sequence[str], rules: int = RULES) -> None:
        pieces = [_respelled(text, rules) for text in texts]
        spelled = b"\n".join([b"", *pieces, b" " * _WINDOW])
        self._blob = spelled.translate(_ASCII_FOLD)
        self._stretches = Stretches(spelled) if rules >= 3 else None
        letters = np.frombuffer(self._blob, dtype=np.uint8)
        inside = letters != 32
        starts = (inside[1:] > inside[:-1]).nonzero()[0]
        starts += 1
        self._bounds = np.cumsum([0, *(len(piece) + 1 for piece in pieces)])
        self.lengths = np.diff(starts.searchsorted(self._bounds))  # of each text, in words
        self._starts, self._keys = starts.astype(np.uint32), np.zeros(len(starts), dtype=np.uint16)
        for place in range(4):  # a key is half of each of a word's first four bytes
            self._keys <<= 4
            self._keys |= letters[place:].take(starts) & 15
        self._heads, self._windows = (
            np.ndarray(len(letters) - _WINDOW, kind, self._blob, strides=1) for kind in (">u8", f"S{_WINDOW}")
        )

    @staticmethod
    def size_for(texts: Sequence[str]) -> int:
        """Roughly the bytes of an index of `texts`. An ideograph, three bytes in UTF-8, starts two words."""
        characters = sum(map(len, texts))
        extra = sum(len(text.encode(errors="replace")) - len(text) for text in texts if not text.isascii())
        return 4 * characters + 12 * extra

    def counts(self, some_terms: Sequence[str]) -> NDArray[np.intp]:
        """How often each of some distinct terms is in each text: a row per term."""
        heads = {term: _kept_by_stemming(term) for term in some_terms}
        starts = self._starting_with({head.encode()[:8] for head in heads.values()})
        found = self._words_at(starts)
        if self._stretches and (codes := self._stretches.gained(heads, _CODE_STOP_WORDS)):
            starts = np.concatenate([starts, [start for start, _ in codes]])
            found += [code.encode() for _, code in codes]
        numbers = dict.fromkeys(found, len(some_terms))  # of each word's term; one more row takes the rest
        distinct = [word for word in map(bytes.decode, numbers) if word not in STOP_WORDS]
        wanted = {term: number for number, term in enumerate(some_terms)}
        for word, stem in zip(distinct, stems(distinct), strict=True):
            numbers[word.encode()] = wanted.get(stem, len(wanted))
        texts = len(self.lengths)
        cells = texts * np.fromiter(map(numbers.__getitem__, found), np.intp, len(found))
        cells += self._bounds[1:].searchsorted(starts, "right")
        return np.bincount(cells, minlength=(len(wanted) + 1) * texts).reshape(len(wanted) + 1, texts)[:-1]

    def _starting_with(self, heads: set[bytes]) -> NDArray[np.intp]:
        likely = np.zeros(len(self._keys), dtype=bool)
        for head in heads:
            keys = self._keys if len(head) >= 4 else self._keys >> (16 - 4 * len(head))
            likely |= keys == int(head[:4].hex()[1::2], 16)
        starts = self._starts[likely.nonzero()[0]].astype(np.intp)
        theirs, right = self._heads[starts].astype(np.uint64), np.zeros(len(starts), dtype=bool)
        for head in heads:
            right |= theirs >> (64 - 8 * len(head)) == int.from_bytes(head)
        return np.asarray(starts[right])

    def _words_at(self, starts: NDArray[np.intp]) -> list[bytes]:
        windows = self._windows[starts]
        sizes = np.strings.find(windows, b" ")
        windows.view(np.uint8)[:] &= _FIRST_BYTES.take(sizes, axis=0).ravel()
        found: list[bytes] = windows.tolist()  # which drops the zeros
        for long in (sizes < 0).nonzero()[0].tolist():
            found[long] = self._blob[starts[long] : self._blob.index(32, starts[long])]
        return found


def _kept_by_stemming(term: str) -> str:
    """The start that every word with this stem has. Stemming mostly cuts, but it also writes a few endings."""
    if len(term) > 2 and term.endswith("ie"):  # "dying" to "die"
        return term[:-2]
    # "hoping" to "hope", "cry" to "cri", "sensibility" to "sensibl", "skies" to "sky"
    return term[:-1] if len(term) > 1 and term[-1] in "eily" else term


def _respelled(text: str, rules: int) -> bytes:
    """All but `_ASCII_FOLD`."""
    if rules == 1:
        text = text if text.isascii() else _BEYOND_ASCII.sub(lambda run: run[0].translate(_FOLD), text)
    elif text.isascii():
        text = _BROKEN.sub(_joined, text) if "-" in text else text
    else:
        for hyphen in "\xad\u2010\ufffe":
            text = re.sub(hyphen + r"(?=\s)", "-", text) if hyphen in text else text
        text = _BROKEN.sub(_joined, text)
        text = _BEYOND_ASCII.sub(respelled, _TYPESET.sub(_typed, text) if rules >= 3 else text)
    return text.encode()


def _typed(separator: re.Match[str]) -> str:
    return _AS_TYPED.get(separator[0]) or unicodedata.normalize("NFKC", separator[0])


def _joined(hyphen: re.Match[str]) -> str:
    """The whole word, between its halves: "hyper-" and "tension" are one word, "long-" and "term" are two."""
    before = _HALF_WORD.match(hyphen.string[max(0, hyphen.start() - 40) : hyphen.start()][::-1])
    return f" {before[0][::-1] if before else ''}{hyphen[1]} "
