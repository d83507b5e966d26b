"""The action expert's training run, in a folder from which it can resume and be exported."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from accelerate import Accelerator
from pydantic import PositiveInt

from vla.data.reader import Dataset, digest
from vla.data.screening import Screening
from vla.models.expert import MotionNetwork, SightNetwork
from vla.runtime.bundle import manifest_bytes, read_manifest
from vla.train._fit import Progress, Trainer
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
from vla.train.expert.losses import NUMBERS, PICTURES, MotionLosses, SightLosses
from vla_configs.storage import write_atomically
from vla_safety.errors import InputError

RECORD = "expert-run.json"
_MOST_PATCHES = 1_000_000


class ExpertConfig(Optimisation):
    """The settings of `vla train expert`. `steps` is for its sight."""

    motion_steps: PositiveInt


class ExpertRecord(RunRecord):
    """What `expert-run.json` holds."""

    training: ExpertConfig


def train_expert(
    data: Sequence[Path],
    folder: Path,
    config: ExpertConfig,
    progress: Progress,
    skip_bad: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> None:
    """Train, or go on from the last checkpoint."""
    datasets = [Dataset(root) for root in data]
    for dataset in datasets:
        if not (dataset.episodes and {*PICTURES, *NUMBERS} <= dataset.features.keys()):
            raise InputError(f"{dataset.root} has no patches; make it with `vla collect --experience shapes`")
    if sum(dataset.frames for dataset in datasets) > _MOST_PATCHES:
        raise InputError(f"the datasets have over {_MOST_PATCHES:,} patches, which is the limit; use fewer")
    inputs = {"--data": fingerprint(datasets), "--skip-bad": digest(skip_bad)}
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    with claim(folder, accelerator):
        check_same(folder, earlier_run(ExpertRecord, folder / RECORD), {"training": config, **inputs})
        screening = Screening(skip_bad, lambda *_: None, note)
        datasets = [screening.usable(dataset, ()) for dataset in datasets]
        write_atomically(
            folder / RECORD, manifest_bytes(ExpertRecord(version=VERSION, inputs=inputs, training=config))
        )

        torch.manual_seed(config.seed)
        sight = SightNetwork()
        motion = MotionNetwork()
        trainer = Trainer(folder, config, accelerator, progress)
        trainer.fit("sight", sight, SightLosses(sight, datasets, config), config.steps)
        trainer.fit("motion", motion, MotionLosses(motion, config, config.motion_steps), config.motion_steps)


def load_expert_run(folder: Path, unfinished: bool = False) -> tuple[SightNetwork, MotionNetwork]:
    config = read_manifest(ExpertRecord, folder / RECORD).training
    sight = SightNetwork()
    motion = MotionNetwork()
    last_checkpoint(folder, "sight", config.steps, unfinished).restore(sight)
    last_checkpoint(folder, "motion", config.motion_steps, unfinished).restore(motion)
    return sight.eval(), motion.eval()
