"""Demonstrations by the scripted expert, as a LeRobot dataset."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vla._pool import Workers, ordered_map
from vla.data._schema import EpisodeData, Feature, Provenance, encode_episode, image_key
from vla.data._writer import DatasetWriter
from vla.runtime._follower import Plan
from vla.runtime._preprocess import action_names, state_names, state_vector
from vla.runtime.policy import load_policy
from vla.runtime.types import ActionChunk, ActionSpace, Observation, Policy
from vla.simulation._episode import Episode
from vla.simulation._expert import PLAN_STEPS, ScriptedExpert
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim._expert import PERIOD, scaled
from vla_sim._settings import setting_for
from vla_sim._suites import draw_demonstration
from vla_sim.things import THINGS

MOST_THINGS = 8  # label columns have a row for each, padded with kind -1
_TIME_LIMIT = 7.0
_DONE_FRAMES = 3  # kept at the end, so that the policy learns what finished looks like
_NOISE = np.array([1, 1, 0.7, 1.5, 1.5, 5])  # for each axis of a step, relative to x
_NOISE_MEMORY = 0.6
_FUMBLE = 0.01  # the chance, each step, that the gripper does the wrong thing for two steps


@dataclass(frozen=True)
class Job:
    rig: Rig
    space: ActionSpace = ActionSpace.TOOL_STEPS
    driver: Path | None = None  # a bundle that drives while the expert labels


def collect(job: Job, root: Path, episodes: int, seed: int, workers: Workers) -> Iterator[int]:
    """Grow the dataset to `episodes`, where episode i has seed `seed + i`. Yields its size."""
    if job.rig.config.driver != "sim":
        raise InputError("the scripted expert collects in simulation only; use a sim- rig")
    if job.driver and load_policy(job.driver, job.rig).spec.action_space is not job.space:
        raise InputError(f"{job.driver} does not act in {job.space.value}; change --actions")
    provenance = Provenance(
        robot=job.rig.robot_name,
        joints=list(job.rig.chain.names),
        action_space=job.space,
        cameras=job.rig.config.cameras,
        things=[(thing.colour, thing.shape) for thing in THINGS],
        first_seed=seed,
    )
    with DatasetWriter(root, round(1 / PERIOD), _features(job), provenance) as writer:
        if writer.episodes > episodes:
            raise InputError(
                f"{root} already has {writer.episodes} episodes; ask for more, or use another folder"
            )
        yield writer.episodes
        for episode in ordered_map(
            _demonstrate, job, range(seed + writer.episodes, seed + episodes), workers
        ):
            writer.add(episode)
            yield writer.episodes


def _features(job: Job) -> dict[str, Feature]:
    chain, cameras = job.rig.chain, job.rig.config.cameras
    joints = Feature.vector([*chain.names, "gripper"])
    return {
        **{image_key(name): Feature.image(c.height, c.width) for name, c in cameras.items()},
        "observation.state": Feature.vector(state_names(job.space, chain)),
        "action": Feature.vector(action_names(job.space, chain)),
        "arm.joints": joints,
        "arm.commanded": joints,
        "arm.executed_action": Feature.vector(action_names(job.space, chain)),
        "labels.plan": Feature("float32", (PLAN_STEPS * len(action_names(job.space, chain)),)),
        "labels.kinds": Feature("int64", (MOST_THINGS,)),
        "labels.poses": Feature("float32", (MOST_THINGS * 7,)),
        **{f"labels.sightings.{name}": Feature("float32", (MOST_THINGS * 3,)) for name in cameras},
        "labels.task": Feature("int64", (2,), ("object", "target")),
        "labels.done": Feature("bool", (1,)),
        "labels.success": Feature("bool", (1,)),
    }


def _demonstrate(job: Job, seed: int) -> EpisodeData:
    trial = draw_demonstration(seed, setting_for(job.rig))
    with Episode(job.rig, trial, _TIME_LIMIT) as episode:
        recorder = _Recorder(episode, job, np.random.default_rng(seed))
        verdict = episode.play(recorder)
    recorder.columns["labels.success"] = [verdict.success] * len(recorder.columns["action"])
    columns = {name: np.array(rows) for name, rows in recorder.columns.items()}
    return encode_episode(trial.instruction, columns, _features(job))


class _Recorder:
    """Labels each frame with the expert's clean action, and executes a disturbed one.

    That shows the policy how to get back from the states that its own errors lead to.
    """

    def __init__(self, episode: Episode, job: Job, rng: np.random.Generator) -> None:
        self.columns: defaultdict[str, list[object]] = defaultdict(list)
        self._episode, self._job, self._rng = episode, job, rng
        self._expert = ScriptedExpert(episode)
        self._driver = load_policy(job.driver, job.rig) if job.driver else None
        self._spread = rng.uniform(0.002, 0.009) if rng.random() < 0.75 else 0.0
        self._noise = np.zeros(6)
        self._fumbling = self._done_frames = 0
        self._late = self._driver is not None and rng.random() < 0.6
        self._coming: deque[ActionChunk] = deque()
        self._running: ActionChunk | None = None

    def prepare(self, instruction: str) -> None:
        if self._driver:
            self._driver.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        clean = self._expert.decide(observation)
        executed = self._drive(self._driver, observation) if self._driver else self._disturb(clean)
        self._record(observation, clean, executed)
        self._done_frames += clean.done
        if self._done_frames >= _DONE_FRAMES:
            return replace(clean, done=True)
        return replace(executed, done=False, refusal=None)

    def _drive(self, driver: Policy, observation: Observation) -> ActionChunk:
        """The driver's chunk, in some episodes a frame or two late. A repeated chunk just goes on."""
        if not self._coming:
            delay = self._rng.integers(1, 3) if self._late else 0
            self._coming += [self._running] * delay if self._running else []
            self._coming.append(driver.decide(observation))
        self._running = self._coming.popleft()
        return self._running

    def _disturb(self, chunk: ActionChunk) -> ActionChunk:
        fresh = np.sqrt(1 - _NOISE_MEMORY**2) * self._spread * _NOISE * self._rng.normal(size=6)
        self._noise = _NOISE_MEMORY * self._noise + fresh
        self._fumbling = 2 if self._spread and self._rng.random() < _FUMBLE else self._fumbling - 1
        gripper = chunk.actions[0, 6]
        noise = scaled(self._noise[None], self._episode.world.setting.scale)[0]
        action = [*(chunk.actions[0, :6] + noise), 1 - gripper if self._fumbling > 0 else gripper]
        return replace(chunk, actions=np.array([action]))

    def _record(self, observation: Observation, clean: ActionChunk, executed: ActionChunk) -> None:
        world, task, state = self._episode.world, self._episode.trial.task, observation.state
        assert task is not None
        things, commanded = list(world.bodies), observation.commanded
        actions, steps_in = self._actions(clean), round((observation.time - executed.time) / PERIOD)
        row = {
            **{image_key(name): image for name, image in observation.images.items()},
            "observation.state": state_vector(self._job.space, world.rig.chain, state, commanded),
            "action": actions[0],
            "labels.plan": actions.ravel(),
            "arm.joints": [*state.joints, state.gripper],
            "arm.commanded": [*commanded.joints, commanded.gripper],
            "arm.executed_action": self._actions(executed)[min(steps_in, len(executed.actions) - 1)],
            "labels.kinds": _padded([[THINGS.index(thing)] for thing in things], -1),
            "labels.poses": _padded([world.pose_of(thing) for thing in things], 0),
            **{f"labels.sightings.{n}": _padded(c.sightings(), 0) for n, c in self._episode.cameras.items()},
            "labels.task": [things.index(task.object), things.index(task.target)],
            "labels.done": clean.done,
        }
        for name, value in row.items():
            self.columns[name].append(value)

    def _actions(self, chunk: ActionChunk) -> np.ndarray:
        if chunk.space is self._job.space:
            return chunk.actions
        return np.column_stack([Plan.of(chunk, self._job.rig).joints[1:], chunk.actions[:, -1]])


def _padded(rows: object, fill: int) -> np.ndarray:
    table = np.asarray(rows)
    return np.concatenate([table, np.full((MOST_THINGS - len(table), table.shape[1]), fill)]).ravel()
