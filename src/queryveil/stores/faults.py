"""Sorting any client's errors into those that may pass, throttles, and refusals that are final."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from queryveil.core.retry_after import retry_after
from queryveil.errors import StoreError


class TransientStoreError(StoreError):
    """No whole reply came in time. The same request may well succeed later."""


class StaleConnection(TransientStoreError):
    """The connection broke, or the collection is no longer as it was when it was opened."""


class StoreThrottle(StoreError):
    """The store is limiting the rate of requests. `seconds` is the wait that it asked for, if it said."""

    seconds: float | None = None


class QuotaSpent(StoreError):
    """The account's credit or monthly allowance is used up. It comes as a 429, but no wait cures it."""


# None of these shows that the store refuses the request itself.
NOT_REFUSALS = (TransientStoreError, StoreThrottle, QuotaSpent)

# By class name, since a user's own store may be built on any HTTP client, and none need be installed.
_TIMED_OUT = {
    *("TimeoutError", "TimeoutException", "Timeout", "PoolTimeout", "ConnectionTimeout"),
    *("NetworkTimeout", "ServerSelectionTimeoutError"),
}
_BROKEN = {
    *("ConnectionError", "EOFError", "SSLEOFError", "IncompleteRead", "BadStatusLine", "JSONDecodeError"),
    *("NetworkError", "RemoteProtocolError", "ChunkedEncodingError", "gaierror", "ConnectionFailure"),
}
_THROTTLED = {"RateLimitError", "ResourceExhaustedResponse"}
_SPENT = re.compile("insufficient_quota|for the current month")  # OpenAI's and Pinecone's words
# Not 500, which is also how some stores refuse a limit.
_STATUSES: dict[object, type[StoreError]] = {
    **dict.fromkeys((408, 502, 503, 504, "DEADLINE_EXCEEDED"), TransientStoreError),
    **dict.fromkeys(("UNAVAILABLE", "CANCELLED"), StaleConnection),
}


def error_class(error: BaseException) -> type[StoreError]:
    """The kind of failure that `error`, or an error behind it, stands for. Plain `StoreError` is a refusal."""
    for link in _chain(error):
        if isinstance(link, NOT_REFUSALS):
            return type(link)
        names = {each.__name__ for each in type(link).__mro__}
        status = _status(link)
        if names & _THROTTLED or status == 429:
            return QuotaSpent if _SPENT.search(f"{link} {getattr(link, 'body', '')}") else StoreThrottle
        if status:
            return _STATUSES.get(status, StoreError)
        if names & _TIMED_OUT:
            return TransientStoreError
        if names & _BROKEN:
            return StaleConnection
    return StoreError


def as_store_error(error: BaseException, message: str) -> StoreError:
    """An error of the same kind as `error`, which says `message`."""
    made = error_class(error)(message)
    if isinstance(made, StoreThrottle):
        made.seconds = asked_wait(error)
    return made


def asked_wait(error: BaseException) -> float | None:
    """The seconds that a throttle asks for, if it says."""
    return next(filter(None, map(_wait_in, _chain(error))), None)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):  # a chain can be a loop
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _status(error: Any) -> object:
    """An HTTP error status, or the name of a gRPC one."""
    holder = error if getattr(error, "response", None) is None else error.response
    status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
    if isinstance(status, int) and status >= 400:
        return status
    code = getattr(error, "code", None)
    return getattr(code(), "name", None) if callable(code) else None


def _wait_in(error: Any) -> float | None:
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    for name in "seconds", "retry_after", "retry_after_s":
        with suppress(TypeError, ValueError):
            return max(0.0, float(getattr(error, name, "")))
    return retry_after(headers)
