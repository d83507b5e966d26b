"""Matches a LeRobot checkpoint to a rig: its cameras, joints, units and rate.

A checkpoint records none of these whole. What its files prove is used, and the rest must be stated.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from vla.data.joints import joint_places
from vla.data.units import Units, unit_sizes
from vla.serve.conventions import ServerConfig, ServerConventions
from vla.serve.lerobot.checkpoint import IMAGES, STATE, LeRobotCheckpoint
from vla.text import printable
from vla_configs import Config, load, locate, validate
from vla_drivers.rig import Rig
from vla_drivers.so101.joints import lerobot_zeros
from vla_safety.errors import InputError
from vla_safety.types import Array

ON_THE_ARM = re.compile("wrist|hand|gripper", re.IGNORECASE)  # in a camera's name
_ASTRAY = 0.5  # radians past a joint's range
_WIDEST = {"radians": 1.0, "degrees": 100.0, "percent": 100.0}  # the gripper, fully open
_LOG = logging.getLogger(__name__)


class CheckpointConfig(Config):
    """What a checkpoint leaves unsaid."""

    upgrades = ()

    version: int = 1
    units: Units | None = None
    rate: float | None = Field(default=None, ge=1, le=100)
    cameras: dict[str, str] = Field(default_factory=dict)  # the rig's camera -> the checkpoint's
    open_loop_steps: int | None = Field(default=None, ge=1, le=1000)
    task_seconds: PositiveFloat | None = None
    timeout: float = Field(default=10.0, gt=0, le=3600)
    first_timeout: float = Field(default=600.0, gt=0, le=86400)


def conventions_for(checkpoint: LeRobotCheckpoint, rig: Rig, file: str | None) -> ServerConventions:
    """`file` is a `CheckpointConfig`'s, or a preset's name."""
    stated = (
        load(CheckpointConfig, "checkpoints", locate("checkpoints", file)) if file else CheckpointConfig()
    )
    data, cameras = checkpoint.data, _cameras(checkpoint, rig, stated.cameras)
    units, motion = _motion(checkpoint, rig, stated.units)
    if not (rate := stated.rate or (data and data.fps)):
        raise InputError(
            f"{checkpoint.name} does not record its rate, and its dataset cannot be found; give "
            f"--policy-config a file with `rate: 30`, or the rate of its recording, and `units: {units}`"
        )
    usual = data.total_frames / data.total_episodes / rate if data and data.total_episodes else None
    sizes = {} if checkpoint.pads and not data else checkpoint.cameras  # else they are the base model's
    config = {
        **motion,
        **stated.model_dump(include={"timeout", "first_timeout"}),
        "prompt_key": "task",
        "state_key": STATE,
        "cameras": {ours: IMAGES + theirs for ours, theirs in cameras.items()},
        "frames": {
            IMAGES + theirs: sizes.get(theirs) or _large(rig, ours) for ours, theirs in cameras.items()
        },
        "history": checkpoint.history,
        "rate": rate,
        "open_loop_steps": stated.open_loop_steps or checkpoint.action_steps,
        "task_seconds": stated.task_seconds or usual or None,
    }
    conventions = ServerConventions(validate(ServerConfig, config, checkpoint.name), rig, checkpoint.name)
    shown = ", ".join(f"{ours} as {theirs}" for ours, theirs in cameras.items())
    _LOG.warning("the checkpoint runs in %s at %g Hz, with the cameras %s", units, rate, printable(shown))
    return conventions


def _motion(checkpoint: LeRobotCheckpoint, rig: Rig, stated: Units | None) -> tuple[str, dict[str, Any]]:
    """Its units, and the keys of a `ServerConfig` that say what its state and actions are."""
    name, ours, joints = checkpoint.name, checkpoint.data and checkpoint.data.ours, rig.chain.names
    if ours and ours.robot != rig.robot_name:
        raise InputError(f"{name} was trained on a {ours.robot}; name that arm's --rig")
    if ours and ours.action_space == "tool_steps":
        return "metres and radians", {"action_space": "tool_steps", "state": "collected"}
    if {checkpoint.state_size, checkpoint.extremes.shape[1]} != {len(joints) + 1}:
        raise InputError(
            f"{name} takes {checkpoint.state_size} numbers and gives {checkpoint.extremes.shape[1]}, and the "
            f"rig's arm has {len(joints)} joints and a gripper; name the --rig that it was trained on"
        )
    _check_names(checkpoint, rig)
    units = stated or ("radians" if ours else _proven_units(checkpoint, rig))
    sizes, zeros = _sizes_and_zeros(units, rig)
    _check_units(checkpoint, rig, units, checkpoint.extremes[:, :-1] * sizes[:-1] + zeros)
    return units, {
        "action_space": "joint_positions",
        "scale": sizes[:-1].tolist(),
        "zeros": zeros.tolist(),
        "gripper": (0.0, 1 / sizes[-1]),
        "widest_gripper": _WIDEST[units],
        "max_jump": np.pi,  # its units are checked already, and its episodes may start far from our home
    }


def _sizes_and_zeros(units: Units, rig: Rig) -> tuple[Array, Array]:
    """A real SO-101's come from its calibration. An emulated one has none until it starts."""
    if rig.is_real and rig.config.driver == "so101" and units != "radians":
        return unit_sizes(units, rig), lerobot_zeros(rig)
    ideal = replace(rig, config=rig.config.model_copy(update={"driver": "sim"}))
    return unit_sizes(units, ideal), 0 * rig.home


