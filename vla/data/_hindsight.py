"""Labels that need no simulator: the object is where the gripper closed, and the target where it opened."""

import numpy as np

from vla_safety.types import Array

_CARRIED = 0.03  # metres; a closed hand that went no further than this had missed
_SETTLING = 2  # frames for the arm to catch up with its command


def hindsight_places(tool: Array, closed: np.ndarray, table_height: float) -> Array:
    """The object's and the target's place in each frame, (N, 2, 3), with NaN where it is not known.

    `tool` is the measured place (N, 3), and `closed` what the gripper was told. Only the last carry
    counts: an earlier one was a drop, which moved the object.
    """
    places = np.full((len(tool), 2, 3), np.nan)
    changes = np.diff(closed.astype(int), prepend=int(closed[0]))
    grasps, releases = np.flatnonzero(changes > 0), np.flatnonzero(changes < 0)
    pairs = [(grasps[grasps < end][-1], end) for end in releases if (grasps < end).any()]
    carries = [(start, end) for start, end in pairs if np.linalg.norm(tool[end] - tool[start]) > _CARRIED]
    if not carries:
        return places
    grasp, release = (min(frame + _SETTLING // 2, len(tool) - 1) for frame in carries[-1])
    known_from = carries[-2][1] + _SETTLING if len(carries) > 1 else 0
    frames = np.arange(len(tool))[known_from:]
    places[frames, 0] = tool[frames.clip(grasp, release)]
    places[:, 1] = *tool[release, :2], table_height
    return places
