"""A policy on another machine, behind the same gate as our own."""

import http.client
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal
from urllib.parse import SplitResult, unquote, urlsplit

import numpy as np
from pydantic import Field, PositiveFloat
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from vla.runtime.follower import InvalidChunk
from vla.runtime.preprocess import fit_image, instruction_words
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla.serve._wire import (
    MAX_MESSAGE_BYTES,
    WireError,
    dump_json,
    dump_msgpack,
    load_json,
    load_msgpack,
    numbers,
)
from vla.serve.access import key_for
from vla_configs import Config, load, locate
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import roll_pitch_yaw
from vla_safety.types import Command, JointState

_DEFAULTS = {"http": "openvla", "https": "openvla", "ws": "openpi", "wss": "openpi"}


class ServerConfig(Config):
    """What a server wants under which keys, and what its actions mean. Neither protocol says."""

    version: Literal[1] = 1
    cameras: dict[str, str | None]  # the rig's camera -> the server's key
    image_size: tuple[int, int] | None = None  # height, width
    prompt_key: str
    state_key: str | None = None
    commanded_key: str | None = None
    state: Literal["joints", "tool"] = "joints"
    extra: dict[str, str] = Field(default_factory=dict)  # sent as it is, such as unnorm_key
    action_space: ActionSpace
    rate: float = Field(ge=1, le=100)
    scale: list[float] | None = None  # multiplies each column but the gripper's, into metres and radians
    gripper: tuple[float, float] = (0.0, 1.0)  # the server's values for closed and open
    timeout: PositiveFloat = 10.0


@dataclass(frozen=True)
class _Reply:
    actions: object
    done: bool = False
    refusal: str = ""


class RemotePolicy:
    """A server that fails or is silent raises `OSError`; one that talks nonsense, `InvalidChunk`."""

    def __init__(self, url: str, rig: Rig, config: str | None = None) -> None:
        address = _parse(url)
        path = locate("servers", config or _DEFAULTS[address.scheme])
        self._config, self._rig, self._url = load(ServerConfig, "servers", path), rig, url
        self._check(str(path))
        key = key_for(address.hostname or "")
        headers, timeout = {"Authorization": key} if key else {}, self._config.timeout
        self._ask: Callable[[dict[str, Any]], _Reply] = (
            _Websocket(url, headers, timeout).ask
            if address.scheme.startswith("ws")
            else partial(_post, address, headers, timeout)
        )

    def prepare(self, instruction: str) -> None:
        """One whole exchange, so that a wrong address, key or mapping is refused before arming."""
        instruction_words(instruction)
        home, cameras = self._rig.home, self._rig.config.cameras
        images = {name: np.zeros((c.height, c.width, 3), np.uint8) for name, c in cameras.items()}
        try:
            self.decide(
                Observation(
                    0.0, instruction, images, JointState(0.0, home, 1.0, 0 * home), Command(home, 1.0)
                )
            )
        except (OSError, InvalidChunk) as error:
            raise InputError(
                f"cannot use {self._url}: {error}; check the server, the key and --policy-config"
            ) from None

    def decide(self, observation: Observation) -> ActionChunk:
        config, (closed, opened) = self._config, self._config.gripper
        try:
            reply = self._ask(self._message(observation))
            actions = np.atleast_2d(numbers(reply.actions, "the actions"))
        except WireError as error:
            raise InvalidChunk(str(error)) from None
        if actions.shape[1:] != (self._width + 1,):
            raise InvalidChunk(f"the actions have shape {actions.shape}, not rows of {self._width + 1}")
        actions[:, :-1] *= config.scale or 1.0
        actions[:, -1] = (actions[:, -1] - closed) / (opened - closed)
        time, anchor, refusal = observation.time, observation.commanded, _printable(reply.refusal) or None
        return ActionChunk(time, anchor, actions, config.action_space, 1 / config.rate, reply.done, refusal)

    @property
    def _width(self) -> int:
        return 6 if self._config.action_space is ActionSpace.TOOL_STEPS else len(self._rig.home)

    def _check(self, source: str) -> None:
        config, cameras = self._config, self._rig.config.cameras
        if unknown := [name for name, key in config.cameras.items() if key and name not in cameras]:
            raise InputError(f"{source}: the rig has no camera {unknown[0]!r}; it has {', '.join(cameras)}")
        if config.scale is not None and (len(config.scale) != self._width or 0 in config.scale):
            raise InputError(
                f"{source}: scale needs {self._width} numbers other than 0; the gripper has its own key"
            )
        if config.gripper[0] == config.gripper[1]:
            raise InputError(f"{source}: gripper needs two different values, for closed and open")
        if config.image_size and not all(16 <= side <= 1024 for side in config.image_size):
            raise InputError(f"{source}: image_size is a height and a width, each from 16 to 1024")

    def _message(self, observation: Observation) -> dict[str, Any]:
        config = self._config
        message: dict[str, Any] = {**config.extra, config.prompt_key: observation.instruction}
        for camera, key in config.cameras.items():
            if key:
                image = observation.images[camera]
                message[key] = fit_image(image, *config.image_size) if config.image_size else image
        for key, pose in (
            (config.state_key, observation.state),
            (config.commanded_key, observation.commanded),
        ):
            if key:
                message[key] = self._state(pose)
        return message

    def _state(self, pose: JointState | Command) -> np.ndarray:
        place, (closed, opened) = pose.joints, self._config.gripper
        if self._config.state == "tool":
            tool = self._rig.chain.tool_pose(pose.joints)
            place = np.concatenate([tool[:3, 3], roll_pitch_yaw(tool)])
        elif self._config.action_space is ActionSpace.JOINT_POSITIONS:
            place = place / (self._config.scale or 1.0)
        return np.append(place, closed + pose.gripper * (opened - closed))


