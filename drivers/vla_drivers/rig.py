"""A rig: one arm, its cameras, and where and how fast it may move."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, StringConstraints

from vla_configs import Config, is_preset, load, locate, path_to, read_text
from vla_drivers._consistency import check_consistent
from vla_drivers._fields import DROP_NULLS
from vla_drivers._units import check_units
from vla_drivers._upgrades import LIMITS_STEPS, RIG_STEPS
from vla_drivers.camera_config import CameraConfig, CameraName, Vector
from vla_drivers.connection import ConnectionConfig
from vla_drivers.urdf_files import find_urdf, mesh_folders, with_tool
from vla_safety.errors import InputError
from vla_safety.gate import Gate
from vla_safety.ik import solve_ik, solve_position_first
from vla_safety.kinematics import Chain
from vla_safety.limits import Attachment, Body, Box, Limits, Space
from vla_safety.types import Array
from vla_safety.urdf import parse_chain

TICK = 0.01  # seconds between commands
_HOUSING = 0.03  # metres from its lens that hold a small camera, such as a 32 mm board with its mount


class JointConfig(Config):
    """One joint's limits."""

    range: tuple[float, float]
    velocity: PositiveFloat
    acceleration: PositiveFloat
    jerk: PositiveFloat
    sag: float = Field(default=0.0, ge=0, le=0.3)  # the furthest that load and play keep it from its goal


class Tabletop(Config):
    """Where an arm handles things, and with what gripper. The defaults are for a full-sized arm."""

    scale: PositiveFloat = 1.0  # of the built-in solids, and of the heights at which they are carried
    area: tuple[tuple[float, float], tuple[float, float]] = (0.34, -0.28), (0.66, 0.28)  # of things' centres
    reach: tuple[float, float] = 0.0, 1.0  # their least and greatest distance from the base
    opening: PositiveFloat = 0.08  # between open fingers
    closes_along: float = np.pi / 2  # the angle from the tool's x axis
    fixed_finger: PositiveFloat | None = (
        None  # if only one moves: how far the other is from the tool, against that angle
    )

    def holds(self, spots: Array) -> NDArray[np.bool_]:
        """Whether things may stand at these x, y (N, 2)."""
        distance, (low, high) = np.hypot(*spots.T), self.area
        inside = ((spots >= low) & (spots <= high)).all(axis=1)
        return inside & (distance >= self.reach[0]) & (distance <= self.reach[1])


class RobotConfig(Config):
    """The limits file that goes with a URDF."""

    upgrades = LIMITS_STEPS

    version: int
    urdf: str
    meshes: list[str] = Field(default_factory=list, max_length=20)  # more folders, for the simulator
    tool: str
    tool_offset: Vector | tuple[float, float, float, float, float, float] | None = None  # x, y, z, and rpy
    home: list[float]
    park: list[float]
    unfold: dict[str, float] = Field(default_factory=dict)  # where to go first, from outside the limits
    tabletop: Tabletop = Tabletop()
    lag: float = Field(default=0.0, ge=0, le=0.3)  # seconds by which the joints trail their goals
    joints: dict[str, JointConfig]
    spheres: dict[str, Annotated[list[tuple[float, float, float, PositiveFloat]], Field(min_length=1)]] = (
        Field(min_length=1)
    )
    never_touch: dict[str, list[str]] = Field(default_factory=dict)


class BoxConfig(Config):
    """A box along the axes of the base frame."""

    low: Vector
    high: Vector


class LimitsConfig(Config):
    """A rig's limits and watchdogs."""

    tool_speed: PositiveFloat = 0.25
    slow_factor: float = Field(default=0.2, gt=0, le=1)
    table_clearance: PositiveFloat = 0.003
    clearance: PositiveFloat = 0.005
    tracking_error: PositiveFloat = 0.1
    load: float = Field(default=0.9, gt=0, lt=1)
    load_time: PositiveFloat = 0.3
    command_timeout: PositiveFloat = 0.25
    state_timeout: PositiveFloat = 0.04
    camera_timeout: PositiveFloat = 0.24
    policy_timeout: PositiveFloat = 10.0
    max_chunk_age: PositiveFloat = 8.0


