"""What every request passes before the application sees it, and what no failure gets past."""

import asyncio
import traceback

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queryveil.core.progress import log
from queryveil.server.access import METRICS_TOKEN_VARIABLE, Access

MAX_BODY_BYTES = 256 * 1024  # the longest query allowed, even with every character escaped
BODY_SECONDS = 10

_OPEN_PATHS = ("/", "/docs", "/healthz", "/readyz", "/openapi.json")


class Gate:
    """ASGI middleware. It notes the caller as `scope["tenant"]`.

    No reply or log line made here repeats any part of the request.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._check(scope)
            body = await _read_body(receive)

            async def replay() -> Message:
                return {"type": "http.request", "body": body, "more_body": False}

            return await self._app(scope, replay, send)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        except Exception as error:
            # Where it happened, but not the message: another library may have put the query in it.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("a request failed with %s at:\n%s", type(error).__name__, frames)
            response = JSONResponse({"detail": "the server failed; its log says where"}, 500)
        return await response(scope, receive, send)

    def _check(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if not self._access.knows_host(headers.get("host", "")):
            raise HTTPException(400, "the Host header must be localhost or a loopback address")
        authorization = headers.get("authorization", "")
        scope["tenant"] = self._access.tenant(authorization)
        if scope["path"] == "/metrics":
            if not self._access.shows_metrics(authorization):
                raise _unauthorised(f"the server's {METRICS_TOKEN_VARIABLE}")
        elif scope["tenant"] is None and scope["path"] not in _OPEN_PATHS:
            raise _unauthorised("your token")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large()
        # A page on another site can post any other type here without the browser asking first.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            raise HTTPException(415, "send JSON, with 'Content-Type: application/json'")


async def _read_body(receive: Receive) -> bytes:
    """Counted as it arrives, because a chunked body declares no length."""
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > MAX_BODY_BYTES:
                    raise _too_large()
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        pass
    raise HTTPException(
        408, f"the body did not arrive within {BODY_SECONDS} seconds", {"Connection": "close"}
    )


def _unauthorised(token: str) -> HTTPException:
    return HTTPException(
        401, f"send {token} as 'Authorization: Bearer TOKEN'", {"WWW-Authenticate": "Bearer"}
    )


def _too_large() -> HTTPException:
    return HTTPException(413, f"the body is larger than {MAX_BODY_BYTES:,} bytes")
