"""The one planner: any policy, kept clear of whatever stands on the table."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np

from vla.runtime.bounds import Bounds
from vla.runtime.follower import InvalidChunk, check_chunk
from vla.runtime.skill import Move, Skill
from vla.runtime.thresholds import Thresholds
from vla.runtime.types import ActionChunk, ActionSpace, Foresight, Observation, Policy, Wrapper
from vla.runtime.world.aims import Aim
from vla.runtime.world.clearance import TALL, TOUCH, ArmSpheres, HandShape, in_words
from vla.runtime.world.posture import lean, swing
from vla.runtime.world.surroundings import Surroundings
from vla.runtime.world.ways import ROOM, PlannedWay, at_random, ways
from vla_drivers.rig import Rig
from vla_safety.types import Array

Mode = Literal["off", "on", "random"]

HORIZON, _SOON, _PERIOD = 8, 3, 0.1  # steps that are imagined, and that the monitor heeds; seconds for each
_PATIENCE = 6  # decisions for which it stands and looks again, before it asks
_ARRIVED, _MEANT = 0.012, 0.04  # metres on a full-sized table: from an aim; from a thing that is reached for
_LOW = 0.03  # metres over a full-sized table, to which the tool is taken to come down at an aim
_ROOMY = 0.07  # metres, by which a lean may have taken the wrist away
_EASING = 0.35  # the share of what is left of a lean that each step makes
_OWN, BRAKE = "policy", "brake"


class Obstacles(Protocol):
    """A source of the obstacles that a planner avoids."""

    def obstacles(self, seen: Observation) -> list[Bounds]: ...

    def forget(self) -> None: ...


@dataclass(frozen=True)
class Deliberation:
    """What the planner made of one observation, and carries to the next."""

    seen: Observation
    aim: Aim
    hand: HandShape
    around: Surroundings
    own: Array  # (1 + K, 3): where the policy would take the tool
    choice: str = _OWN
    points: Array | None = None  # (K, 3): where it goes instead
    ways: Sequence[PlannedWay] = field(default=(), repr=False)
    stuck: int = 0  # decisions in a row with no safe way
    arrived: bool = False  # a detour has brought it to this aim
    swing: Array | None = None  # a step of the joints, to make room at the aim
    lean: Array | None = None  # and a turn of the hand about x and y

    @property
    def obstacles(self) -> Sequence[Bounds]:
        return self.around.obstacles


class Planner(Wrapper[Policy]):
    """A `Policy` that imagines where another's chunk would take the arm, and overrules it if that is unsafe.

    It then takes the hand over or round the obstacles itself, and gives it back above the policy's aim.
    With no safe way it stands still and says so. With the mode `off` it only tells the monitor.
    """

    def __init__(
        self, policy: Policy, rig: Rig, lookout: Obstacles | None, thresholds: Thresholds, mode: Mode
    ) -> None:
        super().__init__(policy)
        self.thresholds, self.mode = thresholds, mode
        self.last: Deliberation | None = None
        self._rig, self._lookout, self._arm = rig, lookout, ArmSpheres(rig)
        self._scale, self._stride = rig.robot.tabletop.scale, _PERIOD * rig.travel_speed / rig.pace

    def prepare(self, instruction: str) -> None:
        """Also forgets the last run."""
        self._inner.prepare(instruction)
        self.last = None
        if self._lookout:
            self._lookout.forget()

    def decide(self, observation: Observation) -> ActionChunk:
        chunk = self._inner.decide(observation)
        try:
            check_chunk(chunk, len(self._rig.home))
        except (InvalidChunk, AttributeError):  # the loop says what is wrong with it
            return chunk
        if chunk.whole:  # a stroke has been imagined already
            return chunk
        last = self.last if self.last and self._goes_on(self.last.seen, observation) else None
        now = self._situation(observation, chunk, last)
        # A policy that found itself high up with its load, where it was never taught, might let go there.
        is_aloft = last and last.ways and last.aim.holding and now.aim.holding
        is_needed = now.obstacles or now.around.suspects or is_aloft
        # To brake a hand that is backing out of a jam would leave it pressing.
        gives_way = isinstance(observation.skill, Move) and observation.state.strains(self._rig.limits.load)
        if self.mode != "off" and is_needed and not (gives_way or chunk.done or (chunk.refusal and not last)):
            now = self._with_room(self._planned(now, last))
        self.last = now
        return self._answer(now, chunk)

    def _goes_on(self, before: Observation, now: Observation) -> bool:
        return before.since == now.since and before.instruction == now.instruction and before.time < now.time

    def _situation(self, seen: Observation, chunk: ActionChunk, last: Deliberation | None) -> Deliberation:
        rig, joints = self._rig, chunk.anchor.joints
        aim, hand = (last.aim if last else Aim()).after(seen, chunk, rig), self._arm.hand(joints)
        if aim.holding:
            load = aim.load(seen, rig)
            hand = hand.holding(load.radii[1], load.height)
        rows = chunk.actions[: round(HORIZON * _PERIOD / chunk.period) or 1]
        tool = rig.chain.tool_pose(joints)[:3, 3]
        if chunk.space is ActionSpace.TOOL_STEPS:
            own = np.vstack([tool, tool + rows[:, :3].cumsum(axis=0)])
        else:
            own = np.vstack([tool, rig.chain.tool_points(rig.chain.frames(rows[:, :-1]))])
        sighted, meant = self._lookout.obstacles(seen) if self._lookout else (), self._meant(seen, aim, own)
        around = Surroundings.of(rig, sighted, seen.skill, meant, last.around if last else None)
        return Deliberation(seen, aim, hand, around, own)

    def _meant(self, seen: Observation, aim: Aim, own: Array) -> tuple[Array, float]:
        """Points, and a distance from them, within which the policy may touch things."""
        places = [each for each in aim.places[aim.holding :] if each is not None]
        if not places and self.mode != "on":  # it does not say, so whatever its fingers come near
            return own, _MEANT * self._scale
        return np.reshape([] if isinstance(seen.skill, Move) else places, (-1, 3)), 0.0

    def _planned(self, now: Deliberation, last: Deliberation | None) -> Deliberation:
        tool, aim, same_aim = now.own[0], now.aim.place, last and last.aim.holding == now.aim.holding
        stuck = replace(now, choice=BRAKE, points=tool[None], stuck=last.stuck + 1 if last else 1)
        now = replace(now, arrived=bool(last and same_aim and last.arrived))
        under_way = bool(last and same_aim and last.ways)
        feared = list(now.around.feared(self._rig))
        if not under_way and now.hand.intrusions(now.own, feared).max() < -ROOM * self._scale / 2:
            return now
        if aim is None:  # it does not say, so the end of its chunk has to do
            aim = now.own[-1]
        distances = np.hypot(*(now.own - aim)[:, :2].T)
        is_near = now.aim.let_go or distances[0] < now.aim.near * (1 + now.arrived)
        if not under_way and is_near:
            return stuck if self._touches(now, now.own[: 1 + _SOON]) else now
        if not under_way and tool[2] < aim[2] - self._stride and now.own[1, 2] < tool[2] + self._stride / 8:
            return stuck if self._touches(now, now.own[:2]) else now  # it is still closing its fingers

        skill = now.seen.skill
        low = [*skill.others, *[skill.thing] * (not now.aim.holding)] if isinstance(skill, Skill) else []
        low = [each for each in low if each.height <= TALL]
        aim = np.append(aim[:2], max(aim[2], float(now.hand.floor(aim[:2], low, 0.0))))
        if distances[0] < _ARRIVED * self._scale and abs(tool[2] - aim[2]) < self._stride / 2:
            return replace(now, arrived=True)
        options = ways(self._rig, now.hand, tool, aim, [*feared, *low])
        if all(each.cost == np.inf for each in options):
            options = ways(self._rig, now.hand, tool, aim, [*now.obstacles, *low])
        way = self._chosen(options, now, aim)
        if way.cost == np.inf and not now.obstacles:  # nothing is to blame, so the policy's own way stands
            return now
        if way.cost == np.inf or (not isinstance(skill, Move) and self._touches(now, aim[None])):
            return replace(stuck, own=np.vstack([now.own, np.linspace(tool, aim, HORIZON)]))
        return replace(now, choice=way.name, points=self._along(way, now, aim[2]), ways=options)

    def _with_room(self, now: Deliberation) -> Deliberation:
        """Makes room for the wrist to come down at the aim: by the elbow on the way, and by a lean there."""
        if self.mode != "on" or now.aim.place is None or isinstance(now.seen.skill, Move):
            return now
        low = np.append(now.aim.place[:2], self._rig.config.table_height + _LOW * self._scale)
        if now.hand.intrusions(low[None], now.obstacles).max(initial=-1.0) < -_ROOMY * self._scale:
            return now
        situation = self._rig, self._arm, now.seen.commanded.joints, low, now.obstacles
        is_over_it = np.hypot(*(now.own[0] - low)[:2]) < 2 * now.aim.near
        may_lean = is_over_it and getattr(self._inner, "takes", None) == "skills"  # no `nano` was taught to
        return replace(now, swing=swing(*situation), lean=lean(*situation) if may_lean else None)

    def _along(self, way: PlannedWay, now: Deliberation, last: float) -> Array:
        measured = self._rig.chain.tool_pose(now.seen.state.joints)[2, 3]
        return way.points(now.own[0, 2], measured + self._stride / 2, self._stride, HORIZON, last)

    def _touches(self, now: Deliberation, tools: Array) -> bool:
        """Moving away from a thing that it is too near already does not count."""
        depths, at_once = (now.hand.intrusions(each, now.obstacles) for each in (tools, now.own[:1]))
        return bool((depths > np.maximum(TOUCH, at_once + 0.002)).any())

    def _chosen(self, options: Sequence[PlannedWay], now: Deliberation, aim: Array) -> PlannedWay:
        if self.mode == "on":
            return min(options, key=lambda way: way.cost)
        leg = f"{now.seen.instruction} {now.seen.since} {now.aim.holding}"  # it keeps to its draw for so long
        return at_random(self._rig, options, aim, np.random.default_rng(zlib.crc32(leg.encode())))

    def _answer(self, now: Deliberation, chunk: ActionChunk) -> ActionChunk:
        tools = now.own[1:] if now.points is None else now.points
        crowding = float(now.hand.intrusions(tools[:_SOON], now.obstacles).max(initial=0.0))
        allowed = TOUCH if self.mode == "on" else 0.0  # it does not warn of what it has let pass
        risk, impasse = crowding / max(self.thresholds.crowding, allowed), None
        if now.stuck >= _PATIENCE:
            blocker = now.obstacles[int(now.hand.intrusions(now.own, now.obstacles).argmax())]
            impasse = f"I see no safe way: {in_words(blocker)} is in the way"
        warning = "I am about to touch something" if risk >= 1 else None
        ahead = Foresight(risk, warning, now.choice, tools, now.around.fall)
        if chunk.foresight and chunk.foresight.risk >= risk:  # a stored world model has its own reasons
            ahead = replace(ahead, risk=chunk.foresight.risk, warning=chunk.foresight.warning)
        if now.points is not None:
            steps = np.diff(np.vstack([now.own[0], now.points]), axis=0)
            actions = np.column_stack([steps, 0 * steps, np.full(len(steps), chunk.anchor.gripper)])
            pace = now.seen.skill.pace if isinstance(now.seen.skill, Skill) else 1.0
            chunk = replace(chunk, actions=actions, space=ActionSpace.TOOL_STEPS, period=_PERIOD / pace)
        if now.lean is not None and chunk.space is ActionSpace.TOOL_STEPS:
            actions = chunk.actions.copy()
            actions[:, 3:5] = np.outer(_EASING * (1 - _EASING) ** np.arange(len(actions)), now.lean)
            chunk = replace(chunk, actions=actions)
        return replace(chunk, foresight=ahead, impasse=impasse, swing=now.swing)
