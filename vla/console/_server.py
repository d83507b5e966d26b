"""Serves the page, and one websocket for each person who has it open."""

import asyncio
import hmac
import json
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Response, WebSocket, WebSocketDisconnect
from pydantic import Field, ValidationError

from vla.console._controls import AXES, GENTLE, KEYS, Button
from vla.console._status import Status
from vla.console.panel import Panel
from vla.serve.access import is_loopback
from vla_configs import Config

MOST_VISITORS, MOST_BYTES, MOST_MESSAGES = 8, 4096, 200  # the last is for each second
LATE = 0.5  # seconds; an order given on an older picture than that moves nothing
_PERIOD, _IN_FLIGHT, _GREETING = 0.05, 3, 5.0
_REFUSED, _BAD_MESSAGE = 4401, 4400  # close codes
_ALWAYS = (Button.STOP, Button.HOLD, Button.AWAY, Button.RECORD, Button.SUCCESS, Button.KEEP, Button.NO)
_FILES = {"": "text/html", "console.js": "text/javascript", "console.css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Message(Config):
    seen: float  # the `time` of the newest status that the page has shown
    axes: list[Annotated[float, Field(ge=-1, le=1)]] | None = Field(default=None, min_length=6, max_length=6)
    press: Button | None = None
    instruction: str | None = None
    seat: Literal["take", "leave"] | None = None


class Console:
    """Runs on a thread of its own. A visitor needs the token, and must come from the page itself."""

    def __init__(self, panel: Panel, status: Status, listener: socket.socket) -> None:
        self._panel, self._status, self._token = panel, status, secrets.token_urlsafe(24)
        # After "#", the token reaches no log and no other site.
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/#{self._token}"
        self._visitors = 0
        app = FastAPI(openapi_url=None)
        app.add_api_route("/{name:path}", _file)
        app.add_api_websocket_route("/session", self._visit)
        config = uvicorn.Config(
            app,
            log_level="error",
            ws_max_size=MOST_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=1,
        )
        config.load()  # its imports would hold up a running arm
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="console", daemon=True
        )

    def open(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(3.0)

    async def _visit(self, websocket: WebSocket) -> None:
        if not _is_own_page(websocket):
            return await websocket.close()
        await websocket.accept()
        with suppress(WebSocketDisconnect, asyncio.TimeoutError):
            given = (await asyncio.wait_for(websocket.receive(), _GREETING)).get("text") or ""
            if not hmac.compare_digest(given.encode(), self._token.encode()):
                return await websocket.close(
                    _REFUSED, "Open the address that vla teleop printed, with its token."
                )
            if self._visitors >= MOST_VISITORS:
                return await websocket.close(_REFUSED, f"{MOST_VISITORS} pages are open already; close one.")
            self._visitors += 1
            try:
                await _Visit(websocket, self._panel, self._status).run()
            finally:
                self._visitors -= 1


class _Visit:
    def __init__(self, websocket: WebSocket, panel: Panel, status: Status) -> None:
        self._websocket, self._panel, self._status = websocket, panel, status
        self._unanswered: list[float] = []  # the times of statuses; a slow link gets fewer, not older ones
        self._link: float | None = None

    async def run(self) -> None:
        panel, rig = self._panel, self._panel.loop.arm.rig
        hello = {
            "robot": rig.robot_name,
            "kind": "real arm" if panel.new_scene is None else "simulated",
            "policy": panel.loop.inference is not None or panel.jobs is not None,
            "cameras": {name: [c.width, c.height] for name, c in rig.config.cameras.items()},
            "axes": AXES,
            "keys": KEYS,
            "gentle": GENTLE,
        }
        await self._websocket.send_text(json.dumps({"hello": hello}))
        showing = asyncio.create_task(self._show())
        try:
            await self._listen()
        finally:
            panel.leave(self)
            showing.cancel()

    async def _show(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                if len(self._unanswered) < _IN_FLIGHT:
                    status, seat = self._status.brief(), self._panel.seat
                    self._unanswered.append(status["time"])
                    status["seat"] = "yours" if seat is self else "taken" if seat else "free"
                    status |= {"cameras": self._status.cameras(), "link_ms": self._link and 1e3 * self._link}
                    await self._websocket.send_text(json.dumps(status))
                await asyncio.sleep(_PERIOD)

    async def _listen(self) -> None:
        second, count = 0, 0
        while (frame := await self._websocket.receive())["type"] == "websocket.receive":
            second, count = (now := int(time.monotonic())), count + 1 if now == second else 1
            if count > MOST_MESSAGES:
                return await self._websocket.close(_BAD_MESSAGE, f"Over {MOST_MESSAGES} messages a second.")
            try:
                self._heed(Message.model_validate_json(frame.get("text") or ""))
            except ValidationError:
                return await self._websocket.close(_BAD_MESSAGE, "A message was malformed; reload the page.")

    def _heed(self, message: Message) -> None:
        panel, age = self._panel, self._panel.loop.arm.clock.now() - message.seen
        if message.seen in self._unanswered:
            self._link = age
        self._unanswered = [when for when in self._unanswered if when > message.seen]
        fresh = 0 <= age < LATE
        if message.seat:
            panel.sit(self) if message.seat == "take" else panel.leave(self)
        if message.axes and fresh:
            panel.steer(self, message.axes)
        if message.instruction is not None:
            panel.instruct(self, message.instruction)
        if message.press and (fresh or message.press in _ALWAYS):
            panel.press(self, message.press)
        elif message.press:
            panel.refuse(
                self, f"that was pressed on a picture {age:.1f} s old, so nothing moved; press it again"
            )


def _file(name: str) -> Response:
    if name not in _FILES:
        return Response(status_code=404)
    content = (Path(__file__).with_name("page") / (name or "console.html")).read_bytes()
    return Response(content, headers=_HEADERS, media_type=_FILES[name])


def _is_own_page(websocket: WebSocket) -> bool:
    """Any port will do, for a tunnel. Any other name may be a stranger's, pointed at this machine."""
    host = websocket.headers.get("host", "")
    try:
        return websocket.headers.get("origin") == f"http://{host}" and is_loopback(
            urlsplit(f"//{host}").hostname or ""
        )
    except ValueError:
        return False
