"""The cluster's URL, its login, and a connection that outlasts restarts and forks."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from importlib import import_module
from operator import methodcaller
from typing import cast

from queryveil.copy.cluster.engine import Engine
from queryveil.copy.keeper import Unavailable
from queryveil.core.connection import Connection
from queryveil.core.limits import is_word
from queryveil.errors import InputError, ProfileError, StoreError
from queryveil.stores.base import DEFAULT_TIMEOUT
from queryveil.stores.faults import StaleConnection, TransientStoreError, error_class
from queryveil.stores.urls import Address, parse_url

PASSWORD_VARIABLE = "QUERYVEIL_CLUSTER_PASSWORD"
# By the module that reads such a store.
_ENGINES = {"pgvector": "Postgres", "milvus": "Milvus", "qdrant": "Qdrant"}
_FORMS = "postgresql://USER@HOST/DATABASE, milvus+http://HOST:PORT or qdrant+http://HOST:PORT"
_DEFAULT_NAME = "queryveil_copy"
_LONG_NUMBER = re.compile(r"\b\d{7,}")  # a server may quote a request, with its vector, words and tags
_ABOUT_THE_LOGIN = re.compile(r"password|authenticat|unauthori|forbidden|api.?key", re.IGNORECASE)

_GIVEN: ContextVar[Address | None] = ContextVar("the URL, with any password, that this job was given")


class Unusable(ProfileError):
    """A request to the cluster failed."""


class Unreachable(Unusable, Unavailable):
    """It is down or slow, or does not let this user in."""


def parse_cluster_url(url: object) -> Address:
    """The variable that holds a store's key is not read for a cluster, since that key is the provider's."""
    address = None
    with suppress(InputError):
        address = parse_url(url) if isinstance(url, str) else None
    if not address or address.kind.module not in _ENGINES:
        raise InputError(f"--keep-in must be none, {_FORMS}")
    if not (address.parts.netloc.rpartition("@")[2].partition(":")[0] or address.options.get("host")):
        raise InputError("--keep-in's URL must name its host")
    if not re.fullmatch("[a-z][a-z0-9_]{0,29}", address.options.get("collection", _DEFAULT_NAME)):
        raise InputError("the collection in --keep-in's URL must be a word of at most 30 of a-z, 0-9 and _")
    return replace(address, kind=replace(address.kind, key_variable=PASSWORD_VARIABLE))


@contextmanager
def using_login(keep_in: object) -> Iterator[str | None]:
    """Gives `fit`'s argument less any password, which is kept here for the length of the job."""
    address = None if keep_in is None or is_word(keep_in, "none") else parse_cluster_url(keep_in)
    token = _GIVEN.set(address)
    try:
        yield address.public if address else None if keep_in is None else "none"
    finally:
        _GIVEN.reset(token)


def connect(address: Address, timeout: float) -> Engine:
    name = _ENGINES[address.kind.module]
    engine: Engine = getattr(import_module(f"{__package__}.{name.lower()}"), name)(address, timeout)
    return engine


class Cluster:
    """Safe across threads and forks. `name` is that of the table of commits, and begins those of the others."""

    def __init__(self, url: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        address, given = parse_cluster_url(url), _GIVEN.get(None)
        self.address = given if given and given.public == address.public else address
        self.name, self.timeout = address.options.get("collection", _DEFAULT_NAME), timeout
        self._connection = Connection(partial(_connect_as_a_cluster, self.address, timeout))

    def __str__(self) -> str:
        return self.address.public

    def __del__(self) -> None:
        if "_connection" in vars(self):
            self.close()

    @property
    def engine(self) -> Engine:
        """Each of its calls goes through `_ask`."""
        return cast(Engine, _Calls(self._ask))

    def _ask(self, request: Callable[[Engine], object]) -> object:
        """Raises `Unusable`. A request is sent again only if an old connection turns out to be broken."""
        try:
            with self.address.reporting("use the cluster"):
                if (engine := self._connection.held) is not None:
                    try:
                        return request(engine)
                    except Exception as error:
                        if error_class(error) is not StaleConnection and engine is self._connection.held:
                            raise
                    self._connection.drop(engine)
                return request(self._connection.open())
        except StoreError as error:
            hint = f". Its password or key is read from {PASSWORD_VARIABLE}"
            cause = _LONG_NUMBER.sub("…", str(error))
            kind = (
                Unreachable
                if self._connection.held is None or type(error) is TransientStoreError
                else Unusable
            )
            raise kind(cause + hint * bool(_ABOUT_THE_LOGIN.search(cause))) from None

    def damaged(self, how: str) -> ProfileError:
        return ProfileError(
            f"the copy in {self} is missing or damaged ({how}): run `queryveil sync --rebuild`"
        )

    def close(self) -> None:
        self._connection.close()


def _connect_as_a_cluster(address: Address, timeout: float) -> Engine:
    location, _, query = address.public.partition("?")
    options = "&".join(each for each in query.split("&") if not each.startswith("collection="))
    address = replace(address, public=f"{location}?{options}".removesuffix("?"))
    if address.kind.has_users:
        from queryveil.copy.cluster.postgres import apart

        address = apart(address)
    return connect(address, timeout)


class _Calls:
    def __init__(self, ask: Callable[[Callable[[Engine], object]], object]) -> None:
        self._ask = ask

    def __getattr__(self, method: str) -> Callable[..., object]:
        return lambda *arguments: self._ask(methodcaller(method, *arguments))
