"""Holds back the signals that would end the process while an arm is moving."""

import signal
import threading
from collections.abc import Callable

_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"  # the last is Ctrl+Break on Windows, which has no SIGHUP
ENDING_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class SignalGuard:
    """A hold on the signals that end a process.

    Until closed, a signal only calls `on_signal` with its name. Closing can deliver the first one. Python
    handles signals on the main thread, so on any other this does nothing.
    """

    def __init__(self, on_signal: Callable[[str], None]) -> None:
        self._on_signal = on_signal
        self.caught: int | None = None
        on_main = threading.current_thread() is threading.main_thread()
        heeded = [
            number for number in ENDING_SIGNALS if on_main and signal.getsignal(number) != signal.SIG_IGN
        ]
        self._before = {number: signal.signal(number, self._catch) for number in heeded}

    def close(self, deliver: bool) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if deliver and self.caught is not None:
            signal.raise_signal(self.caught)

    def _catch(self, number: int, _: object) -> None:
        self.caught = self.caught or number
        self._on_signal(signal.Signals(number).name)
