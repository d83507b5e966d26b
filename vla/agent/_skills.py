"""The policy that drives the arm during a job: the learned one for a skill, or a plain move between two."""

from dataclasses import replace

import numpy as np

from vla.runtime.skill import Move, Skill, Spot
from vla.runtime.spec import Takes
from vla.runtime.types import ActionChunk, ActionSpace, Observation, Policy
from vla_configs.solids import Solid
from vla_drivers.rig import Rig
from vla_safety.types import Command, JointState

_CLEAR, ABOVE = 0.15, 0.22  # heights over a full-sized table; all things are below the first
_PERIOD, _STEPS, _SPEED, _ARRIVED = 0.1, 8, 0.5, 0.02  # seconds; rows; of the joints' limits; radians
_FOUND = 0.5  # a probability


class SkillPolicy:
    """A `Policy` for observations that carry a `Skill` or a `Move`. It keeps no state."""

    def __init__(self, learned: Policy, rig: Rig) -> None:
        self.spec, self.fingerprint = getattr(learned, "spec", None), getattr(learned, "fingerprint", None)
        self.takes: Takes = getattr(learned, "takes", "text")
        self._learned, self._rig = learned, rig
        self.follows_dots = self._points_at_a_dot()

    def prepare(self, instruction: str) -> None:
        self._learned.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        skill = observation.skill
        assert skill is not None
        if isinstance(skill, Move):
            return self._toward(skill, observation)
        chunk = skill.shaped(self._learned.decide(observation))
        # The eyes have seen both things, so it is enough that the camera on the hand finds one.
        needed = slice(1 if skill.pointed_out else 0, None)
        found = chunk.points and (np.max(list(chunk.points.values()), axis=0)[needed, 2] > _FOUND).all()
        return replace(chunk, refusal=None) if found else chunk

    def _toward(self, move: Move, seen: Observation) -> ActionChunk:
        rig, start, gripper = self._rig, seen.commanded.joints, move.gripper
        goal, tool = rig.nearest(move.joints, start), rig.chain.tool_pose(start)
        table, scale = rig.config.table_height, rig.robot.tabletop.scale
        if tool[2, 3] < table + scale * _CLEAR:
            tool[2, 3] = table + scale * ABOVE
            goal, gripper = rig.joints_for(tool[None], start)[0], min(gripper, move.opening)
        steps = np.abs((goal - start) / (_SPEED * rig.limits.velocity / rig.pace)).max() / _PERIOD
        shares = np.minimum(np.arange(1, _STEPS + 1) / max(steps, 1.0), 1.0)
        actions = np.column_stack([start + shares[:, None] * (goal - start), np.full(_STEPS, gripper)])
        done = bool(np.abs(goal - seen.state.joints).max() < _ARRIVED)
        return ActionChunk(seen.time, seen.commanded, actions, ActionSpace.JOINT_POSITIONS, _PERIOD, done)

    def _points_at_a_dot(self) -> bool:
        """On a bare table. Asking also warms it up."""
        tabletop, home, cameras = self._rig.robot.tabletop, self._rig.home, self._rig.config.cameras
        skill = Skill(Solid("red", "block"), Spot(np.mean(tabletop.area, axis=0) / tabletop.scale, False))
        images = {name: np.full((c.height, c.width, 3), 140, np.uint8) for name, c in cameras.items()}
        state, commanded = JointState(0.0, home, 1.0, 0 * home), Command(home, 1.0)
        self._learned.prepare(str(skill))
        chunk = self._learned.decide(Observation(0.0, str(skill), images, state, commanded, skill=skill))
        return any(points[1, 2] > _FOUND for points in chunk.points.values())
