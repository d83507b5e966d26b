"""The client's end of each protocol. A link sends one message and waits for its reply."""

import socket
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from vla.serve._wire import MAX_MESSAGE_BYTES, WireError, dump_json, dump_msgpack, load_json, load_msgpack
from vla.serve.endpoint import Endpoint


@dataclass(frozen=True)
class Reply:
    actions: object
    done: bool
    refusal: str


class HttpLink:
    """OpenVLA's `POST /act`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.weights = ""  # their digest, which only `vla serve` announces
        self._endpoint = replace(
            endpoint, url=endpoint.url.copy_with(path=endpoint.url.path.rstrip("/") or "/act")
        )

    def ask(self, message: dict[str, Any]) -> Reply:
        response, quote = self._endpoint.post(dump_json(message), MAX_MESSAGE_BYTES), self._endpoint.quote
        body, headers = response.body, response.headers
        if response.status != 200 or body.strip() == b'"error"':  # OpenVLA's server fails with status 200
            raise ConnectionError(
                f"the server answered {response.status} {quote(body.decode(errors='replace'))}"
            )
        self.weights = headers.get("X-Vla-Model", "")
        refusal = quote(unquote(headers.get("X-Vla-Refusal", "")))
        return Reply(load_json(body), headers.get("X-Vla-Done") == "1", refusal)


class WebsocketLink:
    """openpi's websocket. It reconnects after any failure, so a late reply is never taken for the next."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.weights = ""  # their digest, which only `vla serve` announces
        self._endpoint = endpoint
        self._connection: ClientConnection | None = None

    def ask(self, message: dict[str, Any]) -> Reply:
        connection, self._connection = self._connection, None
        timeout, quote = self._endpoint.timeout, self._endpoint.quote
        try:
            if connection is None:
                connection = self._connect()
                self.weights = _weights_in(connection.recv(timeout))
            connection.send(dump_msgpack(message))
            frame = connection.recv(timeout)
            if isinstance(frame, str):
                raise ConnectionError(f"the server answered {frame}")
        except (OSError, ValueError, WebSocketException) as error:
            if connection is not None:
                connection.close()
            raise ConnectionError(quote(str(error) or type(error).__name__)) from None
        self._connection, reply = connection, load_msgpack(frame)
        if not isinstance(reply, dict):
            raise WireError("the reply is not a map")
        return Reply(reply.get("actions"), reply.get("done") is True, quote(str(reply.get("refusal") or "")))

    def _connect(self) -> ClientConnection:
        """On a socket of our own: no proxy and no redirect, so the key goes nowhere else."""
        endpoint, url = self._endpoint, self._endpoint.url
        port = url.port or (443 if endpoint.encrypted else 80)
        link = socket.create_connection((url.host, port), endpoint.timeout)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        link.settimeout(None)
        return connect(
            str(url),
            sock=link,
            additional_headers=endpoint.headers,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            open_timeout=endpoint.timeout,
            close_timeout=0.2,
            ping_interval=None,  # openpi's server does not answer pings while it thinks
        ).__enter__()


def _weights_in(metadata: str | bytes) -> str:
    """Another program's metadata may hold anything."""
    with suppress(WireError):
        if isinstance(metadata, bytes) and isinstance(told := load_msgpack(metadata), dict):
            return str(told.get("fingerprint", ""))
    return ""
