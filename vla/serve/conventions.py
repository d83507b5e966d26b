"""What another program's policy is sent, and what its numbers mean. No protocol says, so a file does."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.spatial.transform import Rotation

from vla.runtime.preprocess import state_vector
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla.serve._frames import Resize, resized
from vla.serve._wire import WireError, numbers
from vla_configs import Config
from vla_drivers.camera_config import CameraConfig
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import roll_pitch_yaw
from vla_safety.types import Array, Command, JointState

_SIMULATED_ROWS = 256  # the most that the simulator is asked to draw, since it draws on the CPU
_MARGIN = 0.5  # of a stated range, by which a network's output may overshoot it

_Side = Annotated[int, Field(ge=16, le=2048)]
Message = dict[str, Any]


class ServerConfig(Config):
    """A server's keys, pictures and units. Sizes are a height and a width."""

    upgrades = ()

    version: int
    robots: list[str] | None = None  # the only arms that its joints can mean
    prompt_key: str
    extra: dict[str, str] = Field(default_factory=dict)  # sent as it is, such as unnorm_key

    cameras: dict[str, str | None]  # the rig's camera -> the server's key
    frames: dict[str, tuple[_Side, _Side]] = Field(default_factory=dict)  # a key -> its camera in training
    image_size: tuple[_Side, _Side] | None = None  # as sent
    resize: Resize = "stretch"
    mirror: bool = False

    state_key: str | None = None
    gripper_key: str | None = None  # without it, the gripper ends the state
    commanded_key: str | None = None
    state: Literal["joints", "tool", "tool_axis_angle", "collected"] = "joints"
    base_position: tuple[float, float, float] = (0.0, 0.0, 0.0)  # in the frame of a tool's state
    finger_travel: PositiveFloat | None = None  # the state's gripper is then two opposite finger positions
    history: int = Field(default=1, ge=1, le=16)  # observations in one message, a step apart

    action_space: Literal["tool_steps", "joint_positions", "joint_velocities"]
    rate: float = Field(ge=1, le=100)
    clip: PositiveFloat | None = None  # each column but the gripper's, before `scale`
    scale: list[float] | None = None  # multiplies the same columns, into metres, radians and seconds
    zeros: list[float] | None = None  # our angle of each joint where the server's is 0
    gripper: tuple[float, float] = (0.0, 1.0)  # the server's values for closed and open
    widest_gripper: float | None = None  # if its gripper opens further than the rig lets ours
    binary_gripper: bool = False
    open_loop_steps: int = Field(default=1, ge=1, le=1000)  # of a chunk, before the next is asked for
    max_jump: PositiveFloat = 0.8  # radians from the arm to the first chunk's first joint positions

    task_seconds: PositiveFloat | None = None
    timeout: float = Field(default=10.0, gt=0, le=3600)
    first_timeout: float = Field(default=600.0, gt=0, le=86400)


