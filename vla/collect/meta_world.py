"""Demonstrations by Meta-World's scripted experts, as a LeRobot dataset with no labels but success."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vla.data.recipe import Recipe
from vla.data.schema import ACTION, STATE, EpisodeData, Feature, Provenance, encode_episode, image_key
from vla.data.writer import DatasetWriter
from vla.pool import Workers, ordered_map
from vla.runtime.types import ActionSpace
from vla_safety.errors import InputError
from vla_safety.types import Array
from vla_sim import meta_world
from vla_sim.meta_world import CAMERA, MOST_STEPS, REPEAT, MetaWorldTask, TaskEnv, bench_for

_KICKED, _KICK = 0.35, 0.8  # the share of actions that get noise, and its largest standard deviation
_AFTER = 3  # actions after success, which comes centimetres short of the goal
_TRIES = 20
_FAR = 10**9  # between the seeds of one episode's layouts, where the expert fails in the first


@dataclass
class _Demonstration:
    poses: list[Array] = field(default_factory=list)
    states: list[Array] = field(default_factory=list)
    actions: list[Array] = field(default_factory=list)
    successes: list[bool] = field(default_factory=list)


def collect(
    root: Path, tasks: Sequence[MetaWorldTask], episodes: int, seed: int, workers: Workers
) -> Iterator[int]:
    """`episodes` of each task in turn, on the seeds from `seed`. Yields the dataset's size."""
    camera = bench_for(tasks[0].name).camera
    provenance = Provenance(
        robot=meta_world.ROBOT,
        joints=[],
        action_space=ActionSpace.TOOL_STEPS,
        cameras={CAMERA: camera},
        first_seed=seed,
    )
    features = {
        image_key(CAMERA): Feature.image(camera.height, camera.width),
        STATE: Feature.vector(meta_world.STATE),
        ACTION: Feature.vector(meta_world.ACTION),
        "next.success": Feature("bool", (1,)),
    }
    recipe = Recipe({"task": ", ".join(task.name for task in tasks), "episodes": str(episodes)})
    plan = [(task, each) for task in tasks for each in range(seed, seed + episodes)]
    with DatasetWriter(root, meta_world.RATE, features, provenance, recipe) as writer:
        yield writer.episodes
        for episode in ordered_map(_record, features, plan[writer.episodes :], workers):
            writer.add(episode)
            yield writer.episodes


def _record(features: dict[str, Feature], trial: tuple[MetaWorldTask, int]) -> EpisodeData:
    task, seed = trial
    shown = _first_success(bench := bench_for(task.name), task, seed)
    columns = [list(map(bench.photograph, shown.poses)), shown.states, shown.actions, shown.successes]
    return encode_episode(task.sentence, dict(zip(features, map(np.array, columns), strict=True)), features)


def _first_success(bench: TaskEnv, task: MetaWorldTask, seed: int) -> _Demonstration:
    """A layout is tried with noise and then without, before it is given up for another."""
    rng = np.random.default_rng([seed, *task.name.encode()])
    for layout in range(seed, seed + _TRIES * _FAR, _FAR):
        for kick in (_KICK * rng.random(), 0.0):
            bench.reset(layout)
            shown = _demonstrate(bench, kick, rng)
            if bench.success:
                return shown
    raise InputError(f"Meta-World's expert never succeeds at {task.name}; install metaworld 3.1.2")


def _demonstrate(bench: TaskEnv, kick: float, rng: np.random.Generator) -> _Demonstration:
    """The hand is knocked about, and the expert's own actions are kept, so it shows how to recover."""
    shown, most = _Demonstration(), MOST_STEPS // 2 if kick else MOST_STEPS  # or it may dither for long
    while bench.steps < most and sum(shown.successes) <= _AFTER:
        shown.poses.append(bench.pose())
        shown.states.append(bench.state)
        noise, actions = np.append(kick * rng.normal(size=3) * (rng.random() < _KICKED), 0), []
        for _ in range(REPEAT):
            actions.append(bench.expert_action())
            bench.step(actions[-1] + noise)
        shown.actions.append(np.mean(actions, axis=0))
        shown.successes.append(bench.success)
    return shown
