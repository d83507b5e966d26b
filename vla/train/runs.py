"""A policy's training run, in a folder from which it can resume and be exported."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import torch
from accelerate import Accelerator
from safetensors.torch import load

from vla.data.held_out import Episode, choose_held_out, episode_digest
from vla.data.reader import Dataset, digest
from vla.data.source import Hints
from vla.models.config import ModelConfig
from vla.models.policies import PolicyModel, build_model
from vla.models.vla import VLA
from vla.runtime import vocabulary as vocabulary_format
from vla.runtime.bundle import (
    WEIGHTS,
    Bundle,
    TrainedOn,
    Training,
    manifest_bytes,
    open_bundle,
    read_manifest,
)
from vla.runtime.spec import PolicySpec
from vla.runtime.vocabulary import Vocabulary
from vla.train._batches import Batches
from vla.train._checkpoint import load_checkpoint, load_weights
from vla.train._features import FeatureCache
from vla.train._feed import helpers_for
from vla.train._fit import Progress, Trainer
from vla.train._labels import taught_frames
from vla.train._language import LanguageLosses
from vla.train._policy import PolicyLosses
from vla.train._run_folder import (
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
from vla.train.reports import Reporter, TrainingReport
from vla_configs import validate
from vla_configs.storage import write_atomically
from vla_configs.versions import Record, Step, current
from vla_safety.errors import InputError

RECORD, _CONVERTED = "run.json", "converted"
_MOST_REPEATS = 100


def _with_nothing_held_out(record: Record) -> Record:
    """Up to version 2 a run learnt from every episode, and so it does when it is resumed."""
    return record | {"datasets": [], "parent": None, "learnt": [], "held_out": [], "since": 0}


class PolicyRecord(RunRecord):
    """What `run.json` holds."""

    upgrades: ClassVar[tuple[Step, ...]] = (*RunRecord.upgrades, _with_nothing_held_out)
    training: TrainingConfig
    model: ModelConfig
    spec: PolicySpec
    frames: list[int]  # in each dataset
    init: str | None  # the hash of the weights that it started from
    datasets: list[TrainedOn]
    parent: str | None  # the hash of that bundle
    learnt: list[str]  # the digests of the episodes that it learns from, and that its parent did
    held_out: list[str]
    since: int  # the step from which it was last extended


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
    report: Callable[[TrainingReport], None] = lambda _: None,
    extend: bool = False,
) -> None:
    """Train, or go on from the last checkpoint. With `init`, start from that bundle's model.

    If it may `extend`, a finished run goes on to a larger number of steps.
    """
    data = data if isinstance(data, Data) else Data(data)
    start = open_bundle(init) if init else None
    if start:
        given, shape = shape, validate(ModelConfig, start.manifest.model, str(init))
        if shape.keypoints and not start.manifest.spec.joints:  # with no robot model it had no choice
            shape = shape.model_copy(update={"action_space": given.action_space})
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    if config.batch_size % accelerator.num_processes:
        raise InputError(f"batch_size must be a multiple of the {accelerator.num_processes} processes")
    with claim(folder, accelerator):
        with accelerator.main_process_first():
            record, prepared, digests = _prepare_run(data, folder, config, shape, start, progress, extend)
            torch.manual_seed(config.seed)
            model = build_model(record.model, record.spec)
            if start:
                load_weights(model, transferred(load(start.read(WEIGHTS)), start.manifest.spec, model))
            if accelerator.is_main_process:
                _begin(folder, record, prepared.datasets, start)
        for text in prepared.notes:
            note(text)
        kept, held_out = _split(prepared.datasets, digests, record.held_out)
        old, corrections = kept[: len(data.roots)], kept[len(data.roots) :]
        datasets = old + corrections * _repeats(old, corrections, config.corrections_share)
        _fit(Trainer(folder, config, accelerator, progress), model, datasets, held_out, record, report)
    accelerator.end_training()


def usual_preset(data: Data, folder: Path, init: Path | None) -> str:
    """`nano` for an arm whose model is known, and else `any-task`. A run or a bundle keeps its kind."""
    if (folder / RECORD).exists():
        if (record := read_manifest(PolicyRecord, folder / RECORD)).training.model == "nano":
            return "nano"  # as every run was by default in version 1, whatever its model
        shape = record.model
    elif init:
        shape = validate(ModelConfig, open_bundle(init).manifest.model, str(init))
    else:
        known = (Dataset(root).provenance for root in data.roots)
        return "nano" if data.hints.rig or any(each and each.joints for each in known) else "any-task"
    return "any-task" if shape.keypoints else "base-mini" if shape.towers else "nano"


def load_run(folder: Path, unfinished: bool = False) -> tuple[PolicyModel, Vocabulary]:
    """The trained model or, if it may be `unfinished`, the one at the last checkpoint."""
    record = read_manifest(PolicyRecord, folder / RECORD)
    checkpoint = last_checkpoint(folder, "policy", record.training.steps, unfinished)
    checkpoint.restore(model := build_model(record.model, record.spec))
    return model.eval(), _read_vocabulary(folder)


def training_of(folder: Path) -> Training | None:
    """What a run's last checkpoint has been trained on, unless an earlier release saved it."""
    record = read_manifest(PolicyRecord, folder / RECORD)
    checkpoint = last_checkpoint(folder, "policy", record.training.steps, unfinished=True)
    if checkpoint.saved_at is None or not record.datasets:
        return None
    return Training(
        datasets=record.datasets,
        steps=checkpoint.step,
        seconds=round(checkpoint.seconds, 1),
        finished=datetime.fromtimestamp(checkpoint.saved_at, timezone.utc).isoformat(),
        release=version("vla-controller"),
        init=record.parent,
        learnt=record.learnt,
    )


