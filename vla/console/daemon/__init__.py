"""The console's server as a long-lived service, with the agent's calls over HTTP. See docs/daemon.md."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from vla.agent.connection import Controller
from vla.console._server import Console, new_token
from vla.console.daemon._api import URGENT, make_api
from vla.console.daemon._events import Events
from vla.console.daemon._journal import RequestJournal
from vla.console.daemon._queue import RequestQueue
from vla.console.daemon._supervisor import Supervisor
from vla.station import Options
from vla_drivers.protocols import Setup

_SHORTEST_TOKEN = 16
_LOG = logging.getLogger(__name__)


def run_daemon(
    controller: Controller,
    setup: Setup,
    options: Options,
    listener: socket.socket,
    folder: Path,
    ready: Callable[[str, Path], None],
) -> None:
    """Serves until Ctrl+C or SIGTERM. `ready` is told the address, and the token's file in `folder`."""
    ending, events, token = threading.Event(), Events(), _token_in(token_file := folder / "token")
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: ending.set()))
        queue = RequestQueue(stack.enter_context(closing(RequestJournal(folder / "requests.sqlite"))), events)
        supervisor = Supervisor(controller, setup, options, queue, events)
        api = make_api(supervisor, queue, events, token)
        console = stack.enter_context(closing(Console(listener, token, api, URGENT)))
        stack.callback(events.close)

        def serve() -> None:
            console.open()
            ready(console.address, token_file)

        supervisor.run(console, ending, serve)


def _token_in(file: Path) -> str:
    """It outlasts a restart, so that clients do. One that others could have read does not."""
    if file.exists():
        token = file.read_bytes().decode("ascii", "replace").strip()
        is_sound = len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()
        if is_sound and (os.name == "nt" or not file.stat().st_mode & 0o077):
            return token
        _LOG.warning("%s was damaged, or open to other users, so it has a new token", file)
        file.unlink()
    file.touch(mode=0o600, exist_ok=False)
    file.write_text(token := new_token())
    return token
