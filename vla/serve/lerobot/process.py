"""A checkpoint at work. Torch stays out of the process that drives the arm, and may be another Python's."""

import io
import os
import shutil
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Mapping
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from vla.runtime.preprocess import fit_image, instruction_words
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla.serve._links import Reply
from vla.serve._wire import WireError
from vla.serve.lerobot.checkpoint import IMAGES, STATE, LeRobotCheckpoint
from vla.text import one_line
from vla_safety.errors import InputError

PYTHON_VARIABLE = "LEROBOT_PYTHON"
_PATIENCE = 600.0  # seconds, when serving


class LeRobotProcess:
    """A `Link` to LeRobot, which starts at the first question. Messages are in the checkpoint's own units."""

    advice = f"check that LeRobot itself can run it, and that {PYTHON_VARIABLE} names that Python"

    def __init__(self, checkpoint: LeRobotCheckpoint, device: str) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"LeRobot runs on torch, which has no {device}; use --device auto, cpu or cuda")
        self.announced: Mapping[str, object] = {"fingerprint": checkpoint.digest()}
        self._checkpoint, self._owed = checkpoint, False
        self._command = [
            _python(),
            str(Path(__file__).with_name("_worker.py")),
            str(checkpoint.folder),
            device,
        ]
        self._link: Connection[Any, Any] | None = None

    def ask(self, message: dict[str, Any], timeout: float) -> Reply:
        deadline, link = time.monotonic() + timeout, self._link or self._start()
        if self._owed:  # its greeting, or an answer that came too late
            self._receive(link, deadline)
        np.savez(file := io.BytesIO(), **{key: self._fitted(key, value) for key, value in message.items()})
        link.send_bytes(file.getvalue())
        self._owed = True
        return Reply(self._receive(link, deadline))

    def _start(self) -> "Connection[Any, Any]":
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [*self._command, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl+C is for the arm
            )
        weakref.finalize(self, _end, process)
        self._link, self._owed = Connection(ours.detach()), True
        return self._link

    def _receive(self, link: "Connection[Any, Any]", deadline: float) -> np.ndarray:
        if not link.poll(max(deadline - time.monotonic(), 0)):
            raise TimeoutError("timed out")
        try:
            reply, self._owed = np.load(io.BytesIO(link.recv_bytes()), allow_pickle=False), False
        except EOFError:
            raise ConnectionError("LeRobot's process has ended") from None
        if "error" in reply:
            raise ConnectionError(f"LeRobot says {one_line(' '.join(str(reply['error']).split())[:400])}")
        return np.asarray(reply["actions"])

    def _fitted(self, key: str, value: Any) -> Any:
        """Frames at the size of training, unless the policy pads them itself."""
        size = self._checkpoint.cameras.get(key.removeprefix(IMAGES))
        if size is None or self._checkpoint.pads:
            return value
        frames = [fit_image(frame, *size) for frame in value.reshape(-1, *value.shape[-3:])]
        return np.reshape(frames, (*value.shape[:-3], *size, 3))


class LeRobotPolicy:
    """A checkpoint as `vla serve` offers it: state and actions stay in its own units.

    A server keeps nothing between messages, so a policy that takes several observations gets the same one.
    """

    def __init__(self, checkpoint: LeRobotCheckpoint, device: str) -> None:
        self._checkpoint, self._process = checkpoint, LeRobotProcess(checkpoint, device)
        self.fingerprint = self._process.announced["fingerprint"]

    def prepare(self, instruction: str) -> None:
        instruction_words(instruction)
        images = dict.fromkeys(self._checkpoint.cameras, np.zeros((64, 64, 3), np.uint8))
        try:
            self._actions(instruction, np.zeros(self._checkpoint.state_size), images)
        except WireError as error:
            raise InputError(f"cannot use {self._checkpoint.name}: {error}; {self._process.advice}") from None

    def decide(self, observation: Observation) -> ActionChunk:
        state = np.append(observation.state.joints, observation.state.gripper)
        actions = self._actions(observation.instruction, state, observation.images)
        # The period is not sent: the client's file gives it.
        return ActionChunk(observation.time, observation.commanded, actions, ActionSpace.JOINT_POSITIONS, 1.0)

    def _actions(self, task: str, state: np.ndarray, images: Mapping[str, np.ndarray]) -> np.ndarray:
        arrays = {STATE: state} | {IMAGES + name: image for name, image in images.items()}
        if (history := self._checkpoint.history) > 1:
            arrays = {key: np.stack([value] * history) for key, value in arrays.items()}
        try:
            actions = self._process.ask(arrays | {"task": task}, _PATIENCE).actions
        except OSError as error:
            raise WireError(str(error)) from None
        return np.asarray(actions, float)[: self._checkpoint.action_steps]


def _python() -> str:
    if not (named := os.environ.get(PYTHON_VARIABLE)) and not find_spec("lerobot"):
        raise InputError(
            f"a LeRobot checkpoint needs LeRobot; set {PYTHON_VARIABLE} to the Python that you trained with, "
            'or on Python 3.12 run: pip install ".[lerobot]"'
        )
    if not (python := shutil.which(named or sys.executable)):
        raise InputError(f"{PYTHON_VARIABLE} names {named}, which is no program; give the path of a Python")
    return python


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
