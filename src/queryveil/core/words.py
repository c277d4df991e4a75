"""Text as words and stemmed terms, for BM25 and the router. Saved profiles depend on these rules."""

import re
import threading
import unicodedata
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import Stemmer
from numpy.typing import NDArray

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being between both but by can
    could did do does doing during each for from had has have having he her here him his how i if in into is
    it its me more most my no nor not of on or other our s she should so some such t than that the their
    them then there these they this those through to too very was we were what when where which while who
    whom whose why will with would you your""".split()  # noqa: SIM905
)

_ASCII_FOLD = bytes(b if b > 127 else ord(chr(b).lower()) if chr(b).isalnum() else 32 for b in range(256))
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI")


class _Fold(dict[int, str]):
    """A translation table: lower case, no accents, a space for punctuation, a word per ideograph."""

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


def words(text: str) -> list[str]:
    """Every word of `text`, in lower case and without accents."""
    return _spaced(text).decode().split()


def stems(some_words: Iterable[str]) -> list[str]:
    return list(_STEMMERS.english.stemWords(some_words))


def terms(text: str) -> list[str]:
    """The stems of the words that are not stop words."""
    return stems([word for word in words(text) if word not in STOP_WORDS])


def term_keys(some_terms: Iterable[str]) -> NDArray[np.uint32]:
    """A number per term, so that a profile's tables can be arrays."""
    return np.array([zlib.crc32(term.encode()) for term in some_terms], dtype=np.uint32)


def count_terms(texts: Sequence[str], wanted: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """How often each wanted term is in each text, (terms, texts), and each text's length in words.

    Splitting and stemming every word would cost more than the rest of a search. So words are found as
    array positions, and only those that begin like a wanted term are cut out and stemmed.
    """
    pieces = [_spaced(text) for text in texts]
    blob = b" ".join([b"", *pieces, b" " * 8])
    letter = np.frombuffer(blob, dtype=np.uint8) != 32
    edges = np.flatnonzero(letter[1:] != letter[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    bounds = np.searchsorted(starts, np.cumsum([0, *(len(piece) + 1 for piece in pieces)]))
    heads = np.ndarray((len(blob) - 7,), dtype="<u8", buffer=blob, strides=(1,))[starts]

    alike = np.zeros(len(starts), dtype=bool)
    for term in wanted:
        # Stemming can rewrite a last letter to one of these: "cry" to "cri", "hoping" to "hope".
        head = (term[:-1] if len(term) > 2 and term[-1] in "eil" else term).encode()[:8]
        alike |= heads & np.uint64(256 ** len(head) - 1) == np.uint64(int.from_bytes(head, "little"))
    found = np.flatnonzero(alike)
    surface = [blob[a:b] for a, b in zip(starts[found].tolist(), ends[found].tolist(), strict=True)]
    distinct = [word for word in map(bytes.decode, set(surface)) if word not in STOP_WORDS]
    number = {term: position for position, term in enumerate(wanted)}
    term_of = {w.encode(): number.get(stem, -1) for w, stem in zip(distinct, stems(distinct), strict=True)}
    which = np.array([term_of.get(word, -1) for word in surface], dtype=np.intp)
    cells = which * len(texts) + np.searchsorted(bounds, found, side="right") - 1
    counts = np.bincount(cells[which >= 0], minlength=len(wanted) * len(texts))
    return counts.reshape(len(wanted), len(texts)), np.diff(bounds)


def _spaced(text: str) -> bytes:
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: run[0].translate(_FOLD), text)
    return text.encode().translate(_ASCII_FOLD)
