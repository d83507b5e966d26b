"""From a recording's choices and takeovers to pairs of styles, measured on its joints alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vla.data.preferences import read_choices
from vla.data.reader import Dataset
from vla.data.schema import COMMANDED, STATE
from vla.data.summary import summarise_episode
from vla.runtime.style import GRASP, LIMITS, OPENING, PACE, RELEASE, TRAITS, TURN, spreads
from vla.train.habits import Pair
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import roll_pitch_yaw
from vla_safety.types import Array

_COLUMNS = STATE, COMMANDED, "intervention"
_CARRIED, _SAME_PLACE = 0.03, 0.05  # metres on a full-sized table


@dataclass(frozen=True)
class HandPath:
    """One episode's hand, frame by frame."""

    tool: Array  # (N, 4, 4), as measured
    gripper: Array  # (N,), as commanded

    def until(self, frame: int) -> "HandPath":
        return HandPath(self.tool[:frame], self.gripper[:frame])

    @property
    def last_grasp(self) -> tuple[int | None, int | None]:
        """The frames in which the gripper last closed, and in which it then opened."""
        changes = np.diff((self.gripper < 0.5).astype(int), prepend=1)
        if not len(closings := np.flatnonzero(changes > 0)):
            return None, None
        openings = np.flatnonzero(changes[closings[-1] :] < 0) + closings[-1]
        return int(closings[-1]), int(openings[0]) if len(openings) else None

    def traits(self, rig: Rig) -> Array:
        """As `Style` has them but not relative to a policy's, with NaN for what it never came to."""
        traits, (grasp, release), places = np.full(len(TRAITS), np.nan), self.last_grasp, self.tool[:, :3, 3]
        if grasp is None:
            return traits
        traits[GRASP], traits[TURN] = places[grasp], roll_pitch_yaw(self.tool[grasp])[2]
        traits[OPENING] = self.gripper[grasp - 1] * rig.robot.tabletop.opening
        if release and np.linalg.norm(places[release] - places[grasp]) > _CARRIED * rig.robot.tabletop.scale:
            traits[RELEASE] = places[release] - places[grasp]
            traits[PACE] = np.log(np.linalg.norm(np.diff(places[grasp : release + 1], axis=0), axis=1).mean())
        return traits


def pairs_in(root: Path, rig: Rig) -> list[Pair]:
    """Each choice that is no tie, and each takeover in an attempt that then succeeded."""
    dataset, motions, pairs = Dataset(root), {}, []
    if not (dataset.provenance and set(_COLUMNS) <= set(dataset.features)):
        raise InputError(
            f"{root} is no recording; make one with --record, in `vla teleop` or with --practice"
        )
    if dataset.provenance.robot != rig.robot_name:
        raise InputError(f"{root} shows a {dataset.provenance.robot}; name its rig with --rig")
    for entry in dataset.episodes:
        if (summary := summarise_episode(dataset, entry, None)).problem:
            raise InputError(summary.problem)
        state, commanded, taken_over = map(dataset.read(entry, _COLUMNS).__getitem__, _COLUMNS)
        tool = rig.chain.tool_poses(rig.chain.frames(state[:, :-1].astype(float)))
        motion = motions[summary.key] = HandPath(tool, commanded[:, -1])
        if summary.success and taken_over.any():
            pairs.append(takeover(motion, taken_over[:, 0].astype(bool), rig))
    for choice in read_choices(root):
        if not choice.tie and choice.better in motions and choice.worse in motions:
            better, worse = (motions[key].traits(rig) for key in (choice.better, choice.worse))
            pairs.append(Pair(_difference(better, worse, rig)))
    return [pair for pair in pairs if np.nan_to_num(pair.difference).any()]


def takeover(motion: HandPath, by_hand: np.ndarray, rig: Rig) -> Pair:
    """Where a person closed or opened the gripper is preferred to where the policy had, or was about to."""
    first, (grasp, release), chosen = int(by_hand.argmax()), motion.last_grasp, motion.traits(rig)
    rejected, here = np.full(len(TRAITS), np.nan), motion.tool[first, :3, 3]
    if grasp is not None and by_hand[grasp - 1]:
        missed = motion.until(first).last_grasp[0]
        rejected[GRASP] = (*here[:2], np.nan) if missed is None else motion.tool[missed, :3, 3]
    elif grasp is not None and release is not None and by_hand[release - 1]:
        rejected[GRASP], rejected[RELEASE] = chosen[GRASP], (*(here - chosen[GRASP])[:2], np.nan)
    difference = _difference(chosen, rejected, rig)
    if not (grasp and by_hand[grasp - 1]) or np.isnan(difference[0]):  # the policy's own, or somewhere else
        difference[GRASP] = np.nan
    return Pair(difference, is_takeover=True)


def _difference(better: Array, worse: Array, rig: Rig) -> Array:
    """In spreads. Places and headings count only between attempts that did the same on the same table."""
    scale, difference = rig.robot.tabletop.scale, better - worse
    difference[TURN] = (difference[TURN] + np.pi / 2) % np.pi - np.pi / 2
    for trait in (GRASP, RELEASE):
        if not np.hypot(*difference[trait][:2]) < _SAME_PLACE * scale:
            difference[trait][:2] = np.nan
    if np.isnan(difference[0]):
        difference[RELEASE][:2] = difference[TURN] = np.nan
    return (difference / spreads(scale)).clip(-LIMITS, LIMITS)
