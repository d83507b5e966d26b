"""What drives the arm during a job: the learned policy, or a plain move between two skills."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vla.agent.spot import Spot
from vla.runtime.types import ActionChunk, ActionSpace, Observation, Policy
from vla_configs.solids import Solid
from vla_drivers.rig import Rig
from vla_safety.types import Array, Command, JointState

_CLEAR, ABOVE = 0.15, 0.22  # heights over a full-sized table; all things are below the first
_PERIOD, _STEPS, _SPEED, _ARRIVED = 0.1, 8, 0.5, 0.02  # seconds; rows; of the joints' limits; radians
_FOUND = 0.5  # a probability


@dataclass(frozen=True)
class Asked:
    """A plain move to the joints `goal`; or else the learned policy."""

    goal: Array | None = None
    gripper: float = 1.0
    spot: Spot | None = None
    pace: float = 1.0
    widest: float = 1.0  # how far the hand opens: all through a skill, or until a plain move has lifted it
    pointed_out: bool = False  # the hand starts over the object, so the policy need not be sure of it


class Skills:
    """The `Policy` that the session runs. While the agent asks for nothing, it is `otherwise`."""

    def __init__(self, policy: Policy, rig: Rig, otherwise: Policy) -> None:
        self.spec, self._policy, self._otherwise = getattr(policy, "spec", None), policy, otherwise
        self.asked: Asked | None = None
        self._rig, self._scale = rig, rig.robot.tabletop.scale
        self.follows_dots = _follows_dots(policy, rig)

    def prepare(self, instruction: str) -> None:
        self._otherwise.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        if (asked := self.asked) is None:
            return self._otherwise.decide(observation)
        if asked.goal is not None:
            return self._toward(asked.goal, asked.gripper, asked.widest, observation)
        seen = asked.spot.drawn(observation, self._rig) if asked.spot else observation
        chunk = with_narrow_hand(self._policy.decide, seen, asked.widest)
        # The eyes have seen both things, so it is enough that the camera on the hand finds one.
        needed = slice(1 if asked.pointed_out else 0, None)
        found = chunk.points and (np.max(list(chunk.points.values()), axis=0)[needed, 2] > _FOUND).all()
        return replace(chunk, period=chunk.period / asked.pace, refusal=None if found else chunk.refusal)

    def _toward(self, goal: Array, gripper: float, widest: float, seen: Observation) -> ActionChunk:
        """Straight up first, if the hand is among the things."""
        rig, start = self._rig, seen.commanded.joints
        tool, table = rig.chain.tool_pose(start), rig.config.table_height
        if tool[2, 3] < table + self._scale * _CLEAR:
            tool[2, 3] = table + self._scale * ABOVE
            goal, gripper = rig.joints_for(tool[None], start)[0], min(gripper, widest)
        steps = np.abs((goal - start) / (_SPEED * rig.limits.velocity / rig.pace)).max() / _PERIOD
        shares = np.minimum(np.arange(1, _STEPS + 1) / max(steps, 1.0), 1.0)
        actions = np.column_stack([start + shares[:, None] * (goal - start), np.full(_STEPS, gripper)])
        done = bool(np.abs(goal - seen.state.joints).max() < _ARRIVED)
        return ActionChunk(seen.time, seen.commanded, actions, ActionSpace.JOINT_POSITIONS, _PERIOD, done)


def with_narrow_hand(
    decide: Callable[[Observation], ActionChunk], seen: Observation, widest: float
) -> ActionChunk:
    """The policy knows only open and closed, so a hand that is as open as it may be is shown as open."""
    state, commanded = seen.state, seen.commanded
    if commanded.gripper > 0.5:
        state = replace(state, gripper=min(state.gripper / widest, 1.0))
        commanded = replace(commanded, gripper=min(commanded.gripper / widest, 1.0))
    chunk = decide(replace(seen, state=state, commanded=commanded))
    actions = np.column_stack([chunk.actions[:, :-1], np.minimum(chunk.actions[:, -1], widest)])
    return replace(
        chunk, anchor=replace(chunk.anchor, gripper=min(chunk.anchor.gripper, widest)), actions=actions
    )


def _follows_dots(policy: Policy, rig: Rig) -> bool:
    """Whether it points at one on a bare table. Asking also warms it up."""
    tabletop, home = rig.robot.tabletop, rig.home
    spot = Spot(np.mean(tabletop.area, axis=0) / tabletop.scale, high=False)
    images = {name: np.full((c.height, c.width, 3), 140, np.uint8) for name, c in rig.config.cameras.items()}
    policy.prepare(sentence := spot.sentence(Solid("red", "block")))
    bare = Observation(0.0, sentence, images, JointState(0.0, home, 1.0, 0 * home), Command(home, 1.0))
    return any(points[1, 2] > _FOUND for points in policy.decide(spot.drawn(bare, rig)).points.values())
