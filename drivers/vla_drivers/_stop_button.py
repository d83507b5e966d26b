"""A stop button: a normally closed contact, so that a broken wire is a press. It is not safety-rated."""

import threading
import time
import warnings
from typing import Protocol

from vla_drivers.connection import StopButtonConfig
from vla_drivers.protocols import Robot, RobotFault
from vla_safety.errors import InputError
from vla_safety.types import Command, JointState, Reason, Stop

_PERIOD = 0.01  # seconds between looks, besides that of each tick
_LINE_DELAY = 0.05  # seconds in which a USB adapter reports a change of its lines


class ButtonInput(Protocol):
    """The input that a stop button's switch is wired to."""

    def is_closed(self) -> bool:
        """Raises `OSError` if the input cannot be read."""

    def close(self) -> None: ...


class RobotWithButton:
    """A robot whose `read` also fails while the button's contact is open.

    A program may leave an arm at rest without ticking, so a thread keeps any press for the next `read`.
    """

    def __init__(self, robot: Robot, contact: ButtonInput) -> None:
        self._robot, self._contact = robot, contact
        self._engaged = False
        self._unreported: str | None = None
        self._looking, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="stop button", daemon=True)
        self._thread.start()

    def read(self) -> JointState:
        state = self._robot.read()
        with self._looking:
            why, self._unreported = self._look() or self._unreported, None
        if why:
            raise RobotFault(Stop(Reason.STOP_REQUESTED, why), state)
        return state

    def write(self, command: Command) -> None:
        self._robot.write(command)

    def engage(self) -> None:
        self._engaged = True
        self._robot.engage()

    def release(self) -> None:
        self._engaged = False
        self._robot.release()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _look(self) -> str | None:
        try:
            if self._contact.is_closed():
                return None
        except OSError as error:
            return f"the stop button cannot be read ({error}); plug its adapter in again"
        return "the stop button was pressed, or its wire is broken; release it, then arm again"

    def _watch(self) -> None:
        while not self._closing.wait(_PERIOD):
            with self._looking:
                if self._engaged:
                    self._unreported = self._unreported or self._look()


def open_contact(config: StopButtonConfig) -> ButtonInput:
    return _Pin(config.gpio) if config.gpio is not None else _Cts(str(config.serial))


class _Cts:
    """A contact from a serial adapter's RTS line to its CTS line."""

    def __init__(self, port: str) -> None:
        import serial

        try:
            self._port = serial.serial_for_url(port, exclusive=True)
            try:
                self._check_wiring()
            except BaseException:
                self._port.close()
                raise
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot read the stop button at {port} ({error}); "
                "give it a serial adapter of its own, and check connection.stop_button"
            ) from None

    def is_closed(self) -> bool:
        try:
            if not self._port.is_open:  # it was unplugged
                self._port.open()
            return bool(self._port.cts)
        except Exception as error:  # pyserial lets the system's own kinds through
            self._port.close()
            raise OSError(error) from None

    def close(self) -> None:
        self._port.close()

    def _check_wiring(self) -> None:
        """Many adapters have no CTS line, and report that it is always on. That button would stop nothing."""
        self._port.rts = False
        time.sleep(_LINE_DELAY)
        stuck, self._port.rts = self._port.cts, True
        time.sleep(_LINE_DELAY)
        if stuck:
            raise OSError("its CTS stays on while its RTS is off, so no button is between them")


class _Pin:
    """A contact from one of a Raspberry Pi's pins, which is pulled up, to ground."""

    def __init__(self, number: int) -> None:
        import gpiozero  # type: ignore[import-untyped]

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # one for each pin library that it tries in vain
                self._pin = gpiozero.InputDevice(number, pull_up=True)
        except Exception as error:  # each pin library has its own kinds
            raise InputError(
                f"cannot read the stop button at GPIO {number} ({error}); "
                "that needs a Raspberry Pi with lgpio, so elsewhere use a serial adapter"
            ) from None

    def is_closed(self) -> bool:
        try:
            return bool(self._pin.is_active)
        except Exception as error:
            raise OSError(error) from None

    def close(self) -> None:
        self._pin.close()
