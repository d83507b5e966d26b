"""Task success with the gate and without it, on the same seeds.

vla eval --planner off --json | python benchmarks/gate_cost.py -
"""

import argparse
import json

import numpy as np

from vla.evaluation.suites import Evaluation, evaluate
from vla.pool import all_cores
from vla.rates import wilson_interval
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
    parser.add_argument("gated", type=argparse.FileType(), help="what `vla eval --json` printed; - reads it")
    gated, rig = json.load(parser.parse_args().gated), load_rig("sim-panda")
    seeds = [row["seed"] for row in gated["results"]]
    ungated = Evaluation(UngatedRig(rig.config, rig.robot, rig.urdf), gated["suite"], planner="off")
    scores = list(evaluate(ungated, seeds, all_cores()))
    on, off = np.array([[row["success"] for row in gated["results"]], [score.success for score in scores]])
    report = {
        "episodes": len(seeds),
        "gate_on": {"successes": int(on.sum()), "ci95": gated["ci95"]},
        "gate_off": {
            "successes": int(off.sum()),
            "ci95": wilson_interval(int(off.sum()), len(seeds)),
            "episodes_with_violations": sum(bool(score.verdicts[0].violations) for score in scores),
        },
        "only_with_gate": int((on & ~off).sum()),
        "only_without_gate": int((off & ~on).sum()),
        "cost_in_points": 100 * float(off.mean() - on.mean()),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
