"""A panel at a simulated arm, and `vla teleop` in a process of its own."""

import json
import re
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from websockets.sync.client import connect

from tests.support import VLA
from vla.console._controls import Button
from vla.console.panel import Panel
from vla.runtime.inference import InlineInference
from vla.runtime.loop import ControlLoop

STILL, UP, DOWN, LEFT = np.zeros(6), np.eye(6)[2], -np.eye(6)[2], np.eye(6)[1]


class Seat:
    """One person at a `Table`, on its simulated clock."""

    def __init__(self, table, decide=None, cameras=None, leader=None, latency=0.0, preview=False):
        inference = decide and InlineInference(SimpleNamespace(decide=decide), table.rig, lambda: latency)
        self.table = table
        self.loop = ControlLoop(table.arm, cameras or {"front": table.camera}, inference)
        if preview:
            self.loop.preview()
        self.panel = Panel(self.loop, leader)
        self.panel.sit(self)
        self.panel.instruct(self, "put the red block in the blue bowl")
        self.wait(0.01)

    @property
    def control(self):
        return self.loop.handoff.control.value

    @property
    def reason(self):
        return self.loop.handoff.reason

    def wait(self, seconds, axes=STILL):
        """With `axes` None, nothing is heard from the person."""
        for _ in range(round(seconds / 0.01)):
            if axes is not None:
                self.panel.steer(self, axes)
            self.loop.tick()
        return self

    def press(self, button, seconds=0.01):
        self.panel.press(self, Button(button))
        return self.wait(seconds)


@contextmanager
def teleop(*arguments, **options):
    """Yields the process and the console's address. Afterwards Ctrl+C must end it cleanly."""
    command = [*VLA, "teleop", "--port", "0", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
                assert process.wait(20) == 0
        finally:
            process.kill()


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@contextmanager
def visit(url, host=None, origin=None, token=None):
    port, own_token = re.fullmatch(r"http://127.0.0.1:(\d+)/#(.+)", url).groups()
    host = host or f"127.0.0.1:{port}"
    line = socket.create_connection(("127.0.0.1", int(port)))
    with connect(
        f"ws://{host}/session", sock=line, origin=f"http://{host}" if origin is None else origin or None
    ) as link:
        link.send(own_token if token is None else token)
        assert "hello" in json.loads(link.recv(10))
        yield link


def converse(link, done, **message):
    """Answers each status with `message`, until one is `done`."""

    def answer():
        status = json.loads(link.recv(10))
        link.send(json.dumps({"seen": status["time"]} | message))
        return done(status) and status

    return until(answer)
