"""`queryveil serve`."""

import math
import os
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from queryveil.cli.options import (
    LogOption,
    MaxAgeOption,
    OtherCollectionOption,
    StoreFromEnvironmentOption,
    parse_filter,
)
from queryveil.core.limits import (
    DEFAULT_CACHE_MEGABYTES,
    DEFAULT_CACHE_SECONDS,
    MAX_SYNC_SECONDS,
    check_range,
    parse_duration,
)
from queryveil.core.progress import disclose, say
from queryveil.errors import InputError, require
from queryveil.server.access import (
    JWT_SECRET_VARIABLE,
    METRICS_TOKEN_VARIABLE,
    TOKEN_VARIABLE,
    AccessRules,
    check_token,
    is_loopback,
)
from queryveil.stores.base import DEFAULT_TIMEOUT, STORE_VARIABLE

if TYPE_CHECKING:
    from queryveil.server.issuer import Issuer
    from queryveil.server.tenants import Tenant

# Not plain QUERYVEIL_: Kubernetes sets QUERYVEIL_PORT to a URL wherever a service is named queryveil.
VARIABLE_PREFIX = "QUERYVEIL_SERVE"
_MOST_THREADS = 1000
_KEYS_SECONDS = 1  # between two looks at whether an issuer's keys are due to be read again


def command(
    profile: Annotated[Path | None, typer.Option(help="The folder that fit wrote.")] = None,
    scope: Annotated[
        str | None,
        typer.Option(
            help='A JSON filter that holds for every search. {"$claim": "NAME"} is a claim of the JWT.'
        ),
    ] = None,
    tenants: Annotated[
        Path | None, typer.Option(help="A TOML file that binds tokens to profiles and scopes.")
    ] = None,
    jwt_issuer: Annotated[
        str | None, typer.Option(help="Callers need a JWT whose iss claim is this.")
    ] = None,
    jwt_audience: Annotated[str | None, typer.Option(help="What the JWT's aud claim must hold.")] = None,
    jwt_keys: Annotated[
        str | None,
        typer.Option(
            help=f"The issuer's public keys: a JWKS address, or a PEM or JWKS file. Or set ${JWT_SECRET_VARIABLE}."
        ),
    ] = None,
    host: Annotated[
        str,
        typer.Option(
            help=f"The address to listen on. Any but loopback needs ${TOKEN_VARIABLE}, --jwt-issuer or --tenants."
        ),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8765,
    store: StoreFromEnvironmentOption = None,
    collection: OtherCollectionOption = None,
    threads: Annotated[int, typer.Option(help="How many searches of one profile may run at once.")] = 16,
    cache_mb: Annotated[
        float, typer.Option(help="Megabytes of fetched rows to keep for each profile; 0 keeps none.")
    ] = DEFAULT_CACHE_MEGABYTES,
    cache_seconds: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to keep fetched rows.")
    ] = str(DEFAULT_CACHE_SECONDS),
    log: LogOption = None,
    sync_every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Run `queryveil sync` now, and then this often.")
    ] = None,
    max_age: MaxAgeOption = None,
    timeout: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How long to wait for the store.",
            show_default=f"{DEFAULT_TIMEOUT:g} seconds for a search; for a sync, as for fit",
        ),
    ] = None,
) -> None:
    """Answer POST /search over HTTP, for one --profile or for several --tenants.

    Every option can come from the environment: --cache-mb from QUERYVEIL_SERVE_CACHE_MB, and so on.
    """
    check_range("--threads", threads, 1, _MOST_THREADS)
    for module in ("fastapi", "uvicorn", "httptools", "prometheus_client", "jwt"):
        require(module, "serve", "queryveil serve")
    from queryveil.client import Client
    from queryveil.pipeline.scheduler import Scheduler, SyncJob, interval
    from queryveil.server.app import create_app
    from queryveil.server.callers import Callers
    from queryveil.server.metrics import Metrics
    from queryveil.server.running import run, share_one_heap

    share_one_heap()
    every = None if sync_every is None else interval("--sync-every", sync_every)
    sync_timeout = None if timeout is None else parse_duration("--timeout", timeout)
    search_timeout = DEFAULT_TIMEOUT if sync_timeout is None else sync_timeout
    keep_seconds = parse_duration("--cache-seconds", cache_seconds)
    if scope is None and f"{VARIABLE_PREFIX}_SCOPE" in os.environ:  # the parser takes "" for "not given"
        raise InputError(f"{VARIABLE_PREFIX}_SCOPE is empty, so it would show every row: unset it to do that")
    tenants_or_file: Path | list[Tenant]
    if tenants is None:
        tenants_or_file = [
            only := _tenant(profile, scope, store, _issuer(jwt_issuer, jwt_audience, jwt_keys))
        ]
        needs_token = only.token is not None or only.issuer is not None
    elif any(
        each is not None for each in (profile, scope, store, collection, jwt_issuer, jwt_audience, jwt_keys)
    ):
        raise InputError(
            "--tenants gives each tenant a profile, a scope, a store and its tokens, so leave out --profile, "
            f"--scope, --collection, --store, {STORE_VARIABLE} and the --jwt options"
        )
    else:
        tenants_or_file, needs_token = tenants, True
    access = AccessRules(host, needs_token, _token(METRICS_TOKEN_VARIABLE))

    def open_client(tenant: "Tenant") -> Client:
        if every is not None:
            SyncJob(tenant.profile, tenant.store, collection, sync_timeout).prepare(every)
        return Client.open(
            tenant.profile,
            store=tenant.store,
            collection=collection,
            timeout=search_timeout,
            cache_mb=cache_mb,
            cache_seconds=keep_seconds,
            log=log,
            max_age=max_age,
        )

    def sync_all(stop: threading.Event) -> None:
        for folder, url in callers.tenancy.profiles:
            ok = SyncJob(folder, url, collection, sync_timeout).run_apart(stop)
            if stop.is_set():
                return
            metrics.count_sync(str(folder), ok)

    with ExitStack() as stack:
        callers = stack.enter_context(
            closing(Callers(tenants_or_file, open_client, threads, access.metrics_token))
        )
        callers.start()
        listener, metrics = stack.enter_context(access.listen(port)), Metrics(callers)
        app = create_app(callers, access, metrics)
        stack.callback(Scheduler(_KEYS_SECONDS, lambda _: callers.refresh_keys()).start().close)
        if every is not None:
            stack.callback(Scheduler(every, sync_all).start().close)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        if not is_loopback(host):
            disclose("warning: queries and tokens reach this address unencrypted; put TLS in front.")
        say(f"Listening on {url} (POST /search; the API is described at {url}/docs)")
        run(app, listener, grace_seconds=math.ceil(min(max(30, 3 * search_timeout), MAX_SYNC_SECONDS)))