class RigConfig(Config):
    """All that a rig's file says."""

    upgrades = RIG_STEPS

    version: int
    robot: str
    driver: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=60)]
    connection: ConnectionConfig = ConnectionConfig()
    cameras: Annotated[dict[CameraName, CameraConfig], DROP_NULLS]
    # For each camera that rides on a link, the radius about its position that holds all of it.
    housings: dict[CameraName, PositiveFloat] = Field(default_factory=dict)
    workspace: BoxConfig
    table_height: float
    keep_out: dict[str, BoxConfig] = Field(default_factory=dict)
    limits: LimitsConfig = LimitsConfig()


@dataclass(frozen=True)
class Rig:
    """Everything that the rig's files say, so that a run log can rebuild the same gate."""

    config: RigConfig
    robot: RobotConfig
    urdf: str  # the text
    slow: bool = False
    path: Path | None = field(default=None, compare=False)  # the file that it was loaded from
    mesh_folders: tuple[Path, ...] = field(default=(), compare=False)

    @property
    def robot_name(self) -> str:
        return Path(self.robot.urdf).stem

    @property
    def is_real(self) -> bool:
        """Whether it is neither simulated nor set to start an emulator of its own."""
        return self.config.driver != "sim" and not self.config.connection.emulated

    @property
    def is_preset(self) -> bool:
        """Whether it is one of ours as shipped, which knows nothing of any owner's table or zones."""
        return self.path is not None and is_preset(self.path)

    @property
    def pace(self) -> float:
        """The share of full speed at which everything runs."""
        return self.limits.slow_factor if self.slow else 1.0

    @property
    def travel_speed(self) -> float:
        """How fast to move the tool about the table: well within its own limit, and the joints'."""
        reach = np.mean(self.robot.tabletop.area, axis=0)[0]
        return float(min(0.5 * self.limits.tool_speed, 0.8 * self.limits.velocity.min() * reach))

    def knows_pose(self, camera: str) -> bool:
        """Whether a camera is where the rig says: it has been calibrated, or is simulated."""
        return self.config.cameras[camera].calibrated or not self.is_real

    def camera_source(self, name: str) -> str:
        if name not in self.config.connection.cameras:
            raise InputError(
                f"the rig does not say where the camera {name} is; set connection.cameras.{name}"
            )
        return self.config.connection.cameras[name]

    def connected(self, connection: ConnectionConfig) -> "Rig":
        return replace(self, config=self.config.model_copy(update={"connection": connection}))

    def zoomed(self, factor: int) -> "Rig":
        """With `factor` times the pixels along each side of each camera."""
        return self.with_cameras(lambda c: {"width": factor * c.width, "height": factor * c.height})

    def with_cameras(self, changes: Callable[[CameraConfig], Mapping[str, object]]) -> "Rig":
        cameras = {name: each.model_copy(update=changes(each)) for name, each in self.config.cameras.items()}
        return replace(self, config=self.config.model_copy(update={"cameras": cameras}))

    @cached_property
    def has_play(self) -> bool:
        """Whether its joints may stand off their goals, as hobby servos do."""
        return bool(np.any(self.limits.sag))

    @cached_property
    def home(self) -> Array:
        return np.array(self.robot.home)

    @cached_property
    def chain(self) -> Chain:
        return parse_chain(self.urdf, self.robot.tool)

    @cached_property
    def limits(self) -> Limits:
        names, shared = self.chain.names, self.config.limits
        if set(names) != set(self.robot.joints):
            raise InputError(f"joints must list exactly the URDF's: {', '.join(names)}")
        joints = [self.robot.joints[name] for name in names]
        limits = Limits(
            tick=TICK,
            lower=np.array([joint.range[0] for joint in joints]),
            upper=np.array([joint.range[1] for joint in joints]),
            velocity=np.array([joint.velocity for joint in joints]),
            acceleration=np.array([joint.acceleration for joint in joints]),
            jerk=np.array([joint.jerk for joint in joints]),
            lag=self.robot.lag,
            sag=np.array([joint.sag for joint in joints]),
            **shared.model_dump(exclude={"table_clearance", "clearance", "policy_timeout", "max_chunk_age"}),
        )
        return limits.slowed() if self.slow else limits

    @cached_property
    def space(self) -> Space:
        def box(name: str, config: BoxConfig) -> Box:
            return Box(name, np.array(config.low), np.array(config.high))

        config = self.config
        return Space(
            workspace=box("workspace", config.workspace),
            keep_out=tuple(box(f"keep_out.{name}", zone) for name, zone in config.keep_out.items()),
            table_height=config.table_height,
            table_clearance=config.limits.table_clearance,
            clearance=config.limits.clearance,
        )

    @cached_property
    def body(self) -> Body:
        apart, cameras, housings = self.robot.never_touch, self.config.cameras, self.config.housings
        return Body(
            {link: np.array(rows) for link, rows in self.robot.spheres.items()},
            frozenset(frozenset((link, other)) for link in apart for other in apart[link]),
            tuple(
                Attachment(f"camera {name}", camera.link, np.array([[*camera.position, housings[name]]]))
                for name, camera in cameras.items()
                if camera.link and name in housings
            ),
        )

    def joints_for(self, poses: Array, start: Array, rounds: int = 6, posture: Array | None = None) -> Array:
        """Inverse kinematics (K, n) for tool poses (K, 4, 4). Under six joints, position comes first.

        Spare joints lean toward `posture`, by default the home pose.
        """
        if len(self.home) < 6:
            return solve_position_first(
                self.chain, poses, start, self.limits.lower, self.limits.upper, rounds
            )
        return solve_ik(self.chain, poses, start, self.home if posture is None else posture, rounds)

    def nearest(self, joints: ArrayLike, start: Array) -> Array:
        """The same pose as `joints`, with each joint that has room for it on the turn nearest to `start`."""
        limits, joints = self.limits, np.asarray(joints, float)
        wound = joints + 2 * np.pi * np.round((start - joints) / (2 * np.pi))
        return np.where((wound >= limits.lower) & (wound <= limits.upper) & ~self.chain.slides, wound, joints)

    def gate(self) -> Gate:
        return Gate(self.chain, self.body, self.limits, self.space)

    def check_plausible(self) -> None:
        """Raises `InputError` for a value in the wrong unit. Such a rig can be read, but arms nothing."""
        check_units(self)