class ServerConventions:
    """A `ServerConfig` applied to one rig: observations become messages, and replies become chunks."""

    def __init__(self, config: ServerConfig, rig: Rig, source: str) -> None:
        self.config, self._rig = config, rig
        self._width = 6 if config.action_space == "tool_steps" else len(rig.home)
        if problem := self._misfit():
            raise InputError(f"{source}: {problem}")

    def rig(self) -> Rig:
        """The rig, with each camera's full frame cut and sized as the policy's own camera was."""
        cameras = self._rig.config.cameras
        cameras = {name: self._camera(name, camera) for name, camera in cameras.items()}
        return replace(self._rig, config=self._rig.config.model_copy(update={"cameras": cameras}))

    def message(self, observation: Observation) -> Message:
        config = self.config
        message: Message = {**config.extra, config.prompt_key: observation.instruction}
        for camera, key in config.cameras.items():
            if key:
                image = observation.images[camera][:, :: -1 if config.mirror else 1]
                height, width = config.image_size or image.shape[:2]
                message[key] = resized(np.ascontiguousarray(image), height, width, config.resize)
        if config.state_key:
            message[config.state_key] = self._state(observation)
        if config.gripper_key:
            message[config.gripper_key] = self._gripper(observation.state)
        if config.commanded_key:
            commanded = observation.commanded
            message[config.commanded_key] = np.append(self._place(commanded), self._gripper(commanded))
        return message

    def rows(self, actions: object) -> Array:
        """A reply's actions (K, A), still in the server's units."""
        rows = np.atleast_2d(numbers(actions, "the actions"))
        if rows.shape[1:] != (self._width + 1,) or not len(rows):
            raise WireError(f"the actions have shape {rows.shape}, not rows of {self._width + 1}")
        return rows

    def chunk(self, rows: Array, observation: Observation) -> ActionChunk:
        config, anchor, limit = self.config, observation.commanded, self.config.clip or np.inf
        motion, (closed, opened) = rows[:, :-1].clip(-limit, limit) * (config.scale or 1.0), config.gripper
        opening = (rows[:, -1] - closed) / (opened - closed)
        if config.action_space == "joint_positions":
            motion += config.zeros or 0.0
        elif config.action_space == "joint_velocities":
            motion = anchor.joints + motion.cumsum(axis=0) / config.rate
        actions = np.column_stack([motion, opening >= 0.5 if config.binary_gripper else opening.clip(0, 1)])
        space = ActionSpace.TOOL_STEPS if config.action_space == "tool_steps" else ActionSpace.JOINT_POSITIONS
        return ActionChunk(observation.time, anchor, actions, space, 1 / config.rate)

    def out_of_range(self, rows: Array) -> str | None:
        """What `chunk` would clip away, and so hide, that shows other conventions than these."""
        limit, (closed, opened) = self.config.clip, self.config.gripper
        widest = opened if self.config.widest_gripper is None else self.config.widest_gripper
        astray = np.abs((rows[:, -1] - closed) / (widest - closed) - 0.5)
        if astray.max() > 0.5 + _MARGIN:
            worst = rows[astray.argmax(), -1]
            return f"its gripper is at {worst:.3g}, where {closed:.3g} is closed and {widest:.3g} is open"
        if limit and (largest := np.abs(rows[:, :-1]).max()) > limit * (1 + _MARGIN):
            return f"it has an action of {largest:.3g}, where they should lie within {limit:g}"
        return None

    def _state(self, observation: Observation) -> Array:
        state = observation.state
        if self.config.state == "collected":
            return state_vector(ActionSpace.TOOL_STEPS, self._rig.chain, state, observation.commanded)
        return np.append(self._place(state), [] if self.config.gripper_key else self._gripper(state))

    def _place(self, pose: JointState | Command) -> Array:
        config = self.config
        if config.state == "joints":
            scale = config.scale if config.action_space == "joint_positions" else None
            return (pose.joints - (config.zeros or 0.0)) / (scale or 1.0)
        tool = self._rig.chain.tool_pose(pose.joints)
        turn = _axis_angle(tool) if config.state == "tool_axis_angle" else roll_pitch_yaw(tool)
        return np.concatenate([tool[:3, 3] + config.base_position, turn])

    def _gripper(self, pose: JointState | Command) -> Array:
        if travel := self.config.finger_travel:
            return pose.gripper * np.array([travel, -travel])
        closed, opened = self.config.gripper
        return np.array([closed + pose.gripper * (opened - closed)])

    def _camera(self, name: str, camera: CameraConfig) -> CameraConfig:
        config, real = self.config, self._rig.is_real
        if not (key := config.cameras.get(name)):
            return camera
        sized = camera.at_height(max(camera.height, config.image_size[0] if config.image_size else 0))
        height, width = config.frames.get(key, (sized.height, sized.width))
        changes: dict[str, object] = {"height": height, "width": width}
        if abs(width / height * camera.height - camera.width) >= 1:  # its lens was measured in another cut
            changes |= {"calibrated": False, "distortion": (0.0, 0.0), "centre": (0.0, 0.0)}
        rows = height if real else min(height, max(_SIMULATED_ROWS, camera.height))
        return camera.model_copy(update=changes).at_height(rows)

    def _misfit(self) -> str | None:
        config, cameras, robot = self.config, self._rig.config.cameras, self._rig.robot_name
        if config.robots and robot not in config.robots:
            return f"it is for a {' or '.join(config.robots)}, and the rig has a {robot}; name another --rig"
        if unknown := [name for name, key in config.cameras.items() if key and name not in cameras]:
            return (
                f"the rig has no camera {unknown[0]!r}; extend that file, and under cameras give "
                f"{unknown[0]}: null and its key to one of {', '.join(cameras)}"
            )
        keys = [*config.cameras.values(), *config.extra, config.prompt_key]
        keys += [config.state_key, config.gripper_key, config.commanded_key]
        if twice := [key for key in keys if key and keys.count(key) > 1]:
            return f"two things would be sent as {twice[0]!r}; give one another key, or null"
        if config.scale is not None and (len(config.scale) != self._width or 0 in config.scale):
            return f"scale needs {self._width} numbers other than 0; the gripper has its own key"
        if config.zeros is not None and len(config.zeros) != len(self._rig.home):
            return f"zeros needs {len(self._rig.home)} numbers, one for each joint"
        if config.gripper[0] in (config.gripper[1], config.widest_gripper):
            return "gripper needs two different values, for closed and open"
        return None


def _axis_angle(tool: Array) -> Array:
    """With an angle from 0 to 2 pi, as robosuite's, so that it does not jump where the tool points down."""
    quaternion = Rotation.from_matrix(tool[:3, :3]).as_quat()
    *axis, cosine = quaternion if quaternion[0] >= 0 else -quaternion
    return 2 * np.arccos(np.clip(cosine, -1, 1)) * np.array(axis) / (np.linalg.norm(axis) or 1.0)