def _tenant(profile: Path | None, scope: str | None, store: str | None, issuer: "Issuer | None") -> "Tenant":
    from queryveil.server.claims import ScopeTemplate
    from queryveil.server.tenants import Tenant

    if profile is None:
        raise InputError("give --profile, or --tenants")
    if (token := _token(TOKEN_VARIABLE)) is not None and issuer is not None:
        raise InputError(f"callers show either {TOKEN_VARIABLE} or a JWT: for both, use --tenants")
    within = None if scope is None else ScopeTemplate.parse(parse_filter("--scope", scope))
    return Tenant("default", profile, token, within, store, issuer)


def _issuer(name: str | None, audience: str | None, keys: str | None) -> "Issuer | None":
    """Any one setting asks for JWTs, even an empty variable: half a set-up must not let everyone in."""
    from queryveil.server.issuer import Issuer
    from queryveil.server.jwks import KeySet

    secret = os.environ.get(JWT_SECRET_VARIABLE)
    in_environment = any(variable.startswith(f"{VARIABLE_PREFIX}_JWT_") for variable in os.environ)
    if (name, audience, keys, secret) == (None,) * 4 and not in_environment:
        return None
    if not (name and audience) or bool(keys) == bool(secret):
        raise InputError(
            f"checking a JWT needs --jwt-issuer, --jwt-audience, and either --jwt-keys or {JWT_SECRET_VARIABLE}"
        )
    return Issuer(
        name,
        audience,
        KeySet.at(keys, Path()) if keys else KeySet.of_secret(JWT_SECRET_VARIABLE, secret or ""),
    )


def _token(variable: str) -> str | None:
    if (token := os.environ.get(variable)) is not None:
        check_token(variable, token)
    return token
