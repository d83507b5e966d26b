"""The scripted expert. It reads the simulator's truth, and keeps no state of its own.

Being a function of the present situation, it can label any state, and recovers from a drop.
"""

from dataclasses import dataclass, replace

import numpy as np

from vla_safety.poses import follow_steps, pose, roll_pitch_yaw, step_between
from vla_safety.types import Array, Command
from vla_sim.referee import lies_in
from vla_sim.things import DISH_FLOOR, Task
from vla_sim.world import POINTING_DOWN, World

PERIOD = 0.1  # seconds for each step
LARGEST_STEP = np.array([0.04, 0.04, 0.035, 0.06, 0.06, 0.2])
_GAIN = 0.7  # the share of the remaining way that a step covers
_GRASP_HEIGHT, _TRAVEL_HEIGHT = 0.027, 0.135
_LARGEST_DESCENT = 0.02  # below travel height; it leaves a late policy time to correct its aim
_LAG = 0.55  # the share of a step that the arm still has to go when the next begins
_OPEN, _CLOSED = 1.0, 0.0
_LONGEST_WAY, _GRIPPING = 1.5, 0.08  # metres; opening or closing the hand counts as that much way
_ENOUGH = 0.035  # metres from a finger to the edge of another thing
_UPWARD = 0.4  # the share of a height that counts as way


@dataclass(frozen=True)
class TrueState:
    """What the scripted expert knows of its task. Lengths are those of a full-sized table."""

    task: Task
    anchor: Array  # the tool's commanded pose (4, 4)
    closing: bool  # what the gripper was last told
    tool: Array  # positions (3,)
    thing: Array
    target: Array
    thing_axes: Array  # (3, 3)
    opening: float  # between the fingers
    widest: float
    closes_along: float  # the angle from the tool's x axis
    fixed_jaw: float
    neighbours: tuple[Array, ...] = ()  # x, y and radius of each thing that the fingers should keep clear of

    @staticmethod
    def of(world: World, task: Task, commanded: Command) -> "TrueState":
        setting, anchor = world.setting, world.rig.chain.tool_pose(commanded.joints)
        anchor[:3, 3] /= setting.scale
        return TrueState(
            task=task,
            anchor=anchor,
            closing=commanded.gripper < 0.5,
            tool=world.link_pose("tool")[:3, 3] / setting.scale,
            thing=world.place_of(task.object),
            target=world.place_of(task.target),
            thing_axes=np.reshape(
                world.bullet.getMatrixFromQuaternion(world.pose_of(task.object)[3:]), (3, 3)
            ),
            opening=world.measure()[1] * setting.opening / setting.scale,
            widest=setting.opening / setting.scale,
            closes_along=setting.closes_along,
            fixed_jaw=setting.fixed_jaw / setting.scale,
        )

    def among_neighbours(self, world: World) -> "TrueState":
        """Suites leave room around each object. A failed attempt may not."""
        others = (thing for thing in world.bodies if thing != self.task.object)
        return replace(self, neighbours=tuple(np.append(world.place_of(t)[:2], t.radius) for t in others))

    @property
    def between_fingers(self) -> bool:
        x, y, z = self.thing - self.tool
        return bool(np.hypot(x, y) < 0.275 * self.widest and abs(z) < 0.025 and self.opening > 0.03)

    @property
    def placed(self) -> bool:
        return lies_in(self.task.object, self.task.target, self.thing - self.target)

    @property
    def done(self) -> bool:
        return self.placed and not self.closing and bool(self.tool[2] > self.thing[2] + 0.04)

    @property
    def progress(self) -> float:
        """1 when the task is done, less the way that is left: about 0.01 for each 1.5 cm."""
        if self.placed and not self.closing:
            return 1 - _UPWARD * max(self.thing[2] + 0.06 - self.tool[2], 0.0) / _LONGEST_WAY
        rest = self.target + np.array([0, 0, self.task.object.height / 2 + 0.022])
        way = _way(self.thing, rest) + _GRIPPING
        if not (self.closing and self.between_fingers):
            way += _way(self.tool, self.thing) + _GRIPPING * (1.5 if self.closing else 1)
        return 1 - way / _LONGEST_WAY


def plan(situation: TrueState, steps: int) -> Array:
    """Actions (steps, 7): dx, dy, dz, droll, dpitch, dyaw from the commanded pose, then the gripper.

    All but the first are what the expert would do next if nothing went wrong.
    """
    actions = []
    for _ in range(steps):
        actions.append(_act(situation))
        situation = advance(situation, actions[-1])
    return np.array(actions)


def scaled(steps: Array, scale: float) -> Array:
    """Steps (K, 6 or 7) for a table of another size."""
    return np.column_stack([scale * steps[:, :3], steps[:, 3:]])


