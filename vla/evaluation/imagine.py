"""Pictures of what the world model imagined, beside what really happened."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from vla.drawing import DARK, GREY, WHITE, save_picture, write_text
from vla.evaluation.episode import Episode
from vla.evaluation.video import check_video_path, save_video
from vla.runtime.bundle import open_bundle, shipped_for
from vla.runtime.planner import with_world
from vla.runtime.policy import policy_of
from vla.runtime.preprocess import fit_image
from vla.runtime.result import Result
from vla.runtime.types import ActionChunk, Observation
from vla.runtime.world.candidates import BENDS, BRAKE, NAMES
from vla.runtime.world.model import LearnedWorld
from vla.runtime.world.planner import Memory
from vla.runtime.world.search import danger, score
from vla.runtime.world.types import HAZARDS, HORIZON, Futures
from vla_drivers.lens import project
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array
from vla_sim.suites import Trial

_AHEAD = range(2, HORIZON + 1, 2)  # the steps that are shown
_TILE, _LABEL, _BANNER, _GAP = 200, 232, 56, 4  # pixels
_DANGER = 255, 90, 80


@dataclass(frozen=True)
class Imagined:
    """One future at one decision."""

    name: str
    chosen: bool
    score: float
    hazards: dict[str, float]


class Imaginer:
    """A `Policy`: the planner, with each decision kept for drawing afterwards."""

    def __init__(self, bundle: Path | None, rig: Rig) -> None:
        opened = open_bundle(bundle or shipped_for(rig.robot_name))
        self._planner = with_world(policy_of(opened, rig), opened, "on")
        world = self._planner.search.model
        assert isinstance(world, LearnedWorld)
        self._world, self._size = world, opened.manifest.spec.cameras[world.camera]
        self._rig, self._camera = rig, rig.config.cameras[world.camera]
        self.moments: list[tuple[Image, Memory]] = []

    def prepare(self, instruction: str) -> None:
        self._planner.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        chunk = self._planner.decide(observation)
        assert self._planner.memory is not None
        frame = fit_image(observation.images[self._world.camera], self._size.height, self._size.width)
        self.moments.append((frame, self._planner.memory))
        return chunk

    def telling_step(self) -> int:
        """The decision at which the choice avoided the most danger."""
        dangers = [danger(self._futures(memory)) for _, memory in self.moments]
        return int(np.argmax([each[0] - each[-1] for each in dangers]))

    def sheet(self, step: int) -> tuple[Image, list[Imagined]]:
        """Rows for real frames, the choice, the policy's own or else the next best, and the brake."""
        frame, memory = self.moments[step]
        belief, choice, futures = memory.belief, memory.choice, self._futures(memory)
        scores, first = score(futures, memory.delay.caution), BRAKE + 1
        rival = 0 if choice.is_detour else first + int(scores[first:-1].argmax())

        real = [self.moments[min(step + ahead, len(self.moments) - 1)][0] for ahead in _AHEAD]
        rows = [_row(["what happened", "(it plans again each step)"], [self._tile(f) for f in real])]
        shown = []
        for index, name in ((-1, choice.name), (rival, NAMES[rival]), (BRAKE, NAMES[BRAKE])):
            chances = futures.hazards[index].max(axis=0).tolist()
            shown.append(
                Imagined(name, index < 0, float(scores[index]), dict(zip(HAZARDS, chances, strict=True)))
            )
            tiles = [
                self._tile(
                    self._world.draw(frame, belief.latent, futures.latents[index, ahead - 1]),
                    futures.places[index, :ahead],
                    futures.hazards[index, :ahead].max() > 0.5,
                )
                for ahead in _AHEAD
            ]
            lines = [f"{'chosen' if index < 0 else 'imagined'}: {name}", f"score {scores[index]:.2f}"]
            rows.append(
                _row(lines + [f"{n.replace('_', ' ')} {c:.0%}" for n, c in shown[-1].hazards.items()], tiles)
            )

        banner = np.full((_BANNER, rows[0].shape[1], 3), DARK, np.uint8)
        write_text(banner, f"{memory.instruction} (step {step})", 10, 23, WHITE)
        for column, ahead in enumerate(_AHEAD):
            write_text(banner, f"+{ahead} steps", _LABEL + column * (_TILE + _GAP), 48, GREY)
        return np.vstack([banner, *rows]), shown

    def _futures(self, memory: Memory) -> Futures:
        """Of the fixed candidates, with the choice last."""
        actions = self._planner.search.bender.candidates(memory.proposals, memory.belief.goal, BENDS)
        actions[-1] = memory.choice.actions
        return self._world.imagine(memory.belief, actions)

    def _tile(self, picture: Image, path: Array | None = None, hazard: bool = False) -> Image:
        """With the object's imagined path on it, and a border if a hazard is likely by then."""
        size = _TILE, 2 * round(_TILE * self._size.height / self._size.width / 2)
        tile = np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC), np.uint8)
        if path is not None:
            pixels = (
                (
                    (
                        np.nan_to_num(project(self._camera, self._rig.chain, self._rig.home, path)).clip(
                            -2, 2
                        )
                        + 1
                    )
                    / 2
                    * size
                )
                .round()
                .astype(np.int32)
            )
            cv2.polylines(tile, [pixels], False, DARK, 1, cv2.LINE_AA)
            cv2.circle(tile, pixels[-1].tolist(), 7, DARK, 1, cv2.LINE_AA)
        if hazard:
            cv2.rectangle(tile, (0, 0), (size[0] - 1, size[1] - 1), _DANGER, 3)
        return tile


def imagine(
    rig: Rig, bundle: Path | None, trial: Trial, path: Path, step: int | None
) -> tuple[Result, int, list[Imagined]]:
    """Play the trial, and save one decision's sheet as a .png, or every decision's as a video."""
    if rig.config.driver != "sim":
        raise InputError("imagining runs on the simulated clock; use a sim- rig")
    still = path.suffix.lower() == ".png" and not path.is_dir()
    if not still:
        check_video_path(path, also=".png")
    imaginer = Imaginer(bundle, rig)
    with Episode(rig, trial) as episode:
        result = episode.play(imaginer).result
    step, count = imaginer.telling_step() if step is None else step, len(imaginer.moments)
    if step >= count:
        raise InputError(f"the episode had {count} decisions; give a --step below that")
    picture, shown = imaginer.sheet(step)
    if still:
        save_picture(path, picture)
    else:  # at a third of the speed
        save_video(path, [sheet for each in range(count) for sheet in [imaginer.sheet(each)[0]] * 3])
    return result, step, shown


def _row(lines: list[str], tiles: list[Image]) -> Image:
    row = np.full((len(tiles[0]) + _GAP, _LABEL + len(tiles) * (_TILE + _GAP), 3), DARK, np.uint8)
    for number, line in enumerate(lines):
        write_text(row, line, 10, 22 + 24 * number, GREY if number else WHITE)
    for column, tile in enumerate(tiles):
        row[: len(tile), _LABEL + column * (_TILE + _GAP) :][:, :_TILE] = tile
    return row
