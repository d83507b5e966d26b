"""Asks where another program's numbers do not look like what the user has said that they are."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from vla.data.poses import PoseReader, is_so_arm
from vla.data.schema import ACTION, STATE
from vla.data.units import Units
from vla_safety.errors import InputError
from vla_safety.types import Array

_GRIPPED = 0.15  # a gripper whose commands span less than this never opened or closed
_APART = 0.5  # radians; no arm trails its goal by so much for half of an episode
_LOW = 0.03  # metres under the table
_CURLED = (
    2.3  # radians of lift plus elbow. Today's zeros give under 1.2 at a table, and the older ones about pi
)
_SAY_ZEROS = "give --joint-zeros older to convert them, or --joint-zeros current"
_SAY_GRIPPER = "say what its values mean, as in --gripper"


@dataclass(frozen=True)
class DataQuestion:
    """A doubt and what settles it. Training waits for the answer if it is `pressing`, and else notes it."""

    text: str
    pressing: bool = True


def questions(poses: PoseReader) -> list[DataQuestion]:
    """Those that at least half of the episodes raise, up to the first that is pressing."""
    dataset, conventions = poses.dataset, poses.conventions
    if dataset.provenance:
        return []
    names = [name for column in (STATE, ACTION) for name in dataset.features[column].each_name]
    if is_so_arm(poses.rig) and conventions.older_zeros is None and any(n.startswith("main_") for n in names):
        text = "its joints' names start with main_, as in LeRobot's older convention, which had other zeros"
        return [DataQuestion(f"{text}; {_SAY_ZEROS}")]
    counts, first, read = defaultdict[str, int](int), dict[str, DataQuestion](), 0
    for entry in dataset.episodes:
        with suppress(InputError):  # the check of each episode names that
            columns = dataset.read(entry, [STATE, ACTION])
            if all(each.dtype.kind in "fiu" and np.isfinite(each).all() for each in columns.values()):
                read += 1
                for kind, question in _doubts(poses, columns, entry.index):
                    counts[kind] += 1
                    first.setdefault(kind, question)
    found = [question for kind, question in first.items() if 2 * counts[kind] >= read]
    return [each for each in found if not each.pressing] + [each for each in found if each.pressing][:1]


def _doubts(
    poses: PoseReader, columns: dict[str, np.ndarray], index: int
) -> Iterator[tuple[str, DataQuestion]]:
    units = poses.conventions.units
    unsaid_zeros = is_so_arm(poses.rig) and poses.conventions.older_zeros is None
    state, action = (poses.converted(columns[column], column) for column in (STATE, ACTION))
    recorded = poses.ordered(columns[ACTION], ACTION)
    if units != "radians" and 0 < np.abs(poses.ordered(columns[STATE], STATE)[:, :-1]).max() <= 2 * np.pi:
        text = f"in episode {index} no joint passes 6.3, which is too little for {units}; try --units radians"
        yield "small", DataQuestion(text)
    elif unsaid_zeros and np.median(state[:, 1] + state[:, 2]) > _CURLED and np.abs(state[:, :-1]).max() < 7:
        text = f"in episode {index} the arm is curled back on itself, as it reads with LeRobot's older zeros"
        yield "curled", DataQuestion(f"{text}; {_SAY_ZEROS}")
    elif why := poses.impossible(state, measured=True):
        fix = _what_would_fit(poses, columns[STATE]) or "check --units, --rig and the arm's calibration"
        yield "impossible", DataQuestion(f"read as {units}, episode {index} has {why}; {fix}")
    elif np.median(np.abs(action - state)[:, :-1], axis=0).max() > _APART:
        text = (
            f"in episode {index} the actions are far from the state, so they may be steps or speeds, and "
            "--rig needs joint positions; leave out --rig and --units to learn them as they are"
        )
        yield "steps", DataQuestion(text)
    elif question := _about_the_gripper(poses, recorded[:, -1], state[:, -1], action[:, -1]):
        yield "gripper", replace(question, text=f"in episode {index} {question.text}")
    depth = poses.under_the_table(state)
    sunk = f"the tool is {100 * depth:.0f} cm under the table" if depth > _LOW else None
    if units == "degrees" and np.abs(recorded[:, :-1]).max() == 100:
        text = f"in episode {index} a joint stops at exactly 100, as LeRobot's percent does"
        fix = "unless the arm was set to use_degrees, give --units percent"
        yield "clipped", DataQuestion(f"{text}; {fix}", pressing=False)
        if sunk:
            yield "clipped and low", DataQuestion(f"read as degrees, in episode {index} {sunk}; {fix}")
    elif sunk and not poses.impossible(state, measured=True):
        text = f"read as {units}, in episode {index} {sunk}; check --units, and the arm's calibration"
        yield "low", DataQuestion(text, pressing=False)


def _what_would_fit(poses: PoseReader, state: np.ndarray) -> str | None:
    kinds: tuple[Units, ...] = "degrees", "percent", "radians"
    for older, units in product((False, True), kinds):
        with suppress(InputError):  # not every rig has each
            conventions = replace(poses.conventions, units=units, older_zeros=older)
            other = PoseReader(poses.dataset, poses.rig, conventions)
            fits_size = units == "radians" or np.abs(other.ordered(state, STATE)[:, :-1]).max() > 2 * np.pi
            if fits_size and not other.impossible(other.converted(state, STATE), measured=True):
                return f"check --units: it would fit with --units {units}{' --joint-zeros older' * older}"
    return None


def _about_the_gripper(
    poses: PoseReader, recorded: Array, state: Array, action: Array
) -> DataQuestion | None:
    stated, radians = poses.conventions.gripper, poses.conventions.units == "radians"
    full, low, high = 1 if radians else 100, recorded.min(), recorded.max()
    in_other_units = (high < _GRIPPED and high - low > 0.01) if radians else (high <= 1 and high - low > 0.5)
    if not stated and (in_other_units or low < -full / 2 or high > 2 * full):
        return DataQuestion(
            f"the gripper runs from {low:.3g} to {high:.3g}, not from 0 to {full}; {_SAY_GRIPPER} "
            f"closed={low:.3g},open={high:.3g}, or the other way round"
        )
    if np.ptp(action) <= _GRIPPED:
        return None
    if np.ptp(state) > _GRIPPED and np.corrcoef(state, action)[0, 1] < -0.5:
        return DataQuestion(
            "the gripper's state falls as its action rises; write both with the same value for open, or "
            "leave out --rig and --units to learn them as they are"
        )
    opened = action > (action.min() + action.max()) / 2
    if opened[0] or (opened[-1] and np.ptp(action) < 0.5):
        return None
    if stated:
        text = "--gripper makes the gripper start closed and then open; check that it fits this dataset"
        return DataQuestion(text, pressing=False) if stated[0] > stated[1] else None
    # LeRobot's own SO-101 has 0 closed, and rests so: it opens once to grasp, and again to let go.
    usual = is_so_arm(poses.rig) and not radians
    if usual and np.count_nonzero(np.diff(opened.astype(int)) > 0) > 1:
        return None
    text = (
        f"the gripper starts near 0 and rises when a hand would close, as if 0 were open; {_SAY_GRIPPER} "
        f"closed={full},open=0 if so, or --gripper closed=0,open={full}"
    )
    return DataQuestion(text, pressing=not usual)
