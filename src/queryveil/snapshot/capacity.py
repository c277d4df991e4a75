"""Searching a store with public requests, and finding the most rows that it returns for one search."""

from string import ascii_lowercase

import numpy as np

from queryveil.core.similarity import unit
from queryveil.errors import StoreError
from queryveil.stores.backoff import with_backoff
from queryveil.stores.base import Backend, StoreInfo
from queryveil.stores.faults import NOT_REFUSALS, TransientStoreError
from queryveil.types import CoverText, Payload, Rows

# A service that matches words answers only to its own language.
COMMON_TEXTS = (
    "the one time year use new first people information may also two",
    "de la el en que le et der die und di che het van och og na w się",
    "и в на не 的 是 在 の は 이 있다 في من של के है και ve",
    " ".join([*map(str, range(13)), *ascii_lowercase]),
)
_MOST_FAULTS = 10
_ROUNDS = 5


def largest_reply(backend: Backend, info: StoreInfo, dimension: int, wanted: int) -> tuple[int, Rows]:
    """The highest limit up to `wanted` that the store accepts, and its longest reply to a few fixed requests.

    Some stores refuse a limit past their cap, and others cut the reply short without a word. A fault or a
    throttle is never taken for a cap: it is waited out, and raises `StoreError` if it lasts.
    """
    probes = public_probes(info, dimension)
    most = min(wanted, info.max_rows or wanted)
    _search(backend, probes[0], 1, faults=1)  # a store that is down or misnamed is the user's to see at once
    accepted = 1
    for _ in range(_ROUNDS):
        accepted = _bisect(backend, probes[0], accepted, most)
        # An error that does not say what it is may be a fault too. Only a cap refuses the same limit again.
        if accepted == most or not _accepts(backend, probes[0], accepted + 1):
            longest = search_with_backoff(backend, probes[0], accepted)
            for probe in probes[1:]:
                if len(longest) < accepted:
                    longest = max(longest, search_with_backoff(backend, probe, accepted), key=len)
            return accepted, longest
    raise StoreError(
        "the store refuses a search and then accepts the same one, so its row cap cannot be found"
    )


def search_within_cap(backend: Backend, payload: Payload, limit: int) -> tuple[int, Rows]:
    """A search for `limit` rows, or for as many as the store accepts; with that number."""
    try:
        return limit, search_with_backoff(backend, payload, limit)
    except NOT_REFUSALS:
        raise
    except StoreError:
        limit = _bisect(backend, payload, 1, limit - 1)
        return limit, search_with_backoff(backend, payload, limit)


def public_probes(info: StoreInfo, dimension: int) -> list[Payload]:
    """Requests that favour no topic, and that most rows can answer."""
    if info.takes_text:
        return [CoverText(text) for text in COMMON_TEXTS]
    return list(unit(np.random.default_rng(0).standard_normal((3, dimension))))


def search_with_backoff(backend: Backend, payload: Payload, limit: int) -> Rows:
    """Search, waiting out faults and throttles. Never for a private query, which is resent at most once."""
    try:
        return _search(backend, payload, limit, _MOST_FAULTS)
    except TransientStoreError as error:
        raise TransientStoreError(
            f"{error} (after {_MOST_FAULTS} more tries for {limit:,} rows; if the store is up, raise --timeout "
            "or lower --fetch)"
        ) from None


def _search(backend: Backend, payload: Payload, limit: int, faults: int) -> Rows:
    return with_backoff(lambda: backend.send(payload, limit), faults)


def _bisect(backend: Backend, probe: Payload, accepted: int, most: int) -> int:
    limit, refused = most, most + 1
    while refused - accepted > 1:
        if _accepts(backend, probe, limit):
            accepted = limit
        else:
            refused = limit
        limit = (accepted + refused) // 2
    return accepted


def _accepts(backend: Backend, probe: Payload, limit: int) -> bool:
    """Asked twice, since not every passing fault can be told from a refusal."""
    for _ in range(2):
        try:
            search_with_backoff(backend, probe, limit)
        except NOT_REFUSALS:
            raise
        except StoreError:
            continue
        return True
    return False
