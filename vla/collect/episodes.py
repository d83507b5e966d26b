"""Simulated episodes as a LeRobot dataset: demonstrations, corrections, experience, or still tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Literal

import numpy as np

from vla.collect import _obstacles, _play, _rollouts, _shapes, _tables
from vla.collect._actors import Actor, LatePolicy, NoisyExpert
from vla.collect._labels import LabelRecorder, features
from vla.data.recipe import Recipe, check_begins_with
from vla.data.schema import EpisodeData, Feature, Provenance, encode_episode
from vla.data.writer import DatasetWriter
from vla.evaluation.episode import Episode
from vla.pool import Workers, ordered_map
from vla.runtime.planner import Mode, load_planner
from vla.runtime.policy import load_policy
from vla.runtime.types import ActionSpace
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim.expert import PERIOD
from vla_sim.settings import Setting, setting_for
from vla_sim.suites import Trial, draw_demonstration
from vla_sim.things import THINGS

Experience = Literal["openings", "play", "obstacles", "rollouts", "tables", "shapes"]

_STILLS: dict[Experience | None, ModuleType] = {
    "play": _play,
    "obstacles": _obstacles,
    "tables": _tables,
    "shapes": _shapes,
}
_TIME_LIMIT, _LAGGING_TIME_LIMIT = 7.0, 11.0  # seconds; an arm that lags is slower
_TELLTALES = ("labels.kinds", "labels.task", "arm.executed_action")  # of the table, and of who drives


@dataclass(frozen=True)
class Collection:
    """What is to be recorded, and on which rig."""

    rig: Rig
    space: ActionSpace = ActionSpace.TOOL_STEPS
    driver: Path | None = None  # a bundle that drives while the expert labels
    experience: Experience | None = None
    planner: Mode | None = None  # for rollouts
    draw: Callable[[int, Setting], Trial] = draw_demonstration  # each seed's table and task


def collect(job: Collection, root: Path, episodes: int, seed: int, workers: Workers) -> Iterator[int]:
    """Grow the dataset to `episodes`, where episode i has seed `seed + i`. Yields its size."""
    _check(job)
    provenance = Provenance(
        robot=job.rig.robot_name,
        joints=list(job.rig.chain.names),
        action_space=job.space,
        cameras=job.rig.config.cameras,
        things=tuple((thing.colour, thing.shape) for thing in THINGS),
        first_seed=seed,
    )
    columns, drives = _features(job), bool(job.driver) or job.experience == "rollouts"
    recipe = Recipe.of(job.rig, job.driver, drives, experience=job.experience, planner=job.planner)
    with DatasetWriter(root, round(1 / PERIOD), columns, provenance, recipe) as writer:
        if writer.lacks_recipe:
            check_begins_with(root, _record(job, seed), [name for name in _TELLTALES if name in columns])
        if writer.episodes > episodes:
            raise InputError(
                f"{root} already has {writer.episodes} episodes; ask for more, or use another folder"
            )
        yield writer.episodes
        for episode in ordered_map(_record, job, range(seed + writer.episodes, seed + episodes), workers):
            writer.add(episode)
            yield writer.episodes


def _check(job: Collection) -> None:
    if job.rig.config.driver != "sim":
        raise InputError("the scripted expert collects in simulation only; use a sim- rig")
    if job.planner and job.experience != "rollouts":
        raise InputError("--planner goes with --experience rollouts only")
    if job.experience == "rollouts":
        load_planner(job.driver, job.rig, mode=job.planner)
    elif job.driver and load_policy(job.driver, job.rig).spec.action_space is not job.space:
        raise InputError(f"{job.driver} does not act in {job.space.value}; change --actions")


def _features(job: Collection) -> dict[str, Feature]:
    if stills := _STILLS.get(job.experience):
        return dict(stills.features(job.rig))
    return _rollouts.FEATURES if job.experience == "rollouts" else features(job.rig, job.space)


def _record(job: Collection, seed: int) -> EpisodeData:
    if stills := _STILLS.get(job.experience):
        return stills.photograph(job.rig, seed)
    if job.experience == "rollouts":
        return _rollouts.roll_out(job.rig, load_planner(job.driver, job.rig, mode=job.planner), seed)
    setting, rng = setting_for(job.rig), np.random.default_rng(seed)
    actor: Actor = NoisyExpert(setting.scale, rng)
    if job.driver:
        actor = LatePolicy(load_policy(job.driver, job.rig), rng)
    time_limit = _LAGGING_TIME_LIMIT if job.rig.limits.lag else _TIME_LIMIT
    with Episode(job.rig, job.draw(seed, setting), time_limit) as episode:
        recorder = LabelRecorder(episode, job.space, actor, opening_only=job.experience == "openings")
        success = episode.play(recorder).success
    recorder.columns["labels.success"] = [success] * len(recorder.columns["action"])
    columns = {name: np.array(rows) for name, rows in recorder.columns.items()}
    return encode_episode(episode.trial.instruction, columns, features(job.rig, job.space))
