"""Serves the page, and one websocket for each person who has it open."""

import asyncio
import hmac
import secrets
import socket
import threading
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from starlette.datastructures import Headers
from starlette.types import Scope

from vla.console._page import page_file
from vla.console._status import PanelStatus
from vla.console._visit import Visit
from vla.console.panel import Panel
from vla.serve.access import is_loopback
from vla.serve.hosting import Lane, Room, make_server

MOST_VISITORS, MOST_BYTES, MOST_CONNECTIONS = 8, 4096, 256
MOST_REQUESTS, MOST_STRANGERS_REQUESTS = 200, 100  # each second; more would make the arm's ticks late
_MOST_UNGREETED, _GREETING = 128, 5.0  # websockets that have yet to give the token; seconds
_REFUSED = 4401  # a close code


def new_token() -> str:
    return secrets.token_urlsafe(24)


def has_token(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())


def names_this_machine(headers: Headers) -> bool:
    """Any port will do, for a tunnel. Any other name may be a stranger's, pointed at this machine."""
    try:
        return is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname or "")
    except ValueError:
        return False


class Console:
    """The web server, on a thread of its own. A visitor needs the token, and must come from the page itself.

    It also serves the routes that `api` has. With the token, those on the `urgent` paths never wait.
    """

    def __init__(
        self, listener: socket.socket, token: str, api: FastAPI | None = None, urgent: Collection[str] = ()
    ) -> None:
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._token = token
        self._urgent = urgent
        self.url = f"{self.address}/#{token}"  # after "#", the token reaches no log and no other site
        self._shown: tuple[Panel, PanelStatus] | None = None
        self._ungreeted, self._visitors = Room(_MOST_UNGREETED), Room(MOST_VISITORS)
        self._lanes = {True: Lane(MOST_REQUESTS), False: Lane(MOST_STRANGERS_REQUESTS)}
        self._events: asyncio.AbstractEventLoop | None = None
        app = api or FastAPI(openapi_url=None)
        app.add_api_route("/{name:path}", page_file, include_in_schema=False)
        app.add_api_websocket_route("/session", self._visit)
        self._server = make_server(app, MOST_CONNECTIONS, MOST_BYTES, self._lane_of)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="console", daemon=True
        )

    def open(self) -> None:
        self._thread.start()

    def show(self, panel: Panel, status: PanelStatus) -> None:
        self._shown = panel, status

    def hide(self) -> None:
        """Ends every visit. Pages keep trying, and come back with the next `show`."""
        self._shown = None
        if self._events:
            self._events.call_soon_threadsafe(self._visitors.clear)

    def close(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(3.0)

    def _lane_of(self, scope: Scope) -> Lane | None:
        known = has_token(Headers(scope=scope), self._token)
        return None if known and scope["path"] in self._urgent else self._lanes[known]

    async def _visit(self, websocket: WebSocket) -> None:
        headers, self._events = websocket.headers, asyncio.get_running_loop()
        if not (names_this_machine(headers) and headers.get("origin") == f"http://{headers['host']}"):
            return await websocket.close()
        await websocket.accept()
        with suppress(WebSocketDisconnect, asyncio.TimeoutError):
            given = ""
            with self._ungreeted.place():
                given = (await asyncio.wait_for(websocket.receive(), _GREETING)).get("text") or ""
            if not hmac.compare_digest(given.encode(), self._token.encode()):
                return await websocket.close(_REFUSED, "Open the console's whole address, with its token.")
            if shown := self._shown:
                visit = Visit(websocket, *shown)
                with self._visitors.place(lambda: shown[0].seat is visit) as place:
                    await visit.run()
                if place.cancel_called and self._shown is shown:
                    reason = f"{MOST_VISITORS} newer pages are open; close one, and reload this."
                    await asyncio.wait_for(websocket.close(_REFUSED, reason), _GREETING)
