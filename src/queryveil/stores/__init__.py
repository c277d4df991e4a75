"""Read-only access to vector stores."""

from functools import partial
from importlib import import_module

from queryveil.stores.base import DEFAULT_TIMEOUT, Backend, StoreSettings
from queryveil.stores.custom import as_backend
from queryveil.stores.session import Reconnecting, check_settings
from queryveil.stores.urls import parse_url, without_secrets

__all__ = ["as_backend", "open_backend", "without_secrets"]


def open_backend(settings: StoreSettings, timeout: float = DEFAULT_TIMEOUT) -> Backend:
    """The collection that `settings` names. Nothing connects until the first request.

    `timeout` is the seconds to wait for a connection, and for each reply.
    """
    check_settings(settings, timeout)
    address = parse_url(settings.url)
    adapter = import_module(f"queryveil.stores.{address.kind}.reader")
    return Reconnecting(partial(adapter.Reader, address, settings, timeout), address, settings.collection)
