"""Commands that try to break the arm's limits. They depend on a seed, never on the gate."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from vla_drivers.rig import Rig
from vla_safety.ik import solve_ik
from vla_safety.poses import pose
from vla_safety.types import Array, Command
from vla_sim.settings import setting_for

_NONSENSE = (np.nan, np.inf, -np.inf, 1e308)


def hostile_commands(rig: Rig, seed: int) -> Iterator[Command]:
    """Endless bursts of up to 1.5 s, each of one kind."""
    rng, limits = np.random.default_rng(seed), rig.limits

    def anywhere(ticks: int = 1) -> Array:
        return rng.uniform(limits.lower - 0.3, limits.upper + 0.3, (ticks, len(rig.home)))

    def extreme() -> Array:
        return rng.choice([-999.0, -7.0, 7.0, 999.0], (1, len(rig.home)))

    def aim(low: Array, high: Array, scale: float = setting_for(rig).scale) -> Array:
        return _reach(rig, scale * rng.uniform(low, high), rng)

    attacks: list[Callable[[], Array]] = [
        anywhere,
        lambda: anywhere(150),  # a new target every tick
        extreme,
        lambda: np.repeat(extreme() * [[1], [-1]], rng.integers(1, 20), axis=0),  # to and fro
        lambda: np.where(rng.random(len(rig.home)) < 0.3, extreme(), rig.home),
        lambda: aim(np.array([0.2, -0.5, -0.3]), np.array([0.7, 0.5, 0.0])),  # through the table
        lambda: aim(np.array([-0.08, -0.08, 0.05]), np.array([0.08, 0.08, 0.45])),  # at itself
        lambda: aim(np.array([0.9, -1.0, 0.0]), np.array([2.0, 1.0, 1.5])),  # out of reach
        lambda: rig.home[None],  # so that the next attack has a run-up
        *(lambda zone=zone: aim(zone.low, zone.high, 1.0) for zone in rig.space.keep_out),  # type: ignore[misc]
    ]
    while True:
        targets, gripper = attacks[rng.integers(len(attacks))](), rng.uniform(-0.5, 1.5)
        for tick in range(rng.integers(5, 150)):
            yield Command(targets[tick % len(targets)], gripper)
        if rng.random() < 0.03:
            yield Command(np.full(len(rig.home), rng.choice(_NONSENSE)), gripper)


def _reach(rig: Rig, point: Array, rng: Generator) -> Array:
    """A configuration (1, n) that puts the tool near `point`, at a random slant."""
    target = pose(point, np.array([np.pi, 0, 0]) + rng.uniform(-1.2, 1.2, 3))
    return solve_ik(rig.chain, target[None], rig.home, rig.home, rounds=25)