def load_rig(name: str, slow: bool = False) -> Rig:
    """The rig preset or file called `name`, checked whole. `slow` turns on slow mode."""
    path = locate("rigs", name)
    config = load(RigConfig, "rigs", path)
    robot_path = locate("robots", config.robot, path.parent)
    robot = load(RobotConfig, "robots", robot_path)
    urdf_path = find_urdf(robot.urdf, robot_path.parent)
    urdf = read_text(urdf_path)
    folders = mesh_folders(urdf_path, [path_to(each, robot_path.parent) for each in robot.meshes])
    if robot.tool_offset:
        parse_chain(urdf, robot.tool)
        urdf, tool = with_tool(urdf, robot.tool, robot.tool_offset)
        robot = robot.model_copy(update={"tool": tool, "tool_offset": None})
    rig = Rig(_completed(config, path.parent), robot, urdf, slow, path.absolute(), folders)
    try:
        check_consistent(rig)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if rig.is_real and config.driver == "so101" and not rig.is_preset:
        from vla_drivers.so101.joints import as_calibrated

        return as_calibrated(rig)
    return rig


def _completed(config: RigConfig, folder: Path) -> RigConfig:
    """With what a file may leave unsaid. A log stores the result, so that it replays as it ran."""
    files = {
        key: str(path_to(file, folder))
        for key in ("calibration", "leader_calibration")
        if (file := getattr(config.connection, key)).lower().endswith(".json")
    }
    housings = {name: _HOUSING for name, camera in config.cameras.items() if camera.link} | config.housings
    connection = config.connection.model_copy(update=files)
    return config.model_copy(update={"connection": connection, "housings": housings})
