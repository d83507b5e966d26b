"""Simulated tables for a user's own sentence, by what the reader makes of it."""

from dataclasses import dataclass

from vla.language import Definition, Name, Refusal, Request, pick_and_place, read, words_of
from vla_sim.scene import Scene
from vla_sim.settings import FULL_SIZE, Setting
from vla_sim.staging import stage, stage_job
from vla_sim.suites import Trial
from vla_sim.things import Thing
from vla_sim.world import World


@dataclass(frozen=True)
class Position:
    """Where a simulated thing truly is: x, y and z in the base frame."""

    name: str
    position: list[float]


def positions(world: World) -> list[Position]:
    return [
        Position(str(thing), list(world.bullet.getBasePositionAndOrientation(body)[0]))
        for thing, body in world.bodies.items()
    ]


def named_in(text: str) -> list[Thing]:
    """The object and the target of one plain pick and place, each if its name leaves no choice."""
    try:
        if not (words_of(text) and (plain := pick_and_place(read(text)))):
            return []
        plain.sentence()
    except Refusal:
        return []
    return [Thing(solid.colour, solid.shape) for solid in (plain.thing.solid, plain.target.solid) if solid]


def trial_for(
    text: str, seed: int, fixed: str | None = None, setting: Setting = FULL_SIZE, clutter: bool = False
) -> Trial:
    """It has a task only if the reader finds one that the table allows."""
    return stage(text, seed, fixed, setting, clutter, named_in(text))


def scene_for(meant: Request | Definition | None, seed: int, fixed: str | None, setting: Setting) -> Scene:
    """A table on which a job can be done."""
    steps = meant.goal.steps if isinstance(meant, Request) else ()
    kinds = [str(Name.of(name.colour, name.shape)) for step in steps for name in step.names()]
    return stage_job(kinds, seed, fixed, setting, any(step.to == "own colour" for step in steps)).scene
