"""Identifying the caller of a request, among tenants whose file may change while the server runs."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from queryveil.client import Client
from queryveil.core.filters.conditions import Condition
from queryveil.core.progress import log, say
from queryveil.errors import InputError, ProfileError
from queryveil.server.access import METRICS_TOKEN_VARIABLE, token_digest
from queryveil.server.claims import ClaimError, Claims
from queryveil.server.issuer import TokenError, addressed_to
from queryveil.server.served import ServedProfile
from queryveil.server.tenants import Tenant, parse_tenants

SETTLE_SECONDS = 0.2


@dataclass(frozen=True, repr=False)
class Caller:
    tenant: str
    served: ServedProfile
    scope: Condition | None
    from_claims: bool
    user: str

    def client(self) -> Client:
        """Within the caller's scope, and with cache entries of its own."""
        view = self.served.client().for_caller(repr((self.tenant, self.user)))
        try:
            return view if self.scope is None else view.scoped(self.scope)
        except InputError as error:  # no row has its field, or a value is of another type than the rows'
            fault = ClaimError if self.from_claims else ProfileError
            raise fault(str(error)) from None


class Tenancy:
    """The tenants of one moment. It has none while their file is faulty."""

    def __init__(self, served: Sequence[tuple[Tenant, ServedProfile]]) -> None:
        self.tenants = [tenant for tenant, _ in served]
        self.profiles = {(tenant.profile, tenant.store): its for tenant, its in served}
        self.keys = {t.issuer.keys.source: t.issuer.keys for t in self.tenants if t.issuer is not None}
        self._anyone = next((t for t in self.tenants if t.token is None and t.issuer is None), None)
        self._by_token = {token_digest(t.token): t for t in self.tenants if t.token is not None}
        self._by_issuer = {
            (t.issuer.name, t.issuer.audience): t for t in self.tenants if t.issuer is not None
        }

    def identify(self, token: str) -> Caller:
        """Raises `TokenError`, `ClaimError` or `NoKeys`."""
        if (tenant := self._anyone or self._by_token.get(token_digest(token))) is not None:
            return self._caller(tenant, {})
        named = set(addressed_to(token) if self._by_issuer else ()) & self._by_issuer.keys()
        if len(named) > 1:
            raise TokenError("the token names the audiences of several tenants")
        if not named:
            raise TokenError("send your token as 'Authorization: Bearer TOKEN'")
        tenant = self._by_issuer[named.pop()]
        assert tenant.issuer is not None
        claims = tenant.issuer.verify(token)
        return self._caller(tenant, claims, claims.get("sub") or token_digest(token).hex())

    def _caller(self, tenant: Tenant, claims: Claims, user: str = "") -> Caller:
        scope = None if tenant.scope is None else tenant.scope.of(claims)
        from_claims = tenant.scope is not None and tenant.scope.fixed is None
        return Caller(tenant.name, self.profiles[tenant.profile, tenant.store], scope, from_claims, user)

    def reachable(self) -> set[ServedProfile]:
        """The profiles for which some caller could be let in."""
        able = (tenant for tenant in self.tenants if tenant.issuer is None or tenant.issuer.keys.now())
        return {self.profiles[tenant.profile, tenant.store] for tenant in able}


class Callers:
    """`tenants` are fixed, or are a file. A file is looked at for each request, so a change holds at once.

    Raises `InputError` or `ProfileError` for what is wrong at the start. Later faults refuse every caller.
    """

    def __init__(
        self,
        tenants: Sequence[Tenant] | Path,
        open_client: Callable[[Tenant], Client],
        threads: int,
        metrics_token: str | None = None,
    ) -> None:
        self._open, self._threads, self._metrics_token = open_client, threads, metrics_token
        self._reloading = asyncio.Lock()
        self._file = tenants if isinstance(tenants, Path) else None
        self._content: bytes | str = b""
        self.tenancy = self._last_good = Tenancy(())
        if isinstance(tenants, Path):
            self._content = _read(tenants)
            tenants = self._parsed(tenants, self._content)
        self._adopt(tenants)

    def start(self) -> None:
        """Open each profile, try each scope, and fetch each issuer's keys."""
        for tenant in self.tenancy.tenants:
            client = self.tenancy.profiles[tenant.profile, tenant.store].start()
            try:
                if tenant.scope is not None:
                    client.scoped(tenant.scope.with_blank_claims)
            except InputError as error:
                raise InputError(f"tenant {tenant.name}: {error}" if self._file else str(error)) from None
        self.refresh_keys()

    async def now(self) -> Tenancy:
        if self._file is not None and _read(self._file) != self._content:
            async with self._reloading:
                # The first half of a file that is being saved could be valid, and lack a condition or a revocation.
                content = _read(self._file)
                while content != self._content:
                    await asyncio.sleep(SETTLE_SECONDS)
                    content, before = _read(self._file), content
                    if content == before:
                        self._reload(self._file, content)
        return self.tenancy

    def refresh_keys(self) -> None:
        for keys in self.tenancy.keys.values():
            keys.refresh()

    def close(self) -> None:
        for served in self._last_good.profiles.values():
            served.close()

    def _reload(self, file: Path, content: bytes | str) -> None:
        self.tenancy, self._content = Tenancy(()), content
        try:
            self._adopt(self._parsed(file, content))
            say(f"Reloaded {file}.")
        except InputError as error:
            log.warning(f"warning: every caller is refused until this is mended: {error}")

    def _parsed(self, file: Path, content: bytes | str) -> list[Tenant]:
        if isinstance(content, str):
            raise InputError(f"cannot read {file}: {content}")
        return parse_tenants(file, content, dict(self._last_good.keys))

    def _adopt(self, tenants: Sequence[Tenant]) -> None:
        """A profile that is no longer named closes when its last search ends."""
        if self._metrics_token is not None and any(t.token == self._metrics_token for t in tenants):
            raise InputError(f"{METRICS_TOKEN_VARIABLE} must differ from every token that can search")
        profiles = dict(self._last_good.profiles)
        for tenant in tenants:
            if (tenant.profile, tenant.store) not in profiles:
                served = ServedProfile(str(tenant.profile), partial(self._open, tenant), self._threads)
                profiles[tenant.profile, tenant.store] = served
        self.tenancy = self._last_good = Tenancy([(t, profiles[t.profile, t.store]) for t in tenants])


def _read(file: Path) -> bytes | str:
    """Its content, or why it has none."""
    try:
        return file.read_bytes()
    except OSError as error:
        return str(error.strerror)
