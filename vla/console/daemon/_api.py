"""The daemon's routes. Each is a thin layer over one of the agent's calls, or the queue's."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vla.agent import Agent, ArmState, Plan, Sighting, Status
from vla.console._controls import Button
from vla.console._server import has_token, names_this_machine
from vla.console.daemon._events import Events, server_sent
from vla.console.daemon._journal import JournalError
from vla.console.daemon._messages import Body, Health, Problem, RequestRecord, Words
from vla.console.daemon._queue import MOST_QUEUED, Conflict, QueueFull, RequestQueue
from vla.console.daemon._reference import reference_page
from vla.console.daemon._supervisor import Session, Supervisor
from vla.drawing import encode_png
from vla.text import printable
from vla_safety.errors import InputError

URGENT = ("/stop", "/cancel", "/arm")  # they keep their order, and never wait behind other requests
LARGEST_BODY, LONGEST_WAIT = 16_384, 60  # bytes; seconds
_PATIENCE = 10.0  # seconds, for the arm to be armed or to come to a hold
_STATUSES: dict[type, int] = {QueueFull: 429, Conflict: 409, JournalError: 507}
_ABOUT = (
    "A robot arm behind a safety gate, which is not safety-rated. Send the token file's text as "
    "`Authorization: Bearer TOKEN`, and bodies as `application/json`. Units are metres, radians and seconds."
)

Value = TypeVar("Value")
Name = Annotated[str, Path(alias="id", pattern=r"^[A-Za-z0-9][\w.:-]{0,99}$", description="yours to choose")]
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="seconds to wait for the request's end")]


@dataclass(frozen=True)
class Progress(Status):
    """How far the running request has come, and which wait."""

    running: str | None = None  # its id, unless it came from the page
    queued: tuple[str, ...] = ()


def make_api(supervisor: Supervisor, queue: RequestQueue, events: Events, token: str) -> FastAPI:
    async def authorise(request: Request) -> None:
        if not has_token(request.headers, token):
            advice = "send the token file's text as 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    api = FastAPI(
        title="vla daemon",
        version=version("vla-controller"),
        description=_ABOUT,
        docs_url=None,  # it would load its scripts from elsewhere
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    api.add_middleware(_BodyLimit)
    for kind in (InputError, HTTPException, RequestValidationError):
        api.add_exception_handler(kind, _refuse)

    @api.get("/healthz", responses={503: {"model": Health}})
    async def health(request: Request, response: Response) -> Health:
        """Whether the arm and the cameras are there: 200 if so, and otherwise 503. It needs no token."""
        if not names_this_machine(request.headers):
            raise HTTPException(403, "ask for 127.0.0.1 or localhost")
        now = supervisor.health()
        response.status_code = 200 if now.ok else 503
        return now

    @api.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return reference_page(api.openapi())

    guards = [Depends(HTTPBearer(auto_error=False)), Depends(authorise)]  # the first is for the document
    router = APIRouter(dependencies=guards, responses={"4XX": {"model": Problem}})
    _add_requests(router, queue, events)
    _add_controls(router, supervisor, queue, events)
    _add_views(router, supervisor, queue, events)
    api.include_router(router)
    api.openapi()  # now, since making it would hold up a stop
    return api


def _add_requests(router: APIRouter, queue: RequestQueue, events: Events) -> None:
    async def after(name: str, wait: float) -> RequestRecord:
        await events.until(lambda: not queue.is_open(name), wait)
        if (record := await run_in_threadpool(queue.find, name)) is None:
            raise HTTPException(404, f"no request with the id {name} was taken")
        return record

    taking = (
        "Queue a request: 201. Sent again with the same id, it does not run again: 200. It is not taken "
        f"while the arm is not armed (409), or while {MOST_QUEUED} others wait (429)."
    )

    @router.put(
        "/requests/{id}", status_code=201, description=taking, responses={200: {"model": RequestRecord}}
    )
    async def start(name: Name, body: Body, response: Response, wait: Wait = 0) -> RequestRecord:
        record, is_new = await run_in_threadpool(queue.submit, name, body)
        response.status_code = 201 if is_new else 200
        return await after(name, wait) if wait else record

    @router.get("/requests/{id}")
    async def progress(name: Name, wait: Wait = 0) -> RequestRecord:
        """A request's steps so far, and in the end its outcome."""
        return await after(name, wait)

    @router.post("/requests/{id}/cancel")
    async def cancel_request(name: Name) -> RequestRecord:
        """Cancel one request. If it is running, the arm holds, and those that wait are cancelled too."""
        await run_in_threadpool(queue.cancel, name)
        return await after(name, _PATIENCE)

    @router.get("/requests")
    def latest_requests(count: Annotated[int, Query(ge=1, le=100)] = 20) -> list[RequestRecord]:
        """The latest requests, newest first."""
        return queue.journal.latest(count)


