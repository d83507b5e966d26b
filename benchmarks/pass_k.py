"""The pass^8 of `vla eval --suite long --layouts 8`, sooner: a request is dropped at its first failure.

python benchmarks/pass_k.py outputs/pass8.jsonl

Each request is a line of that file. Run it again to resume, and delete it when the agent changes.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

from _resumable import resumed

from vla.evaluation.suites import Evaluation, report, score
from vla.rates import wilson_interval
from vla_drivers.rig import load_rig

LAYOUTS = 8


def until_it_fails(evaluation: Evaluation, seed: int) -> dict[str, Any]:
    """The report of one request's episodes."""
    scores = [score(evaluation, seed)]
    while scores[-1].success and len(scores) < LAYOUTS:
        scores.append(score(evaluation, seed, len(scores)))
    return report(evaluation.suite, scores)


def share(count: int, of: int) -> dict[str, object]:
    return {"count": count, "of": of, "ci95": wilson_interval(count, of)}


def main() -> None:
    parser = argparse.ArgumentParser(description="pass^8 of the suite long.")
    parser.add_argument("log", type=Path)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.requests)
    evaluation = Evaluation(load_rig("sim-panda"), "long")
    rows = resumed(until_it_fails, evaluation, "long", seeds, options.workers, options.log)

    def total(key: str) -> int:
        return sum(row[key] for row in rows)

    runs = [row["successes"] for row in rows]
    summary = {
        **{f"pass^{k}": share(sum(run >= k for run in runs), len(runs)) for k in (1, 2, 4, LAYOUTS)},
        "episodes": total("episodes"),
        "false_successes": share(total("false_successes"), total("reported_successes")),
        "safety_violations": total("safety_violations"),
        "failures": sum((Counter(row["failures"]) for row in rows), Counter[str]()),
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
