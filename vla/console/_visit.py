"""One person's websocket: statuses and pictures go out, and their orders and questions come in."""

import asyncio
import json
import math
import struct
import time
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from vla.console._answers import answer
from vla.console._controls import Button
from vla.console._greeting import LATE, greeting
from vla.console._messages import Message, Question
from vla.console._pictures import FULL, SMALL
from vla.console._status import PanelStatus
from vla.console.panel import Panel
from vla_safety.errors import InputError

MOST_MESSAGES = 200  # each second
_MOST_QUESTIONS = 6  # that wait for an answer
_PERIOD, _IN_FLIGHT = 1 / 25, 3
_LOOK_PERIOD = 0.25  # seconds
_SLOW_LINK, _SMALL_FOR = 0.25, 10.0  # seconds: after such a round trip, pictures are small for so long
_BAD_MESSAGE = 4400  # a close code
# These move nothing, so they count whatever the page shows.
_ALWAYS = {Button(name) for name in ("stop", "hold", "away", "record", "success", "keep", "discard", "no")}


class Visit:
    """One open page, from its greeting until it closes."""

    def __init__(self, websocket: WebSocket, panel: Panel, status: PanelStatus) -> None:
        self._websocket, self._panel, self._status = websocket, panel, status
        self._unanswered: list[float] = []  # the times of statuses; a slow link gets fewer, not older ones
        self._link: float | None = None
        self._sighted_at = math.inf  # when the page last showed fresh pictures
        self._wants_pictures, self._small_until = False, -math.inf
        self._sent: dict[str, float] = {}  # when each camera's last picture was taken
        self._answering: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        await self._websocket.send_text(json.dumps({"hello": greeting(self._panel)}))
        work = [asyncio.create_task(self._show()), asyncio.create_task(self._look())]
        self._status.visitors += 1
        try:
            await self._listen()
        finally:
            self._status.visitors -= 1
            self._panel.leave(self)
            for task in (*work, *self._answering):
                task.cancel()

    async def _show(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                due = time.monotonic() + _PERIOD
                if len(self._unanswered) < _IN_FLIGHT:
                    await self._send_pictures()
                    await self._send_status()
                await asyncio.sleep(max(due - time.monotonic(), _PERIOD / 4))

    async def _send_pictures(self) -> None:
        """Each is its camera's number, the time at which it was taken, and a JPEG."""
        if not self._wants_pictures:
            return
        widest = SMALL if time.monotonic() < self._small_until else FULL
        pictures = await asyncio.to_thread(self._status.pictures.newest, widest)
        for number, name in enumerate(self._panel.loop.arm.rig.config.cameras):
            if (picture := pictures.get(name)) and picture.time != self._sent.get(name):
                self._sent[name] = picture.time
                await self._websocket.send_bytes(struct.pack(">Bd", number, picture.time) + picture.jpeg)

    async def _send_status(self) -> None:
        status: dict[str, Any] = self._status.brief() | {
            "marks": self._status.marks(),
            "sight": self._status.sight(),
            "seat": self._seat(),
            "visitors": self._status.visitors,
            "link_ms": self._link and 1e3 * self._link,
        }
        self._unanswered.append(status["time"])
        await self._websocket.send_text(json.dumps(status))

    def _seat(self) -> str:
        if (seat := self._panel.seat) is self or seat is None:
            return "yours" if seat else "free"
        return "away" if self._panel.is_away else "taken" if isinstance(seat, Visit) else "terminal"

    async def _look(self) -> None:
        while True:
            if self._wants_pictures and len(self._unanswered) < _IN_FLIGHT:  # somebody sees the boxes
                await asyncio.to_thread(self._panel.look)
            await asyncio.sleep(_LOOK_PERIOD)

    async def _listen(self) -> None:
        second, count = 0, 0
        while (frame := await self._websocket.receive())["type"] == "websocket.receive":
            second, count = (now := int(time.monotonic())), count + 1 if now == second else 1
            if count > MOST_MESSAGES:
                return await self._websocket.close(_BAD_MESSAGE, f"Over {MOST_MESSAGES} messages a second.")
            try:
                message = Message.model_validate_json(frame.get("text") or "")
            except ValidationError:
                return await self._websocket.close(_BAD_MESSAGE, "A message was malformed; reload the page.")
            self._heed(message)
            if message.ask and len(self._answering) >= _MOST_QUESTIONS:
                await self._reply(message.ask, error="the console is busy; try again")
            elif message.ask:
                self._answering.add(task := asyncio.create_task(self._answer(message.ask)))
                task.add_done_callback(self._answering.discard)

    def _heed(self, message: Message) -> None:
        panel, now = self._panel, self._panel.loop.arm.clock.now()
        self._acknowledge(message.seen, now)
        self._wants_pictures |= message.pictured is not None
        age = now - (message.seen if message.pictured is None else min(message.seen, message.pictured))
        fresh = 0 <= age < LATE
        if message.seat:
            panel.sit(self) if message.seat == "take" else panel.leave(self)
        if message.axes and fresh:
            self._sighted_at = now
            panel.steer(self, message.axes)
        elif message.axes and now - message.seen < LATE < now - self._sighted_at:
            panel.lose(self, "the pictures stopped arriving")
        if message.press and (fresh or message.press in _ALWAYS):
            panel.press(self, message.press, message.instruction, message.points)
        elif message.press:
            panel.refuse(self, "that was pressed on an old picture, so nothing moved; press it again")
        elif message.instruction is not None:
            panel.instruct(self, message.instruction)

    def _acknowledge(self, seen: float, now: float) -> None:
        if seen in self._unanswered:
            self._link = now - seen
            if self._link > _SLOW_LINK:
                self._small_until = time.monotonic() + _SMALL_FOR
        self._unanswered = [when for when in self._unanswered if when > seen]

    async def _answer(self, question: Question) -> None:
        try:
            value = await asyncio.to_thread(answer, self._panel, self, question)
        except InputError as error:
            await self._reply(question, error=str(error))
        except Exception as error:  # whatever it is, the page waits for an answer, and the arm is unaffected
            await self._reply(question, error=f"that failed: {getattr(error, 'strerror', None) or error}")
        else:
            await self._reply(question, value=value)

    async def _reply(self, question: Question, **content: object) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.send_text(json.dumps({"reply": question.id, **content}))
