"""From the datasets that a user names to a model that fits them, and episodes that it can train on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vla.data.convert import Conversion
from vla.data.layout import is_pointer
from vla.data.reader import Dataset
from vla.data.schema import Provenance, image_key
from vla.data.source import Hints, Source, View, camera_name
from vla.models.config import ModelConfig
from vla.runtime.spec import CameraSpec, PolicySpec
from vla.train._fitting import carry_on, fit_model, fit_spec
from vla_configs import suggest
from vla_safety.errors import InputError

_RATE = 10.0  # steps a second, where nothing else settles it


@dataclass(frozen=True)
class Material:
    shape: ModelConfig
    spec: PolicySpec
    datasets: list[Dataset]
    notes: list[str]  # what the user should know before hours of training


def prepare(
    datasets: Sequence[Dataset],
    corrections: Sequence[Dataset],
    hints: Hints,
    shape: ModelConfig,
    start: PolicySpec | None,
    folder: Path,
    progress: Callable[[int, int], None],
) -> Material:
    """`start` is the spec of the bundle that training starts from. Conversions are kept in `folder`."""
    notes, everything = list[str](), [*datasets, *corrections]
    everything = [_present(dataset, hints, notes) for dataset in everything]
    sources = {
        i: Source(dataset, hints) for i, dataset in enumerate(everything) if not dataset.has_scene_labels
    }
    labelled = [dataset for dataset in everything if dataset.has_scene_labels]
    _check_hints(hints, everything)
    views = [source.views for source in sources.values()] + [_views(dataset) for dataset in labelled]
    modelled = all(source.rig for source in sources.values())
    if sources:
        dropped = () if start else [name for name, size in shape.cameras.items() if size is None]
        shape = fit_model(shape, views, dropped, modelled)
    for dataset in labelled:
        _check_labelled(dataset, shape)
    cameras = {
        name: CameraSpec(**size.model_dump(), aspect=views[0][name].aspect, fixed=views[0][name].fixed)
        for name, size in shape.cameras.items()
        if size
    }
    rate = start.rate if start else _RATE
    if labelled or not modelled:  # such data cannot be resampled
        rate = (labelled or everything)[0].fps
    for index, source in sources.items():
        rough = bool(labelled) and index >= len(datasets)
        conversion = Conversion(source, shape.action_space, rate, cameras, rough, hints.skip_bad)
        everything[index] = conversion.run(folder, progress)
    for dataset, named in zip(everything, [*datasets, *corrections], strict=True):
        if _kind(dataset) != _kind(everything[0]):
            raise InputError(
                f"{named.root} and {datasets[0].root} differ in robot, columns or rate; train on one"
            )

    spec = fit_spec(everything, shape, cameras, modelled)
    if start and (start.robots, start.state.names) == (spec.robots, spec.state.names):
        spec = carry_on(spec, start, widen=not labelled)
    return Material(shape, spec, everything, notes + _costs(spec, modelled, bool(labelled)))


def _present(dataset: Dataset, hints: Hints, notes: list[str]) -> Dataset:
    missing = {e.index: p for e in dataset.episodes for p in e.files if not p.is_file() or is_pointer(p)}
    count, root = len(dataset.episodes), dataset.root
    if not count:
        raise InputError(f"{root} has no episodes; record some")
    if missing and (len(missing) == count or not hints.skip_bad):
        fix = (
            "" if len(missing) == count else f", or train on the other {count - len(missing)} with --skip-bad"
        )
        raise InputError(
            f"{root} lacks {len(missing)} of its {count} episodes, such as "
            f"{missing[min(missing)].relative_to(root)}; download them (`vla data inspect` lists them){fix}"
        )
    notes += [f"{root}: {len(missing)} of {count} episodes are missing, and left out"] * bool(missing)
    return dataset.only(lambda index: index not in missing)


def _check_hints(hints: Hints, datasets: Sequence[Dataset]) -> None:
    names = sorted({camera_name(column) for dataset in datasets for column in dataset.cameras})
    if unknown := sorted(hints.cameras.keys() - names):
        raise InputError(f"no dataset has a camera {unknown[0]!r}; {suggest(unknown[0], names)}")
    if hints.units and not hints.rig:
        raise InputError("--units needs the arm's model; name its --rig too")


def _provenance(dataset: Dataset) -> Provenance:
    assert dataset.provenance is not None
    return dataset.provenance


def _views(dataset: Dataset) -> dict[str, View]:
    cameras = _provenance(dataset).cameras.items()
    return {name: View(image_key(name), c.width / c.height, c.link is None, c) for name, c in cameras}


def _kind(dataset: Dataset) -> object:
    columns = (dataset.features[key].names for key in ("observation.state", "action"))
    return _provenance(dataset).robot, dataset.fps, *columns


def _check_labelled(dataset: Dataset, shape: ModelConfig) -> None:
    known, root = _provenance(dataset), dataset.root
    if known.action_space is not shape.action_space:
        raise InputError(
            f"{root} holds {known.action_space.value} and the model wants {shape.action_space.value}; "
            "change the model's action_space, or collect with --actions"
        )
    wanted = {name for name, size in shape.cameras.items() if size}
    if not wanted or not wanted <= known.cameras.keys():
        raise InputError(f"the model's cameras must be among those of {root}: {', '.join(known.cameras)}")


def _costs(spec: PolicySpec, modelled: bool, labelled: bool) -> list[str]:
    notes = []
    if not modelled:
        notes.append(
            "there is no robot model, so state and actions are learnt as they are, and the bundle will fit "
            "no rig; to drive an arm with it, train with --rig and --units"
        )
    if not spec.points:
        notes.append(
            "no camera's pose is known, so there is no pointing loss: the policy needs many more "
            "demonstrations to find things, and never refuses one that is missing; see `vla calibrate camera`"
        )
    elif not labelled:
        notes.append(
            "pointing is learnt from where the gripper closed and opened, "
            "which cannot teach that a thing is missing"
        )
    return notes
