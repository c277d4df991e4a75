"""The interface of an embedding API, the text that names one, and the ways in which a request can fail."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from queryveil.core.cache import digest
from queryveil.core.limits import check_vectors
from queryveil.core.retry_after import retry_after
from queryveil.core.terminal import printable
from queryveil.errors import InputError, ProviderError, one_line
from queryveil.models.embedding_apis.cache import EmbeddingCache, bought_folder
from queryveil.types import Matrix, Role

PREFIX_OPTIONS = ("query_prefix", "document_prefix")

TIMEOUT_SECONDS = 120.0

_ABOUT_SIZE = re.compile(r"tokens|too (long|large|many)|length|batch size", re.IGNORECASE)
_TOKEN_QUOTA = re.compile(r"Request too large(?:.*?Limit:? (\d{1,15}), Requested:? (\d{1,15}))?")


@dataclass(frozen=True)
class Spec:
    """The value of `--provider`: `KIND:MODEL`, then optionally `?option=value&...` as in a URL."""

    kind: str
    model: str
    options: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> "Spec":
        kind, _, rest = text.partition(":")
        model, _, options = rest.partition("?")
        return cls(kind, model.strip(), dict(parse_qsl(options, keep_blank_values=True)))

    def __str__(self) -> str:
        return f"{self.kind}:{self.model}"

    def allow(self, *names: str) -> None:
        if not set(self.options) <= set(names):
            raise InputError(f"after '?', --provider {self.kind}: takes only {', '.join(names)}")

    def prefix(self, role: Role) -> str | None:
        return self.options.get(f"{role}_prefix")

    def dimensions(self, otherwise: int | None) -> int | None:
        """The vector size to ask for, or None to ask for none."""
        value = self.options.get("dimensions")
        if value is None:
            return otherwise
        if not value.isdecimal() or not 0 < int(value[:9]) <= 65_536:
            raise InputError("the dimensions in --provider must be a whole number from 1 to 65,536")
        return int(value)


def api_key(variable: str) -> str:
    """The key in an environment variable, or "". HTTP clients quote a malformed key in their errors."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no API key has: set it again")
    return key


@dataclass(frozen=True)
class Limits:
    """Tokens are counted as UTF-8 bytes, which needs no tokenizer and never undercounts."""

    texts: int
    text_tokens: int | None = None
    request_tokens: int | None = None
    texts_a_minute: int | None = None


class EmbeddingApi(ABC):
    """Someone else's embedding model. Building one sends it nothing."""

    name: str  # safe to print
    space: tuple[object, ...]  # all that decides a text's vector, for the cache; never a credential
    limits: Limits
    tells_roles_apart = False

    def prefix(self, role: Role) -> str:
        return ""

    def open_cache(self, texts: Sequence[str], role: Role) -> EmbeddingCache:
        """The cache in which to look for `texts`, and to keep what is bought."""
        name = digest(*self.space, role if self.tells_roles_apart else None)
        return EmbeddingCache(bought_folder() / f"{name}.sqlite")

    @abstractmethod
    def embed(self, texts: list[str], role: Role) -> object:
        """Make one request, with no retry, and return a row of numbers per text. Raises `ProviderError`."""


class TransientError(ProviderError):
    """The same request may work later: after `retry_after` seconds, if the API says."""

    def __init__(self, message: str, *, throttled: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.throttled, self.retry_after = throttled, retry_after


class TooLargeError(ProviderError):
    """The request had too many texts, or too long a one."""


class BadReplyError(ProviderError):
    """The reply was not one usable vector per text, so none of it can be paired with a text."""


def refusal(name: str, status: int, headers: Mapping[str, str], body: object, key: str = "") -> ProviderError:
    """The error for an HTTP `status`. Some servers echo the API `key`, so it is struck from the message."""
    detail = str(body.get("message", body) if isinstance(body, dict) else body)
    detail = printable(detail.replace(key, "[key]") if key else detail)[:200]
    message = f"{name} answered {status}: {detail}"
    # OpenAI throttles a request that is larger than the account's tokens a minute, which no wait cures.
    quota = _TOKEN_QUOTA.search(detail) if status == 429 else None
    if quota and (not quota[1] or int(quota[2]) > int(quota[1])):
        return TooLargeError(message)
    if status == 200:  # Cohere's client raises this for a body that is not JSON
        return BadReplyError(message)
    if status == 413 or (status in (400, 422) and _ABOUT_SIZE.search(detail)):
        return TooLargeError(message)
    if status in (408, 429) or status >= 500:
        return TransientError(message, throttled=status == 429, retry_after=retry_after(headers))
    return ProviderError(message)


def unreachable(name: str, error: BaseException) -> TransientError:
    return TransientError(f"{name} cannot be reached ({type(error).__name__})")


def unreadable(name: str, error: BaseException) -> BadReplyError:
    return BadReplyError(f"{name} sent a reply that is not a list of vectors ({printable(one_line(error))})")


def public_address(url: str, variable: str) -> str:
    """`url` without the parts that can hold a credential. `variable` is the setting that it came from."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise InputError(f"{variable} must be an http:// or https:// address")


def as_vectors(name: str, reply: object, count: int) -> Matrix:
    """`reply` as `count` usable vectors. Raises `BadReplyError`, so that none of a doubtful one is kept."""
    try:
        with np.errstate(over="ignore"):
            vectors = np.asarray(reply, dtype=np.float32).copy()  # a callable may reuse its buffer
    except (TypeError, ValueError, RuntimeError) as error:
        raise unreadable(name, error) from None
    if vectors.ndim != 2 or len(vectors) != count:
        raise BadReplyError(
            f"{name} did not return one vector per text (shape {vectors.shape} for {count:,})"
        )
    try:
        check_vectors(vectors, f"a vector from {name}")
    except InputError as error:
        raise BadReplyError(str(error)) from None
    return vectors
