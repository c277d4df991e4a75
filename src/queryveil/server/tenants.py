"""Parsing the file of `serve --tenants`. No error quotes a value from it, which may be a token."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from queryveil.errors import InputError
from queryveil.server.access import check_token
from queryveil.server.claims import ScopeTemplate
from queryveil.server.issuer import Issuer
from queryveil.server.jwks import KeySet


@dataclass(frozen=True)
class Tenant:
    """Its callers show `token`, or a JWT from `issuer`. With neither, everyone is its caller."""

    name: str
    profile: Path
    token: str | None = field(default=None, repr=False)
    scope: ScopeTemplate | None = None
    store: str | None = field(default=None, repr=False)  # a URL in place of the profile's
    issuer: Issuer | None = None

    def __post_init__(self) -> None:
        if self.scope is not None and self.scope.fixed is None and self.issuer is None:
            raise InputError("the scope names a claim, and only a JWT has claims: give its issuer")


_Path = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class _Jwt(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    issuer: str = Field(min_length=1)
    audience: str = Field(min_length=1)
    keys: _Path | None = None
    secret_env: str | None = None
    revoked: dict[str, list[str | int]] = {}


class _Entry(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    profile: _Path
    scope: dict[str, Any] | Literal["all"]  # required, so that leaving it out shows no one's rows
    token: str | None = None
    token_env: str | None = None
    jwt: _Jwt | None = None
    store_env: str | None = None


def parse_tenants(path: Path, content: bytes, known: dict[str, KeySet]) -> list[Tenant]:
    """A TOML table for each tenant. Paths are relative to the file.

    `known` holds keys by their source, and gains any new ones. So a reload fetches none again.
    """
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    if not tables:
        raise InputError(f"{path} names no tenant: give each a table, such as [acme]")
    tenants: list[Tenant] = []
    by_credential: dict[object, Tenant] = {}
    by_profile: dict[Path, Tenant] = {}
    for name, table in tables.items():
        try:
            tenant = _tenant(name, table, path.parent, known)
            credential = (
                tenant.token if tenant.issuer is None else (tenant.issuer.name, tenant.issuer.audience)
            )
            if (other := by_credential.setdefault(credential, tenant)) is not tenant:
                same = "token" if tenant.issuer is None else "issuer and audience"
                raise InputError(f"it has the same {same} as {other.name}")
            if (other := by_profile.setdefault(tenant.profile, tenant)).store != tenant.store:
                raise InputError(f"it shares a profile with {other.name}, and so must share a store")
        except InputError as error:
            raise InputError(f"{path}, tenant {name}: {error}") from None
        tenants.append(tenant)
    return tenants


def _tenant(name: str, table: object, folder: Path, known: dict[str, KeySet]) -> Tenant:
    try:
        entry = _Entry.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"][:1] == ("scope",):
            raise InputError('scope must be a filter, or "all" for every row of the profile') from None
        place = ".".join(map(str, first["loc"][:2]))
        raise InputError(f"{place}: {first['msg']}" if place else "it must be a table") from None
    if [entry.token, entry.token_env, entry.jwt].count(None) != 2:
        raise InputError("give either token, token_env with the name of an environment variable, or jwt")
    token = entry.token if entry.token_env is None else _variable("token_env", entry.token_env)
    if token is not None:
        check_token("its token", token)
    return Tenant(
        name,
        (folder / os.path.expanduser(entry.profile)).absolute(),  # noqa: PTH111 - it never raises
        token,
        None if entry.scope == "all" else ScopeTemplate.parse(entry.scope),
        None if entry.store_env is None else _variable("store_env", entry.store_env),
        None if entry.jwt is None else _issuer(entry.jwt, folder, known),
    )


def _issuer(entry: _Jwt, folder: Path, known: dict[str, KeySet]) -> Issuer:
    if entry.keys is not None and entry.secret_env is None:
        keys = KeySet.at(entry.keys, folder)
        keys = known.setdefault(keys.source, keys)
    elif entry.secret_env is not None and entry.keys is None:
        keys = KeySet.of_secret("its JWT secret", _variable("secret_env", entry.secret_env))
    else:
        raise InputError("jwt needs either keys, or secret_env with the name of an environment variable")
    revoked = {claim: frozenset(map(str, values)) for claim, values in entry.revoked.items()}
    return Issuer(entry.issuer, entry.audience, keys, revoked)


def _variable(key: str, name: str) -> str:
    if not (value := os.environ.get(name)):
        raise InputError(f"the environment variable that {key} names is not set")
    return value
