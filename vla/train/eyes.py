"""Trains the agent's eyes on pictures of tables."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from vla.data.reader import Dataset, digest
from vla.data.schema import MOST_THINGS, decode_image, image_key
from vla.data.screening import Screening
from vla.models.config import VisionConfig
from vla.models.eyes import STRIDE, Cells, EyesNetwork
from vla.perception.eyes_bundle import EyesSpec
from vla.runtime.bundle import manifest_bytes, read_manifest
from vla.runtime.preprocess import fit_image
from vla.runtime.spec import CameraSpec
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
from vla_configs.storage import write_atomically
from vla_safety.errors import InputError
from vla_sim.things import THINGS

RECORD = "eyes-run.json"
_MOST_FRAMES = 500_000
_VISION = VisionConfig(channels=64, blocks=5)
_HEIGHT, _CROP, _ASIDE = 112, 48, 12  # pixels: of a frame; of a crop; from its middle to its object
_GLIMPSE = 15  # pixels; a thing that shows fewer is neither seen nor absent
_REACHES = ((3.0, 4.5), (4.0, 9.0))  # pixels from an object's or dish's centre: it is there; it is not


class EyesRecord(RunRecord):
    """What `eyes-run.json` holds."""

    training: Optimisation
    spec: EyesSpec
    vision: VisionConfig
    frames: list[int]


def train_eyes(
    data: Sequence[Path],
    folder: Path,
    config: Optimisation,
    progress: Progress,
    vision: VisionConfig = _VISION,
    skip_bad: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> None:
    """Train, or go on from the last checkpoint."""
    datasets = [Dataset(root) for root in data]
    specs = [_spec_of(dataset) for dataset in datasets]
    if any(spec != specs[0] for spec in specs):
        raise InputError("the datasets show different robots or cameras; name those of one rig")
    if sum(dataset.frames for dataset in datasets) > _MOST_FRAMES:
        raise InputError(f"the datasets have over {_MOST_FRAMES} frames, which is the limit; use fewer")
    record = EyesRecord(
        version=VERSION,
        inputs={"--data": fingerprint(datasets), "--skip-bad": digest(skip_bad)},
        training=config,
        spec=specs[0],
        vision=vision,
        frames=[dataset.frames for dataset in datasets],
    )
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    with claim(folder, accelerator):
        settings = {name: getattr(record, name) for name in ("training", "spec", "vision", "frames")}
        check_same(folder, earlier_run(EyesRecord, folder / RECORD), settings | record.inputs)
        screening = Screening(skip_bad, lambda *_: None, note)
        datasets = [screening.usable(dataset, dataset.cameras) for dataset in datasets]
        write_atomically(folder / RECORD, manifest_bytes(record))

        torch.manual_seed(config.seed)
        eyes, trainer = EyesNetwork(record.spec, vision), Trainer(folder, config, accelerator, progress)
        trainer.fit("eyes", eyes, _Losses(eyes, datasets, config), config.steps)


def load_eyes_run(folder: Path, unfinished: bool = False) -> EyesNetwork:
    record = read_manifest(EyesRecord, folder / RECORD)
    checkpoint = last_checkpoint(folder, "eyes", record.training.steps, unfinished)
    checkpoint.restore(eyes := EyesNetwork(record.spec, record.vision))
    return eyes.eval()


def _spec_of(dataset: Dataset) -> EyesSpec:
    if not (
        dataset.episodes and "labels.things" in dataset.features and len(pictures := _pictures(dataset)) == 1
    ):
        raise InputError(
            f"{dataset.root} has no labelled tables; make it with `vla collect --experience tables`"
        )
    ((camera, (height, width, _)),) = pictures.items()
    across = max(STRIDE * round(_HEIGHT * width / height / STRIDE), _CROP)
    size = CameraSpec(height=_HEIGHT, width=across, aspect=width / height, fixed=True)
    return EyesSpec(
        robot=dataset.robot, camera=camera, size=size, things=[(t.colour, t.shape) for t in THINGS]
    )


def _pictures(dataset: Dataset) -> dict[str, tuple[int, ...]]:
    prefix = image_key("")
    return {
        key.removeprefix(prefix): f.shape for key, f in dataset.features.items() if key.startswith(prefix)
    }


class _Losses:
    def __init__(self, eyes: EyesNetwork, datasets: Sequence[Dataset], config: Optimisation) -> None:
        keys = image_key(eyes.spec.camera), "labels.things"
        episodes = [dataset.read(entry, keys) for dataset in datasets for entry in dataset.episodes]
        self._images, labels = (np.concatenate([episode[key] for episode in episodes]) for key in keys)
        self._eyes, self._config, self._labels = eyes, config, labels.reshape(-1, MOST_THINGS, 5)
        # A crop is around one thing, and most often around an object that is in or on another.
        kinds, supports = self._labels[..., 0], self._labels[..., 1]
        interest = (kinds >= 0) * np.select([supports > 0, supports == 0], [6.0, 2.0], 1.0)
        self._shares = np.cumsum(interest) / interest.sum()

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng, device = np.random.default_rng([self._config.seed, step]), next(self._eyes.parameters()).device
        crops = [self._crop(rng) for _ in range(self._config.batch_size)]
        images, labels = (torch.from_numpy(np.stack(each)).to(device) for each in zip(*crops, strict=True))
        layers = zip(self._eyes(images), self._eyes.members, _REACHES, strict=True)
        objects, dishes = (_judge(cells, labels.float(), kinds, *reach) for cells, kinds, reach in layers)
        return {name: (objects[name] + dishes[name] / 4) / len(crops) for name in objects}

    def _crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """With labels in its own pixels. Some are anywhere, some mirrored, and some have sensor noise."""
        size = self._eyes.spec.size
        row, which = divmod(int(self._shares.searchsorted(rng.random())), MOST_THINGS)
        image = fit_image(decode_image(self._images[row]), size.height, size.width)
        labels, frame = self._labels[row].copy(), np.array([size.width, size.height])
        labels[:, 2:4] = (labels[:, 2:4] + 1) / 2 * frame
        middle = labels[which, 2:4] + rng.uniform(-_ASIDE, _ASIDE, 2)
        middle = frame * rng.random(2) if rng.random() < 0.08 else middle
        left, top = (middle - _CROP / 2).clip(0, frame - _CROP).astype(int)
        image = image[top : top + _CROP, left : left + _CROP]
        labels[:, 2:4] -= left, top
        if rng.random() < 0.5:
            image, labels[:, 2] = image[:, ::-1], _CROP - labels[:, 2]
        if rng.random() < 0.15:
            noise = rng.uniform(0, 6) * rng.standard_normal(image.shape, np.float32)
            image = (image + noise).clip(0, 255).astype(np.uint8)
        return image, labels


def _judge(cells: Cells, labels: Tensor, kinds: list[int], near: float, far: float) -> dict[str, Tensor]:
    """Each cell answers for the nearest thing of its layer. Between `near` and `far`, any answer will do."""
    matches = labels[..., :1] == labels.new_tensor(kinds)
    present = matches.any(-1) & (labels[..., 4] > 0)
    gaps = (cells.grid[:, None] - labels[:, None, :, 2:4]).norm(dim=-1)
    gap, nearest = gaps.masked_fill(~present[:, None], torch.inf).min(-1)
    thing = labels.gather(1, nearest[..., None].expand(-1, -1, 5))
    there, empty = (gap < near) & (thing[..., 4] >= _GLIMPSE), gap > far
    kind, support = there * (1 + matches.int().argmax(-1).gather(1, nearest)), thing[..., 1].long()
    return {
        "kind": -cells.kinds.gather(-1, kind[..., None])[there | empty].sum(),
        "support": -cells.supports.gather(-1, support.clamp(min=0)[..., None])[there & (support >= 0)].sum()
        / 2,
        "centre": (cells.places - thing[..., 2:4])[there].abs().sum() / 20,
    }
