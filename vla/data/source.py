"""What a dataset without scene labels means: its robot, its units, its cameras, and who drove."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vla.data.layout import EpisodeEntry
from vla.data.poses import Conventions, PoseReader, preset_rig
from vla.data.reader import Dataset, digest
from vla.data.schema import ACTION, COMMANDED, IMAGE_PREFIX, INFO, OPERATOR, STATE, stored_camera
from vla.data.units import Units, unit_sizes, unit_zeros
from vla.runtime.preprocess import state_names
from vla.runtime.types import ActionSpace
from vla_configs import suggest
from vla_drivers.camera_config import CameraConfig
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array

_ON_THE_ARM = re.compile("wrist|hand|gripper", re.IGNORECASE)


@dataclass(frozen=True)
class Hints:
    """What LeRobot's format leaves unsaid, and only the user knows."""

    rig: Rig | None = None
    units: Units | None = None
    cameras: Mapping[str, str] = field(default_factory=dict)  # a dataset's name -> the rig's
    skip_bad: bool = False  # leave out episodes that are missing or cannot be used
    dropped: frozenset[str] = frozenset()  # cameras to leave out, by the dataset's names
    gripper: tuple[float, float] | None = None  # its value when closed, and when open
    older_zeros: bool | None = None

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.units, self.gripper, self.older_zeros)

    def digests(self) -> dict[str, str]:
        """For each option, all of it that changes what is read: of a rig, not its port or its limits."""
        options = {
            "--rig": self.rig and _rig_facts(self.rig, self.units),
            "--units": self.units,
            "--camera": {old: new for old, new in self.cameras.items() if old != new},
            "--drop-camera": sorted(self.dropped),
            "--skip-bad": self.skip_bad,
            "--gripper": self.gripper,
            "--joint-zeros": bool(self.older_zeros),
        }
        return {option: digest(value) for option, value in options.items()}


@dataclass(frozen=True)
class View:
    """One camera of a dataset, and what is known of it."""

    column: str
    aspect: float
    fixed: bool
    camera: CameraConfig | None = None  # if it is calibrated


@dataclass(frozen=True)
class Trajectory:
    """An episode's numbers, a row a frame. With a robot model: joints in radians, then the gripper."""

    tasks: Sequence[str]
    state: Array
    commanded: Array  # where the arm was being sent as the frame was taken
    action: Array  # and as its period ended
    taught: Array  # 1 where it shows what to do: a person drove, in a success or to correct the policy
    success: bool


