"""The thread on which an arm is controlled in real time."""

import threading
import time
from collections.abc import Callable

from vla_drivers.arm import GatedArm
from vla_drivers.clock import ask_for_priority
from vla_safety.errors import InputError

_POLL = 0.005  # seconds


class ControlThread:
    """The thread that calls `tick` until it is closed, and however that ends, leaves the arm at rest."""

    def __init__(self, tick: Callable[[], None], arm: GatedArm) -> None:
        self._tick, self._arm, self._closing = tick, arm, False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._work, name="control", daemon=True)
        self._thread.start()

    def pause(self) -> None:
        """On another thread: let a moment pass. Raises whatever has ended the ticks."""
        if not self._thread.is_alive():
            raise self._failure or InputError("the rig has been closed; connect to it again")
        time.sleep(_POLL)

    def close(self) -> None:
        self._closing = True
        self._thread.join()

    def _work(self) -> None:
        rig = self._arm.rig
        if rig.is_real or rig.config.connection.emulated:  # a simulated one would take a core for its physics
            ask_for_priority()
        try:
            while not self._closing:
                self._tick()
        except BaseException as error:
            self._failure = error
            self._arm.stop(f"interrupted by {type(error).__name__}")
        self._arm.hold()
