"""Damped least-squares inverse kinematics, for a batch of nearby poses."""

import numpy as np

from vla_safety.kinematics import Chain, cross
from vla_safety.types import Array

_DAMPING = 0.03  # metres; bounds each update near a singularity
_METRES_PER_RADIAN = 0.3  # how much an error of orientation counts against one of position
_POSTURE_GAIN = 0.05
_LARGEST_UPDATE = 0.5  # radians
_TOLERANCE = 1e-4  # metres
_TURN_DAMPING = 0.2
_MARGIN = 0.01  # radians inside a joint's range


def solve_ik(chain: Chain, targets: Array, start: Array, posture: Array, rounds: int = 6) -> Array:
    """Joint positions (K, n) that bring the tool to `targets` (K, 4, 4), searched from `start`.

    That is (n,), or has a row for each target. Each round takes dq = p + J'(JJ' + d^2 I)^-1 (e - Jp).
    In the first round p leans toward `posture`, which keeps a redundant arm from drifting. An
    unreachable pose gives a nearby one. Limits are left to the gate.
    """
    joints = start + np.zeros((len(targets), 1))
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


def solve_position_first(
    chain: Chain, targets: Array, start: Array, lower: Array, upper: Array, rounds: int = 6
) -> Array:
    """As `solve_ik`, for an arm with too few joints for every pose: orientation gets what is left.

    Each round takes dq = P+ ep + (R N)+ (er - R P+ ep), where P and R are the Jacobian's position
    and rotation rows, and N = I - P+ P. A joint that would leave its range stops at the end of it,
    and the others make up for that.
    """
    joints = np.tile(start, (len(targets), 1))
    low, high = np.minimum(lower + _MARGIN, start), np.maximum(upper - _MARGIN, start)
    for _ in range(rounds):
        frames = chain.frames(joints)
        jacobian, error = chain.jacobians(frames), _pose_error(chain.tool_poses(frames), targets)
        wanted = joints + _prioritised(jacobian, error)
        stopped = (wanted < low) | (wanted > high)
        forced = (wanted.clip(low, high) - joints) * stopped
        rest = _prioritised(jacobian * ~stopped[:, None], error - jacobian @ forced[..., None])
        joints = (joints + forced + rest).clip(low, high)
    return joints


def _prioritised(jacobian: Array, error: Array) -> Array:
    def inverse(rows: Array, damping: float) -> Array:
        gram = rows @ rows.swapaxes(1, 2) + damping**2 * np.eye(3)
        return np.asarray(np.linalg.solve(gram, rows), float).swapaxes(1, 2)

    moves, turns = jacobian[:, :3], jacobian[:, 3:]
    first = inverse(moves, _DAMPING / 4) @ error[:, :3]
    free = np.eye(jacobian.shape[2]) - inverse(moves, _TOLERANCE) @ moves
    second = inverse(turns @ free, _TURN_DAMPING) @ (error[:, 3:] - turns @ first)
    update = (first + second)[..., 0]
    return update / np.maximum(np.abs(update).max(axis=1, keepdims=True) / _LARGEST_UPDATE, 1.0)


def _pose_error(poses: Array, targets: Array) -> Array:
    """(K, 6, 1): the offset, then sin(angle) times the axis that turns one into the other."""
    axes, wanted = poses[:, :3, :3].swapaxes(1, 2), targets[:, :3, :3].swapaxes(1, 2)
    turn = 0.5 * cross(axes, wanted).sum(axis=1)
    return np.concatenate([targets[:, :3, 3] - poses[:, :3, 3], turn], axis=1)[..., None]
