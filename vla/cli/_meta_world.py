"""`vla collect` and `vla eval` with `--env metaworld`."""

from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import progress

if TYPE_CHECKING:
    from vla.evaluation import Report
    from vla.pool import Workers


class Env(str, Enum):
    """The values of `--env`."""

    META_WORLD = "metaworld"


EnvOption = Annotated[
    Env | None, typer.Option(case_sensitive=False, help="An outside benchmark; --episodes are for each task.")
]


def collect(
    out: Path, names: list[str], episodes: int, seed: int, workers: "Workers"
) -> tuple[int, Iterator[int]]:
    """How many episodes the dataset will have, and its size as it grows."""
    from vla.collect import meta_world
    from vla_sim.meta_world import tasks_named

    tasks = tasks_named(names)
    return episodes * len(tasks), meta_world.collect(out, tasks, episodes, seed, workers)


def evaluate(bundle: Path, names: list[str], seeds: range, device: str, workers: "Workers") -> "Report":
    from vla.evaluation import meta_world
    from vla_sim.meta_world import tasks_named

    trials, successes = [(task, seed) for task in tasks_named(names) for seed in seeds], []
    outcomes = meta_world.evaluate(bundle, trials, device, workers)
    with progress() as update:
        for success in outcomes:
            successes.append(success)
            update("episodes", len(successes), len(trials))
    return meta_world.report(trials, successes)
