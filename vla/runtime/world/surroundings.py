"""What a planner keeps clear of: all that is tall, but for what its policy is after."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vla.runtime.bounds import Bounds
from vla.runtime.expert.patch import raised
from vla.runtime.skill import Move, Skill
from vla.runtime.world.clearance import TALL, gaps
from vla_drivers.lens import projection
from vla_drivers.rig import Rig
from vla_safety.types import Array

_LISTED = 0.025  # metres from a known thing, within which a sighting is of that thing
_DOUBTS = 0.035, -0.035, -0.07  # metres of height along a line of sight, on a full-sized table


@dataclass(frozen=True)
class Surroundings:
    """The obstacles at one decision, and those of the first decision, which should all still stand."""

    obstacles: Sequence[Bounds] = ()
    suspects: Sequence[Bounds] = ()  # tall to the finder, and low in the scene model
    stood: Sequence[Bounds] = ()
    fall: float = 0.0  # the most height that one of those has lost

    @staticmethod
    def of(
        rig: Rig,
        sighted: Sequence[Bounds],
        skill: Skill | Move | None,
        meant: tuple[Array, float],
        before: "Surroundings | None",
    ) -> "Surroundings":
        """The policy is after whatever is within `meant`: some points (N, 3), and a distance from them.

        An agent that gives a `skill` looks at the table itself afterwards, so no fall is noted then.
        """
        points, distance = meant

        def unmeant(things: Sequence[Bounds]) -> list[Bounds]:
            return [each for each in things if gaps(each, points).min(initial=np.inf) > distance]

        least = TALL * (1.0 if skill else rig.robot.tabletop.scale)
        found = unmeant([each for each in sighted if each.height > least])
        obstacles = unmeant(_corrected(found, skill)) if isinstance(skill, Skill) else found
        suspects = [each for each in found if _height_at(each, obstacles) == 0]
        stood = [] if skill else unmeant(before.stood) if before else obstacles
        fall = max((each.height - _height_at(each, sighted) for each in stood), default=0.0)
        return Surroundings(obstacles, suspects, stood, fall)

    def feared(self, rig: Rig) -> Iterator[Bounds]:
        """One view hardly tells a thing from a nearer and taller one, nor shows what stands behind it."""
        lens = projection(min(rig.config.cameras.values(), key=lambda each: bool(each.link)))
        scale = rig.robot.tabletop.scale
        for thing in (*self.obstacles, *self.suspects):
            yield thing
            for rise in (scale * each for each in _DOUBTS if thing.height + scale * each > scale * TALL):
                place = raised(lens, np.append(thing.place, thing.top), rise)
                yield replace(thing, place=place, top=thing.top + rise)


def _corrected(found: list[Bounds], skill: Skill) -> list[Bounds]:
    """The scene model knows better, wherever it lists something."""
    listed = [skill.thing, *skill.others]
    unlisted = [each for each in found if all(gaps(other, each.place) > _LISTED for other in listed)]
    return unlisted + [each for each in skill.others if each.height > TALL]


def _height_at(thing: Bounds, sighted: Sequence[Bounds]) -> float:
    return max((each.height for each in sighted if gaps(thing, each.place) < _LISTED), default=0.0)
