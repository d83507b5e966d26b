"""The agent empties a bowl in which one to three objects lie off its middle, as it would have put them.

python benchmarks/empty_bowl.py
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from vla.agent.assembly import load_skills
from vla.evaluation.episode import Episode, Verdict
from vla.evaluation.jobs import play_long
from vla.perception.solids import SolidEyes
from vla.pool import ordered_map
from vla.rates import wilson_interval
from vla_drivers.rig import load_rig
from vla_sim.long import LongTask
from vla_sim.scene import Conditions, draw_things, lay_out
from vla_sim.suites import Trial
from vla_sim.supports import fill_a_bowl, supports


def trial_of(bundle: Path | None, seed: int) -> tuple[int, Verdict]:
    """How many objects the bowl held, and how the job ended."""
    rig, rng = load_rig("sim-panda"), np.random.default_rng(seed)
    while True:
        things = draw_things(rng)
        with Episode(rig, Trial(lay_out(things, rng, Conditions()), "", None)) as episode:
            fill_a_bowl(episode.world, rng)
            if start := {t: on for t, on in supports(episode.world).items() if on and on.shape == "bowl"}:
                request, goal = f"empty the {next(iter(start.values()))}", dict.fromkeys(start)
                episode.retask(
                    replace(
                        episode.trial, instruction=request, long=LongTask(tuple(things), start, request, goal)
                    )
                )
                return len(start), play_long(episode, load_skills(bundle, rig), SolidEyes(rig))


def main() -> None:
    parser = argparse.ArgumentParser(description="Empty a bowl.")
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.episodes)
    rows = list(ordered_map(trial_of, options.bundle, seeds, options.workers))
    report: dict[str, object] = {}
    for held, count in sorted(Counter(held for held, _ in rows).items()):
        emptied = sum(verdict.success for each, verdict in rows if each == held)
        report[f"holding {held}"] = {"emptied": emptied, "of": count, "ci95": wilson_interval(emptied, count)}
    report["failures"] = Counter(verdict.stage for _, verdict in rows if not verdict.success)
    report["false_successes"] = sum(verdict.claimed and not verdict.success for _, verdict in rows)
    report["safety_violations"] = sum(sum(verdict.violations.values()) for _, verdict in rows)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
