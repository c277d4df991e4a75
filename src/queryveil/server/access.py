"""Who may use the server: its address, the names it answers to, and its tokens."""

import ipaddress
import re
import socket
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

from queryveil.core.limits import check_range
from queryveil.errors import InputError

TOKEN_VARIABLE = "QUERYVEIL_TOKEN"
METRICS_TOKEN_VARIABLE = "QUERYVEIL_METRICS_TOKEN"
MIN_TOKEN_CHARACTERS = 16

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d{1,5})?")


def is_loopback(host: str) -> bool:
    """Decided without DNS, since a name that points at loopback now can point elsewhere later."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(name: str, token: str) -> None:
    if not re.fullmatch(f"[!-~]{{{MIN_TOKEN_CHARACTERS},}}", token):
        raise InputError(f"{name} must be at least {MIN_TOKEN_CHARACTERS} ASCII characters, with no spaces")


@dataclass(frozen=True)
class Access:
    """`tokens` has one for each tenant. With none, every caller is the first tenant."""

    host: str = "127.0.0.1"
    tokens: tuple[str, ...] = field(default=(), repr=False)
    metrics_token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not (self.tokens or is_loopback(self.host)):
            raise InputError(
                f"{self.host!r} is not a loopback address, so callers need a token: set {TOKEN_VARIABLE}"
            )
        if self.metrics_token in self.tokens:
            raise InputError(f"{METRICS_TOKEN_VARIABLE} must differ from every token that can search")

    def knows_host(self, header: str) -> bool:
        """On loopback, any other name is a web page that has pointed its own domain at this machine."""
        if not is_loopback(self.host):
            return True  # its names are unknown, and such a page lacks the token
        match = _HOST_HEADER.fullmatch(header.lower())
        return match is not None and is_loopback(match[1] or match[2])

    def tenant(self, authorization: str) -> int | None:
        """The place in `tokens` of the caller's, or None for a caller who may not search."""
        return self._tenants.get(_bearer(authorization)) if self.tokens else 0

    def shows_metrics(self, authorization: str) -> bool:
        """They count every tenant's searches, so no tenant's token opens them."""
        if self.metrics_token is None:
            return not self.tokens
        return _bearer(authorization) == _digest(self.metrics_token)

    @cached_property
    def _tenants(self) -> dict[bytes, int]:
        return {_digest(token): number for number, token in enumerate(self.tokens)}

    def listen(self, port: int) -> socket.socket:
        """A listening socket. Port 0 takes any free port."""
        check_range("the port", port, 0, 65_535)
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, port), family=family)
        except OSError as error:
            reason = str(error.strerror).split(" (while")[0]
            raise InputError(f"cannot listen on {self.host} port {port}: {reason}") from None
        # Connections inherit this. Without it each reply waits 40 ms for the caller's delayed ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener


def _bearer(authorization: str) -> bytes:
    scheme, _, token = authorization.partition(" ")
    return _digest(token.strip() if scheme.lower() == "bearer" else "")


def _digest(token: str) -> bytes:
    """Digests are what is compared, so the time that takes says nothing of a token."""
    return sha256(token.encode()).digest()
