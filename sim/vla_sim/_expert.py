"""The scripted expert. It reads the simulator's truth, and keeps no state of its own.

Being a function of the present state, it can label any state, and recovers from a drop.
"""

from dataclasses import dataclass

import numpy as np

from vla_safety.poses import pose, roll_pitch_yaw, step_between
from vla_safety.types import Array, Command
from vla_sim._referee import lies_in
from vla_sim.things import DISH_FLOOR, Task
from vla_sim.world import POINTING_DOWN, World

PERIOD = 0.1  # seconds for each step
LARGEST_STEP = np.array([0.04, 0.04, 0.035, 0.06, 0.06, 0.2])
_GAIN = 0.7  # the share of the remaining way that a step covers
_GRASP_HEIGHT = 0.027
_TRAVEL_HEIGHT = 0.135
_OPEN, _CLOSED = 1.0, 0.0


@dataclass(frozen=True)
class Advice:
    action: Array  # dx, dy, dz, droll, dpitch, dyaw from the commanded pose, then the gripper
    done: bool


def advise(world: World, task: Task, commanded: Command) -> Advice:
    """The next step, from the pose that the controller last asked for."""
    anchor, tool = world.rig.chain.tool_pose(commanded.joints), world.link_pose("tool")[:3, 3]
    thing, target = world.pose_of(task.object), world.pose_of(task.target)
    opening = 2 * world.bullet.getJointState(world.arm, world.fingers[0])[0]
    closing, yaw = commanded.gripper < 0.5, roll_pitch_yaw(anchor)[2]
    grip = thing[:3] - tool
    in_hand = np.hypot(*grip[:2]) < 0.022 and abs(grip[2]) < 0.025 and opening > 0.03
    here, above = anchor[:3, 3], np.array([*anchor[:2, 3], _TRAVEL_HEIGHT])

    def go(goal: Array, gripper: float, heading: float = yaw, done: bool = False) -> Advice:
        step = _GAIN * step_between(anchor, pose(goal, (*POINTING_DOWN[:2], heading)))
        step[:2] /= max(np.hypot(*step[:2]) / LARGEST_STEP[0], 1.0)
        return Advice(np.append(step.clip(-LARGEST_STEP, LARGEST_STEP), gripper), done)

    if closing and in_hand:
        if opening > 0.066 or world.arm not in world.touching(world.bodies[task.object]):
            return go(here, _CLOSED)
        floor = DISH_FLOOR + 0.018 if task.target.is_dish else target[2] + task.target.height / 2 + 0.003
        goal = np.array([*target[:2], floor + task.object.height / 2]) - grip
        tolerance = 0.018 if task.target.is_dish else 0.008
        if np.hypot(*(goal - tool)[:2]) < tolerance and tool[2] < goal[2] + 0.007:
            return go(goal, _OPEN)
        return go(_funnel(here, tool, goal, tolerance), _CLOSED)

    if closing or opening < 0.07:  # let go, of the object or of nothing, before moving on
        return go(here if in_hand else above, _OPEN)
    if lies_in(world, task.object, task.target):
        return go(above + np.array([0, 0, 0.02]), _OPEN, done=tool[2] > thing[2] + 0.04)

    heading = _grasp_heading(world, task, yaw)
    goal = np.array([*thing[:2], max(thing[2], _GRASP_HEIGHT)])
    if np.hypot(*grip[:2]) < 0.01 and tool[2] < goal[2] + 0.008:
        return go(goal, _CLOSED, heading)
    return go(_funnel(here, tool, goal, 0.01), _OPEN, heading)


def _funnel(here: Array, tool: Array, goal: Array, tolerance: float) -> Array:
    """Where to head for: higher the further the goal is, and upward first when low and far."""
    distance = np.hypot(*(goal - tool)[:2])
    height = min(goal[2] + 2.5 * max(distance - tolerance, 0.0), _TRAVEL_HEIGHT)
    share = np.clip(1.0 - (height - tool[2] - 0.03) / 0.05, 0.0, 1.0)
    return np.array([*(here + share * (goal - here))[:2], height])


def _grasp_heading(world: World, task: Task, yaw: float) -> float:
    """Square to a block's nearest face, or across a fallen cylinder. Otherwise any will do."""
    axes = np.reshape(world.bullet.getMatrixFromQuaternion(world.pose_of(task.object)[3:]), (3, 3))
    if task.object.shape == "block":
        axis, symmetry = axes[:, np.abs(axes[2]).argmin()], np.pi / 2
    elif task.object.shape == "cylinder" and abs(axes[2, 2]) < 0.7:
        axis, symmetry = axes[:, 2], np.pi
    else:
        return 0.0
    turn = (np.arctan2(axis[1], axis[0]) - 0.8 * yaw + symmetry / 2) % symmetry - symmetry / 2
    return float(0.8 * yaw + turn)
