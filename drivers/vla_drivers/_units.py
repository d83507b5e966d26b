"""Finds a rig's values that are in the wrong unit, which would silently turn a limit off."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from vla_safety.errors import InputError
from vla_safety.urdf import joint_ranges

if TYPE_CHECKING:
    from vla_drivers.rig import Rig

_ROOM = 3.0  # metres past the arm's reach, within which its cell lies
_WALL = 10.0  # metres that a zone may stretch, to stand for a wall
_TURN = 2 * math.pi + 0.1


@dataclass(frozen=True)
class _Unit:
    """The unit that a key takes, and the size in it of those that people type instead, largest first."""

    name: str
    mistakes: Mapping[str, float]

    def per(self, time: str) -> "_Unit":
        return _Unit(f"{self.name} {time}", {f"{name} {time}": size for name, size in self.mistakes.items()})


_METRES = _Unit("metres", {"centimetres": 0.01, "millimetres": 0.001})
_RADIANS = _Unit("radians", {"degrees": math.pi / 180})
_SECONDS = _Unit("seconds", {"milliseconds": 0.001})


@dataclass(frozen=True)
class _Bound:
    """No magnitude in `value` is plausible above `most`. One that is right is seldom above `usual`."""

    key: str
    value: ArrayLike
    unit: _Unit
    most: float
    usual: float | None = None

    def check(self) -> None:
        size = float(np.abs(self.value).max())
        if size <= self.most:
            return
        usual, mistakes = self.usual or self.most, self.unit.mistakes
        likely = next((name for name in mistakes if size * mistakes[name] <= usual), list(mistakes)[-1])
        raise InputError(
            f"{self.key} has {size:g}, and over {self.most:.3g} is implausible for this arm; "
            f"that looks like {likely}, so give it in {self.unit.name}"
        )


def check_units(rig: "Rig") -> None:
    """Raises `InputError` for the first value that is implausible for this arm, naming the likely unit."""
    for bound in (*_joints(rig), *_lengths(rig), *_limits(rig)):
        bound.check()
    if rig.config.limits.slow_factor > 0.5:
        raise InputError("limits.slow_factor would leave slow mode fast; give at most 0.5")


def _joints(rig: "Rig") -> Iterator[_Bound]:
    makers = joint_ranges(rig.urdf)
    for name, slides in zip(rig.chain.names, rig.chain.slides, strict=True):
        joint, key, unit = rig.robot.joints[name], f"joints.{name}", _METRES if slides else _RADIANS
        # The URDF's own range may be too tight, so it only ever raises the bound.
        widest = max(map(abs, makers.get(name, (_WALL if slides else _TURN,))))
        yield _Bound(f"{key}.range", joint.range, unit, max(widest + 0.1, 1.0 if slides else 3.2))
        yield _Bound(f"{key}.velocity", joint.velocity, unit.per("a second"), 5 if slides else 9)
        yield _Bound(f"{key}.acceleration", joint.acceleration, unit.per("a second squared"), 80)
        yield _Bound(f"{key}.jerk", joint.jerk, unit.per("a second cubed"), 10_000)


def _lengths(rig: "Rig") -> Iterator[_Bound]:
    config, reach = rig.config, _reach(rig)
    yield _Bound("the URDF's length", reach, _METRES, 2 * _WALL, 2.0)
    yield _Bound("table_height", config.table_height, _METRES, reach + 1, reach / 4)
    yield _Bound("workspace", [config.workspace.low, config.workspace.high], _METRES, reach + _ROOM, reach)
    for name, zone in config.keep_out.items():
        nearest = np.clip(0, zone.low, zone.high)  # to the base
        yield _Bound(f"keep_out.{name}", [zone.low, zone.high], _METRES, reach + _WALL, reach)
        yield _Bound(f"keep_out.{name}", nearest, _METRES, reach + _ROOM, reach)
    for name, camera in config.cameras.items():
        most = reach if camera.link else reach + _ROOM
        yield _Bound(f"cameras.{name}.position", camera.position, _METRES, most, most / 2)
    for name, radius in config.housings.items():
        yield _Bound(f"housings.{name}", radius, _METRES, 0.5, 0.09)
    for link, rows in rig.robot.spheres.items():
        yield _Bound(f"spheres.{link}", rows, _METRES, reach + 0.5, reach / 4)


def _limits(rig: "Rig") -> Iterator[_Bound]:
    limits, reach = rig.config.limits, _reach(rig)
    speed = _METRES.per("a second")
    yield _Bound("limits.tool_speed", limits.tool_speed, speed, min(max(3 * reach, 1.0), 4.0), 0.9)
    yield _Bound("limits.tracking_error", limits.tracking_error, _RADIANS, 0.95)
    for key in ("table_clearance", "clearance"):
        yield _Bound(f"limits.{key}", getattr(limits, key), _METRES, min(reach / 2, 0.5), 0.009)
    # Ten or more milliseconds is over these, and fewer is less than a tick.
    for key in ("state_timeout", "command_timeout", "camera_timeout", "load_time"):
        yield _Bound(f"limits.{key}", getattr(limits, key), _SECONDS, 5)
    for key in ("policy_timeout", "max_chunk_age"):
        yield _Bound(f"limits.{key}", getattr(limits, key), _SECONDS, 180)


def _reach(rig: "Rig") -> float:
    """No pose takes the tool further from the base than this."""
    chain = rig.chain
    frames = chain.frames(np.zeros((1, len(chain.names))))
    corners = np.concatenate([frames[0, :, :3, 3], chain.tool_poses(frames)[:, :3, 3]])
    travel = np.maximum(-rig.limits.lower, rig.limits.upper)[chain.slides].sum()
    return float(np.linalg.norm(np.diff(corners, axis=0), axis=1).sum() + travel)
