"""The planner against its baselines on paired seeds, and the failure monitor against a timeout.

    vla eval --suite clutter --episodes 300 --planner on --json > on.json    # and so for the others
    python benchmarks/planner.py paired on.json off.json ...
    python benchmarks/planner.py monitor on.json off.json ...
    python benchmarks/planner.py baseline high --episodes 300 > high.json

A baseline is `high`, `random`, or a bundle's folder. To save time, its episodes end when a vase falls.
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vla.evaluation.episode import Episode
from vla.evaluation.suites import Score, report
from vla.pool import all_cores, ordered_map
from vla.rates import paired_gain, wilson_interval
from vla.runtime.planner import load_planner
from vla.runtime.policy import load_policy
from vla.runtime.types import ActionChunk, Observation, Policy
from vla_drivers.rig import Rig, load_rig
from vla_sim.suites import draw_trials

HIGH, USUAL, RISE, ARRIVING = 0.255, 0.15, 0.035, 0.05  # metres


@dataclass(frozen=True)
class CarryHigh:
    """A fixed rule: climb above every vase before crossing the table, and come down only at the end."""

    policy: Policy
    rig: Rig

    def prepare(self, instruction: str) -> None:
        self.policy.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        chunk = self.policy.decide(observation)
        actions, height = chunk.actions.copy(), self.rig.chain.tool_pose(chunk.anchor.joints)[2, 3]
        if height > USUAL:  # so high, the policy would take a closed hand for a missed grasp, and open it
            actions[:, 6] = observation.commanded.gripper
        gripper = actions[0, 6]
        same_grip = np.logical_and.accumulate(np.abs(actions[:, 6] - observation.commanded.gripper) < 0.5)
        if np.hypot(*actions[same_grip, :2].sum(axis=0)) > ARRIVING and height > 0.06:
            for action in actions:
                action[:2] *= height > HIGH - 0.01
                action[2], action[6] = np.clip(HIGH - height, -RISE, RISE), gripper
                height += action[2]
        return replace(chunk, actions=actions)


@dataclass(frozen=True)
class UntilLost:
    policy: Policy
    episode: Episode

    def prepare(self, instruction: str) -> None:
        self.policy.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        chunk = self.policy.decide(observation)
        return replace(chunk, done=chunk.done or self.episode.world.knocked_over())


def play(baseline: str, seed: int) -> Score:
    rig, (trial,) = load_rig("sim-panda"), draw_trials("clutter", seed)
    if baseline == "high":
        policy = CarryHigh(load_policy(None, rig), rig)
    else:
        policy = (
            load_planner(None, rig, mode="random")
            if baseline == "random"
            else load_policy(Path(baseline), rig)
        )
    with Episode(rig, trial) as episode:
        return Score(seed, (trial.instruction,), (episode.play(UntilLost(policy, episode)),))


def paired(reports: dict[str, list[dict]]) -> dict:
    """The first report less each other one, in points, with an interval over the seeds."""
    (_, first), *others = reports.items()
    gains = {}
    for name, other in others:
        assert [row["seed"] for row in first] == [row["seed"] for row in other], "the seeds differ"
        gains[name] = paired_gain(*([row["success"] for row in rows] for rows in (first, other)))
    return gains


def monitor(reports: dict[str, list[dict]]) -> dict:
    """The timeout is set on these very successes, to give as many false alarms as the monitor did."""
    rows = [row for report in reports.values() for row in report if row["failed_at"] != "refused"]
    won, lost = [row for row in rows if row["success"]], [row for row in rows if not row["success"]]
    false_alarms = sum(row["warned_at"] is not None for row in won)
    timeout = sorted(row["seconds"] for row in won)[-1 - false_alarms]
    warnings = {
        "monitor": [row["warned_at"] for row in lost],
        "timeout": [timeout if row["seconds"] > timeout else None for row in lost],
    }
    figures = {"false_alarms": rate(false_alarms, len(won)), "timeout_seconds": timeout}
    for name, times in warnings.items():
        flagged = [(at, row) for at, row in zip(times, lost, strict=True) if at is not None]
        falls = [row["knocked_at"] - at for at, row in flagged if row["knocked_at"]]
        figures[name] = {
            "flagged": rate(len(flagged), len(lost)),
            "median_seconds_before_the_end": np.median(
                [row["seconds"] - at for at, row in flagged] or np.nan
            ),
            "median_seconds_before_a_vase_fell": np.median(falls or np.nan),
        }
    return figures


def rate(count: int, total: int) -> dict:
    return {"count": count, "of": total, "ci95": wilson_interval(count, total)}


def main() -> None:
    parser = argparse.ArgumentParser(description="The planner's and the monitor's figures.")
    parser.add_argument("what", choices=("paired", "monitor", "baseline"))
    parser.add_argument("names", nargs="+")
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=all_cores())
    options = parser.parse_args()
    if options.what == "baseline":
        seeds = range(options.seed, options.seed + options.episodes)
        figures = report("clutter", list(ordered_map(play, options.names[0], seeds, options.workers)))
    else:
        reports = {name: json.loads(Path(name).read_text())["results"] for name in options.names}
        figures = paired(reports) if options.what == "paired" else monitor(reports)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
