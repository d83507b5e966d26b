"""A person's choices between two episodes of a dataset, and which two to show them next."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from vla.data.summary import EpisodeSummary
from vla.runtime.bundle import manifest_bytes, read_manifest
from vla_configs import Config
from vla_configs.storage import write_atomically

PREFERENCES = "meta/preferences.json"

_NEIGHBOURS = 8  # later episodes that each is compared with
_SAME_PLACE = 0.05  # metres between two first grasps


class Choice(Config):
    """One preference. Episodes go by their `EpisodeSummary.key`, which outlasts an edit."""

    better: str
    worse: str
    tie: bool = False


class _Choices(Config):
    """What `meta/preferences.json` holds."""

    upgrades = ()
    version: int = 1
    choices: list[Choice]


def read_choices(root: Path) -> list[Choice]:
    """Oldest first, also those of episodes that have been removed and may yet be restored."""
    return read_manifest(_Choices, root / PREFERENCES).choices if (root / PREFERENCES).exists() else []


def write_choices(root: Path, choices: Iterable[Choice]) -> None:
    write_atomically(root / PREFERENCES, manifest_bytes(_Choices(choices=list(choices))))


def next_pair(
    episodes: Sequence[EpisodeSummary], choices: Sequence[Choice]
) -> tuple[EpisodeSummary, EpisodeSummary] | None:
    """Two that have yet to be compared: as alike as can be, and then those that were shown least."""
    judged = {frozenset((each.better, each.worse)) for each in choices}
    shown = Counter(key for pair in judged for key in pair)
    usable = sorted((each for each in episodes if not each.problem), key=lambda each: each.instructions)

    def cost(pair: tuple[EpisodeSummary, EpisodeSummary]) -> tuple[bool, bool, int]:
        a, b = pair
        near = a.place and b.place and np.linalg.norm(np.subtract(a.place, b.place)) < _SAME_PLACE
        return a.instructions != b.instructions, not near, shown[a.key] + shown[b.key]

    pairs = ((a, b) for index, a in enumerate(usable) for b in usable[index + 1 : index + 1 + _NEIGHBOURS])
    fresh = ((a, b) for a, b in pairs if a.key != b.key and frozenset((a.key, b.key)) not in judged)
    return min(fresh, key=cost, default=None)