def _add_controls(router: APIRouter, supervisor: Supervisor, queue: RequestQueue, events: Events) -> None:
    @router.post("/stop")
    async def stop() -> Health:
        """The emergency stop. It latches until a person arms the arm, and empties the queue."""
        if session := supervisor.session:
            session.panel.press(None, Button.STOP)
        return supervisor.health()

    @router.post("/cancel")
    async def cancel() -> Health:
        """Cancel every request. The arm brakes and keeps its grip, and stays armed for the next."""
        queue.hold()
        await run_in_threadpool(queue.cancel_all)
        if running := queue.names()[0]:
            await events.until(lambda: not queue.is_open(running), _PATIENCE)
        return supervisor.health()

    @router.post("/arm")
    async def arm() -> Health:
        """Power the motors, and clear a stop. Only on the word of a person who can see the arm."""
        loop, armed = _session(supervisor).station.loop, Future[None]()

        def rearm() -> None:
            try:
                if armed.set_running_or_notify_cancel():
                    loop.rearm()
                    armed.set_result(None)
            except InputError as error:
                armed.set_exception(Conflict(str(error)))

        loop.order(rearm)
        try:
            await asyncio.wait_for(asyncio.wrap_future(armed), _PATIENCE)
        except asyncio.TimeoutError:
            raise HTTPException(503, "the arm did not answer; see /healthz") from None
        return supervisor.health()


def _add_views(router: APIRouter, supervisor: Supervisor, queue: RequestQueue, events: Events) -> None:
    turn = asyncio.Lock()

    async def looking(work: Callable[[Agent], Value]) -> Value:
        """One at a time, since a look may take seconds."""
        async with turn:
            return await run_in_threadpool(work, _session(supervisor).agent)

    @router.get("/status")
    async def status() -> Progress:
        """What is running, each step so far, what waits, and the last result."""
        running, queued = queue.names()
        return Progress(**vars(_session(supervisor).agent.status()), running=running, queued=tuple(queued))

    @router.get("/state")
    async def state() -> ArmState:
        """The tool's pose, the joints and the gripper, as measured."""
        return _session(supervisor).agent.state()

    @router.get("/look")
    async def look() -> list[Sighting]:
        """The things that the camera shows, and what each is in or on."""
        return await looking(Agent.look)

    @router.get("/look.png", response_class=Response, responses={200: {"content": {"image/png": {}}}})
    async def picture() -> Response:
        """The camera's picture, with those things marked."""
        png = await looking(lambda agent: encode_png(agent.picture(agent.look())))
        return Response(png, media_type="image/png")

    @router.post("/plan")
    async def plan(words: Words) -> Plan:
        """How a task would be done, or why it is refused. Nothing moves."""
        return await looking(lambda agent: agent.plan(words.text, words.points))

    @router.get("/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
    async def event_stream(last_event_id: Annotated[int | None, Header()] = None) -> Response:
        """Server-sent events: `health` now and at each change, `request` at each new state, and `step`."""
        after = events.newest if last_event_id is None else last_event_id

        async def stream() -> AsyncIterator[str]:
            yield server_sent("health", supervisor.health())
            async for text in events.stream(after):
                yield text

        return StreamingResponse(
            stream(), headers={"Cache-Control": "no-store"}, media_type="text/event-stream"
        )


def _session(supervisor: Supervisor) -> Session:
    if (session := supervisor.session) is None:
        raise HTTPException(503, f"the rig is not there: {'; '.join(supervisor.health().problems)}")
    return session


async def _refuse(_: Request, error: Exception) -> Response:
    """Every refusal is a `Problem`. None repeats what was sent, which may not even be JSON."""
    status, text, headers = _STATUSES.get(type(error), 422), str(error), None
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        first: dict[str, Any] = error.errors()[0]
        text = f"{'.'.join(map(str, first['loc']))}: {first['msg']}; send JSON as /docs describes"
    return JSONResponse(
        {"error": printable(text)}, status, {"Retry-After": "1"} if status == 429 else headers
    )


class _BodyLimit:
    """Middleware that refuses a body as soon as it has passed `LARGEST_BODY`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > LARGEST_BODY:
                raise HTTPException(413, f"a body may have {LARGEST_BODY:,} bytes at most")
            return message

        await self._app(scope, counted, send)