class Source:
    """A dataset read in a rig's terms. With no `rig` its numbers are taken as they are."""

    def __init__(self, dataset: Dataset, hints: Hints) -> None:
        self.dataset, self._known, root = dataset, dataset.provenance, dataset.root
        self._hints = hints
        for column in (STATE, ACTION):
            if column not in dataset.features:
                raise InputError(
                    f"{root / INFO} has no feature {column}; give its column that name, or record one"
                )
        self.rig = hints.rig or self._preset()
        self.robot = self.rig.robot_name if self.rig else dataset.robot
        if self._known and self._known.robot != self.robot:
            raise InputError(f"{root} was recorded on a {self._known.robot}; name that arm's --rig")
        self.views = self._views(hints)
        self.settings = repr((self.views, hints.digests()))  # all that changes what is read
        self.poses = PoseReader(dataset, self.rig, hints.conventions) if self.rig else None

    def for_workers(self) -> "Source":
        """As `Dataset.for_workers`."""
        return Source(self.dataset.for_workers(), self._hints)

    def names(self, column: str) -> list[str]:
        """As they are, made unique."""
        feature = self.dataset.features[column]
        return [f"{column}.{name}" for name in feature.each_name or range(feature.width)]

    def state_names(self, space: ActionSpace) -> list[str]:
        """Of the state that a policy gets."""
        return state_names(space, self.rig.chain) if self.rig else self.names(STATE)

    def motion(self, entry: EpisodeEntry) -> Trajectory:
        dataset, flag = self.dataset, self.dataset.success_column
        optional = [c for c in (COMMANDED, "control", "intervention", flag) if c and c in dataset.features]
        columns = dataset.read(entry, [STATE, ACTION, *optional])
        state, action = (self._numbers(columns[column], column, entry) for column in (STATE, ACTION))
        commanded = np.concatenate([state[:1] if self.rig else action[:1], action[:-1]])
        if COMMANDED in columns:
            commanded = self._numbers(columns[COMMANDED], COMMANDED, entry)
        success = bool(columns[flag].any()) if flag else True
        taught = columns.get("intervention", np.zeros(entry.length)).ravel().astype(bool)
        if "control" in columns:
            taught |= success & (columns["control"].ravel() == OPERATOR)
        elif "intervention" not in columns:
            taught |= success
        if not all(map(str.strip, tasks := dataset.instructions(entry))):
            raise InputError(f"episode {entry.index} of {dataset.root} has no instruction; add one")
        return Trajectory(tasks, state, commanded, action, taught.astype(float), success)

    def _numbers(self, values: np.ndarray, column: str, entry: EpisodeEntry) -> Array:
        where = f"episode {entry.index} of {self.dataset.root}"
        if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise InputError(f"{where} has NaN or other junk in {column}; record it again")
        if self.poses is None:
            return values.astype(float)
        if why := self.poses.impossible(poses := self.poses.converted(values, column), column == STATE):
            raise InputError(f"{where} has {why}; check --units and --rig")
        return poses

    def _preset(self) -> Rig | None:
        if self._known is None or not self._known.joints:
            return None
        if (rig := preset_rig(self.dataset)) is None:
            raise InputError(f"{self.dataset.root} needs its robot's model; name its --rig")
        return rig

    def _views(self, hints: Hints) -> dict[str, View]:
        recorded = self._known.cameras if self._known else {}
        installed, views = hints.rig.config.cameras if hints.rig else {}, {}
        if not self.dataset.cameras:
            raise InputError(f"{self.dataset.root} has no camera; record one")
        if not (offered := offered_cameras(self.dataset, hints)):
            raise InputError(f"--drop-camera leaves {self.dataset.root} no camera; keep one")
        for name, column in offered.items():
            own = camera_name(column)
            configs = [each for each in (recorded.get(own), installed.get(name)) if each]
            if name in installed or (configs and not hints.rig):
                calibrated = next((each for each in configs if each.calibrated), None)
                views[name] = View(
                    column, configs[-1].width / configs[-1].height, not configs[-1].link, calibrated
                )
            elif not hints.rig:
                height, width = self._size(column)
                views[name] = View(column, width / height, not _ON_THE_ARM.search(name))
        if not views:
            own = camera_name(next(iter(offered.values())))
            raise InputError(
                f"the rig has none of the cameras of {self.dataset.root}; match them, as in "
                f"--camera {own}=NAME, and {suggest(own, installed)}"
            )
        return views

    def _size(self, column: str) -> tuple[int, ...]:
        if len(size := self.dataset.features[column].picture_size) != 2 or min(size) < 1:
            raise InputError(
                f"{self.dataset.root / INFO} gives {column} no height and width; correct its shape"
            )
        return size


def _rig_facts(rig: Rig, units: Units | None) -> list[object]:
    """The tool's pose, with every joint bent, stands for the arm's kinematics."""
    tool = rig.chain.tool_pose(np.full(len(rig.chain.names), 0.5))
    numbers = np.append(tool, unit_sizes(units or "radians", rig))
    if (zeros := unit_zeros(units or "radians", rig)).any():
        numbers = np.append(numbers, zeros)
    cameras = {name: stored_camera(camera) for name, camera in rig.config.cameras.items()}
    millionths = [round(1e6 * number) for number in numbers]
    return [rig.robot_name, list(rig.chain.names), millionths, cameras, rig.config.table_height]


def depth_notes(dataset: Dataset) -> list[str]:
    return [
        f"{name} of {dataset.root} holds depth, which no model here uses, and is left out"
        for name in dataset.depth
    ]


def offered_cameras(dataset: Dataset, hints: Hints) -> dict[str, str]:
    """The column of each camera that is not dropped, by the name that training knows it by."""
    offered: dict[str, str] = {}
    for column in dataset.cameras:
        if (own := camera_name(column)) in hints.dropped:
            continue
        if (name := hints.cameras.get(own, own)) in offered:
            raise InputError(
                f"{offered[name]} and {column} of {dataset.root} would both be the camera {name!r}; "
                "rename one with --camera, or leave it out with --drop-camera"
            )
        offered[name] = column
    return offered


def camera_name(column: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", column.removeprefix(IMAGE_PREFIX).removeprefix("observation."))[-40:]
