"""The HTTP application: parse a request, call the client, write the reply."""

import socket
from importlib.metadata import version
from typing import Any, Literal

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from queryveil.client import Client
from queryveil.core.limits import MAX_QUERY_CHARACTERS
from queryveil.core.progress import log
from queryveil.core.results import results_json
from queryveil.errors import InputError, QueryveilError, StoreError
from queryveil.server.access import Access
from queryveil.server.gate import BODY_SECONDS, MAX_BODY_BYTES, Gate
from queryveil.server.page import docs_page
from queryveil.types import Hit


class Search(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    query: str = Field(description=f"What to search for, up to {MAX_QUERY_CHARACTERS:,} characters.")
    k: int = Field(10, description="How many hits, from 1 to the profile's fetch.")
    rank: Literal["vector", "hybrid", "cross-encoder"] = Field(
        "hybrid", description="How the fetched rows are ordered."
    )
    where: dict[str, Any] | None = Field(
        None, description="Metadata values that a hit must have. Applied here, so fewer than k may pass."
    )
    secrets: list[str] | None = Field(
        None, description="Texts in the query, such as a name, that must have no effect on what is sent."
    )


class Results(BaseModel):
    query: str = Field(description="The query, as it was given.")
    hits: list[Hit] = Field(description="Best first.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Problem(BaseModel):
    detail: str = Field(description="One line that names the cause. It never holds the query.")


_PROBLEMS = {
    400: "The Host header is not this machine's, or the body is not UTF-8.",
    401: "The server has a token, and the request lacks it.",
    408: f"The body did not arrive within {BODY_SECONDS} seconds.",
    413: f"The body is larger than {MAX_BODY_BYTES:,} bytes.",
    415: "The body is not declared as application/json.",
    422: "A field is missing, unknown, or past its limit. Nothing was sent to the store.",
    503: "The store cannot be reached, or refused the search. Try again.",
}


def create_app(client: Client, access: Access) -> FastAPI:
    # FastAPI's own documentation pages load scripts from a CDN, which could read what is typed into them.
    app = FastAPI(
        title="queryveil",
        version=version("queryveil"),
        description="Searches a vector store without showing it the query.",
        docs_url=None,
        redoc_url=None,
        # By default FastAPI hands request bodies and URLs to whatever OpenTelemetry set-up the host has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Gate, access=access)

    @app.post(
        "/search",
        response_model=Results,
        response_description="The hits.",
        responses={code: {"model": Problem, "description": text} for code, text in _PROBLEMS.items()},
        # This only declares the token in the schema: the gate checks it, before the body is read.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if access.token else [],
    )
    def search(request: Search) -> Response:
        """Search the store. Only the guard's output leaves this machine."""
        hits = client.search(
            request.query, request.k, rank=request.rank, where=request.where, secrets=request.secrets
        )
        body = results_json(request.query, hits)
        return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})

    @app.get("/healthz", response_description="The server is up.")
    async def healthz() -> Health:
        """Whether the server is up. The store is not contacted."""
        return Health()

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return docs_page(app.openapi(), needs_token=access.token is not None)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(QueryveilError)(_failed)
    return app


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, then finish the searches in hand."""
    config = uvicorn.Config(
        app,
        access_log=False,  # a caller may put a query in a URL by mistake
        log_level="warning",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=30,
    )
    uvicorn.Server(config).run([listener])


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own reply repeats the input, and callers log error replies."""
    first = error.errors()[0]
    field = first["loc"][1] if len(first["loc"]) > 1 else None
    if first["type"] == "json_invalid":
        detail = "the body is not valid JSON"
    elif field in Search.model_fields:
        detail = f"{field}: {first['msg']}"
    else:
        detail = f"the body must be a JSON object whose only fields are {', '.join(Search.model_fields)}"
    return JSONResponse({"detail": detail}, 422)


async def _failed(_: Request, error: QueryveilError) -> Response:
    if isinstance(error, InputError):
        return JSONResponse({"detail": str(error)}, 422)
    log.error("a search failed: %s", error)
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, StoreError) else 500)
