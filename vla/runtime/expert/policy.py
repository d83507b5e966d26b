"""The action expert as a `Policy`: it tracks the thing in every calibrated camera, and moves to suit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from math import dist

import numpy as np

from vla.runtime.bounds import Bounds
from vla.runtime.devices import Graph
from vla.runtime.expert.legs import Gripper
from vla.runtime.expert.patch import Patch
from vla.runtime.expert.sight import Glimpse, Grasp, Sight
from vla.runtime.expert.situation import EMPTY, PERIOD, STEPS, Hand, Situation
from vla.runtime.expert.touch import after_a_miss, after_a_touch, guarded
from vla.runtime.habits import Habits
from vla.runtime.skill import Skill
from vla.runtime.spec import Takes
from vla.runtime.style import Style
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla_drivers.camera_config import CameraConfig
from vla_drivers.lens import projection_at
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import pose, roll_pitch_yaw, step_between
from vla_safety.types import Array

_LEVELLING = 0.5 ** np.arange(1, STEPS + 1)  # the share of the hand's tilt that each step takes out
_DRIFT = 0.0012  # metres by which the thing may have moved in one step, as the tracking sees it
_SURE = 0.7  # a probability
_PATIENCE = 12  # decisions for which the thing may be out of sight, while the hand is not yet round it
_ANOTHER_WAY = 1.1  # radians by which each new attempt would rather turn the hand
_CROWDED = 0.005  # metres of the hand in something else, which make a grasp 1/e as good
_RISEN = 0.015  # metres under the height at which a thing is to be held
_CLEAR_VIEW = 0.03  # metres over a thing to which the hand rises after a miss, before it looks again
_CARRIED_OFF = 0.05  # metres from where it lay, past which a thing that slips out is not looked for there
_FAILED = 2.0  # by how much a grasp that has failed is worth less
_DISH_FLOOR = 0.005  # metres over a dish's underside
_LOST, _DROPPED = "I do not see the object where it was", "I have dropped the object"


@dataclass(frozen=True)
class Belief:
    """What the expert carries from one decision to the next."""

    skill: Skill
    time: float
    hand: Hand
    thing: Bounds
    variance: float  # of its place
    unseen: int = 0  # decisions in a row
    grasp: Grasp | None = None
    heading: float = 0.0  # of the tool, for that grasp
    first_angle: float = 0.0  # which it keeps near, or the hand would circle a round thing for ever
    failed: tuple[Grasp, ...] = ()
    tips: float | None = None  # the height to grasp at, once one has failed
    errors: Mapping[str, float] = field(default_factory=dict)  # of each camera's last sighting


class ActionExpert:
    """The learned policy for a `Skill`. It sees only pixels, joint state and that skill."""

    takes: Takes = "skills"

    def __init__(
        self,
        sight: Graph,
        motion: Graph,
        rig: Rig,
        fingerprint: str | None = None,
        habits: Habits | None = None,
    ) -> None:
        self.sight, self.fingerprint, self._habits = Sight(sight, rig), fingerprint, habits
        self._motion, self._rig, self._gripper = motion, rig, Gripper.of(rig)
        self._cameras = {name: each for name, each in rig.config.cameras.items() if rig.knows_pose(name)}
        self._stride = PERIOD * rig.travel_speed / rig.pace
        self.task_seconds = 6.0 + 0.12 / self._stride  # that a skill may well take, with one miss
        self._belief: Belief | None = None

    def prepare(self, instruction: str) -> None:
        """It has no slow first time."""

    def decide(self, observation: Observation) -> ActionChunk:
        chunk, self._belief = self.step(observation, self._belief)
        return chunk

    def step(self, seen: Observation, before: Belief | None) -> tuple[ActionChunk, Belief]:
        """Raises `InputError` if the thing is not where the skill says, nor near it."""
        assert isinstance(seen.skill, Skill)
        sent = self._rig.chain.tool_pose(seen.commanded.joints)
        goes_on = before and (before.skill is seen.skill or seen.skill.in_hand)
        belief = self._felt(seen, sent, before if goes_on else None)
        if not (belief.hand.closed | belief.hand.placed | belief.hand.missed).item():
            belief = self._looked(seen, belief)
        if belief.grasp is None:
            raise InputError(_LOST)

        grasp = self._gripper.adjusted(belief.grasp, seen.skill, belief.thing, belief.tips)
        style = self._style(seen.skill)
        skill, grasp = self._styled(seen.skill, grasp, style)
        legs = self._gripper.legs(skill, belief.thing, grasp, belief.heading, sent[:3, 3])
        yaw = roll_pitch_yaw(sent)[2]
        now = Situation(
            belief.hand, *legs, np.array([belief.heading - yaw]), np.array([self._stride * style.pace])
        )
        answer = self._motion({"features": now.features()})
        steps, closing = guarded(now, now.steps(answer["chunk"][..., :5])[0], answer["chunk"][0, :, 5] > 0.5)
        if belief.hand.holding.item() and not seen.skill.in_hand:
            steps = self._gripper.round_the_base(steps, now, belief.thing)
        tilt = step_between(sent, pose(sent[:3, 3], (np.pi, 0, yaw)))[3:5]
        done = bool(answer["done"][0] > _SURE)
        if seen.skill.keep and belief.hand.holding.item():  # it is done when it has risen, and would let go
            risen = sent[2, 3] > legs[1].goal[0, 2] - _RISEN
            done, closing = bool(risen and not closing[0]), np.ones_like(closing)
        gripper = np.where(closing, 0.0, self._gripper.share(grasp))
        actions = np.column_stack([steps[:, :3], _LEVELLING[:, None] * tilt, steps[:, 3], gripper])
        return ActionChunk(seen.time, seen.commanded, actions, ActionSpace.TOOL_STEPS, PERIOD, done), belief

    def _style(self, skill: Skill) -> Style:
        return skill.style or (self._habits.style_for(skill, self._rig) if self._habits else Style())

    def _styled(self, skill: Skill, grasp: Grasp, style: Style) -> tuple[Skill, Grasp]:
        """No style presses the thing into what it is set down on."""
        place = skill.place + style.release
        below = compress(skill.others, skill.others.gaps_to(place[None, :2])[0] < 0)
        floors = (each.top if each.top <= skill.place[2] else each.bottom + _DISH_FLOOR for each in below)
        place[2] = max(place[2], min(max([self._rig.config.table_height, *floors]), skill.place[2]))
        return replace(skill, place=place), Grasp(
            grasp.place + style.grasp[:2],
            grasp.angle,
            grasp.tips + style.grasp[2],
            grasp.opening + style.opening,
        )

    def _felt(self, seen: Observation, sent: Array, belief: Belief | None) -> Belief:
        """With what the joints and the gripper say."""
        assert isinstance(seen.skill, Skill)
        tool = self._rig.chain.tool_pose(seen.state.joints)[None, :3, 3]
        # A gripper that cannot measure its gap says only that it grips.
        gap = np.array(
            [max(seen.state.gripper * self._rig.robot.tabletop.opening, 2 * EMPTY * seen.state.gripping)]
        )
        if belief is None:
            hand = Hand.at(tool, sent[None, :3, 3], gap)
            return Belief(seen.skill, seen.time, hand, seen.skill.thing, np.inf)
        closed = np.array([seen.commanded.gripper < 0.5])
        over = np.array([belief.thing.top + self._gripper.tips + _CLEAR_VIEW])
        seconds = max((seen.time - belief.time) * seen.pace * seen.skill.pace, PERIOD / 2)
        hand = belief.hand.after(tool, sent[None, :3, 3], gap, closed, over, seconds)
        belief = self._chastened(belief, hand, interrupted=belief.time < seen.since)
        return replace(belief, skill=seen.skill, time=seen.time, hand=hand)

    def _chastened(self, belief: Belief, hand: Hand, interrupted: bool) -> Belief:
        """After a touch or a miss it chooses afresh. Raises `InputError` if the thing fell out on the way."""
        before, thing = belief.hand, belief.thing
        if belief.grasp is None or before.missed.item() or before.placed.item():
            return belief
        tips = before.tool[0, 2] - self._gripper.tips
        if hand.missed.item():
            if np.linalg.norm(hand.tool[0, :2] - belief.grasp.place) > _CARRIED_OFF:
                raise InputError(_DROPPED)
            tried = self._gripper.adjusted(belief.grasp, belief.skill, thing, belief.tips).tips
            tips = min(after_a_miss(tried, thing), belief.grasp.tips)
        elif interrupted and not before.closed.item():
            tips = max(after_a_touch(tips, thing), belief.grasp.tips)
        else:
            return belief
        return replace(belief, variance=np.inf, failed=(*belief.failed, belief.grasp), tips=tips)

    def _looked(self, seen: Observation, belief: Belief) -> Belief:
        """With what the camera with the best view shows. A Kalman gain weighs that against the past."""
        sightings = self._sightings(seen, belief)
        if not (sighting := min(sightings.values(), key=lambda each: each.error, default=None)):
            is_round_it = belief.hand.tool[0, 2] < belief.thing.top + self._gripper.tips
            if belief.unseen >= _PATIENCE and not is_round_it:
                raise InputError(_LOST)
            return replace(belief, unseen=belief.unseen + 1)
        surprise = sighting.bounds.place - belief.thing.place
        moved = max(float(surprise @ surprise) - (3 * sighting.error) ** 2, 0.0)  # beyond its error
        gain = 1 / (1 + sighting.error**2 / (belief.variance + moved))
        thing = replace(belief.thing, place=belief.thing.place + gain * surprise)
        old = belief.grasp if belief.variance < np.inf else None
        expected = old and replace(old, place=old.place + surprise * (moved > 0), angle=belief.first_angle)
        grasp = sighting.best(self._preference(sighting.grasps, belief, expected))
        if old:
            grasp = old.toward(grasp, gain)
        heading = self._gripper.heading(grasp, belief.heading if old else 0.0)
        belief = belief if old and not moved else replace(belief, first_angle=grasp.angle)
        variance = gain * sighting.error**2 + _DRIFT**2
        errors = {**belief.errors, **{name: each.error for name, each in sightings.items()}}
        return replace(
            belief, thing=thing, variance=variance, unseen=0, grasp=grasp, heading=heading, errors=errors
        )

    def _sightings(self, seen: Observation, belief: Belief) -> dict[str, Glimpse]:
        """The nearest camera looks first, and a further one only if it last did better."""
        sightings, cameras, centre = dict[str, Glimpse](), self._cameras, belief.thing.centre.tolist()
        for name in sorted(cameras, key=lambda name: _distance(cameras[name], centre)):
            if any(each.error <= belief.errors.get(name, 0.0) for each in sightings.values()):
                continue
            lens = projection_at(cameras[name], self._rig.chain, seen.state.joints)
            if (patch := Patch.of_bounds(lens, belief.thing)).in_view:
                sighting = self.sight.look(seen.images[name], patch)
                if sighting.seen > _SURE and not _is_of_another(sighting.bounds, belief.skill):
                    sightings[name] = sighting
        return sightings

    def _preference(self, grasps: Array, belief: Belief, chosen: Grasp | None) -> Array:
        """To add to their worth: for none that has failed, and for the chosen grasp or else for room."""
        untried = -sum(_FAILED * np.exp(-each.distance_to(grasps)) for each in belief.failed)
        if chosen:
            return untried - chosen.distance_to(grasps)
        usual = self._rig.robot.tabletop.closes_along + belief.skill.attempt * _ANOTHER_WAY
        usual += self._style(belief.skill).turn
        preference = (0.3 + bool(belief.skill.attempt)) * np.cos(2 * (grasps[:, 2] - usual))
        preference -= self._gripper.crowding(grasps, belief.thing, belief.skill.others) / _CROWDED
        return preference + untried


def _distance(camera: CameraConfig, point: list[float]) -> float:
    """One that rides on the arm counts as the nearest."""
    return 0.0 if camera.link else dist(camera.position, point)


def _is_of_another(seen: Bounds, skill: Skill) -> bool:
    """With the hand in the way, the tracking can slide onto a neighbour. A dish is no neighbour."""
    place = seen.place.tolist()
    moved = dist(place, skill.thing.place)
    return any(
        dist(place, other.place) < moved / 2 and other.gap_to(skill.thing.place) > 0 for other in skill.others
    )
