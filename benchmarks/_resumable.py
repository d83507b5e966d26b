"""Long benchmarks keep each seed's result as a line of a file, so that the same command goes on."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from vla.pool import ordered_map

Job = TypeVar("Job")


def resumed(
    play: Callable[[Job, int], Any], job: Job, name: str, seeds: range, workers: int, log: Path
) -> list[Any]:
    """What `play` gives for each seed: now, unless `log` has it under that `name`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a+", encoding="utf-8") as lines:
        lines.seek(0)
        done = {row["seed"]: row["tally"] for row in map(json.loads, lines) if row["job"] == name}
        left = [seed for seed in seeds if seed not in done]
        for seed, tally in zip(left, ordered_map(play, job, left, workers), strict=True):
            done[seed] = tally
            print(json.dumps({"job": name, "seed": seed, "tally": tally}), file=lines, flush=True)
    return [done[seed] for seed in seeds]


def version_of(bundle: Path) -> str:
    """A name for its results, which changes when its habits do."""
    return f"{zlib.crc32(b''.join(each.read_bytes() for each in bundle.glob('habits.json'))):08x}"
