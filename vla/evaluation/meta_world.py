"""A bundle's score on Meta-World: from ONNX, with one camera, four numbers of state and the sentence."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from statistics import mean

from vla.evaluation import Report
from vla.pool import Workers, ordered_map
from vla.rates import wilson_interval
from vla.runtime.bundle import open_bundle
from vla.runtime.devices import choose_device
from vla.runtime.network import Network
from vla_safety.errors import InputError
from vla_sim.meta_world import ACTION, CAMERA, MOST_STEPS, RATE, REPEAT, ROBOT, MetaWorldTask, bench_for

Trial = tuple[MetaWorldTask, int]  # and its seed


def evaluate(bundle: Path, trials: Sequence[Trial], device: str, workers: Workers) -> Iterator[bool]:
    """Whether each succeeds."""
    spec = open_bundle(bundle).manifest.spec
    if (spec.robots, list(spec.cameras), spec.rate) != ([ROBOT], [CAMERA], RATE):
        raise InputError(
            f"{bundle} was not trained for Meta-World; train one on `vla collect --env metaworld`, "
            "or use benchmarks/metaworld/bundle in a clone of vla-controller"
        )
    return ordered_map(_succeeds, (bundle.absolute(), choose_device(device)), trials, workers)


def report(trials: Sequence[Trial], successes: Sequence[bool]) -> Report:
    """The benchmark's score is `tier_mean`: each tier counts alike, however many tasks it has."""
    outcomes = [(task, seed, success) for (task, seed), success in zip(trials, successes, strict=True)]
    tasks = dict.fromkeys(task for task, _ in trials)
    tiers = {
        tier: _rate([success for task, _, success in outcomes if task.tier == tier])
        for tier in dict.fromkeys(task.tier for task in reversed(tasks))
    }
    return {
        "env": ROBOT,
        **_rate(successes),
        "tier_mean": mean(tier["success_rate"] for tier in tiers.values()),
        "tiers": tiers,
        "tasks": {task.name: mean(float(won) for each, _, won in outcomes if each == task) for task in tasks},
        "results": [{"task": task.name, "seed": seed, "success": won} for task, seed, won in outcomes],
    }


def _rate(successes: Sequence[bool]) -> Report:
    won, count = sum(successes), len(successes)
    interval = list(wilson_interval(won, count))
    return {"episodes": count, "successes": won, "success_rate": won / count, "ci95": interval}


def _succeeds(job: tuple[Path, str], trial: Trial) -> bool:
    (task, seed), network = trial, _network(*job)
    (bench := bench_for(task.name)).reset(seed)
    while bench.steps < MOST_STEPS and not bench.success:
        chunk = network.chunk(network.run(task.sentence, bench.state, {CAMERA: bench.photograph()}))
        for _ in range(REPEAT):
            bench.step(chunk[0, : len(ACTION)])
    return bench.success


@lru_cache(maxsize=1)
def _network(folder: Path, device: str) -> Network:
    bundle = open_bundle(folder)
    return Network(bundle.manifest.spec, bundle.vocabulary(), *bundle.graphs(device))
