"""What a policy expects and what it gives: all that a rig must match."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from vla.runtime.preprocess import action_names, close_up, fit_image, state_names
from vla.runtime.types import ActionSpace
from vla_configs import Config
from vla_drivers.camera_config import CameraName
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError

# What a policy is given: the plain sentence that the reader writes for a step, or the user's text, whole.
Takes = Literal["skills", "pick_and_place", "text"]

UNITS = "metres, radians, seconds; gripper 0 closed to 1 open"
_NEAREST = 0.005  # metres from a camera
_Row = tuple[float, float, float, float]


class Normalisation(Config):
    """The map from q01..q99 to -1..1, as OpenVLA's. Grippers stay as they are."""

    names: list[str]
    q01: list[float]
    q99: list[float]

    @model_validator(mode="after")
    def _one_range_each(self) -> "Normalisation":
        if not len(self.names) == len(self.q01) == len(self.q99) or np.any(np.less_equal(self.q99, self.q01)):
            raise ValueError("each name needs a q01, and a q99 above it")
        return self

    @staticmethod
    def fit(names: list[str], values: np.ndarray) -> "Normalisation":
        low, high = np.quantile(values, [0.01, 0.99], axis=0)
        high = np.maximum(high, low + 1e-6)
        grippers = np.array([name in ("gripper", "commanded_gripper") for name in names])
        low[grippers], high[grippers] = -1.0, 1.0
        return Normalisation(names=names, q01=low.tolist(), q99=high.tolist())

    def apply(self, values: np.ndarray) -> np.ndarray:
        middle, reach = _middle_and_reach(*self.q01, *self.q99)
        return ((values - middle) / reach).astype(np.float32)

    def undo(self, values: np.ndarray) -> np.ndarray:
        middle, reach = _middle_and_reach(*self.q01, *self.q99)
        return values * reach + middle


@lru_cache(maxsize=64)
def _middle_and_reach(*ends: float) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.reshape(ends, (2, -1))
    return (low + high) / 2, (high - low) / 2


class Focus(Config):
    """A frame that is seen twice: whole at a smaller size, and in a close-up round the tool."""

    height: int = Field(ge=16, le=4096)
    width: int = Field(ge=16, le=4096)
    side: int = Field(ge=16, le=4096)  # of the close-up, in the frame's own pixels
    lens: tuple[_Row, _Row, _Row]  # the camera's P, as `projection` gives it

    def project(self, points: np.ndarray) -> np.ndarray:
        """u and v (..., 2) of points (..., 3)."""
        lens = np.array(self.lens)
        seen = points @ lens[:, :3].T + lens[:, 3]
        return np.asarray(seen[..., :2] / np.maximum(seen[..., 2:], _NEAREST), np.float32)


class CameraSpec(Config):
    """What a policy takes from one camera."""

    height: int = Field(ge=16, le=4096)
    width: int = Field(ge=16, le=4096)
    aspect: PositiveFloat  # the camera's own width over its height, before resizing
    fixed: bool
    focus: Focus | None = None

    @property
    def overall(self) -> tuple[int, int]:
        """The height and width at which the network sees the whole frame."""
        return (self.focus.height, self.focus.width) if self.focus else (self.height, self.width)

    def cut(self, image: Image, state: np.ndarray) -> dict[str, np.ndarray]:
        """What the network is given of a frame, in training and in running."""
        frame = fit_image(image, self.height, self.width)
        if self.focus is None:
            return {"image": frame}
        tool = self.focus.project(state[:3]).clip(-1, 1)
        whole, close = fit_image(frame, *self.overall), close_up(frame, tool, self.focus.side)
        return {"image": whole, "close": close, "tool": tool}


class PolicySpec(Config):
    """All that a policy takes and gives, and so which rigs it fits."""

    robots: list[str]
    joints: list[str]
    units: str = UNITS
    action_space: ActionSpace
    rate: PositiveFloat  # steps a second
    cameras: dict[CameraName, CameraSpec] = Field(min_length=1)
    colour_order: Literal["rgb"] = "rgb"
    state: Normalisation
    actions: Normalisation
    points: bool = True  # whether it was taught where things are; only then can it say that one is missing
    instructions: list[str] = Field(default_factory=list)  # from users' data: tasks, whatever their form
    task_seconds: PositiveFloat | None = None  # that most of users' demonstrations took

    @property
    def knows_tool(self) -> bool:
        return starts_with_tool(self.state.names)

    @property
    def inputs(self) -> list[str]:
        """The names of what `cut` gives."""
        return [
            f"{kind}_{name}"
            for name, camera in self.cameras.items()
            for kind in (("image", "close", "tool") if camera.focus else ("image",))
        ]

    def cut(self, images: Mapping[str, Image], state: np.ndarray) -> dict[str, np.ndarray]:
        """The graph's inputs from the cameras, as batches of one. `state` is not normalised."""
        return {
            f"{kind}_{name}": array[None]
            for name, camera in self.cameras.items()
            for kind, array in camera.cut(images[name], state).items()
        }

    def check_fits(self, rig: Rig) -> None:
        """Refuse a rig that differs in any way that would make the actions mean something else."""
        space, chain = self.action_space, rig.chain
        pairs: dict[str, tuple[object, object]] = {
            "units": (self.units, UNITS),
            "robot": (rig.robot_name if rig.robot_name in self.robots else self.robots, rig.robot_name),
            "joints": (self.joints, list(chain.names)),
            "state": (self.state.names, state_names(space, chain)),
            "actions": (self.actions.names, action_names(space, chain)),
        }
        for name, camera in self.cameras.items():
            found = rig.config.cameras.get(name)
            has = found and _describe(found.link is None, found.width / found.height)
            pairs[f"camera {name!r}"] = (_describe(camera.fixed, camera.aspect), has or "none")
        for what, (expected, actual) in pairs.items():
            if expected != actual:
                raise InputError(
                    f"the bundle does not fit the rig. For {what} it expects {expected}, and the rig has "
                    f"{actual}; use the rig that it was trained for, or train for this one"
                )


def starts_with_tool(names: Sequence[str]) -> bool:
    """Whether a state with these names begins with the tool's position."""
    return [name.rpartition(".")[2] for name in names[:3]] == ["x", "y", "z"]


def _describe(fixed: bool, aspect: float) -> str:
    """Any resolution will do, but another shape of frame would distort the picture."""
    return f"{'a fixed view' if fixed else 'a view from the arm'}, {aspect:.2f} times as wide as high"
