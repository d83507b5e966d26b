"""All that `vla data inspect` finds in a dataset."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from vla.data.inspect import UNKNOWN_UNITS, Findings, examine, summarise
from vla.data.layout import EpisodeEntry
from vla.data.poses import Conventions, PoseReader, is_so_arm, preset_rig
from vla.data.questions import questions
from vla.data.reader import Dataset
from vla.data.schema import ACTION, STATE
from vla.data.sheet import ContactSheet
from vla.data.source import depth_notes
from vla.data.units import Units
from vla.pool import ordered_map
from vla_drivers.rig import Rig
from vla_safety.errors import InputError


@dataclass(frozen=True)
class Inspection:
    """A line for each problem, a line for each thing that is merely worth knowing, and pictures."""

    problems: list[str]
    notes: list[str]
    sheet: ContactSheet


def inspect_dataset(
    dataset: Dataset,
    rig: Rig | None,
    conventions: Conventions,
    workers: int,
    progress: Callable[[int, int], None],
) -> Inspection:
    """With no `rig`, units are checked on the arm that the dataset names, if a model of it ships."""
    problems, notes, model = list[str](), depth_notes(dataset), rig or preset_rig(dataset)
    units, poses = conventions.units, _pose_reader(dataset, rig, model, conventions)
    if poses:
        for question in questions(poses):
            (problems if question.pressing else notes).append(question.text)
    elif units and not dataset.provenance:
        notes.append(f"only the size of the numbers was checked against {units}; name the arm's own --rig")
    elif model and is_so_arm(model) and not dataset.provenance:
        units = "degrees"  # or percent, which is no larger
        notes.append("LeRobot does not record an SO-101's units; check them with --units degrees or percent")

    found, sheet = {}, ContactSheet(len(dataset.episodes))
    for findings in ordered_map(_examine, (dataset.for_workers(), units), dataset.episodes, workers):
        if poses:
            kept = {what: detail for what, detail in findings.problems.items() if UNKNOWN_UNITS not in what}
            findings = replace(findings, problems=kept | _impossible(poses, findings, bool(problems)))
        found[findings.index] = findings.problems
        sheet.offer(findings)
        progress(len(found), len(dataset.episodes))
    return Inspection(summarise(dataset, found) + problems, notes, sheet)


def _examine(job: tuple[Dataset, Units | None], episode: EpisodeEntry) -> Findings:
    return examine(job[0], episode, units=job[1])


def _impossible(poses: PoseReader, findings: Findings, already_asked: bool) -> dict[str, str]:
    if already_asked or findings.state is None:
        return {}
    why = poses.impossible(poses.converted(findings.state, STATE), measured=True)
    return {"the arm cannot have been there; check --units, or remove the episode": why} if why else {}


def _pose_reader(
    dataset: Dataset, rig: Rig | None, model: Rig | None, conventions: Conventions
) -> PoseReader | None:
    if not (model and (rig or conventions.units) and {STATE, ACTION} <= dataset.features.keys()):
        return None
    try:
        return PoseReader(dataset, model, conventions)
    except InputError:
        if rig:
            raise
        return None  # the model was only a guess
