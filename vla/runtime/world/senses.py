"""The one path from what the policy saw and said to a world model's inputs, for training and running."""

import numpy as np

from vla.runtime.devices import Arrays
from vla.runtime.spec import PolicySpec
from vla.runtime.types import ActionSpace
from vla.runtime.world.types import HORIZON
from vla_safety.errors import InputError
from vla_safety.types import Array

LANDMARKS = 4
_FOUND = 0.3  # confidence
_FADING = 0.98  # of a landmark's confidence, each step that it is out of sight
_APART = 1.4  # strides between two landmarks
_TALLER = 0.02  # metres


def overview_camera(spec: PolicySpec) -> str:
    """The camera that a world model looks through. Refuses a policy that can have none."""
    fixed = [name for name, camera in spec.cameras.items() if camera.fixed]
    if spec.action_space is not ActionSpace.TOOL_STEPS or not fixed:
        raise InputError(
            "a world model needs a policy with a fixed camera that acts in tool_steps; train one"
        )
    return fixed[0]


def goal_of(spec: PolicySpec, seen: Arrays) -> Array:
    """Where the tool and the gripper were being sent, (7,). Steps between goals are the model's actions.

    So it learns from what was really sent, whoever chose it.
    """
    state = spec.state.undo(seen["state"][0])
    return np.append(state[:6] + state[7:13], state[13])


def goals_after(goal: Array, actions: Array) -> Array:
    """A goal and tool steps (N, H, 7) -> that goal and the ones that follow, (N, 1 + H, 7)."""
    goals = np.concatenate([np.broadcast_to(goal, (len(actions), 1, 7)), actions], axis=1)
    goals[..., :6] = goals[..., :6].cumsum(axis=1)
    return goals


def readout(seen: Arrays) -> Array:
    """The arm's state, and what the frozen policy made of the frames: where it points, and would go."""
    points, chunk = seen["points"][0], seen["chunks"][0, seen["scores"][0].argmax(), :HORIZON]
    found = points[..., 2:3]
    parts = (
        seen["state"][0].clip(-3, 3),
        found * points[..., :2],
        found,
        chunk[0],
        chunk.mean(0),
        seen["done"],
    )
    return np.concatenate([np.ravel(part) for part in parts])


def heightened(landmarks: Array) -> Array:
    """As imagination takes them: one that stands behind another is seen too short."""
    return np.add(landmarks, (0, 0, _TALLER, 0))


def remember(spec: PolicySpec, known: Array, sighted: Array, steps: int = 1) -> Array:
    """The `LANDMARKS` surest among `sighted` (N, 4) and `known`, which fade: the hand often hides one."""
    faded = known * (1, 1, 1, _FADING**steps)
    landmarks, kept = np.zeros((LANDMARKS, 4)), 0
    rows = np.concatenate([sighted, faded])
    rows = rows[rows[:, 3] > _FOUND]
    while len(rows) and kept < LANDMARKS:
        near = np.hypot(*(rows[:, :2] - rows[rows[:, 3].argmax(), :2]).T) < _APART * spec.actions.q99[1]
        weights = rows[near, 3] ** 4
        landmarks[kept] = *(weights @ rows[near, :3] / weights.sum()), rows[near, 3].max()
        rows, kept = rows[~near], kept + 1
    return landmarks
