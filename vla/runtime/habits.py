"""What a bundle has learnt from practice and preferences: a small policy for styles, beside its weights."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from vla.runtime.bundle import read_manifest
from vla.runtime.skill import Skill
from vla.runtime.style import LIMITS, TRAITS, Style
from vla_configs import Config
from vla_drivers.camera_config import Vector
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array

HABITS = "habits.json"
CUES = "always", "x", "y", "width", "length", "height"

_CUE = 0.4  # the most that one cue counts beside `always`, so that what holds for all things is learnt first
_SIDEWAYS = "grasp_x", "grasp_y", "release_x", "release_y"  # the traits that make up for a camera's error
_SAME_POSE = 0.005  # metres, between two calibrations of a camera that has not moved
_Weights = Annotated[
    list[Annotated[float, Field(ge=-100, le=100)]], Field(min_length=len(CUES), max_length=len(CUES))
]


def _fixed_cameras(rig: Rig) -> dict[str, tuple[Vector, Vector]]:
    return {name: (each.position, each.look_at) for name, each in rig.config.cameras.items() if not each.link}


def cues_of(skill: Skill | None, rig: Rig) -> Array:
    """What a style may depend on. A policy that is told only words has no skill, and so one style for all."""
    if skill is None:
        return np.eye(len(CUES))[0]
    tabletop, (narrow, long) = rig.robot.tabletop, skill.thing.radii
    low, high = np.array(tabletop.area)
    place = (2 * skill.thing.place - low - high) / (high - low)
    width, height = (3 * (size / tabletop.opening - 0.55) for size in (2 * narrow, skill.thing.height))
    return np.append(1.0, _CUE * np.clip([*place, width, np.log(long / narrow), height], -1, 1))


class Habits(Config):
    """A linear map from `CUES` to `TRAITS`, in spreads. It is what `habits.json` holds."""

    upgrades = ()
    version: int = 1
    robot: str
    weights: dict[str, _Weights]
    cameras: dict[str, tuple[Vector, Vector]] = Field(default_factory=dict)  # as `_fixed_cameras` had them

    @field_validator("weights")
    @classmethod
    def _whole(cls, weights: dict[str, list[float]]) -> dict[str, list[float]]:
        if set(weights) != set(TRAITS):
            raise ValueError(f"give a row for each of {', '.join(TRAITS)}")
        return weights

    @staticmethod
    def of(matrix: Array, rig: Rig) -> "Habits":
        rows = matrix.clip(-LIMITS[:, None], LIMITS[:, None]).round(4) + 0.0
        weights = dict(zip(TRAITS, rows.tolist(), strict=True))
        return Habits(robot=rig.robot_name, weights=weights, cameras=_fixed_cameras(rig))

    def on(self, rig: Rig) -> "Habits":
        """A new calibration mends what the sideways traits made up for, so they would now be the error."""
        poses = _fixed_cameras(rig)
        if all(
            name in poses and np.allclose(poses[name], then, rtol=0, atol=_SAME_POSE)
            for name, then in self.cameras.items()
        ):
            return self
        return Habits.of(self.matrix * ~np.isin(TRAITS, _SIDEWAYS)[:, None], rig)

    @property
    def matrix(self) -> Array:
        """(traits, cues)."""
        return np.array([self.weights[trait] for trait in TRAITS])

    def style_for(self, skill: Skill | None, rig: Rig) -> Style:
        return Style.of(self.matrix @ cues_of(skill, rig), rig.robot.tabletop.scale)


def open_habits(folder: Path, rig: Rig) -> Habits | None:
    """Those of the bundle in `folder`, if it has any."""
    if not (folder / HABITS).exists():
        return None
    habits = read_manifest(Habits, folder / HABITS)
    if habits.robot != rig.robot_name:
        raise InputError(
            f"{folder} has the habits of a {habits.robot}, and this rig has a {rig.robot_name}; "
            "use the bundle that it was made from, or practise on this rig"
        )
    return habits.on(rig)


def fingerprint_with(habits: Habits | None, weights: str) -> str:
    """Other habits make another policy, whose first run on a real arm is slow again."""
    return weights + (habits.model_dump_json() if habits else "")
