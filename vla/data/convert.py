"""Turns a user's dataset into the columns that a policy trains on, once, in the run's folder."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from vla.data._hindsight import hindsight_places
from vla.data.layout import EpisodeEntry
from vla.data.reader import Dataset, digest
from vla.data.schema import EpisodeData, Feature, Provenance, encode_episode, image_key
from vla.data.source import Source, Trajectory
from vla.data.writer import DatasetWriter
from vla.drawing import encode_jpeg, encode_png
from vla.pool import all_cores, ordered_map
from vla.runtime.preprocess import action_names, fit_image, instruction_words, state_vector
from vla.runtime.spec import CameraSpec
from vla.runtime.types import ActionSpace
from vla_drivers.lens import crop, project
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import step_between
from vla_safety.types import Array, Command, JointState

_DONE_FRAMES = 3
_WATCH_EVERY = 4  # frames
_STILL_JOINT, _STILL_GRIPPER = 0.004, 0.02  # in one frame; a leader arm at rest flickers by less
_GRIPPED = 0.15  # a gripper whose commands span less than this never opened or closed


@dataclass(frozen=True)
class Conversion:
    """A recipe that turns a user's dataset into one at the policy's rate and in its terms.

    Each stretch that a person drove under one instruction becomes an episode. So do some of the frames that
    the policy drove in a success: they teach where things are, but no action.
    """

    source: Source
    space: ActionSpace
    rate: float
    cameras: Mapping[str, CameraSpec]
    rough: bool  # beside exact labels, only what a fixed camera sees is guessed well enough
    skip_bad: bool

    @property
    def features(self) -> dict[str, Feature]:
        source, rig = self.source, self.source.rig
        # A model ends each action with a gripper. With no robot model that one is unused.
        action = action_names(self.space, rig.chain) if rig else [*source.names("action"), "gripper"]
        return {
            **{image_key(name): Feature.image(c.height, c.width) for name, c in self.cameras.items()},
            "observation.state": Feature.vector(source.state_names(self.space)),
            "action": Feature.vector(action),
            "labels.done": Feature("bool", (1,)),
            "labels.taught": Feature("bool", (1,)),
            "labels.located": Feature("bool", (2,)),
            "labels.places": Feature("float32", (6,)),
            **{f"labels.marks.{name}": Feature("float32", (6,)) for name in self.cameras},
        }

    @property
    def provenance(self) -> Provenance:
        source, rig, known = self.source, self.source.rig, self.source.dataset.provenance
        cameras = {name: source.views[name].camera for name in self.cameras}
        return Provenance(
            robot=source.robot,
            joints=list(rig.chain.names) if rig else [],
            action_space=self.space,
            cameras={name: camera for name, camera in cameras.items() if camera},
            table_height=known.table_height if known else rig.config.table_height if rig else 0.0,
        )

    def run(self, folder: Path, progress: Callable[[int, int], None]) -> Dataset:
        """The converted dataset, which is made in `folder` unless it is there already."""
        dataset = self.source.dataset
        settings = self.source.settings, self.rate, self.rough, self.features, self.provenance
        root = folder / digest([dataset.fingerprint, repr(settings)])
        if not root.exists():
            shutil.rmtree(partial := root.with_suffix(".partial"), ignore_errors=True)
            job = replace(self, source=self.source.for_workers())
            workers = all_cores() if dataset.episodes[0].clips else 1  # only video is slow
            with DatasetWriter(partial, self.rate, self.features, self.provenance) as writer:
                for done, stretches in enumerate(ordered_map(_convert, job, dataset.episodes, workers), 1):
                    for stretch in stretches:
                        writer.add(stretch)
                    progress(done, len(dataset.episodes))
            if not writer.episodes:
                shutil.rmtree(partial)
                raise InputError(
                    f"{dataset.root} has nothing to learn from: no usable success that a person drove, "
                    "and no correction; record some, or see `vla data inspect`"
                )
            partial.rename(root)
        return Dataset(root)


def _convert(conversion: Conversion, entry: EpisodeEntry) -> list[EpisodeData]:
    try:
        return _stretches(conversion, entry)
    except InputError as error:
        if conversion.skip_bad:
            return []
        raise InputError(f"{error}, or leave such episodes out with --skip-bad") from None


def _stretches(conversion: Conversion, entry: EpisodeEntry) -> list[EpisodeData]:
    source, stride = conversion.source, conversion.source.dataset.fps / conversion.rate
    frames = np.arange(0, entry.length - 1 + 1e-6, stride)
    motion = _resampled(source.motion(entry), frames, stride)
    for task in set(motion.tasks):
        instruction_words(task)
    if not ((motion.taught > 0.99).any() or motion.success):
        return []
    if source.rig:
        motion = _with_two_state_gripper(motion)
    counts, pictures = np.bincount(frames.round().astype(int), minlength=entry.length), {}
    for name, size in conversion.cameras.items():
        view, images = source.views[name], []
        for image, count in zip(source.dataset.images(entry, view.column), counts, strict=True):
            images += [fit_image(crop(image, view.aspect), size.height, size.width)] * count if count else []
        pictures[name] = np.array(images)
    stretches, start = [], 0
    for _, run in groupby(motion.tasks):
        rows = slice(start, start := start + len(list(run)))
        seen = {name: each[rows] for name, each in pictures.items()}
        stretches += _one_task(conversion, _part(motion, rows), seen)
    return stretches


def _one_task(
    conversion: Conversion, motion: Trajectory, pictures: Mapping[str, np.ndarray]
) -> list[EpisodeData]:
    source, rig, length = conversion.source, conversion.source.rig, len(motion.tasks)
    taught = motion.taught > 0.99
    places, kept = np.full((length, 2, 3), np.nan), np.ones(length, bool)
    columns: dict[str, np.ndarray] = {
        "observation.state": motion.state,
        "action": np.pad(motion.action, ((0, 0), (0, 1))),
    }
    if rig:
        columns, kept = _in_policy_terms(motion, rig, conversion.space), _moving(motion)
        tool = rig.chain.tool_poses(rig.chain.frames(motion.state[:, :-1]))[:, :3, 3]
        places = hindsight_places(tool, motion.action[:, -1] < 0.5, conversion.provenance.table_height)
    columns |= {
        "labels.done": (np.arange(length) >= length - _DONE_FRAMES) & motion.success,
        "labels.taught": taught,
        "labels.located": np.isfinite(places).all(axis=2) & (not conversion.rough),
        "labels.places": np.nan_to_num(places),
    }
    for name, images in pictures.items():
        view, marks = source.views[name], np.zeros((length, 2, 3))
        if rig and view.camera and (view.fixed or not conversion.rough):
            seen = np.array(
                [
                    project(view.camera, rig.chain, *row)
                    for row in zip(motion.state[:, :-1], places, strict=True)
                ]
            )
            marks = np.dstack([np.nan_to_num(seen).clip(-1, 1), (np.abs(seen) < 1).all(axis=2)])
        columns |= {image_key(name): images, f"labels.marks.{name}": marks}

    stretches = [list(run) for driven, run in groupby(np.flatnonzero(kept), taught.__getitem__) if driven]
    if motion.success and conversion.provenance.cameras and np.isfinite(places).any():
        let_go = np.flatnonzero(motion.action[:, -1] < 0.5)[-1]
        stretches.append(list(np.flatnonzero((kept & ~taught)[:let_go])[::_WATCH_EVERY]))
    # Decoding a frame that is large enough for a close-up would take a third of training's time as PNG.
    encode = encode_jpeg if any(camera.focus for camera in conversion.cameras.values()) else encode_png
    return [
        encode_episode(motion.tasks[0], {n: c[rows] for n, c in columns.items()}, conversion.features, encode)
        for rows in filter(None, stretches)
    ]


def _resampled(motion: Trajectory, frames: Array, stride: float) -> Trajectory:
    def at(values: Array, where: Array) -> Array:
        return np.column_stack([np.interp(where, np.arange(len(values)), each) for each in values.T])

    return replace(
        motion,
        tasks=[motion.tasks[frame] for frame in frames.round().astype(int)],
        state=at(motion.state, frames),
        commanded=at(motion.commanded, frames),
        action=at(motion.action, frames + stride - 1),
        taught=at(motion.taught[:, None], frames)[:, 0],
    )


def _part(motion: Trajectory, rows: slice) -> Trajectory:
    numbers = motion.state, motion.commanded, motion.action, motion.taught
    state, commanded, action, taught = (each[rows] for each in numbers)
    return Trajectory(motion.tasks[rows], state, commanded, action, taught, motion.success)


def _with_two_state_gripper(motion: Trajectory) -> Trajectory:
    """A policy opens fully or closes. A person's trigger goes only as far as it needs to."""
    state, commanded, action = motion.state.copy(), motion.commanded.copy(), motion.action.copy()
    both = np.append(commanded[:, -1], action[:, -1])
    low, high = (both.min(), both.max()) if np.ptp(both) > _GRIPPED else (0.0, 1.0)
    for commands in (commanded, action):
        commands[:, -1] = commands[:, -1] > (low + high) / 2
    state[:, -1] = np.where(commanded[:, -1], state[:, -1] / high, state[:, -1]).clip(0, 1)
    return replace(motion, state=state, commanded=commanded, action=action)


def _moving(motion: Trajectory) -> np.ndarray:
    """A policy has no memory, so from a person's pauses it would learn to stay still for ever."""
    change = np.abs(motion.action - motion.commanded).max(axis=1)
    moving = (change > _STILL_JOINT) | (np.abs(np.diff(motion.state[:, -1], append=0)) > _STILL_GRIPPER)
    moving[-_DONE_FRAMES:] = True
    return moving


def _in_policy_terms(motion: Trajectory, rig: Rig, space: ActionSpace) -> dict[str, np.ndarray]:
    states, actions, chain = [], motion.action, rig.chain
    for state, commanded in zip(motion.state, motion.commanded, strict=True):
        measured = JointState(0.0, state[:-1], state[-1], 0 * state[:-1])
        states.append(state_vector(space, chain, measured, Command(commanded[:-1], commanded[-1])))
    if space is ActionSpace.TOOL_STEPS:
        starts, ends = (chain.tool_poses(chain.frames(each[:, :-1])) for each in (motion.commanded, actions))
        actions = np.column_stack([list(map(step_between, starts, ends)), actions[:, -1]])
    return {"observation.state": np.array(states), "action": actions}
