"""A training run, in a folder from which it can resume and be exported."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import torch
from accelerate import Accelerator
from safetensors.torch import load

from vla.data.reader import Dataset
from vla.data.source import Hints
from vla.models.config import ModelConfig
from vla.models.vla import VLA
from vla.pool import all_cores
from vla.runtime import vocabulary as vocabulary_format
from vla.runtime.bundle import WEIGHTS, Bundle, open_bundle
from vla.runtime.spec import PolicySpec
from vla.runtime.vocabulary import Vocabulary
from vla.train._batches import Batches
from vla.train._checkpoint import load_checkpoint, load_weights
from vla.train._features import FeatureCache
from vla.train._fit import Progress, Trainer
from vla.train._labels import taught_frames
from vla.train._language import LanguageLosses
from vla.train._material import Material, prepare
from vla.train._policy import PolicyLosses
from vla.train._transfer import transferred
from vla.train._windows import Windows
from vla.train._words import pretrained_vocabulary
from vla.train.config import TrainingConfig
from vla_configs import Config, read_text, validate
from vla_configs.storage import is_vacant, write_atomically
from vla_safety.errors import InputError

_RECORD, _CONVERTED = "run.json", "converted"
_MOST_HELPERS, _MOST_REPEATS = 14, 100


class RunRecord(Config):
    """What a run was started with. Resuming with anything else would mix two runs."""

    version: Literal[1] = 1
    training: TrainingConfig
    model: ModelConfig
    spec: PolicySpec
    frames: list[int]  # in each dataset
    init: str | None  # the hash of the weights that it started from


@dataclass(frozen=True)
class Data:
    roots: Sequence[Path]
    corrections: Sequence[Path] = ()  # repeated, until they make up the configured share of the frames
    hints: Hints = field(default_factory=Hints)


def train(
    data: Data | Sequence[Path],
    folder: Path,
    config: TrainingConfig,
    shape: ModelConfig,
    init: Path | None,
    progress: Progress,
    note: Callable[[str], None] = lambda _: None,
) -> None:
    """Train, or go on from the last checkpoint. With `init`, start from that bundle's model."""
    data = data if isinstance(data, Data) else Data(data)
    start = open_bundle(init) if init else None
    if start:
        shape = validate(ModelConfig, start.manifest.model, str(init))
    on_gpu = torch.cuda.is_available()
    accelerator = Accelerator(cpu=not on_gpu)
    if config.batch_size % accelerator.num_processes:
        raise InputError(f"batch_size must be a multiple of the {accelerator.num_processes} processes")
    with accelerator.main_process_first():
        material = _material(data, folder, shape, start, progress)
        record = RunRecord(
            training=config,
            model=material.shape,
            spec=material.spec,
            frames=[dataset.frames for dataset in material.datasets],
            init=start.manifest.sha256[WEIGHTS] if start else None,
        )
        torch.manual_seed(config.seed)
        model = VLA(record.model, record.spec)
        if start:
            load_weights(model, transferred(load(start.read(WEIGHTS)), start.manifest.spec, model))
        vocabulary = _begin(folder, record, start)
    for text in material.notes:
        note(text)
    old, corrections = material.datasets[: len(data.roots)], material.datasets[len(data.roots) :]
    datasets = old + corrections * _repeats(old, corrections, config.corrections_share)

    trainer = Trainer(folder, config, accelerator, progress)
    if start is None:
        sentences = LanguageLosses(model.language, vocabulary, config.seed)
        trainer.fit("language", model.language, sentences, config.language_steps)
    model.language.requires_grad_(False)
    share = slice(accelerator.process_index, None, accelerator.num_processes)
    cache = FeatureCache.fill(trainer, model, datasets) if config.cache_features and model.frozen else None
    windows = Windows(datasets, record.spec, shape.chunk, config, share, cache)
    # A GPU would wait for one core to decode its frames.
    helpers = min(all_cores() // accelerator.num_processes - 1, _MOST_HELPERS) if on_gpu else 0
    with closing(Batches(windows, config.steps, accelerator.device, max(helpers, 0))) as batches:
        losses = PolicyLosses(
            model, vocabulary, batches, config.seed, any(d.has_scene_labels for d in datasets)
        )
        trainer.fit("policy", model, losses, config.steps)
    accelerator.end_training()


def load_run(folder: Path) -> tuple[VLA, Vocabulary]:
    """The model at the run's last checkpoint."""
    record = _read_record(folder)
    model = VLA(record.model, record.spec)
    load_checkpoint(folder / "policy.safetensors").restore(model)
    return model.eval(), _read_vocabulary(folder)


def model_of(bundle: Bundle) -> VLA:
    """The torch model that a bundle was exported from."""
    model = VLA(validate(ModelConfig, bundle.manifest.model, str(bundle.folder)), bundle.manifest.spec)
    load_weights(model, load(bundle.read(WEIGHTS)))
    return model.eval()


def converted_data(folder: Path) -> Path | None:
    """One of the datasets that a run has converted, if it has."""
    return min((folder / _CONVERTED).glob("?" * 16), default=None)


def _material(
    data: Data, folder: Path, shape: ModelConfig, start: Bundle | None, progress: Progress
) -> Material:
    if not ((folder / _RECORD).exists() or (folder / _CONVERTED).is_dir() or is_vacant(folder)):
        raise InputError(f"{folder} holds other files; name a new or empty folder")
    return prepare(
        [Dataset(root) for root in data.roots],
        [Dataset(root) for root in data.corrections],
        data.hints,
        shape,
        start.manifest.spec if start else None,
        folder / _CONVERTED,
        lambda done, total: progress("converting", done, total, None),
    )


def _repeats(old: Sequence[Dataset], corrections: Sequence[Dataset], share: float) -> int:
    taught = sum(map(taught_frames, corrections))
    wanted = share / (1 - share) * sum(dataset.frames for dataset in old)
    return min(max(round(wanted / max(taught, 1)), 1), _MOST_REPEATS)


def _begin(folder: Path, record: RunRecord, start: Bundle | None) -> Vocabulary:
    before = _read_record(folder) if (folder / _RECORD).exists() else record
    if changed := [name for name, value in before if value != getattr(record, name)]:
        raise InputError(
            f"{folder} holds a run that differs in {' and '.join(changed)}; "
            "repeat its command to resume it, or name another folder"
        )
    if not all((folder / name).exists() for name in vocabulary_format.FILES):
        vocabulary = start.vocabulary() if start else pretrained_vocabulary(record.model.language)
        for name, data in {_RECORD: record.model_dump_json(indent=2).encode(), **vocabulary.files}.items():
            write_atomically(folder / name, data)
    return _read_vocabulary(folder)


def _read_record(folder: Path) -> RunRecord:
    try:
        return validate(RunRecord, json.loads(read_text(folder / _RECORD)), str(folder / _RECORD))
    except json.JSONDecodeError:
        raise InputError(f"{folder / _RECORD} is damaged; copy the run again") from None


def _read_vocabulary(folder: Path) -> Vocabulary:
    return Vocabulary(*((folder / name).read_bytes() for name in vocabulary_format.FILES))
