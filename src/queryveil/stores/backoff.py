"""Retrying with back-off when a store throttles or fails. Never for a private query, which is resent at most once."""

import math
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

from queryveil.core.progress import say
from queryveil.errors import one_line
from queryveil.stores.faults import StoreThrottle, TransientStoreError, asked_wait, error_class

T = TypeVar("T")

_MOST_WAIT_SECONDS = 180.0  # outlasts a per-minute quota


def with_backoff(request: Callable[[], T], faults: int = 0) -> T:
    """The answer to `request`, which is made again after each throttle, and after up to `faults` faults.

    It may raise a client's own errors. A throttle that outlasts the wait is not waited for by an outer call.
    """

    def may_pass(error: BaseException) -> bool:
        nonlocal faults
        faults -= issubclass(error_class(error), TransientStoreError)
        return faults >= 0 and issubclass(error_class(error), TransientStoreError | StoreThrottle)

    def too_long(state: RetryCallState) -> bool:
        return state.idle_for + state.upcoming_sleep > _MOST_WAIT_SECONDS

    return Retrying(
        retry=retry_if_exception(may_pass),
        wait=_pause,
        stop=too_long,
        before_sleep=_announce,
        sleep=sleep,
        retry_error_callback=_give_up,
    )(request)


def _pause(state: RetryCallState) -> float:
    """As long as the store asks, or else as long as all the waits before."""
    if error_class(error := _error(state)) is StoreThrottle:
        return max(asked_wait(error) or min(state.idle_for, 30), 0.25)
    return min(0.02 + state.idle_for, 1)


def _announce(state: RetryCallState) -> None:
    if state.upcoming_sleep >= 1 and error_class(_error(state)) is StoreThrottle:
        say(f"The store is limiting requests: waiting {state.upcoming_sleep:.0f} s")


def _give_up(state: RetryCallState) -> None:
    if error_class(error := _error(state)) is not StoreThrottle:
        raise error
    lasting = StoreThrottle(one_line(error, 600))
    lasting.seconds = math.inf
    raise lasting from None


def _error(state: RetryCallState) -> BaseException:
    return (state.outcome and state.outcome.exception()) or TransientStoreError()
