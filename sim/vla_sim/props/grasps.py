"""How a prop is best grasped from above, judged from its true surface. The action expert learns from this."""

from dataclasses import dataclass

import numpy as np

from vla_safety.types import Array

_ANGLES = np.arange(24) * np.pi / 24
_OFFSETS = np.array([0, -4, 4, -9, 9, -16, 16, -25, 25, -36, 36]) / 1e3  # from the middle, along a finger
_HALF_FINGER, _FINGER = 0.01, 0.012  # metres: half its width, and its thickness
_DEPTH = 0.036  # from the fingertips to just under the palm
_LOWEST = 0.005  # of the fingertips, over what the prop rests on
_SLACKS = np.array([0.032, 0.022, 0.012])  # by which the hand may open wider than the prop


@dataclass(frozen=True)
class Grasps:
    """Candidate grasps, a row each."""

    rows: Array  # x and y between the fingers, the angle along which they close, the tips' z, their opening
    widths: Array
    costs: Array  # in metres of width; a few millimetres more is as good


def grasps_for(points: Array, centre: Array, others: Array, opening: float) -> Grasps:
    """For a surface (N, 3) with that centre of mass, among `others` (M, 3), and a hand that opens so far.

    A good grasp is narrow, level with the centre of mass, on faces that are parallel, and clear of the rest.
    """
    across = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)
    along = across[:, ::-1] * np.array([-1, 1], np.float32)

    def seen_by_fingers(cloud: Array, half_width: float) -> tuple[np.ndarray, ...]:
        """Each point's place (angles, 1, N) across the hand, whether it is between the fingers, and its z."""
        level = (cloud[:, :2] - centre[:2]).astype(np.float32).T
        beside = (along @ level)[:, None] - _OFFSETS[:, None].astype(np.float32)
        return (across @ level)[:, None], np.abs(beside) < half_width, cloud[:, 2].astype(np.float32)

    place, between, heights = seen_by_fingers(points, _HALF_FINGER)
    base, top = points[:, 2].min(), (between * heights).max(axis=2)
    tips = np.maximum(np.maximum((base + top) / 2 - 0.018, top - _DEPTH), base + _LOWEST)
    gripped = between & (heights > tips[..., None])
    near, far = (np.where(gripped, sign * place, np.float32(-1)) for sign in (-1, 1))
    low, high = -near.max(axis=2), far.max(axis=2)
    widths, middles = high - low, (high + low) / 2

    # Flat pads touch the outermost points. The further those are from opposite, the more the prop turns.
    sideways = (along @ points[:, :2].T.astype(np.float32))[:, None]
    touches = [
        np.maximum(side - side.max(axis=2, keepdims=True) + np.float32(0.0015), 0) for side in (near, far)
    ]
    first, second = ((touch * sideways).sum(axis=2) / touch.sum(axis=2) for touch in touches)
    aside = (first + second) / 2 - (along @ centre[:2])[:, None] - _OFFSETS
    costs = 0.6 * widths + 0.45 * np.abs(first - second) + 0.7 * np.abs(aside)
    costs += 0.7 * np.abs(_OFFSETS) + 0.3 * np.abs(middles) + 4 * np.maximum(widths - 0.85 * opening, 0)
    costs += 3 * np.maximum(0.009 - (top - tips), 0) + (widths < 0.004) * (2 - widths)
    ends = np.where(_OFFSETS > 0, sideways.max(axis=2), sideways.min(axis=2)) - (along @ centre[:2])[:, None]
    costs += np.abs(_OFFSETS) > 0.4 * np.abs(ends)  # it would be pinched by its edge

    openings = np.minimum(widths[..., None] + _SLACKS, opening)
    place, beside, heights = seen_by_fingers(others, _HALF_FINGER + 0.004)
    in_the_way = beside & (heights > tips[..., None])
    room = np.where(in_the_way, np.abs(place - middles[..., None].astype(np.float32)), 1).min(
        axis=2, initial=1
    )
    squeezes = np.maximum(openings / 2 + _FINGER + 0.002 - room[..., None], 0)
    slack_costs = 4 * squeezes + 0.5 * (_SLACKS[0] - _SLACKS)
    chosen = np.take_along_axis(openings, slack_costs.argmin(axis=2)[..., None], 2)[..., 0]

    xy = centre[:2] + middles[..., None] * across[:, None] + _OFFSETS[:, None] * along[:, None]
    rows = np.dstack([xy, np.broadcast_to(_ANGLES[:, None], tips.shape), tips, chosen])
    return Grasps(rows.reshape(-1, 5), widths.ravel(), (costs + slack_costs.min(axis=2)).ravel())
