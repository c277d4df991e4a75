"""The application in this process: calls go straight to it, and no socket is opened."""

import httpx

from queryveil.server.access import Access
from queryveil.server.app import create_app
from queryveil.server.metrics import Metrics
from queryveil.server.served import Caller, Served


def app_for(client, access=None):
    callers = [Caller("default", client, Served("profile", client, 4))]
    return create_app(callers, access or Access(), Metrics(callers))


def calling(client, access=None):
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(app_for(client, access)), base_url="http://localhost"
    )
