"""The limits on what users pass in, and the checks that refuse what is past them.

No refusal quotes the value, which may be a query in the wrong place. The checks are not pydantic's, since every search
makes some, and to import and set up pydantic takes a large part of the time that a new process needs for its first hit.
"""

import re
from collections.abc import Collection
from datetime import timedelta
from difflib import get_close_matches
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from queryveil.errors import InputError
from queryveil.types import Matrix

Duration: TypeAlias = float | str | timedelta

MAX_QUERY_CHARACTERS = 20_000
MAX_FETCH = 10_000
MAX_BITS = 16
MAX_STEPS = 10_000_000
MAX_SYNC_SECONDS = 31 * 86_400
DEFAULT_CACHE_MEGABYTES, DEFAULT_CACHE_SECONDS = 256, 300
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def is_word(value: object, *words: str) -> bool:
    """Whether a setting is one of `words`, such as "none", however it is spaced or capitalised."""
    return str(value).strip().lower() in words


def parse_size(flag: str, size: object, others: str = "") -> int:
    """Decimal bytes, from a number or a text such as "500MB". `others` are what else the flag takes."""
    parts = re.fullmatch(r"\s*(\d{1,18}(?:\.\d{1,18})?)\s*([kmgt]?)b?\s*", str(size).lower())
    if parts is None or not (count := round(float(parts[1]) * _UNITS[parts[2]])):
        raise InputError(f"{flag} must be {others}a size such as 500MB or 2GB, not {size!r}")
    return count


def parse_duration(name: str, duration: object, others: str = "") -> float:
    """Seconds, from a number, a `timedelta` or a text such as "15m". `others` are what else it takes."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, Real) and not isinstance(duration, bool) and float(duration) >= 0:
        return float(duration)
    if parts := re.fullmatch(r"\s*(\d{1,12}(?:\.\d{1,12})?)\s*([smhd]?)\s*", str(duration).lower()):
        return float(parts[1]) * _SECONDS[parts[2]]
    raise InputError(f"{name} must be {others}zero or more seconds, or a duration such as 15m, 24h or 7d")


def spell_duration(seconds: float) -> str:
    """In the largest unit of which it holds two."""
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{round(seconds, 1):g} second{'s' * (seconds != 1)}"


def check_range(name: str, value: object, low: int, high: int, why: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}{why}")


def check_number(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        near = get_close_matches(value.lower(), choices, n=1) if isinstance(value, str) else []
        hint = f": did you mean {near[0]}?" if near else ""
        raise InputError(f"{name} must be one of {', '.join(choices)}{hint}")


def check_query(text: str, name: str = "the query") -> None:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise InputError(f"{name} has {len(text):,} characters; the limit is {MAX_QUERY_CHARACTERS:,}")
    if not text.strip():
        raise InputError(f"{name} is empty")
    if any("\ud800" <= character <= "\udfff" for character in set(text)):
        raise InputError(f"{name} is not valid Unicode text")


def check_vectors(vectors: Matrix, name: str) -> None:
    """Refuse a matrix with a row that no metric can place."""
    usable = np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)
    if not usable.all():
        which = f" (number {int(usable.argmin()) + 1})" if len(vectors) > 1 else ""
        raise InputError(f"{name}{which} is zero or holds NaN or infinity")
