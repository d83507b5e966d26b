"""What passes between the planner and a world model."""

from dataclasses import dataclass
from typing import Protocol

from vla.runtime.devices import Arrays
from vla_safety.types import Array

HORIZON = 8  # steps that are imagined
CANDIDATES = 24  # futures in one batch
HAZARDS = ("drop", "collision", "knock_over")
ROOM = 0.04  # metres that the arm should keep from a landmark


@dataclass(frozen=True)
class Belief:
    """All that a world model keeps from one decision to the next."""

    goal: Array  # (7,): the tool's commanded x, y, z, roll, pitch, yaw, and the gripper's
    latent: Array
    landmarks: Array  # (L, 4): x, y, height and confidence of the tall things seen lately
    value: float  # the chance of success, discounted by the steps that it will take
    surprise: float  # nats by which the last observation changed its mind


@dataclass(frozen=True)
class Futures:
    """N futures of `HORIZON` steps."""

    progress: Array  # (N, H): 1 when the task is done
    value: Array  # (N, H)
    hazards: Array  # (N, H, 3): chances, in the order of `HAZARDS`
    clearance: Array  # (N, H): metres from the arm and its load to the nearest landmark
    places: Array  # (N, H, 3): of the object
    latents: Array  # (N, H, F)


class WorldModel(Protocol):
    def observe(self, belief: Belief | None, seen: Arrays, steps: int) -> Belief:
        """`seen` is the policy's inputs and outputs, `steps` periods after `belief`."""

    def imagine(self, belief: Belief, actions: Array) -> Futures:
        """What tool steps (`CANDIDATES`, `HORIZON`, 7) would lead to."""
