"""The planner against its controls on paired seeds, and the failure monitor against a timeout.

vla eval --suite clutter --planner on --json > on.json    # and so with off and random
python benchmarks/planner.py paired on.json off.json ...
python benchmarks/planner.py monitor on.json off.json ...
"""

import argparse
import json
from pathlib import Path

import numpy as np

from vla.rates import paired_gain, wilson_interval

REFUSED = "refused", "not_seen"  # it has said why, so there is nothing to warn of


def paired(reports: dict[str, list[dict]]) -> dict:
    """The first report less each other one, in points, with an interval over their seeds."""
    (_, first), *others = reports.items()
    gains = {}
    for name, other in others:
        if [row["seed"] for row in first] != [row["seed"] for row in other]:
            raise SystemExit(f"{name} has other seeds; run each with the same --seed and --episodes")
        gains[name] = paired_gain(*([row["success"] for row in rows] for rows in (first, other)))
    return gains


def monitor(reports: dict[str, list[dict]]) -> dict:
    """The timeout is set on these very successes, to give as many false alarms as the monitor did."""
    rows = [row for report in reports.values() for row in report if row["failed_at"] not in REFUSED]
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
            "median_seconds_before_something_fell": np.median(falls or np.nan),
        }
    return figures


def rate(count: int, total: int) -> dict:
    return {"count": count, "of": total, "ci95": wilson_interval(count, total)}


def main() -> None:
    parser = argparse.ArgumentParser(description="The planner's and the monitor's figures.")
    parser.add_argument("what", choices=("paired", "monitor"))
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()
    reports = {name: json.loads(Path(name).read_text())["results"] for name in options.names}
    print(json.dumps(paired(reports) if options.what == "paired" else monitor(reports), indent=2))


if __name__ == "__main__":
    main()
