"""A world model's training run, in a folder from which it can resume and be exported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from pydantic import PositiveInt

from vla.data.reader import Dataset, digest
from vla.data.schema import image_key
from vla.data.screening import Screening
from vla.models.world.decoder import Decoder
from vla.models.world.dynamics import Dynamics
from vla.models.world.rssm import Sizes
from vla.models.world.sight import Sight
from vla.runtime.bundle import WEIGHTS, Bundle, manifest_bytes, open_bundle, read_manifest
from vla.runtime.world.risk import Thresholds
from vla.runtime.world.senses import overview_camera
from vla.train._fit import Progress, Trainer, counting
from vla.train._run_folder import (
    VERSION,
    RunRecord,
    check_same,
    claim,
    earlier_run,
    fingerprint,
    last_checkpoint,
    not_finished,
)
from vla.train.config import Optimisation
from vla.train.world.experience import Experience, cached, check_experience
from vla.train.world.pixels import DecoderLosses, SightLosses, find_landmarks
from vla.train.world.sequences import DynamicsLosses, Sequences
from vla_configs.storage import write_atomically
from vla_safety.errors import InputError

RECORD = "world-run.json"
_HELD_OUT = 8  # one episode in so many
_FEWEST_SUCCESSES = 3


class WorldConfig(Optimisation):
    """The settings of a world model's training. `steps` are the RSSM's."""

    sizes: Sizes
    sight_steps: PositiveInt
    decoder_steps: PositiveInt


class WorldRecord(RunRecord):
    """What `world-run.json` holds."""

    training: WorldConfig
    policy: str  # the hash of its weights
    episodes: list[int]  # that each dataset gives to training
    labelled: bool
    bundle: Path  # where the policy was last found
    thresholds: Thresholds | None = None  # once it has finished


@dataclass(frozen=True)
class WorldParts:
    """The three models of a world model, each trained in a stage of its name."""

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
    skip_bad: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> Thresholds:
    """Train, or go on from the last checkpoint; then calibrate the monitor on successes in `held_out`."""
    overview_camera(bundle.manifest.spec)
    datasets, kept = _split(data, held_out)
    check_experience([*datasets, *kept], bundle.manifest.spec)
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    if accelerator.num_processes > 1:
        raise InputError("a world model trains in one process; run it without `accelerate launch`")
    record = WorldRecord(
        version=VERSION,
        inputs={"--data": fingerprint(datasets), "--skip-bad": digest(skip_bad)},
        training=config,
        policy=bundle.manifest.sha256[WEIGHTS],
        episodes=[len(dataset.episodes) for dataset in datasets],
        labelled=any("labels.hazards" in dataset.features for dataset in datasets),
        bundle=bundle.folder.resolve(),
    )
    with claim(folder, accelerator):
        before = earlier_run(WorldRecord, folder / RECORD)
        settings = {name: getattr(record, name) for name in ("training", "policy", "episodes", "labelled")}
        check_same(folder, before, settings | record.inputs)
        screening = Screening(skip_bad, counting(progress, "checking"), note)
        cameras = [image_key(name) for name in bundle.manifest.spec.cameras]
        datasets, kept = ([screening.usable(each, cameras) for each in part] for part in (datasets, kept))
        _write(folder, record.model_copy(update={"thresholds": before and before.thresholds}))
        thresholds = _fit(Trainer(folder, config, accelerator, progress), record, bundle, datasets, kept)
        _write(folder, record.model_copy(update={"thresholds": thresholds}))
    return thresholds


def _fit(
    trainer: Trainer,
    record: WorldRecord,
    bundle: Bundle,
    datasets: Sequence[Dataset],
    kept: Sequence[Dataset],
) -> Thresholds:
    folder, config, progress, device = (
        trainer.folder,
        record.training,
        trainer.progress,
        trainer.accelerator.device,
    )
    unseen = Experience(kept, bundle, folder / "cache", progress)
    succeeded = unseen.columns["success"][unseen.starts] > 0
    if succeeded.sum() < _FEWEST_SUCCESSES:
        raise InputError(
            f"the monitor is calibrated on held-out successes, and there are {succeeded.sum()}; record more "
            f"episodes, or name at least {_FEWEST_SUCCESSES} with --held-out (100 or more is sound)"
        )
    experience = Experience(datasets, bundle, folder / "cache", progress)

    torch.manual_seed(config.seed)
    parts, batch = WorldParts.of(config.sizes, bundle), (config.batch_size, config.seed)
    if record.labelled:
        trainer.fit("sight", parts.sight, SightLosses(parts.sight, experience, *batch), config.sight_steps)
    found = cached(
        folder / "cache" / "landmarks.npz", lambda: {"all": find_landmarks(parts.sight, experience)}
    )
    sequences = Sequences(experience, found["all"], device)
    trainer.fit("dynamics", parts.dynamics, DynamicsLosses(parts.dynamics, sequences, *batch), config.steps)
    latents = np.array([belief.latent for episode in sequences.beliefs(parts.dynamics) for belief in episode])
    drawing = DecoderLosses(parts.decoder, experience, torch.from_numpy(latents).to(device), *batch)
    trainer.fit("decoder", parts.decoder, drawing, config.decoder_steps)

    sequences = Sequences(unseen, find_landmarks(parts.sight, unseen), device)
    return Thresholds.calibrate(
        list(zip(beliefs, sequences.clearances(parts.dynamics, index, beliefs), strict=True))
        for index, beliefs in enumerate(sequences.beliefs(parts.dynamics))
        if succeeded[index]
    )


def load_world_run(folder: Path, unfinished: bool = False) -> tuple[WorldRecord, Bundle, WorldParts]:
    """One that may be `unfinished` needs a checkpoint of its RSSM. Its decoder may be untrained."""
    record = read_manifest(WorldRecord, folder / RECORD)
    if record.thresholds is None and not unfinished:
        raise not_finished(folder, "its monitor is not calibrated")
    bundle = open_bundle(record.bundle)
    if bundle.manifest.sha256[WEIGHTS] != record.policy:
        raise InputError(
            f"{record.bundle} no longer holds the policy that {folder} was fitted to; train anew"
        )
    config = record.training
    torch.manual_seed(config.seed)  # a part that was never trained is then the same in every export
    parts = WorldParts.of(config.sizes, bundle)
    steps = {"dynamics": config.steps} | ({"sight": config.sight_steps} if record.labelled else {})
    if not unfinished or (folder / "decoder.safetensors").exists():
        steps["decoder"] = config.decoder_steps
    for stage, model in vars(parts).items():
        if stage in steps:
            last_checkpoint(folder, stage, steps[stage], unfinished).restore(model)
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


def _write(folder: Path, record: WorldRecord) -> None:
    write_atomically(folder / RECORD, manifest_bytes(record))
