"""The scripted motion that the expert's network learns from. It is a function of the situation alone."""

from dataclasses import dataclass

import numpy as np

from vla.runtime.bounds import Flags
from vla.runtime.expert.situation import EMPTY, LARGEST_TURN, Leg, Situation
from vla_safety.types import Array

_GAIN = 0.65  # the share of the remaining way that a step covers
_MOST_SAG = 0.012  # metres


@dataclass(frozen=True)
class Action:
    """The teacher's next step."""

    step: Array  # (B, 4): dx, dy, dz, dyaw
    closed: Flags
    done: Flags


def act(now: Situation) -> Action:
    """Comes down a funnel to each goal, waits for the fingers, and rises straight up when it has let go."""
    hand, carrying = now.hand, now.hand.holding
    leg = _either(carrying, now.carry, now.reach)
    # What is left between command and tool once both are slow is sag, and the aim allows for it.
    sag = (hand.sent - hand.tool).clip((-_MOST_SAG, -_MOST_SAG, 0), _MOST_SAG)
    to_goal = leg.goal + sag * _ramp(0.006 - hand.speed, 0.004)[:, None] - hand.sent

    turn = np.where(hand.closed, 0.0, now.turn)
    aside, above = np.linalg.norm((leg.goal - hand.tool)[:, :2], axis=1), hand.tool[:, 2] - leg.goal[:, 2]
    miss = aside + 0.03 * np.abs(turn)
    allowed = (
        0.005 + 0.007 * _ramp(leg.over - 0.008 - hand.sent[:, 2], 0.006) + 0.012 * hand.idle.clip(0, 0.6)
    )
    funnel = (leg.over - leg.goal[:, 2]) * _ramp(miss - allowed, 0.005) + 1.5 * np.maximum(miss - 0.02, 0)
    rise = np.minimum(to_goal[:, 2] + funnel, np.maximum(leg.high - hand.sent[:, 2], to_goal[:, 2]))
    free = 1 - _ramp(rise - 0.012, 0.02)  # it rises before it moves sideways

    arrived = (aside < 0.004) & (above < 0.005) & (hand.speed < 0.005)
    arrived |= (hand.idle > 0.25) & (aside < 0.01) & (above < 0.018)
    waiting = (hand.closed | hand.placed | hand.missed) & ~hand.settled
    leaving = ~hand.closed & (hand.placed | hand.missed) & ~waiting
    clear = np.where(hand.placed, now.carry.over, now.reach.over)
    going = ~(waiting | leaving | hand.missed)

    level = _GAIN * to_goal[:, :2] * (free * going)[:, None]
    level /= np.maximum(np.linalg.norm(level, axis=1) / now.stride, 1.0)[:, None]
    rise = _GAIN * np.where(leaving, np.maximum(clear + 0.03 - hand.sent[:, 2], 0), rise * going)
    descent = now.stride * (0.45 + 0.45 * _ramp(hand.sent[:, 2] - leg.over, 0.04))
    yaw = (_GAIN * turn * free * going).clip(-LARGEST_TURN, LARGEST_TURN)
    closed = np.where(hand.closed, (hand.gap > EMPTY) & ~(carrying & arrived), going & arrived)
    step = np.column_stack([level, rise.clip(-descent, 0.9 * now.stride), yaw])
    return Action(step, closed, hand.placed & (hand.tool[:, 2] > now.carry.over))


def _either(first: Flags, one: Leg, other: Leg) -> Leg:
    goal = np.where(first[:, None], one.goal, other.goal)
    return Leg(goal, np.where(first, one.over, other.over), np.where(first, one.high, other.high))


def _ramp(value: Array, width: float) -> Array:
    return (value / width).clip(0, 1)
