"""Another program's policy, behind the same gate as our own."""

import hashlib
import logging
import threading
from dataclasses import replace

import numpy as np

from vla.runtime.follower import InvalidChunk
from vla.runtime.preprocess import instruction_words
from vla.runtime.spec import UNITS
from vla.runtime.types import ActionChunk, Observation
from vla.serve._first_chunk import describe, implausible
from vla.serve._history import History
from vla.serve._links import HttpLink, Link, WebsocketLink
from vla.serve._wire import WireError
from vla.serve.access import KEY_VARIABLE, key_for
from vla.serve.conventions import ServerConfig, ServerConventions
from vla.serve.endpoint import Endpoint, parse_url
from vla.serve.lerobot.checkpoint import names_checkpoint, open_checkpoint
from vla.serve.lerobot.matching import conventions_for
from vla.serve.lerobot.process import LeRobotProcess
from vla_configs import load, locate, presets, validate
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array, Command, JointState

_PROBE = "put the red block in the blue bowl"
_DEFAULTS = {"http": "openvla", "https": "openvla", "ws": "openpi", "wss": "openpi"}
_QUIET_WAIT = 2.0  # seconds before a person is told what is being waited for
_LOG = logging.getLogger(__name__)


class RemotePolicy:
    """A policy that another process runs: a server at a URL, or a LeRobot checkpoint by folder or Hub id.

    Making one opens no connection to a server, and starts no process. Open the station with its `rig`, whose
    cameras give the frames that the policy needs. An implausible chunk carries a refusal, so that no run
    starts with it. A server that fails or is silent raises `OSError`, and nonsense raises `InvalidChunk`.
    """

    def __init__(self, source: str, rig: Rig, config: str | None = None, device: str = "auto") -> None:
        self._source, self._stated, self._answered, self._shown = source, True, False, False
        self._link: Link
        if names_checkpoint(source):
            checkpoint = open_checkpoint(source)
            conventions = conventions_for(checkpoint, rig, config)
            self._link = LeRobotProcess(checkpoint, device)
        elif (address := parse_url(source, _DEFAULTS)) and not address.query:
            path, self._stated = locate("servers", config or _DEFAULTS[address.scheme]), bool(config)
            conventions = ServerConventions(load(ServerConfig, "servers", path), rig, str(path))
            endpoint = Endpoint(address, conventions.config.timeout, key_for(address.host))
            self._link = WebsocketLink(endpoint) if address.scheme.startswith("ws") else HttpLink(endpoint)
        else:
            raise InputError(  # without the URL, which may hold a secret
                "cannot use that as a policy; write http://HOST:PORT for OpenVLA, or ws://HOST:PORT for "
                f"openpi, and put any key in {KEY_VARIABLE}; or name a LeRobot checkpoint's folder or Hub id"
            )
        self._conventions, self.rig, told = conventions, conventions.rig(), conventions.config
        self.task_seconds, self.open_loop_steps = told.task_seconds, told.open_loop_steps
        self._history = History(told.history, 1 / told.rate)

    @property
    def fingerprint(self) -> str:
        """Changes with the URL, the configuration and the weights. Read it after `prepare`.

        A server that does not announce its weights is known by its answer to a fixed question. So one that
        answers at random is never known again, since it could have been given other weights unseen.
        """
        weights = self._link.announced.get("fingerprint") or self._try(_PROBE).tobytes()
        told = self._source, self._conventions.config.model_dump_json(), weights
        return hashlib.sha256(repr(told).encode()).hexdigest()

    def prepare(self, instruction: str) -> None:
        """One whole exchange, so that a wrong address, key or mapping is refused before arming.

        The first may take minutes, while a model loads or compiles.
        """
        instruction_words(instruction)
        notice = threading.Timer(
            _QUIET_WAIT,
            _LOG.warning,
            [
                f"waiting up to {self._conventions.config.first_timeout:g} s for the first answer of "
                f"{self._source}, which may be loading or compiling; nothing moves meanwhile"
            ],
        )
        if not self._answered:
            notice.start()
        try:
            self._try(instruction)
        finally:
            notice.cancel()

    def decide(self, observation: Observation) -> ActionChunk:
        rows, done, refusal = self._ask(observation, self._conventions.config.timeout)
        chunk = self._conventions.chunk(rows, observation)
        if not (self._shown or refusal):
            self._shown = True
            _LOG.warning("first chunk: %s", describe(chunk, self.rig))
        return replace(chunk, done=done, refusal=refusal or self._doubt(rows, chunk))

    def _doubt(self, rows: Array, chunk: ActionChunk) -> str | None:
        conventions = self._conventions
        why = conventions.out_of_range(rows) or implausible(chunk, self.rig, conventions.config.max_jump)
        return why and f"the policy's first chunk is implausible: {why}; check the units in --policy-config"

    def _try(self, instruction: str) -> Array:
        """Asks about black frames, at the home pose."""
        home, cameras, config = self.rig.home, self.rig.config.cameras, self._conventions.config
        images = {name: np.zeros((c.height, c.width, 3), np.uint8) for name, c in cameras.items()}
        blank = Observation(
            0.0, instruction, images, JointState(0.0, home, 1.0, 0 * home), Command(home, 1.0)
        )
        try:
            return self._ask(blank, config.timeout if self._answered else config.first_timeout)[0]
        except (OSError, InvalidChunk) as error:
            raise InputError(f"cannot use {self._source}: {error}; {self._link.advice}") from None
        finally:
            self._history = History(config.history, 1 / config.rate)

    def _ask(self, observation: Observation, timeout: float) -> tuple[Array, bool, str]:
        message = self._history.stacked(self._conventions.message(observation), observation)
        try:
            reply = self._link.ask(message, timeout)
            self._answered = True
            if not self._stated:
                self._adopt_announced()
            return self._conventions.rows(reply.actions), reply.done, reply.refusal
        except WireError as error:
            raise InvalidChunk(str(error)) from None

    def _adopt_announced(self) -> None:
        """`vla serve` states its bundle's conventions. Anyone else's are assumed, but never on a real arm."""
        announced = self._link.announced
        if announced.get("units") == UNITS:
            stated = {key: announced.get(key) for key in ("action_space", "rate", "robots")}
            config = validate(ServerConfig, self._conventions.config.model_dump() | stated, self._source)
            self._conventions, self._stated = ServerConventions(config, self.rig, self._source), True
        elif self.rig.is_real:
            raise InputError(
                f"{self._source} does not say what its actions mean, and the arm is real; give "
                f"--policy-config, with a file or one of {', '.join(presets('servers'))}"
            )
