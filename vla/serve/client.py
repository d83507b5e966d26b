"""A policy on another machine, behind the same gate as our own."""

import hashlib
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from vla.runtime.follower import InvalidChunk
from vla.runtime.preprocess import fit_image, instruction_words
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla.serve._links import HttpLink, WebsocketLink
from vla.serve._wire import WireError, numbers
from vla.serve.access import KEY_VARIABLE, key_for
from vla.serve.endpoint import Endpoint, parse_url
from vla_configs import Config, load, locate
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import roll_pitch_yaw
from vla_safety.types import Command, JointState

_PROBE = "put the red block in the blue bowl"
_DEFAULTS = {"http": "openvla", "https": "openvla", "ws": "openpi", "wss": "openpi"}


class ServerConfig(Config):
    """What a server wants under which keys, and what its actions mean. Neither protocol says."""

    upgrades = ()

    version: int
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


class RemotePolicy:
    """A policy that a server runs. Making one opens no connection.

    A server that fails or is silent raises `OSError`; one that talks nonsense, `InvalidChunk`.
    """

    def __init__(self, url: str, rig: Rig, config: str | None = None) -> None:
        if not (address := parse_url(url, _DEFAULTS)) or address.query:
            raise InputError(  # without the URL, which may hold a secret
                "cannot use that URL as a policy; write http://HOST:PORT for OpenVLA, or ws://HOST:PORT "
                f"for openpi, and put any key in {KEY_VARIABLE}"
            )
        path = locate("servers", config or _DEFAULTS[address.scheme])
        self._config, self._rig, self._url = load(ServerConfig, "servers", path), rig, url
        self._check(str(path))
        endpoint = Endpoint(address, self._config.timeout, key_for(address.host))
        self._link = WebsocketLink(endpoint) if address.scheme.startswith("ws") else HttpLink(endpoint)

    @property
    def fingerprint(self) -> str:
        """Changes with the URL, the configuration and the weights. Read it after `prepare`.

        A server that does not announce its weights is known by its answer to a fixed question. So one that
        answers at random is never known again, since it could have been given other weights unseen.
        """
        weights = self._link.weights or self._try(_PROBE).actions.tobytes()
        return hashlib.sha256(repr((self._url, self._config.model_dump_json(), weights)).encode()).hexdigest()

    def prepare(self, instruction: str) -> None:
        """One whole exchange, so that a wrong address, key or mapping is refused before arming."""
        instruction_words(instruction)
        self._try(instruction)

    def _try(self, instruction: str) -> ActionChunk:
        """Asks about black frames, at the home pose."""
        home, cameras = self._rig.home, self._rig.config.cameras
        images = {name: np.zeros((c.height, c.width, 3), np.uint8) for name, c in cameras.items()}
        state = JointState(0.0, home, 1.0, 0 * home)
        try:
            return self.decide(Observation(0.0, instruction, images, state, Command(home, 1.0)))
        except (OSError, InvalidChunk) as error:
            raise InputError(
                f"cannot use {self._url}: {error}; check the server, the key and --policy-config"
            ) from None

    def decide(self, observation: Observation) -> ActionChunk:
        config, (closed, opened) = self._config, self._config.gripper
        try:
            reply = self._link.ask(self._message(observation))
            actions = np.atleast_2d(numbers(reply.actions, "the actions"))
        except WireError as error:
            raise InvalidChunk(str(error)) from None
        if actions.shape[1:] != (self._width + 1,):
            raise InvalidChunk(f"the actions have shape {actions.shape}, not rows of {self._width + 1}")
        actions[:, :-1] *= config.scale or 1.0
        actions[:, -1] = (actions[:, -1] - closed) / (opened - closed)
        time, anchor, refusal = observation.time, observation.commanded, reply.refusal or None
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
