"""A contact sheet: a few moments of a few episodes, from every camera."""

import numpy as np

from vla.data.inspect import MOMENTS, TILE, Findings
from vla.drawing import DARK, GREY, WHITE, write_text
from vla_drivers.protocols import Image

_EPISODES = 8
_GAP, _LINE = 4, 28  # pixels


class ContactSheet:
    """A sheet of pictures, from episodes that lie evenly apart and the first that has each problem."""

    def __init__(self, total: int) -> None:
        self.episodes: list[Findings] = []
        self._stride, self._next = -(-total // _EPISODES), 0

    def offer(self, found: Findings) -> None:
        new = found.problems.keys() - {problem for each in self.episodes for problem in each.problems}
        if found.pictures and (new or found.index >= self._next):
            self.episodes.append(found)
            self._next = found.index + self._stride

    def draw(self) -> Image:
        rows = []
        for found in self.episodes:
            rows.append(_blank(_LINE))
            title = f"episode {found.index}{' (has problems)' * bool(found.problems)}: {found.task}"
            write_text(rows[-1], title[:200], _GAP, _LINE - 8, WHITE)
            for camera, pictures in found.pictures.items():
                rows.append(_blank(max(_LINE, *map(len, pictures)) + _GAP))
                write_text(rows[-1], camera.rpartition(".")[2][:15], _GAP, _LINE - 8, GREY)
                for column, picture in enumerate(pictures, 1):
                    rows[-1][: len(picture), column * (TILE + _GAP) :][:, :TILE] = picture
        return np.vstack(rows)


def _blank(height: int) -> Image:
    return np.full((height, (1 + MOMENTS) * (TILE + _GAP), 3), DARK, np.uint8)
