"""Task success with the gate and without it, on the same seeds.

python benchmarks/gate_cost.py [--episodes 200]
"""

import argparse
import json

import numpy as np

from vla._pool import all_cores
from vla.simulation._evaluate import Evaluation, evaluate, wilson_interval
from vla_drivers.rig import Rig, load_rig
from vla_safety.gate import Gate
from vla_safety.types import Command, Decision, JointState


class OpenGate(Gate):
    """Passes every request. It exists for this comparison, and only ever meets the simulator."""

    def step(
        self, request: Command | None, state: JointState, now: float, frame_time: float | None = None
    ) -> Decision:
        self.last: Command = request or self.last
        return Decision(self.last, ())


class UngatedRig(Rig):
    def gate(self) -> Gate:
        return OpenGate(self.chain, self.body, self.limits, self.space)


def main() -> None:
    parser = argparse.ArgumentParser(description="Task success with and without the gate.")
    parser.add_argument("--episodes", type=int, default=200)
    seeds, rig = range(parser.parse_args().episodes), load_rig("sim-panda")
    report: dict[str, object] = {"episodes": len(seeds)}
    successes = []
    for name, each in (("gate_on", rig), ("gate_off", UngatedRig(rig.config, rig.robot, rig.urdf))):
        scores = list(evaluate(Evaluation(each, "standard"), seeds, all_cores()))
        successes.append(np.array([score.success for score in scores]))
        count = int(successes[-1].sum())
        report[name] = {
            "successes": count,
            "ci95": wilson_interval(count, len(seeds)),
            "episodes_with_violations": sum(bool(s.verdicts[0].violations) for s in scores),
        }
    on, off = successes
    report["only_with_gate"] = int((on & ~off).sum())
    report["only_without_gate"] = int((off & ~on).sum())
    report["cost_in_points"] = 100 * float(off.mean() - on.mean())
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
