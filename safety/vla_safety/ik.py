"""Damped least-squares inverse kinematics, for a batch of nearby poses."""

import numpy as np

from vla_safety.kinematics import Chain, cross
from vla_safety.types import Array

_DAMPING = 0.03  # metres; bounds each update near a singularity
_METRES_PER_RADIAN = 0.3  # how much an error of orientation counts against one of position
_POSTURE_GAIN = 0.05
_LARGEST_UPDATE = 0.5  # radians
_TOLERANCE = 1e-4  # metres


def solve_ik(chain: Chain, targets: Array, start: Array, posture: Array, rounds: int = 6) -> Array:
    """Joint positions (K, n) that bring the tool to `targets` (K, 4, 4), searched from `start`.

    Each round takes dq = p + J'(JJ' + d^2 I)^-1 (e - Jp). In the first round p leans toward
    `posture`, which keeps a redundant arm from drifting. An unreachable pose gives a nearby
    one. Limits are left to the gate.
    """
    joints = np.tile(start, (len(targets), 1))
    lean = _POSTURE_GAIN * (posture - joints)[..., None]
    weights = np.array([1.0] * 3 + [_METRES_PER_RADIAN] * 3)[:, None]
    for _ in range(rounds):
        frames = chain.frames(joints)
        error = weights * _pose_error(chain.tool_poses(frames), targets)
        if np.abs(error).max() < _TOLERANCE:
            break
        jacobian = weights * chain.jacobians(frames)
        gram = jacobian @ jacobian.swapaxes(1, 2) + _DAMPING**2 * np.eye(6)
        update = lean + jacobian.swapaxes(1, 2) @ np.linalg.solve(gram, error - jacobian @ lean)
        excess = np.abs(update).max(axis=1) / _LARGEST_UPDATE
        joints = joints + update[..., 0] / np.maximum(excess, 1.0)
        lean = np.zeros_like(lean)
    return joints


def _pose_error(poses: Array, targets: Array) -> Array:
    """(K, 6, 1): the offset, then sin(angle) times the axis that turns one into the other."""
    axes, wanted = poses[:, :3, :3].swapaxes(1, 2), targets[:, :3, :3].swapaxes(1, 2)
    turn = 0.5 * cross(axes, wanted).sum(axis=1)
    return np.concatenate([targets[:, :3, 3] - poses[:, :3, 3], turn], axis=1)[..., None]
