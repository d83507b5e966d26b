"""One port that answers OpenVLA's `POST /act` and openpi's websocket."""

import hmac
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.responses import JSONResponse, PlainTextResponse

from vla.serve._wire import MAX_MESSAGE_BYTES, WireError, dump_json, dump_msgpack, load_json, load_msgpack
from vla.serve.access import key_for, listen
from vla.serve.served import ServedPolicy
from vla_safety.errors import InputError

_MOST_CONNECTIONS = 32
_FAILED = 1011  # the close code that follows openpi's error frame


def serve(served: ServedPolicy, host: str, port: int, ready: Callable[[int], None]) -> None:
    """Runs until interrupted. `ready` is told the port once it accepts connections."""
    app = _make_app(served, key_for(host))
    listener = listen(host, port)
    config = uvicorn.Config(
        app,
        log_level="warning",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    ready(listener.getsockname()[1])
    uvicorn.Server(config).run([listener])


def _make_app(served: ServedPolicy, key: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)

    def admitted(connection: HTTPConnection) -> bool:
        """Only browsers send an Origin, and no web page has business here."""
        given = connection.headers.get("authorization", "")
        return "origin" not in connection.headers and (
            not key or hmac.compare_digest(given.encode(), key.encode())
        )

    @app.get("/healthz")
    def health() -> Response:
        return PlainTextResponse("OK\n")

    @app.post("/act")
    async def act(request: Request) -> Response:
        if not admitted(request):
            return JSONResponse(
                {"error": "send the server's key as 'Authorization: Api-Key KEY', and no Origin"}, 401
            )
        body = bytearray()
        async for part in request.stream():
            body += part
            if len(body) > MAX_MESSAGE_BYTES:
                return JSONResponse({"error": f"a message may have {MAX_MESSAGE_BYTES:,} bytes at most"}, 413)
        try:
            return await run_in_threadpool(_act, served, bytes(body))
        except (WireError, InputError) as error:
            return JSONResponse({"error": str(error)}, 400)

    @app.websocket("/")
    async def infer(websocket: WebSocket) -> None:
        if not admitted(websocket):
            await websocket.close()
            return
        await websocket.accept()
        with suppress(WebSocketDisconnect):
            await websocket.send_bytes(dump_msgpack(served.announcement))
            while (frame := await websocket.receive())["type"] == "websocket.receive":
                try:
                    await websocket.send_bytes(
                        await run_in_threadpool(_infer, served, frame.get("bytes") or b"")
                    )
                except (WireError, InputError) as error:
                    await websocket.send_text(str(error))
                    await websocket.close(_FAILED)
                    return

    return app


def _act(served: ServedPolicy, body: bytes) -> Response:
    """OpenVLA's client sends `image` and gets one bare action; OFT's sends `full_image` and gets a list."""
    message = load_json(body)
    if encoded := isinstance(message, dict) and isinstance(message.get("encoded"), str):
        message = load_json(message["encoded"])
    chunk = served.answer(message)
    reply = dump_json(list(chunk.actions) if "full_image" in message else chunk.actions[0])
    # Neither protocol has a place for these, and stock clients ignore headers.
    headers = {
        "X-Vla-Done": str(int(chunk.done)),
        "X-Vla-Refusal": quote(chunk.refusal or ""),
        "X-Vla-Model": str(served.announcement["fingerprint"]),
    }
    return Response(dump_json(reply.decode()) if encoded else reply, 200, headers, "application/json")


def _infer(served: ServedPolicy, frame: bytes) -> bytes:
    started = time.perf_counter()
    chunk = served.answer(load_msgpack(frame))
    timing = {"infer_ms": 1e3 * (time.perf_counter() - started)}
    actions = chunk.actions.astype(np.float32)
    return dump_msgpack(
        {"actions": actions, "server_timing": timing, "done": chunk.done, "refusal": chunk.refusal}
    )