def _check_names(checkpoint: LeRobotCheckpoint, rig: Rig) -> None:
    names, joints = checkpoint.data.joints if checkpoint.data else [], rig.chain.names
    if any(name.startswith("main_") for name in names):
        raise InputError(
            f"{checkpoint.name} was trained on joints with LeRobot's older zeros; "
            "train it on a new recording, or give that dataset to `vla train`"
        )
    if names and joint_places(names, joints) != list(range(len(joints) + 1)):
        raise InputError(
            f"{checkpoint.name} gives {', '.join(names)}, which are not the rig's {', '.join(joints)} and "
            "gripper in that order; name the --rig that it was trained on"
        )


def _proven_units(checkpoint: LeRobotCheckpoint, rig: Rig) -> Units:
    """LeRobot records an SO-101 in degrees or in percent, and percent never passes 100."""
    if rig.robot_name == "so101" and np.abs(checkpoint.extremes[:, :-1]).max() > 100.01:
        return "degrees"
    raise InputError(
        f"{checkpoint.name} does not record its units; give --policy-config degrees, percent or radians. "
        "LeRobot 0.6 records an SO-101 in degrees, and with use_degrees=false in percent"
    )


def _check_units(checkpoint: LeRobotCheckpoint, rig: Rig, units: Units, joints: Array) -> None:
    """The extreme `joints` of its training, in our units, must be ones that this arm could have had."""
    limits, theirs = rig.limits, np.abs(checkpoint.extremes[:, :-1]).max()
    astray = np.maximum(limits.lower - joints, joints - limits.upper).max()
    too_small = units != "radians" and theirs < 2 * np.pi
    too_large = units == "percent" and theirs > 100.01
    other_gripper = np.abs(checkpoint.extremes[:, -1] / _WIDEST[units] - 0.5).max() > 1
    if astray > _ASTRAY or too_small or too_large or other_gripper:
        raise InputError(
            f"{checkpoint.name} cannot be in {units} on this arm: in training its joints reached "
            f"{theirs:.3g} and its gripper {checkpoint.extremes[1, -1]:.3g}; check --policy-config and --rig"
        )


def _cameras(checkpoint: LeRobotCheckpoint, rig: Rig, stated: Mapping[str, str]) -> dict[str, str]:
    """As stated; then by name; then the only one left on the arm, and the only one left off it."""
    installed, wanted = rig.config.cameras, checkpoint.cameras
    pairs = {ours: theirs.removeprefix(IMAGES) for ours, theirs in stated.items()}
    pairs |= {
        name: name for name in wanted if name in installed.keys() - pairs and name not in pairs.values()
    }
    for rides in (True, False):
        ours = [name for name, c in installed.items() if name not in pairs and bool(c.link) == rides]
        theirs = [n for n in wanted if n not in pairs.values() and bool(ON_THE_ARM.search(n)) == rides]
        if len(ours) == len(theirs) == 1:
            pairs[ours[0]] = theirs[0]
    if sorted(pairs.values()) != sorted(wanted) or not pairs.keys() <= installed.keys():
        example = ", ".join(f"{ours}: {theirs}" for ours, theirs in zip(installed, wanted, strict=False))
        raise InputError(
            f"{checkpoint.name} needs the cameras {', '.join(wanted)}, and the rig has "
            f"{', '.join(installed)}; give --policy-config a file that matches each, "
            f"such as `cameras: {{{example}}}`"
        )
    return pairs


def _large(rig: Rig, camera: str) -> tuple[int, int]:
    """The rig's own shape of frame, at the height that LeRobot records by default."""
    sized = rig.config.cameras[camera].at_height(480)
    return sized.height, sized.width