def _act(now: TrueState) -> Array:
    task, tool, here, yaw = now.task, now.tool, now.anchor[:3, 3], roll_pitch_yaw(now.anchor)[2]
    above = np.array([*here[:2], _TRAVEL_HEIGHT + 0.02])
    # A fixed jaw goes to the object as the other closes, which would otherwise push it over.
    meet = now.fixed_jaw / _GAIN * np.array([np.cos(yaw), np.sin(yaw), 0.0])

    def go(goal: Array, gripper: float, heading: float = yaw) -> Array:
        step = _GAIN * step_between(now.anchor, pose(goal, (*POINTING_DOWN[:2], heading)))
        step[:2] /= max(np.hypot(*step[:2]) / LARGEST_STEP[0], 1.0)
        step[2] = max(step[2], min(_TRAVEL_HEIGHT - here[2], -_LARGEST_DESCENT))
        return np.append(step.clip(-LARGEST_STEP, LARGEST_STEP), gripper)

    if now.closing and now.between_fingers:
        if now.opening > 0.066:
            return go(here, _CLOSED)
        floor = DISH_FLOOR + 0.018 if task.target.is_dish else now.target[2] + task.target.height / 2 + 0.003
        place = np.array([*now.target[:2], floor])
        goal = place + np.array([0, 0, task.object.height / 2]) - (now.thing - tool)
        tolerance = 0.018 if task.target.is_dish else 0.008
        if np.hypot(*(goal - tool)[:2]) < tolerance and tool[2] < goal[2] + 0.007:
            return go(goal - meet / 2, _OPEN)
        return go(_funnel(here, tool, goal, tolerance), _CLOSED)

    if now.closing or now.opening < 0.07:  # let go, of the object or of nothing, before moving on
        # A dish's wall may keep a swinging jaw from opening any further.
        is_free = now.fixed_jaw and now.placed and now.opening > 2 * task.object.radius + 0.008
        return go(here if now.between_fingers and not is_free else above, _OPEN)
    if now.placed:
        return go(above, _OPEN)

    heading = _with_room(now, usual := _grasp_heading(now, yaw))
    goal = np.maximum(now.thing, (-np.inf, -np.inf, _GRASP_HEIGHT))
    if abs(heading - usual) > 0.1 and abs(heading - yaw) > 0.3:  # among neighbours, it turns first
        return go(np.array([*goal[:2], _TRAVEL_HEIGHT]), _OPEN, heading)
    if np.hypot(*(goal - tool)[:2]) < 0.01 and tool[2] < goal[2] + 0.008:
        return go(goal + meet, _CLOSED, heading)
    return go(_funnel(here, tool, goal, 0.01), _OPEN, heading)


def advance(now: TrueState, action: Array) -> TrueState:
    """One step later, if the arm follows with its usual lag and the grip holds."""
    anchor, closing = follow_steps(now.anchor, action[None, :6])[0], action[6] < 0.5
    tool = anchor[:3, 3] - _LAG * action[:3]
    held = closing and now.between_fingers
    thing = now.thing + (tool - now.tool) if held and now.closing else now.thing
    opening = 2 * now.task.object.radius if held else 0.0 if closing else now.widest
    return replace(now, anchor=anchor, closing=closing, tool=tool, thing=thing, opening=opening)


def _funnel(here: Array, tool: Array, goal: Array, tolerance: float) -> Array:
    """Where to head for: higher the further the goal is, and upward first when low and far."""
    distance = np.hypot(*(goal - tool)[:2])
    height = min(goal[2] + 2.5 * max(distance - tolerance, 0.0), _TRAVEL_HEIGHT)
    share = min(max(1.0 - (height - tool[2] - 0.03) / 0.05, 0.0), 1.0)
    return np.array([*(here + share * (goal - here))[:2], height])


def _way(start: Array, goal: Array) -> float:
    """The length of the funnel from `start`."""
    distance = np.hypot(*(goal - start)[:2])
    height = min(goal[2] + 2.5 * distance, _TRAVEL_HEIGHT)
    return float(distance + _UPWARD * (abs(start[2] - height) + height - goal[2]))


def _with_room(now: TrueState, heading: float) -> float:
    """The nearest heading that grips as well, and keeps the open fingers off the neighbours."""
    shape = now.task.object.shape
    if not now.neighbours or (shape in ("cylinder", "cork") and abs(now.thing_axes[2, 2]) < 0.7):
        return heading
    turns = heading + np.pi / 2 * (np.array([0, -1, 1]) if shape == "block" else np.arange(-4, 5) / 4)
    angles, circles = turns + now.closes_along, np.array(now.neighbours)
    across = (now.widest / 2 + 0.01) * np.column_stack([np.cos(angles), np.sin(angles)])
    fingers = now.thing[:2] + np.stack([across, -across])
    gaps = np.linalg.norm(fingers[..., None, :] - circles[:, :2], axis=-1) - circles[:, 2]
    room = np.abs(gaps).min(axis=(0, 2), initial=_ENOUGH)  # from a dish's rim, inside it or outside
    return float(turns[(room - 0.002 * np.abs(turns)).argmax()])


def _grasp_heading(now: TrueState, yaw: float) -> float:
    """Square to a block's nearest face, or across a fallen cylinder. Otherwise any will do."""
    axes, shape = now.thing_axes, now.task.object.shape
    if shape == "block":
        axis, symmetry = axes[:, np.abs(axes[2]).argmin()], np.pi / 2
    elif shape in ("cylinder", "cork") and abs(axes[2, 2]) < 0.7:
        axis, symmetry = axes[:, 2], np.pi
    else:
        return 0.0
    across = np.arctan2(axis[1], axis[0]) + (np.pi / 2 - now.closes_along)
    turn = (across - 0.8 * yaw + symmetry / 2) % symmetry - symmetry / 2
    return float(0.8 * yaw + turn)
