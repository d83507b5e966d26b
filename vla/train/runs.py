"""A policy's training run, in a folder from which it can resume and be exported."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import torch
from accelerate import Accelerator
from safetensors.torch import load

from vla.data.reader import Dataset, digest
from vla.data.source import Hints
from vla.models.config import ModelConfig
from vla.models.vla import VLA
from vla.pool import all_cores
from vla.runtime import vocabulary as vocabulary_format
from vla.runtime.bundle import WEIGHTS, Bundle, manifest_bytes, open_bundle, read_manifest
from vla.runtime.spec import PolicySpec
from vla.runtime.vocabulary import Vocabulary
from vla.train._batches import Batches
from vla.train._checkpoint import load_weights
from vla.train._features import FeatureCache
from vla.train._fit import Progress, Trainer
from vla.train._labels import taught_frames
from vla.train._language import LanguageLosses
from vla.train._policy import PolicyLosses
from vla.train._run_folder import (
    VERSION,
    RunRecord,
    another_run,
    check_same,
    claim,
    earlier_run,
    fingerprint,
    last_checkpoint,
)
from vla.train._training_set import TrainingSet, prepare
from vla.train._transfer import transferred
from vla.train._windows import Windows
from vla.train._words import pretrained_vocabulary
from vla.train.config import TrainingConfig
from vla_configs import validate
from vla_configs.storage import write_atomically
from vla_safety.errors import InputError

RECORD, _CONVERTED = "run.json", "converted"
_MOST_HELPERS, _MOST_REPEATS = 14, 100


class PolicyRecord(RunRecord):
    """What `run.json` holds."""

    training: TrainingConfig
    model: ModelConfig
    spec: PolicySpec
    frames: list[int]  # in each dataset
    init: str | None  # the hash of the weights that it started from


@dataclass(frozen=True)
class Data:
    """The datasets that a policy learns from, and how to read them."""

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
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    if config.batch_size % accelerator.num_processes:
        raise InputError(f"batch_size must be a multiple of the {accelerator.num_processes} processes")
    with claim(folder, accelerator):
        with accelerator.main_process_first():
            record, prepared = _prepare_run(data, folder, config, shape, start, progress)
            torch.manual_seed(config.seed)
            model = VLA(record.model, record.spec)
            if start:
                load_weights(model, transferred(load(start.read(WEIGHTS)), start.manifest.spec, model))
            if accelerator.is_main_process:
                _begin(folder, record, prepared.datasets, start)
        for text in prepared.notes:
            note(text)
        old, corrections = prepared.datasets[: len(data.roots)], prepared.datasets[len(data.roots) :]
        datasets = old + corrections * _repeats(old, corrections, config.corrections_share)
        _fit(Trainer(folder, config, accelerator, progress), model, datasets, record)
    accelerator.end_training()


def load_run(folder: Path, unfinished: bool = False) -> tuple[VLA, Vocabulary]:
    """The trained model or, if it may be `unfinished`, the one at the last checkpoint."""
    record = read_manifest(PolicyRecord, folder / RECORD)
    checkpoint = last_checkpoint(folder, "policy", record.training.steps, unfinished)
    checkpoint.restore(model := VLA(record.model, record.spec))
    return model.eval(), _read_vocabulary(folder)


def model_of(bundle: Bundle) -> VLA:
    """The torch model that a bundle was exported from."""
    model = VLA(validate(ModelConfig, bundle.manifest.model, str(bundle.folder)), bundle.manifest.spec)
    load_weights(model, load(bundle.read(WEIGHTS)))
    return model.eval()


def converted_data(folder: Path) -> list[Path]:
    """The datasets that a run has converted."""
    return sorted((folder / _CONVERTED).glob("[0-9a-f]" * 16))


def _prepare_run(
    data: Data,
    folder: Path,
    config: TrainingConfig,
    shape: ModelConfig,
    start: Bundle | None,
    progress: Progress,
) -> tuple[PolicyRecord, TrainingSet]:
    """Refuses a folder that holds another run: at once if an option differs, else once the data is read."""
    before, converted = earlier_run(PolicyRecord, folder / RECORD, [_CONVERTED]), converted_data(folder)
    old, corrections = ([Dataset(root) for root in roots] for roots in (data.roots, data.corrections))
    inputs = {"--data": fingerprint(old), "--corrections": fingerprint(corrections), **data.hints.digests()}
    init = start.manifest.sha256[WEIGHTS] if start else None
    check_same(folder, before, {"training": config, "init": init, **inputs})

    spec = start.manifest.spec if start else None
    prepared = prepare(old, corrections, data.hints, shape, spec, folder / _CONVERTED, progress)
    frames = [dataset.frames for dataset in prepared.datasets]
    try:
        check_same(folder, before, {"model": prepared.shape, "spec": prepared.spec, "frames": frames})
        if before and not before.inputs and converted:
            _check_same_frames(folder, converted, prepared.datasets)
    except InputError:
        _keep_conversions(folder, converted)
        raise
    record = PolicyRecord(
        version=VERSION,
        inputs=inputs,
        training=config,
        model=prepared.shape,
        spec=prepared.spec,
        frames=frames,
        init=init,
    )
    return record, prepared


def _check_same_frames(folder: Path, converted: Sequence[Path], datasets: Sequence[Dataset]) -> None:
    """For a run that did not note its inputs, what it converted shows what each camera gave it."""

    def opening(dataset: Dataset) -> str:
        first = dataset.episodes[0]
        sums = {c: [int(image.sum()) for image in dataset.images(first, c)] for c in dataset.cameras}
        return digest(sums)

    known = {opening(Dataset(root)) for root in converted}
    if any(opening(dataset) not in known for dataset in datasets if not dataset.has_scene_labels):
        raise another_run(folder, ["what its cameras show"])


def _keep_conversions(folder: Path, wanted: Sequence[Path]) -> None:
    for root in set(converted_data(folder)) - set(wanted):
        shutil.rmtree(root)


def _begin(folder: Path, record: PolicyRecord, datasets: Sequence[Dataset], start: Bundle | None) -> None:
    files = {RECORD: manifest_bytes(record)}
    if not all((folder / name).exists() for name in vocabulary_format.FILES):
        files |= (start.vocabulary() if start else pretrained_vocabulary(record.model.language)).files
    for name, content in files.items():
        write_atomically(folder / name, content)
    _keep_conversions(folder, [dataset.root for dataset in datasets])


def _fit(trainer: Trainer, model: VLA, datasets: Sequence[Dataset], record: PolicyRecord) -> None:
    config, accelerator, vocabulary = record.training, trainer.accelerator, _read_vocabulary(trainer.folder)
    if record.init is None:
        sentences = LanguageLosses(model.language, vocabulary, config.seed)
        trainer.fit("language", model.language, sentences, config.language_steps)
    model.language.requires_grad_(False)
    share = slice(accelerator.process_index, None, accelerator.num_processes)
    cache = FeatureCache.fill(trainer, model, datasets) if config.cache_features and model.frozen else None
    windows = Windows(datasets, record.spec, record.model.chunk, config, share, cache)
    # A GPU would wait for one core to decode its frames.
    spare_cores = min(all_cores() // accelerator.num_processes - 1, _MOST_HELPERS)
    helpers = max(spare_cores, 0) if torch.cuda.is_available() else 0
    with closing(Batches(windows, config.steps, accelerator.device, helpers)) as batches:
        losses = PolicyLosses(
            model, vocabulary, batches, config.seed, any(d.has_scene_labels for d in datasets)
        )
        trainer.fit("policy", model, losses, config.steps)


def _repeats(old: Sequence[Dataset], corrections: Sequence[Dataset], share: float) -> int:
    taught = sum(map(taught_frames, corrections))
    wanted = share / (1 - share) * sum(dataset.frames for dataset in old)
    return min(max(round(wanted / max(taught, 1)), 1), _MOST_REPEATS)


def _read_vocabulary(folder: Path) -> Vocabulary:
    return Vocabulary(*((folder / name).read_bytes() for name in vocabulary_format.FILES))
