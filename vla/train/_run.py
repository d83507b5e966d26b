"""A training run, in a folder from which it can resume and be exported."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from accelerate import Accelerator
from safetensors.torch import load

from vla._files import is_vacant, write_atomically
from vla._pool import all_cores
from vla.data._reader import Dataset
from vla.data._schema import Provenance
from vla.models._config import ModelConfig
from vla.models._vla import VLA
from vla.runtime import _vocabulary as vocabulary_format
from vla.runtime._bundle import WEIGHTS, Bundle, open_bundle
from vla.runtime._spec import CameraSpec, Normalisation, PolicySpec
from vla.runtime._vocabulary import Vocabulary
from vla.train._batches import Batches
from vla.train._checkpoint import load_checkpoint, load_weights
from vla.train._config import TrainingConfig
from vla.train._features import FeatureCache
from vla.train._fit import Progress, Trainer
from vla.train._language import LanguageLosses
from vla.train._policy import PolicyLosses
from vla.train._windows import Windows
from vla.train._words import pretrained_vocabulary
from vla_configs import Config, read_text, validate
from vla_safety.errors import InputError

_RECORD = "run.json"
_EPISODES_FOR_STATISTICS = 300
_MOST_HELPERS = 14


class RunRecord(Config):
    """What a run was started with. Resuming with anything else would mix two runs."""

    version: Literal[1] = 1
    training: TrainingConfig
    model: ModelConfig
    spec: PolicySpec
    frames: list[int]  # in each dataset
    init: str | None  # the hash of the weights that it started from


def train(
    data: Sequence[Path],
    folder: Path,
    config: TrainingConfig,
    shape: ModelConfig,
    init: Path | None,
    progress: Progress,
) -> None:
    """Train, or go on from the last checkpoint. With `init`, start from that bundle's model."""
    datasets = [Dataset(root) for root in data]
    start = open_bundle(init) if init else None
    if start:
        shape = validate(ModelConfig, start.manifest.model, str(init))
    for dataset in datasets:
        _check_dataset(dataset, shape, datasets[0])
    # For another robot the weights are only a start: its lengths and speeds are normalised afresh.
    same_robot = start and _provenance(datasets[0]).robot in start.manifest.spec.robots
    record = RunRecord(
        training=config,
        model=shape,
        spec=start.manifest.spec if start and same_robot else _fit_spec(datasets, shape),
        frames=[dataset.frames for dataset in datasets],
        init=start.manifest.sha256[WEIGHTS] if start else None,
    )
    on_gpu = torch.cuda.is_available()
    accelerator = Accelerator(cpu=not on_gpu)
    if config.batch_size % accelerator.num_processes:
        raise InputError(f"batch_size must be a multiple of the {accelerator.num_processes} processes")
    torch.manual_seed(config.seed)
    model = VLA(shape, record.spec)
    if start:
        load_weights(model, load(start.read(WEIGHTS)))
    with accelerator.main_process_first():
        vocabulary = _begin(folder, record, start)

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
        trainer.fit("policy", model, PolicyLosses(model, vocabulary, batches, config.seed), config.steps)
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


def _begin(folder: Path, record: RunRecord, start: Bundle | None) -> Vocabulary:
    if (folder / _RECORD).exists():
        if changed := [name for name, value in _read_record(folder) if value != getattr(record, name)]:
            raise InputError(
                f"{folder} holds a run that differs in {' and '.join(changed)}; "
                "repeat its command to resume it, or name another folder"
            )
    elif not is_vacant(folder):
        raise InputError(f"{folder} holds other files; name a new or empty folder")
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


def _provenance(dataset: Dataset) -> Provenance:
    if dataset.provenance is None:
        raise InputError(
            f"{dataset.root} has no scene labels, which training needs; make it with `vla collect`"
        )
    return dataset.provenance


def _check_dataset(dataset: Dataset, shape: ModelConfig, first: Dataset) -> None:
    known, root = _provenance(dataset), dataset.root
    if not dataset.episodes:
        raise InputError(f"{root} has no episodes; run `vla collect` to its end")
    if known.action_space is not shape.action_space:
        raise InputError(
            f"{root} holds {known.action_space.value} and the model wants {shape.action_space.value}; "
            "change the model's action_space, or collect with --actions"
        )
    wanted = {name for name, size in shape.cameras.items() if size}
    if not wanted or not wanted <= known.cameras.keys():
        raise InputError(f"the model's cameras must be among those of {root}: {', '.join(known.cameras)}")
    if (known.robot, dataset.fps) != (_provenance(first).robot, first.fps):
        raise InputError(f"{root} and {first.root} differ in robot or frame rate; train on one of them")


def _fit_spec(datasets: Sequence[Dataset], shape: ModelConfig) -> PolicySpec:
    first, known = datasets[0], _provenance(datasets[0])
    keys = ("observation.state", "action")
    stride = -(-sum(len(dataset.episodes) for dataset in datasets) // _EPISODES_FOR_STATISTICS)
    sample = [dataset.read(entry, keys) for dataset in datasets for entry in dataset.episodes[::stride]]
    state, actions = (
        Normalisation.fit(list(first.features[key].names or ()), np.concatenate([e[key] for e in sample]))
        for key in keys
    )
    cameras = {
        name: CameraSpec(
            **size.model_dump(),
            aspect=known.cameras[name].width / known.cameras[name].height,
            fixed=known.cameras[name].link is None,
        )
        for name, size in shape.cameras.items()
        if size
    }
    return PolicySpec(
        robots=[known.robot],
        joints=known.joints,
        action_space=shape.action_space,
        rate=first.fps,
        cameras=cameras,
        state=state,
        actions=actions,
    )
