"""Trains the agent's eyes on pictures of tables, starting from what a policy has learnt to see."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from vla._files import is_vacant, write_atomically
from vla.data._reader import Dataset
from vla.data._schema import MOST_THINGS, decode_image, image_key
from vla.models._config import VisionConfig
from vla.models._eyes import Eyes
from vla.models._language import as_slot
from vla.models._layers import full_precision
from vla.runtime._bundle import Bundle
from vla.runtime._eyes import EyesSpec
from vla.runtime._preprocess import fit_image
from vla.runtime._world.senses import overview_camera
from vla.train._batches import shifted
from vla.train._checkpoint import load_checkpoint
from vla.train._config import Optimisation
from vla.train._fit import Progress, Trainer
from vla.train._grounding import pointing_losses
from vla.train._run import model_of
from vla_configs import Config, read_text, validate
from vla_safety.errors import InputError
from vla_sim.things import THINGS

RECORD = "eyes-run.json"
_MOST_FRAMES = 500_000
_MORE_BLOCKS = 2  # than the policy has: a thing in a dish of its own colour shows only by its shading
_SHIFT = 4  # pixels
_GLIMPSE = 2.5  # times the pixels that a thing shows, so that one half hidden in a bowl still counts as seen
_WEIGHTS = {"point": 0.3, "centre": 0.1, "support": 1.0}


class EyesRecord(Config):
    version: Literal[1] = 1
    training: Optimisation
    spec: EyesSpec
    vision: VisionConfig
    frames: list[int]


def train_eyes(
    data: Sequence[Path], bundle: Bundle, folder: Path, config: Optimisation, progress: Progress
) -> None:
    datasets, policy = [Dataset(root) for root in data], model_of(bundle)
    camera = overview_camera(policy.spec)
    if policy.frozen:
        raise InputError("eyes start from a policy with its own vision tower; name a nano --bundle")
    for dataset in datasets:
        if not (dataset.episodes and {"labels.things", image_key(camera)} <= dataset.features.keys()):
            raise InputError(
                f"{dataset.root} has no labelled tables; make it with `vla collect --experience tables`"
            )
    if sum(dataset.frames for dataset in datasets) > _MOST_FRAMES:
        raise InputError(f"the datasets have over {_MOST_FRAMES} frames, which is the limit; use fewer")
    things = [(thing.colour, thing.shape) for thing in THINGS]
    spec = EyesSpec(robot=datasets[0].robot, camera=camera, size=policy.spec.cameras[camera], things=things)
    vision = policy.config.vision.model_copy(update={"blocks": policy.config.vision.blocks + _MORE_BLOCKS})
    record = EyesRecord(training=config, spec=spec, vision=vision, frames=[d.frames for d in datasets])
    if _read_record(folder) != record if (folder / RECORD).exists() else not is_vacant(folder):
        raise InputError(
            f"{folder} holds another run, or other files; repeat its command, or name a new folder"
        )
    write_atomically(folder / RECORD, record.model_dump_json(indent=2).encode())

    torch.manual_seed(config.seed)
    eyes, index = Eyes(spec, record.vision), list(policy.spec.cameras).index(camera)
    quiet = {name: 0.1 * weight for name, weight in eyes.tower.state_dict().items()}
    eyes.tower.load_state_dict(quiet | policy.towers[index].state_dict())
    eyes.pointer.head.load_state_dict(policy.pointers[index].get_submodule("head").state_dict())
    words = bundle.vocabulary().encode([[word] for thing in things for word in 2 * thing])
    with torch.no_grad():
        queries = policy.queries(as_slot(torch.from_numpy(words.vectors).sum(dim=1)).unflatten(0, (-1, 4)))
        eyes.queries[0] = queries[range(len(THINGS)), [int(thing.is_dish) for thing in THINGS]]
    trainer = Trainer(folder, config, Accelerator(cpu=not torch.cuda.is_available()), progress)
    trainer.fit("eyes", eyes, _Losses(eyes, datasets, config), config.steps)


def load_eyes_run(folder: Path) -> Eyes:
    record = _read_record(folder)
    load_checkpoint(folder / "eyes.safetensors").restore(eyes := Eyes(record.spec, record.vision))
    return eyes.eval()


def _read_record(folder: Path) -> EyesRecord:
    try:
        return validate(EyesRecord, json.loads(read_text(folder / RECORD)), str(folder / RECORD))
    except json.JSONDecodeError:
        raise InputError(f"{folder / RECORD} is damaged; copy the run again") from None


class _Losses:
    def __init__(self, eyes: Eyes, datasets: Sequence[Dataset], config: Optimisation) -> None:
        keys = image_key(eyes.spec.camera), "labels.things"
        episodes = [dataset.read(entry, keys) for dataset in datasets for entry in dataset.episodes]
        self._images, labels = (np.concatenate([episode[key] for episode in episodes]) for key in keys)
        self._eyes, self._config, self._labels = eyes, config, labels.reshape(-1, MOST_THINGS, 5)

    def __call__(self, step: int) -> dict[str, Tensor]:
        eyes, (images, labels) = self._eyes, self._draw(np.random.default_rng([self._config.seed, step]))
        patches, _, logits = eyes(images.to(eyes.queries.device))
        labels = labels.to(logits)
        kinds, supports, sightings = labels[..., 0].long(), labels[..., 1].long(), labels[..., 2:]
        with full_precision(logits):
            fits = (kinds[:, None] == torch.arange(logits.shape[1]).to(kinds)[:, None]).float()
            queries = eyes.queries.expand(len(fits), -1, -1)
            losses = pointing_losses(patches, queries, fits, sightings, torch.ones_like(fits[..., 0]))
            wrong = functional.cross_entropy(
                (fits.mT @ logits).mT, supports, ignore_index=-1, reduction="none"
            )
            losses["support"] = (wrong * (sightings[..., 2] > 0)).sum() / len(fits)
        return {name: _WEIGHTS[name] * loss for name, loss in losses.items()}

    def _draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Shifted, mirrored half of the time, and with sensor noise."""
        size, rows = self._eyes.spec.size, rng.integers(len(self._images), size=self._config.batch_size)
        images = np.stack(
            [fit_image(decode_image(data), size.height, size.width) for data in self._images[rows]]
        )
        labels, half = self._labels[rows], len(rows) // 2
        images[:half], labels[:half, :, 2] = images[:half, :, ::-1], -labels[:half, :, 2]
        shifts = rng.integers(-_SHIFT, _SHIFT + 1, (len(rows), 2))
        images = np.stack([shifted(image, *shift) for image, shift in zip(images, shifts, strict=True)])
        labels[..., 2:4] += 2 * shifts[:, None] / (size.width, size.height)
        labels[..., 4] = _GLIMPSE * labels[..., 4].clip(0)
        noise = rng.uniform(0, 8) * rng.standard_normal(images.shape[1:], np.float32)
        images[::3] = (images[::3] + noise).clip(0, 255)
        return torch.from_numpy(images), torch.from_numpy(labels)