def _post(address: SplitResult, headers: dict[str, str], timeout: float, message: dict[str, Any]) -> _Reply:
    """Straight to the address: no proxy and no redirect, so the key goes nowhere else."""
    kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    connection, path = kind(address.netloc, timeout=timeout), address.path.rstrip("/") or "/act"
    try:
        connection.request("POST", path, dump_json(message), {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        body = response.read(MAX_MESSAGE_BYTES + 1)
    except http.client.HTTPException as error:
        raise ConnectionError(f"the server broke off: {type(error).__name__}") from None
    finally:
        connection.close()
    if len(body) > MAX_MESSAGE_BYTES:
        raise WireError(f"the reply is over {MAX_MESSAGE_BYTES:,} bytes")
    if response.status != 200 or body.strip() == b'"error"':  # OpenVLA's server fails with status 200
        raise ConnectionError(
            f"the server answered {response.status} {_printable(body.decode(errors='replace'))}"
        )
    done, refusal = response.getheader("X-Vla-Done") == "1", unquote(response.getheader("X-Vla-Refusal", ""))
    return _Reply(load_json(body), done, refusal)


class _Websocket:
    """Reconnects after any failure, so that a late reply is never taken for the next one's."""

    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        self._url, self._headers, self._timeout = url, headers, timeout
        self._connection: ClientConnection | None = None

    def ask(self, message: dict[str, Any]) -> _Reply:
        connection, self._connection = self._connection, None
        try:
            if connection is None:
                connection = self._connect()
                connection.recv(self._timeout)  # the server's metadata
            connection.send(dump_msgpack(message))
            frame = connection.recv(self._timeout)
            if isinstance(frame, str):
                raise ConnectionError(f"the server answered {_printable(frame)}")
        except (OSError, ValueError, WebSocketException) as error:
            if connection is not None:
                connection.close()
            raise ConnectionError(str(error) or type(error).__name__) from None
        self._connection, reply = connection, load_msgpack(frame)
        if not isinstance(reply, dict):
            raise WireError("the reply is not a map")
        return _Reply(reply.get("actions"), reply.get("done") is True, str(reply.get("refusal") or ""))

    def _connect(self) -> ClientConnection:
        """On a socket of our own: no proxy and no redirect, so the key goes nowhere else."""
        address = urlsplit(self._url)
        port = address.port or (443 if address.scheme == "wss" else 80)
        link = socket.create_connection((address.hostname, port), self._timeout)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        link.settimeout(None)
        return connect(
            self._url,
            sock=link,
            additional_headers=self._headers,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            open_timeout=self._timeout,
            close_timeout=0.2,
            ping_interval=None,  # openpi's server does not answer pings while it thinks
        ).__enter__()


def _parse(url: str) -> SplitResult:
    try:
        address = urlsplit(url)
        plain = (
            url.isascii() and url.isprintable() and " " not in url and not (address.username or address.query)
        )
        if plain and address.scheme in _DEFAULTS and address.hostname and address.port != 0:
            return address
    except ValueError:
        pass
    raise InputError(
        f"cannot use {url!r} as a policy; write http://HOST:PORT for OpenVLA, or ws://HOST:PORT for openpi"
    )


def _printable(text: str) -> str:
    """A server's words, made fit for one line on a terminal."""
    return " ".join("".join(c if c.isprintable() else " " for c in text[:300]).split())
