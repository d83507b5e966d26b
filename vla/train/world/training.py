"""The world model's training run, in a folder from which it can resume and be exported."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from accelerate import Accelerator
from pydantic import PositiveInt

from vla.data.reader import Dataset, digest
from vla.data.screening import Screening
from vla.models.world.contact import Behaviour, ContactModel
from vla.models.world.obstacles import ObstacleNetwork
from vla.models.world.rssm import Sizes
from vla.runtime.bundle import manifest_bytes, read_manifest
from vla.runtime.thresholds import SIGNALS, Thresholds
from vla.train._feed import Feed, helpers_for
from vla.train._fit import Progress, Trainer, counting
from vla.train._run_folder import (
    VERSION,
    RunRecord,
    check_same,
    claim,
    earlier_run,
    fingerprint,
    last_checkpoint,
)
from vla.train.config import Optimisation
from vla.train.world.imagination import ImaginedLosses
from vla.train.world.losses import PLAY, ContactLosses, columns, sequences
from vla.train.world.panoramas import PANORAMAS, ObstacleLosses, Panoramas
from vla_configs.storage import write_atomically
from vla_safety.errors import InputError

RECORD = "play-run.json"
OUTCOMES = "monitor.peaks", "labels.success"
_MOST_FRAMES = 2_000_000


class WorldConfig(Optimisation):
    """The settings of `vla train world-model`. The finder has its own."""

    sizes: Sizes
    finder: Optimisation
    actor_steps: PositiveInt = 1200


class WorldRecord(RunRecord):
    """What `play-run.json` holds."""

    training: WorldConfig
    stages: list[str]  # that its data allows
    bundle: Path | None  # the policy that an export to a new folder copies; by default the shipped one
    thresholds: Thresholds | None


@dataclass(frozen=True)
class WorldParts:
    """The networks of a world model, each trained in a stage of its name."""

    obstacles: ObstacleNetwork
    contact: ContactModel
    behaviour: Behaviour

    @staticmethod
    def of(config: WorldConfig) -> "WorldParts":
        torch.manual_seed(config.seed)
        return WorldParts(ObstacleNetwork(), ContactModel(config.sizes), Behaviour(config.sizes))


def train_world(
    data: Sequence[Path],
    held_out: Sequence[Path],
    bundle: Path | None,
    folder: Path,
    config: WorldConfig,
    progress: Progress,
    skip_bad: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> Thresholds | None:
    """Trains each part that there is `data` for, from its last checkpoint. `held_out` fits the monitor."""
    datasets, thresholds = [Dataset(root) for root in data], _fitted(held_out)
    for dataset in datasets:
        if not (_has(dataset, PLAY) or _has(dataset, PANORAMAS)):
            raise InputError(
                f"{dataset.root} has no strokes and no panoramas; "
                "record it with `vla collect --experience play`, or `obstacles`"
            )
    if sum(dataset.frames for dataset in datasets) > _MOST_FRAMES:
        raise InputError(f"the datasets have over {_MOST_FRAMES:,} frames, which is the limit; use fewer")
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    if accelerator.num_processes > 1:
        raise InputError("a world model trains in one process; run it without `accelerate launch`")
    inputs = {"--data": fingerprint(datasets), "--skip-bad": digest(skip_bad)}
    with claim(folder, accelerator):
        check_same(
            folder, before := earlier_run(WorldRecord, folder / RECORD), {"training": config, **inputs}
        )
        screening = Screening(skip_bad, counting(progress, "checking"), note)
        datasets = [screening.usable(dataset, ()) for dataset in datasets]
        views, plays = ([each for each in datasets if _has(each, keys)] for keys in (PANORAMAS, PLAY))
        record = WorldRecord(
            version=VERSION,
            inputs=inputs,
            training=config,
            stages=["obstacles"] * bool(views) + ["contact", "behaviour"] * bool(plays),
            bundle=bundle and bundle.resolve(),
            thresholds=thresholds or (before.thresholds if before else None),
        )
        write_atomically(folder / RECORD, manifest_bytes(record))

        parts, trainer = WorldParts.of(config), Trainer(folder, config, accelerator, progress)
        if views:
            _fit_finder(parts.obstacles, views, replace(trainer, config=config.finder))
        if plays:
            play = sequences(plays)
            trainer.fit("contact", parts.contact, ContactLosses(parts.contact, play, config), config.steps)
            dreaming = ImaginedLosses(parts.behaviour, parts.contact, play, config)
            trainer.fit("behaviour", parts.behaviour, dreaming, config.actor_steps)
    return record.thresholds


def _fit_finder(finder: ObstacleNetwork, views: Sequence[Dataset], trainer: Trainer) -> None:
    config, accelerator = trainer.config, trainer.accelerator
    panoramas = Panoramas(views, config.batch_size, config.seed)
    with closing(Feed(int, panoramas, config.steps, accelerator.device, helpers_for(accelerator))) as feed:
        trainer.fit("obstacles", finder, ObstacleLosses(finder, feed), config.steps)


def load_world_run(folder: Path, unfinished: bool = False) -> tuple[WorldRecord, WorldParts]:
    """Only the parts among the record's `stages` are trained."""
    record = read_manifest(WorldRecord, folder / RECORD)
    config, parts = record.training, WorldParts.of(record.training)
    steps = {"obstacles": config.finder.steps, "contact": config.steps, "behaviour": config.actor_steps}
    for stage in record.stages:
        last_checkpoint(folder, stage, steps[stage], unfinished).restore(getattr(parts, stage).eval())
    return record, parts


def _has(dataset: Dataset, keys: Sequence[str]) -> bool:
    return bool(dataset.episodes) and set(keys) <= dataset.features.keys()


def _fitted(held_out: Sequence[Path]) -> Thresholds | None:
    datasets = [Dataset(root) for root in held_out]
    for dataset in datasets:
        if not (_has(dataset, OUTCOMES) and dataset.features[OUTCOMES[0]].names == SIGNALS):
            raise InputError(
                f"{dataset.root} has no outcomes; record it with `vla collect --experience rollouts`"
            )
    if not datasets:
        return None
    peaks, succeeded = columns(datasets, OUTCOMES)
    return Thresholds.fit(peaks, succeeded[:, 0] > 0)
