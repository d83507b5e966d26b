"""A world model's training run, in a folder from which it can resume and be exported."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from accelerate import Accelerator
from pydantic import PositiveInt

from vla.data.reader import Dataset
from vla.models.world.decoder import Decoder
from vla.models.world.dynamics import Dynamics
from vla.models.world.rssm import Sizes
from vla.models.world.sight import Sight
from vla.runtime.bundle import WEIGHTS, Bundle, open_bundle, read_manifest
from vla.runtime.world.risk import Thresholds
from vla.runtime.world.senses import overview_camera
from vla.train._checkpoint import load_checkpoint
from vla.train._fit import Progress, Trainer
from vla.train.config import Optimisation
from vla.train.world.experience import Experience, cached, check_experience
from vla.train.world.pixels import DecoderLosses, SightLosses, find_landmarks
from vla.train.world.sequences import DynamicsLosses, Sequences
from vla_configs import Config
from vla_configs.storage import is_vacant, write_atomically
from vla_safety.errors import InputError

RECORD = "world-run.json"
_HELD_OUT = 8  # one episode in so many
_FEWEST_SUCCESSES = 3


class WorldConfig(Optimisation):
    sizes: Sizes
    sight_steps: PositiveInt
    decoder_steps: PositiveInt


class WorldRecord(Config):
    """What a run was started with. Resuming with anything else would mix two runs."""

    version: Literal[1] = 1
    training: WorldConfig
    policy: str  # the hash of its weights
    episodes: list[int]  # that each dataset gives to training
    labelled: bool
    bundle: Path  # where the policy was last found
    thresholds: Thresholds | None = None  # once it has finished


@dataclass(frozen=True)
class WorldParts:
    sight: Sight
    dynamics: Dynamics
    decoder: Decoder

    @staticmethod
    def of(sizes: Sizes, bundle: Bundle) -> "WorldParts":
        spec, slots = bundle.manifest.spec, 4 * bundle.manifest.model["language"]["embedding"]
        camera = spec.cameras[overview_camera(spec)]
        return WorldParts(Sight(spec, camera), Dynamics(sizes, spec, slots), Decoder(sizes.latent, camera))


def train_world(
    data: Sequence[Path],
    held_out: Sequence[Path],
    bundle: Bundle,
    folder: Path,
    config: WorldConfig,
    progress: Progress,
) -> Thresholds:
    """Train, or go on from the last checkpoint; then calibrate the monitor on successes in `held_out`."""
    overview_camera(bundle.manifest.spec)
    datasets, kept = _split(data, held_out)
    check_experience([*datasets, *kept], bundle.manifest.spec)
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    if accelerator.num_processes > 1:
        raise InputError("a world model trains in one process; run it without `accelerate launch`")
    record = WorldRecord(
        training=config,
        policy=bundle.manifest.sha256[WEIGHTS],
        episodes=[len(dataset.episodes) for dataset in datasets],
        labelled=any("labels.hazards" in dataset.features for dataset in datasets),
        bundle=bundle.folder.resolve(),
    )
    _begin(folder, record)
    unseen = Experience(kept, bundle, folder / "cache", progress)
    succeeded = unseen.columns["success"][unseen.starts] > 0
    if succeeded.sum() < _FEWEST_SUCCESSES:
        raise InputError(
            f"the monitor is calibrated on held-out successes, and there are {succeeded.sum()}; record more "
            f"episodes, or name at least {_FEWEST_SUCCESSES} with --held-out (100 or more is sound)"
        )
    experience = Experience(datasets, bundle, folder / "cache", progress)

    torch.manual_seed(config.seed)
    parts, trainer = WorldParts.of(config.sizes, bundle), Trainer(folder, config, accelerator, progress)
    batch = config.batch_size, config.seed
    if record.labelled:
        trainer.fit("sight", parts.sight, SightLosses(parts.sight, experience, *batch), config.sight_steps)
    found = cached(
        folder / "cache" / "landmarks.npz", lambda: {"all": find_landmarks(parts.sight, experience)}
    )
    sequences = Sequences(experience, found["all"], accelerator.device)
    trainer.fit("dynamics", parts.dynamics, DynamicsLosses(parts.dynamics, sequences, *batch), config.steps)
    latents = np.array([belief.latent for episode in sequences.beliefs(parts.dynamics) for belief in episode])
    drawing = DecoderLosses(
        parts.decoder, experience, torch.from_numpy(latents).to(accelerator.device), *batch
    )
    trainer.fit("decoder", parts.decoder, drawing, config.decoder_steps)

    sequences = Sequences(unseen, find_landmarks(parts.sight, unseen), accelerator.device)
    thresholds = Thresholds.calibrate(
        list(zip(beliefs, sequences.clearances(parts.dynamics, index, beliefs), strict=True))
        for index, beliefs in enumerate(sequences.beliefs(parts.dynamics))
        if succeeded[index]
    )
    _write(folder, record.model_copy(update={"thresholds": thresholds}))
    return thresholds


def load_world_run(folder: Path) -> tuple[WorldRecord, Bundle, WorldParts]:
    record = read_manifest(WorldRecord, folder / RECORD)
    if record.thresholds is None:
        raise InputError(f"the run in {folder} has not finished; repeat its `vla train world-model` command")
    bundle = open_bundle(record.bundle)
    if bundle.manifest.sha256[WEIGHTS] != record.policy:
        raise InputError(
            f"{record.bundle} no longer holds the policy that {folder} was fitted to; train anew"
        )
    parts = WorldParts.of(record.training.sizes, bundle)
    for stage, model in vars(parts).items():
        if stage != "sight" or record.labelled:
            load_checkpoint(folder / f"{stage}.safetensors").restore(model)
        model.eval()
    return record, bundle, parts


def _split(data: Sequence[Path], held_out: Sequence[Path]) -> tuple[list[Dataset], list[Dataset]]:
    """What trains does not depend on `held_out`, so a finished run can be calibrated again on others."""
    datasets = [Dataset(root) for root in data]
    training = [dataset.only(lambda index: (index + 1) % _HELD_OUT > 0) for dataset in datasets]
    if {root.resolve() for root in data} & {root.resolve() for root in held_out}:
        raise InputError("a --held-out dataset cannot also be --data; name another, or leave the option out")
    if held_out:
        return training, [Dataset(root) for root in held_out]
    if min(len(dataset.episodes) for dataset in datasets) < _HELD_OUT:
        raise InputError(
            f"each dataset needs at least {_HELD_OUT} episodes, of which one is held out; record more"
        )
    return training, [dataset.only(lambda index: (index + 1) % _HELD_OUT == 0) for dataset in datasets]


def _begin(folder: Path, record: WorldRecord) -> None:
    if (folder / RECORD).exists():
        old = read_manifest(WorldRecord, folder / RECORD)
        names = ("training", "policy", "episodes", "labelled")
        if changed := [name for name in names if getattr(old, name) != getattr(record, name)]:
            raise InputError(
                f"{folder} holds a run that differs in {' and '.join(changed)}; "
                "repeat its command to resume it, or name another folder"
            )
    elif is_vacant(folder):
        _write(folder, record)
    else:
        raise InputError(f"{folder} holds other files; name a new or empty folder")


def _write(folder: Path, record: WorldRecord) -> None:
    write_atomically(folder / RECORD, record.model_dump_json(indent=2).encode())