def model_of(bundle: Bundle) -> PolicyModel:
    """The torch model that a bundle was exported from."""
    config = validate(ModelConfig, bundle.manifest.model, str(bundle.folder))
    model = build_model(config, bundle.manifest.spec)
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
    extend: bool,
) -> tuple[PolicyRecord, TrainingSet, list[list[str]]]:
    """Also gives the digests of each dataset's episodes.

    Refuses a folder that holds another run: at once if an option differs, else once the data is read.
    """
    before, converted = earlier_run(PolicyRecord, folder / RECORD, [_CONVERTED]), converted_data(folder)
    old, corrections = ([Dataset(root) for root in roots] for roots in (data.roots, data.corrections))
    inputs = {"--data": fingerprint(old), "--corrections": fingerprint(corrections), **data.hints.digests()}
    init = start.manifest.sha256[WEIGHTS] if start else None
    if before and extend and config.steps > before.training.steps:
        before = _extended(before, folder, config.steps)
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
    digests = [[episode_digest(each, entry) for entry in each.episodes] for each in prepared.datasets]
    inherited = set(start.manifest.training.learnt if start and start.manifest.training else ())
    needed = inherited.union(*digests[len(old) :])  # every correction is learnt
    spared = (
        choose_held_out(*each, config.held_out, needed)
        for each in zip(prepared.datasets, digests, strict=True)
    )
    held_out = before.held_out if before else sorted(set[str]().union(*spared))
    record = PolicyRecord(
        version=current(PolicyRecord.upgrades),
        inputs=inputs,
        training=config,
        model=prepared.shape,
        spec=prepared.spec,
        frames=frames,
        init=init,
        datasets=[
            TrainedOn(
                name=d.root.resolve().name,
                fingerprint=d.fingerprint,
                episodes=len(k.episodes),
                frames=k.frames,
            )
            for d, k in zip(
                (*old, *corrections), _split(prepared.datasets, digests, held_out)[0], strict=True
            )
        ],
        parent=start.manifest.hash if start else None,
        learnt=sorted(inherited.union(*digests) - set(held_out)),
        held_out=held_out,
        since=before.since if before else 0,
    )
    return record, prepared, digests


def _extended(record: PolicyRecord, folder: Path, steps: int) -> PolicyRecord:
    path, done = folder / "policy.safetensors", record.training.steps
    if not path.exists() or load_checkpoint(path).step < done:
        raise InputError(
            f"the run in {folder} has not finished its {done} steps; repeat its command, and then extend it"
        )
    training = record.training.model_copy(update={"steps": steps})
    return record.model_copy(update={"training": training, "since": done})


def _split(
    datasets: Sequence[Dataset], digests: Sequence[Sequence[str]], held_out: Sequence[str]
) -> tuple[list[Dataset], list[Episode]]:
    """The datasets without the held-out episodes, and each of those once."""
    kept, spared = [], dict[str, Episode]()
    for dataset, names in zip(datasets, digests, strict=True):
        entries = list(zip(names, dataset.episodes, strict=True))
        spared |= {name: (dataset, entry) for name, entry in entries if name in held_out}
        kept.append(
            dataset.only({entry.index for name, entry in entries if name not in held_out}.__contains__)
        )
    return kept, list(spared.values())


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


def _fit(
    trainer: Trainer,
    model: PolicyModel,
    datasets: Sequence[Dataset],
    held_out: Sequence[Episode],
    record: PolicyRecord,
    report: Callable[[TrainingReport], None],
) -> None:
    config, accelerator, vocabulary = record.training, trainer.accelerator, _read_vocabulary(trainer.folder)
    cache = None
    if isinstance(model, VLA):
        if record.init is None:
            sentences = LanguageLosses(model.language, vocabulary, config.seed)
            trainer.fit("language", model.language, sentences, config.language_steps)
        model.language.requires_grad_(False)
        if config.cache_features and model.frozen:
            cache = FeatureCache.fill(trainer, model, datasets)
    share = slice(accelerator.process_index, None, accelerator.num_processes)
    windows = Windows(datasets, record.spec, record.model.chunk, config, share, cache)
    with closing(Batches(windows, config.steps, accelerator.device, helpers_for(accelerator))) as batches:
        losses = PolicyLosses(
            model, vocabulary, batches, config.seed, any(d.has_scene_labels for d in datasets)
        )
        reporter = Reporter(model, vocabulary, held_out, config.steps, report)
        trainer.fit("policy", model, losses, config.steps, record.since, reporter)


def _repeats(old: Sequence[Dataset], corrections: Sequence[Dataset], share: float) -> int:
    taught = sum(map(taught_frames, corrections))
    wanted = share / (1 - share) * sum(dataset.frames for dataset in old)
    return min(max(round(wanted / max(taught, 1)), 1), _MOST_REPEATS)


def _read_vocabulary(folder: Path) -> Vocabulary:
    return Vocabulary(*((folder / name).read_bytes() for name in vocabulary_format.FILES))
