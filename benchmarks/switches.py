"""Random switches between a scripted operator and a restless, late policy, judged from the motors' goals.

    python benchmarks/switches.py

Every action carries a gripper value of its own. So the wire shows whose command it is, and how old.
"""

import argparse
import json
from collections import Counter
from itertools import count

import numpy as np

from vla.console._controls import Button
from vla.console.panel import Panel
from vla.runtime.handoff import Control
from vla.runtime.inference import InlineInference
from vla.runtime.loop import ControlLoop
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla_drivers.arm import GatedArm
from vla_drivers.rig import load_rig
from vla_sim.arm import SimArm
from vla_sim.audit import Audit
from vla_sim.scene import Scene
from vla_sim.world import World

# From each state: what the operator may do next. None takes the controls.
CHOICES = {
    Control.IDLE: [None, Button.HAND_OVER, Button.HAND_OVER],
    Control.WAITING: [None, Button.HAND_OVER],
    Control.TELEOP: [*[Button.HAND_OVER] * 8, Button.HOLD, Button.AWAY, Button.STOP],
    Control.AUTONOMY: [*[None] * 8, Button.HOLD, Button.AWAY, Button.STOP],
    Control.STOPPED: [Button.REARM],
}


class Restless:
    """Heads for a new place in each chunk, as fast as the shipped policy ever does."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self.born: dict[float, float] = {}  # when each gripper value was thought of
        self._world, self._rng, self._numbers = world, rng, count(1)

    def mark(self, time: float) -> float:
        self.born[mark := 0.5 + 1e-7 * next(self._numbers)] = time
        return mark

    def decide(self, observation: Observation) -> ActionChunk:
        tool = self._world.rig.chain.tool_pose(observation.commanded.joints)[:3, 3]
        step = (self._rng.uniform(*self._world.setting.starts) - tool) / 4
        actions = np.array(
            [[*step.clip(-0.04, 0.04), 0, 0, 0, self.mark(observation.time)] for _ in range(8)]
        )
        return ActionChunk(observation.time, observation.commanded, actions, ActionSpace.TOOL_STEPS, 0.1)


def switch_at_random(rig_name: str, switches: int, seed: int, longest: int = 60) -> dict:
    rig, rng = load_rig(rig_name), np.random.default_rng(seed)
    with World(rig, Scene(())) as world, GatedArm(robot := SimArm(world), world, rig) as arm:
        audit, policy, me = Audit(world, robot), Restless(world, rng), object()
        arm.listeners.append(lambda _: audit.watch())
        loop = ControlLoop(arm, {}, InlineInference(policy, rig, lambda: rng.uniform(0, 0.25)))
        loop.instruct("keep moving")
        (panel := Panel(loop)).sit(me)
        delays, kinds, stale, fresh = Counter[int](), Counter[str](), 0, 0
        while kinds.total() < switches:
            before, switched = loop.handoff.control, world.now()
            choice, axes = CHOICES[before][rng.integers(len(CHOICES[before]))], np.zeros(6)
            if choice is None:
                axes, mark = rng.uniform(-1, 1, 6) * (1, 1, 1, 0.3, 0.3, 0.3), policy.mark(switched)
                panel._jog.grip(mark)
            else:
                panel.press(me, choice)
            for tick in range(1, rng.integers(2, longest)):
                last = robot.goal.gripper
                panel.steer(me, axes)
                loop.tick()
                if (now := robot.goal.gripper) != last:
                    stale, fresh = stale + (policy.born[now] < switched), fresh + 1
                    delays.update([tick] if choice is None and now == mark else [])
            kinds[f"{before.value} to {loop.handoff.control.value}"] += loop.handoff.control is not before
        takeovers = sum(number for kind, number in kinds.items() if kind.endswith("to teleop"))
        return {
            "switches": dict(+kinds),
            "takeovers": takeovers,
            "on_the_wire_by_tick": dict(delays),
            "actions": fresh,
            "actions_from_before_a_switch": stale,
            "violations": audit.violations(),
            "metres": float(np.linalg.norm(np.diff(audit.tool, axis=0), axis=1).sum()),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Random switches between operator and policy.")
    parser.add_argument("--rig", default="sim-panda")
    parser.add_argument("--switches", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(json.dumps(switch_at_random(options.rig, options.switches, options.seed), indent=2))
