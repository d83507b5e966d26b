"""How late ticks are in real time, beside an empty loop on the same machine.

    python benchmarks/real_time.py [--episodes 20]

Each episode runs the policy, the gate, the physics, the cameras and the log. An empty loop of
as many ticks follows it.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from vla.evaluation.single import RunOptions, run_trial
from vla.runtime.loop import Outcome
from vla.runtime.planner import load_planner
from vla_drivers.clock import RealClock, Ticker
from vla_drivers.rig import TICK, load_rig
from vla_sim.suites import draw_trials


def distribution(lateness: list[float]) -> dict[str, float]:
    milliseconds = 1e3 * np.array(lateness)
    return {
        "ticks": len(lateness),
        **{f"p{q:g}_ms": round(np.percentile(milliseconds, q), 3) for q in (50, 90, 99, 99.9, 100)},
        "late_by_half_a_period": int((milliseconds > 1e3 * TICK / 2).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Tick lateness in real time.")
    parser.add_argument("--episodes", type=int, default=20)
    episodes, rig = parser.parse_args().episodes, load_rig("sim-panda")
    policy, successes = load_planner(None, rig, real_time=True), 0
    full: list[float] = []
    empty: list[float] = []
    with tempfile.TemporaryDirectory() as logs:
        for seed in range(episodes):
            (trial,) = draw_trials("standard", seed)
            run = run_trial(rig, policy, trial, RunOptions(Path(logs), real_time=True))
            full += run.lateness
            successes += run.result.outcome is Outcome.SUCCESS
            ticker = Ticker(RealClock(), TICK)
            for _ in run.lateness:
                ticker.wait()
                empty.append(ticker.lateness)
    loops = {"control_loop": distribution(full), "empty_loop": distribution(empty)}
    print(json.dumps({"episodes": episodes, "successes": successes, **loops}, indent=2))


if __name__ == "__main__":
    main()
