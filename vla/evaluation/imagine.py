"""Pictures of what the world model imagined, beside what really happened."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from vla.agent.assembly import AgentParts
from vla.agent.memory import Memory
from vla.drawing import DARK, GREY, WHITE, save_picture, write_text
from vla.evaluation.episode import Episode
from vla.evaluation.suites import Evaluation
from vla.evaluation.video import check_video_path, save_video
from vla.runtime.bounds import Bounds
from vla.runtime.planner import Planner
from vla.runtime.result import Outcome
from vla.runtime.world import pushing
from vla.runtime.world.clearance import TOUCH
from vla.runtime.world.planner import BRAKE, HORIZON, Deliberation
from vla_drivers.lens import project
from vla_drivers.protocols import Image
from vla_safety.errors import InputError
from vla_safety.types import Array
from vla_sim.camera import SimCamera
from vla_sim.world import World

_ROWS, _LINE, _SHOWN = 336, 24, 3  # pixels; futures on a sheet
_COLOURS = (60, 220, 90), (255, 90, 80), (90, 170, 255)  # of each, the chosen one first
_KNOWN = 255, 210, 60


@dataclass(frozen=True)
class ImaginedFuture:
    """One future at one decision."""

    name: str
    chosen: bool
    score: float
    hazards: dict[str, float]


@dataclass(frozen=True)
class DrawnDecision:
    """One decision, ready to draw. Each line is points (K, 3)."""

    snapshot: Array
    known: list[Array]  # the obstacles, or the thing that is pushed and its goal
    futures: list[tuple[ImaginedFuture, list[Array]]]
    telling: float  # how much the choice mattered
    ahead: int  # decisions until its outcome shows


def imagine(
    evaluation: Evaluation, seed: int, path: Path, step: int | None
) -> tuple[str, Outcome, int, list[ImaginedFuture]]:
    """Plays one trial, and saves one decision's sheet as a .png, or every decision's as a video."""
    if evaluation.rig.config.driver != "sim":
        raise InputError("imagining runs on the simulated clock; use a sim- rig")
    still = path.suffix.lower() == ".png" and not path.is_dir()
    if not still:
        check_video_path(path, also=".png")
    trial = evaluation.trials(seed)[0]
    with Episode(evaluation.rig, trial) as episode:
        outcome, reason, moments = _play(evaluation, episode)
        if not moments:
            raise InputError(f"nothing was imagined ({reason}); try another --seed")
        step = int(np.argmax([each.telling for each in moments])) if step is None else step
        if step >= len(moments):
            raise InputError(f"the episode had {len(moments)} decisions; give a --step below that")
        sheets = _sheets(episode.world, trial.instruction, moments, [step] if still else range(len(moments)))
        if still:
            save_picture(path, next(sheets))
        else:  # at a third of the speed, and two seconds for a stroke
            save_video(
                path,
                [
                    s
                    for s, each in zip(sheets, moments, strict=True)
                    for _ in range(3 if each.ahead > 1 else 20)
                ],
            )
    return trial.instruction, outcome, step, [future for future, _ in moments[step].futures]


def _play(evaluation: Evaluation, episode: Episode) -> tuple[Outcome, str, list[DrawnDecision]]:
    world, text, moments, policy = (
        episode.world,
        episode.trial.instruction,
        list[DrawnDecision](),
        evaluation.load(),
    )

    def note(planner: Planner) -> None:
        if planner.last and planner.last.seen.time == world.now():
            moments.append(_of_a_way(world, planner, planner.last))

    if isinstance(policy, Planner):
        policy.prepare(text)
        with episode.station(policy) as station:
            station.loop.listeners.append(lambda *_: note(policy))
            result = episode.judge(station).result
        return result.outcome, result.reason, moments
    with closing(Memory(None)) as memory:
        parts = AgentParts(
            episode.rig, policy, evaluation.load_eyes(episode.rig), memory, planning=evaluation.planning
        )
        parts.pusher.listeners.append(lambda imagined: moments.append(_of_a_stroke(world, imagined)))
        with episode.station(skills=parts.skills) as station:
            station.loop.listeners.append(lambda *_: note(parts.skills))
            report = parts.agent(station).run_approved(text)
    return report.outcome, report.reason, [each for each in moments if each.ahead == 1] or moments


def _of_a_way(world: World, planner: Planner, now: Deliberation) -> DrawnDecision:
    """A score is the metres that are left to go, negated, less 1 for a touch."""
    tool, aim = now.own[0], now.own[-1] if now.aim.place is None else now.aim.place

    def future(name: str, points: Array) -> tuple[ImaginedFuture, list[Array]]:
        touches = float(now.hand.intrusions(points, now.obstacles).max(initial=0.0) > TOUCH / 2)
        score = -float(np.hypot(*(aim - points[-1])[:2])) - touches
        return ImaginedFuture(name, name == now.choice, score, {"knock_over": touches}), [
            np.vstack([tool, points])
        ]

    futures = [future("policy", now.own[1:]), future(BRAKE, tool[None])]
    if now.ways and now.points is not None:
        futures.insert(0, future(now.choice, now.points))
    futures.sort(key=lambda each: not each[0].chosen)
    known = [line for each in now.obstacles for line in _drum(each)]
    return DrawnDecision(world.snapshot(), known, futures, futures[0][0].score - futures[1][0].score, HORIZON)


def _of_a_stroke(world: World, imagined: pushing.ImaginedPush) -> DrawnDecision:
    """The choice, a middling stroke and the worst, each with the places at which the thing may end."""
    thing, futures, order = imagined.thing, imagined.futures, np.argsort(-imagined.scores)
    shown = []
    for name, index in (
        ("stroke", imagined.chosen),
        ("another", order[len(order) // 2]),
        ("the worst", order[-1]),
    ):
        row = int(order[0] if index is None else index)
        stroke = futures.strokes.row(row)
        line = np.array([(each.real, each.imag, thing.bottom) for each in (stroke.start[0], stroke.end[0])])
        ends = [
            _ring(Bounds.round(np.array([at.real, at.imag]), 0.003, 0, 0), thing.top)
            for at in futures.places[row]
        ]
        hazards = {"knock_over": float(futures.upset[row]), "collision": float(imagined.bumps[row])}
        shown.append(
            (
                ImaginedFuture(name, row == imagined.chosen, float(imagined.scores[row]), hazards),
                [line, *ends],
            )
        )
    known = [*_drum(thing), _ring(replace(thing, place=imagined.goal), thing.top)]
    return DrawnDecision(
        world.snapshot(), known, shown, float(np.linalg.norm(imagined.goal - thing.place)), 1
    )


def _ring(thing: Bounds, height: float) -> Array:
    outline = thing.outline(24)
    return np.column_stack([np.vstack([outline, outline[0]]), np.full(25, height)])


def _drum(thing: Bounds) -> list[Array]:
    return [_ring(thing, thing.bottom), _ring(thing, thing.top)]


def _sheets(
    world: World, text: str, moments: list[DrawnDecision], steps: "range | list[int]"
) -> Iterator[Image]:
    """The futures over the scene as it was, and over the scene as it became."""
    rig, snapshots = world.rig, [*(each.snapshot for each in moments), world.snapshot()]
    config = min(rig.config.cameras.values(), key=lambda each: each.link is not None).at_height(_ROWS)
    camera = SimCamera(world, config)

    def view(snapshot: Array, drawn: list[tuple[list[Array], tuple[int, ...]]]) -> Image:
        world.restore(snapshot)
        picture = camera.read().image
        for lines, colour in drawn:
            seen = (np.nan_to_num(project(config, rig.chain, rig.home, line)).clip(-2, 2) for line in lines)
            pixels = [((each + 1) / 2 * picture.shape[1::-1]).round().astype(np.int32) for each in seen]
            cv2.polylines(picture, pixels, False, colour, 2, cv2.LINE_AA)
        return picture

    for step in steps:
        moment = moments[step]
        drawn = [(lines, colour) for (_, lines), colour in zip(moment.futures, _COLOURS, strict=False)]
        later = snapshots[min(step + moment.ahead, len(moments))]
        views = np.hstack(
            [view(moment.snapshot, [(moment.known, _KNOWN), *drawn[::-1]]), view(later, [drawn[0]])]
        )
        head, foot = (
            np.full((_LINE * lines + 12, views.shape[1], 3), DARK, np.uint8) for lines in (2, _SHOWN)
        )
        write_text(head, f"{text} (decision {step})", 10, _LINE, WHITE)
        write_text(head, "imagined", 10, 2 * _LINE, GREY)
        write_text(head, "what happened", 10 + views.shape[1] // 2, 2 * _LINE, GREY)
        for number, ((future, _), colour) in enumerate(zip(moment.futures, _COLOURS, strict=False), 1):
            hazards = "".join(
                f", {name.replace('_', ' ')} {chance:.0%}" for name, chance in future.hazards.items()
            )
            line = f"{future.name}{' (chosen)' * future.chosen}: score {future.score:.2f}{hazards}"
            write_text(foot, line, 10, number * _LINE, colour)
        yield np.vstack([head, views, foot])
