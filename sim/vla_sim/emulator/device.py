"""What the emulated arms share."""

from abc import ABC, abstractmethod
from collections import deque

from vla_safety.types import Array
from vla_sim.emulator.switches import Switches
from vla_sim.world import World

REMEMBERED = 100_000  # entries of a wire's log


class Device(ABC):
    """An emulated arm, as its wire shows it. Only the thread that runs the physics touches PyBullet.

    Whatever has arrived on the wire is served before each step, so a test may step time by hand.
    """

    connection: dict[str, str]  # the keys that a rig needs to reach it
    resolution = 0.0  # of a goal on the wire, in radians

    def __init__(self, world: World, switches: Switches) -> None:
        self.goals: deque[tuple[float, Array]] = deque(maxlen=REMEMBERED)  # as the wire had them, and when
        self._world, self._switches = world, switches
        world.before_step, world.after_step = self._act, self._sense

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _act(self) -> None:
        """From the wire to the motors."""

    @abstractmethod
    def _sense(self) -> None:
        """From the joints to what the wire may be asked."""
