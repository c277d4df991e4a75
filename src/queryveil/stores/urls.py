"""Store URLs: which store one names, which of its parts are secret, and whether two name the same store."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from queryveil.core.terminal import printable
from queryveil.errors import InputError, QueryveilError, StoreError, one_line
from queryveil.stores.faults import as_store_error
from queryveil.stores.registry import URL_FORMS, StoreKind, kind_at, kind_of

_SECRET_OPTION = re.compile(r"password|pwd|secret|token|api.?key|scram|MechanismProperties", re.IGNORECASE)
_HOSTS = re.compile(r"((\[[^\]]*\]|[^:,]*)(:\d*)?(,|$))*")
_NAMING_OPTIONS = ("host", "port", "dbname", "database", "tenant")
_THIS_MACHINE = ("127.0.0.1", "[::1]")


@dataclass(frozen=True)
class Address:
    """A store URL taken apart. `public` is safe to save and print; `secrets` holds what was cut from it."""

    kind: StoreKind
    public: str
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def parts(self) -> SplitResult:
        return urlsplit(self.public)

    @property
    def secure(self) -> bool:
        return self.parts.scheme.endswith("+https")

    @property
    def options(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    @property
    def key(self) -> str | None:
        """The API key in the URL, wherever it was put, or else in the environment."""
        key = next(reversed(self.secrets.values()), os.environ.get(self.kind.key_variable, ""))
        return key.strip() or None  # one read from a file often ends in a line break

    @property
    def login(self) -> dict[str, str]:
        """The secrets as keyword arguments, with a `password` from the environment if the URL has none."""
        password = os.environ.get(self.kind.key_variable, "").strip()
        return ({"password": password} if password else {}) | self.secrets

    def origin(self, http_port: int, https_port: int = 443) -> str:
        """`http(s)://HOST:PORT`, with the store's usual port where the URL gives none."""
        host = self.parts.netloc
        if self.parts.port is None:
            host = f"{host.rstrip(':')}:{https_port if self.secure else http_port}"
        return f"{'https' if self.secure else 'http'}://{host}"

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        """Turn whatever a store's client raises into a one-line `StoreError` with no secret in it."""
        try:
            yield
        except Exception as error:
            if isinstance(error, QueryveilError) and not isinstance(error, StoreError):
                raise
            cause = str(error) or type(error).__name__
            for secret in filter(None, [*self.login.values(), self.key]):
                cause = cause.replace(secret, "***")
            line = f"cannot {action} at {self.public}: {one_line(Exception(cause), 400)}"
            raise as_store_error(error, printable(line)) from None


def without_secrets(url: str) -> str:
    """`url` as it is safe to save and print. A path is made absolute."""
    return parse_url(url).public


def parse_url(url: str) -> Address:
    """No error raised here quotes `url`: where it cannot be parsed, its password cannot be found either."""
    if not url.strip() or "\0" in url:
        raise InputError(f"the store must be {URL_FORMS}")
    scheme, separator, rest = url.strip().partition("://")
    if not separator:
        if re.search(r"\bpassword\s*=|^[\w+]+:[^\\].*@", url):
            raise InputError(f"the store looks like a connection string, but must be {URL_FORMS}")
        path = Path(url).expanduser().absolute()
        return Address(kind_at(path), str(path))
    scheme = scheme.lower()
    if (kind := kind_of(scheme)) is None:
        raise InputError(
            f"the store's URL has an unknown scheme; use {URL_FORMS}, or install the package that adds it"
        )

    authority, slash, tail = rest.partition("/")
    login, _, rest = authority.rpartition("@")
    if re.search(r"\?[\w.-]+=", login):  # the @ is in an option, or the ? is in a password
        raise InputError(
            "the store's URL can be read in two ways: percent-encode any @ or ? in a password or an option"
        )
    location, _, query = (rest + slash + tail).partition("?")
    hosts = location.partition("/")[0]
    if "@" in location or not _HOSTS.fullmatch(hosts) or (not hosts and not kind.has_users):
        raise InputError("the store's URL has no valid host and port (percent-encode a / in a password)")

    if not kind.has_path and location.rstrip("/") != hosts:
        raise InputError(f"the store's URL must be just {kind.form}; give the rest as --collection")

    user, _, password = login.partition(":")
    secrets = {"password": unquote(password)}
    if kind.has_users:
        location = f"{user}@{location}" if user else location
    else:  # these stores take a key in place of a user name
        secrets = {"user": unquote(user), **secrets}
    kept = []
    for option in filter(None, query.split("&")):
        name, _, value = map(unquote, option.partition("="))
        if _SECRET_OPTION.search(name):
            secrets[name] = value
        else:
            kept.append(option)
    public = f"{kind.scheme or scheme}://{location}{'?' if kept else ''}{'&'.join(kept)}"
    return Address(kind, public, {name: value for name, value in secrets.items() if value})


def same_store(store: object, saved_url: str) -> bool:
    """Logins, TLS, spelling and a part that only one gives do not count. Two `Store` objects count as one."""
    if not isinstance(store, str | Path):
        return not saved_url
    if not saved_url:
        return False
    one, other = _place(parse_url(str(store))), _place(parse_url(saved_url))
    return all(one[part] == other[part] for part in one.keys() & other.keys())


def _place(address: Address) -> dict[str, object]:
    if "://" not in address.public:
        return {"kind": address.kind, "host": "localhost", "path": os.path.realpath(address.public)}
    host = address.parts.netloc.rpartition("@")[2].lower()
    port = ""
    if ":" in host and not host.endswith("]"):
        host, _, port = host.rpartition(":")
    place: dict[str, object] = {
        "kind": address.kind,
        "host": "localhost" if host in _THIS_MACHINE else host.rstrip("."),
        "port": port,
        "path": unquote(address.parts.path).strip("/"),
    }
    place |= {name: value for name, value in address.options.items() if name in _NAMING_OPTIONS}
    return {part: value for part, value in place.items() if value}
