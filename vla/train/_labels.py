"""The same label columns from the simulator's labels and from hindsight."""

import numpy as np

from vla.data.layout import EpisodeEntry
from vla.data.reader import Dataset
from vla.data.schema import MOST_THINGS, PLAN_STEPS
from vla.runtime.spec import PolicySpec
from vla_drivers.lens import projection

_CLEAR, _UNSURE = 1000, 1  # pixels that a thing is taken to show


def read_labels(dataset: Dataset, entry: EpisodeEntry, spec: PolicySpec) -> dict[str, np.ndarray]:
    """A frame is `surveyed` if all things in it are known, and so also what is missing."""
    count, cameras = entry.length, spec.cameras
    assert dataset.provenance is not None
    lenses = np.zeros((count, len(cameras), 3, 4))  # of the fixed cameras whose views may slide
    if dataset.has_scene_labels:
        names = ("plan", "poses", "kinds", "task", "done", *(f"sightings.{name}" for name in cameras))
        labels = dataset.read(entry, [f"labels.{name}" for name in names])
        labels |= {"labels.located": np.ones((count, 2), bool), "labels.taught": np.ones((count, 1), bool)}
    else:
        labels = _from_hindsight(dataset, entry, spec)
        for index, name in enumerate(cameras):
            if cameras[name].fixed and (camera := dataset.provenance.cameras.get(name)):
                lenses[:, index] = projection(camera)
    return labels | {
        "surveyed": np.full(count, dataset.has_scene_labels),
        "lenses": lenses,
        "table_height": np.full(count, dataset.provenance.table_height),
    }


def taught_frames(dataset: Dataset) -> int:
    """Those whose actions are to be learnt."""
    if dataset.has_scene_labels:
        return dataset.frames
    return sum(int(dataset.read(e, ["labels.taught"])["labels.taught"].sum()) for e in dataset.episodes)


def _from_hindsight(dataset: Dataset, entry: EpisodeEntry, spec: PolicySpec) -> dict[str, np.ndarray]:
    """The object and the target are the first two things, and their kinds are unknown."""
    count, marks = entry.length, {name: f"labels.marks.{name}" for name in spec.cameras}
    names = (f"labels.{name}" for name in ("done", "taught", "located", "places"))
    labels = dataset.read(entry, [*names, *marks.values()])
    poses = np.zeros((count, MOST_THINGS, 7), np.float32)
    poses[:, :2, :3] = labels.pop("labels.places").reshape(count, 2, 3)
    for name, column in marks.items():
        sightings = np.zeros((count, MOST_THINGS, 3), np.float32)
        sightings[:, :2] = labels.pop(column).reshape(count, 2, 3)
        sightings[:, :2, 2] = np.where(sightings[:, :2, 2], _CLEAR, _UNSURE)
        labels[f"labels.sightings.{name}"] = sightings.reshape(count, -1)
    return labels | {
        "labels.plan": np.zeros((count, PLAN_STEPS * len(spec.actions.names)), np.float32),
        "labels.poses": poses.reshape(count, -1),
        "labels.kinds": np.full((count, MOST_THINGS), -1),
        "labels.task": np.tile([0, 1], (count, 1)),
    }
