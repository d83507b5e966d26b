"""Keys in a terminal, as over SSH. A terminal reports no release, so a key moves the arm while it repeats."""

import math
import os
import re
import select
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from vla.console._controls import AXES, GENTLE, KEYS, Button
from vla.console._status import PanelStatus
from vla.console.panel import SILENCE, Panel
from vla_safety.errors import InputError

if sys.platform != "win32":
    import termios
    import tty

ESCAPE = "\x1b"
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_ARE_YOU_THERE, ANSWER = b"\x1b[5n", "\x1b[0n"  # a status report, which every VT100's heir gives
_BEAT = 0.25  # seconds between questions
_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.DOTALL)
_ARROWS = {"A": "w", "B": "s", "D": "a", "C": "d"}
_BUTTONS = KEYS | {"4": Button.DISCARD, "!": Button.REARM, "#": Button.NEW_SCENE, "_": Button.PARK}
_BUTTONS |= {"y": Button.YES, "n": Button.NO}
_TYPE = "t"
_LONGEST_LINE = 1000


class KeyReader:
    """A reader of what a terminal sends, as keys. Pasted text is marked, so that it can drive nothing."""

    def __init__(self) -> None:
        self._pasting = False

    def keys(self, text: str) -> Iterator[tuple[str, bool]]:
        for key in _KEY.findall(text):
            if key in (_PASTE_START, _PASTE_END):
                self._pasting = key == _PASTE_START
            elif len(key) == 1 or key == ANSWER:
                yield key, self._pasting
            elif key[-1] in _ARROWS:
                yield _ARROWS[key[-1]], self._pasting


def check_terminal() -> None:
    if sys.platform == "win32":
        raise InputError("--keys needs a Unix terminal; leave it out, and drive from the page")
    if not os.isatty(0):
        raise InputError("--keys needs a terminal; over SSH, connect with ssh -t")


class Terminal:
    """The console in a terminal. It has the seat while it is open, and leaves the terminal as it found it.

    A connection that hangs sends no sign of that, so the terminal is asked again and again for its status.
    """

    def __init__(self, panel: Panel, status: PanelStatus) -> None:
        self._panel, self._status, self._closing = panel, status, False
        self._line: str | None = None  # an instruction that is being typed
        self._asked_at, self._answered_at = 0.0, math.inf  # one that never answers is heard by its keys alone
        self._before = termios.tcgetattr(0)
        tty.setcbreak(0)
        lines = [f"  {forward} {back}  {name}" for name, forward, back in AXES]
        lines += [
            f"  {key.replace(' ', 'Space, Esc')}  {b.value.replace('_', ' ')}" for key, b in _BUTTONS.items()
        ]
        self._show(
            "\n".join(
                [*lines, f"  {_TYPE}  type an instruction", "Shift is faster. Ctrl+C ends.\n\x1b[?2004h"]
            )
        )
        panel.sit(self)
        self._thread = threading.Thread(target=self._work, name="terminal", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._thread.join(1.0)
        with suppress(OSError, termios.error):
            termios.tcsetattr(0, termios.TCSAFLUSH, self._before)
            self._show("\x1b[?2004l\n")

    def _work(self) -> None:
        reader, shown = KeyReader(), ""
        with suppress(OSError):
            while (
                not self._closing or time.monotonic() < self._asked_at + _BEAT
            ):  # or the shell gets the answer
                if not self._closing and time.monotonic() > self._asked_at + _BEAT:
                    self._asked_at = time.monotonic()
                    os.write(0, _ARE_YOU_THERE)
                if select.select([0], [], [], 0.05)[0]:
                    if not (data := os.read(0, 4096)):
                        break
                    for key, pasted in reader.keys(data.decode(errors="ignore")):
                        self._take(key, pasted)
                if (summary := self._summary()) != shown:
                    self._show(f"\r\x1b[K{(shown := summary)}")
        self._panel.leave(self)

    def _take(self, key: str, pasted: bool) -> None:
        is_late = time.monotonic() > self._answered_at + SILENCE  # typed into a connection that hung
        self._panel.hear(self)
        if key == ANSWER:
            self._answered_at = time.monotonic()
        elif key == ESCAPE or (is_late and key == " " and self._line is None):
            self._line = None
            self._panel.press(self, Button.STOP)
        elif is_late:
            self._panel.refuse(self, "the connection hung, so those keys moved nothing; press them again")
        elif self._line is not None:
            self._type(self._line, key)
        elif pasted:
            return
        elif key.lower() == _TYPE:
            self._line = ""
            self._panel.press(self, Button.HOLD)  # Space will be a space
        elif button := _BUTTONS.get(key.lower()):
            self._panel.press(self, button)
        elif (axes := np.array([(key.lower() == on) - (key.lower() == off) for _, on, off in AXES])).any():
            self._panel.steer(self, list(axes * (1.0 if key.isupper() else GENTLE)))

    def _type(self, line: str, key: str) -> None:
        if key in "\r\n":
            self._line = None
            self._panel.instruct(self, line)
        else:
            self._line = line[:-1] if key in "\x7f\b" else (line + key * key.isprintable())[:_LONGEST_LINE]

    def _summary(self) -> str:
        now, width = self._status.brief(), (os.get_terminal_size(0).columns or 120) - 1
        if self._line is not None:
            return f"instruction: {self._line}"[-width:]
        job = now["job"]
        recorder = now["recorder"] and f"{now['recorder']['state']}, {now['recorder']['episodes']} saved"
        blocks = [name for name, blocking in now["limits"].items() if blocking]
        parts = (
            now["control"].upper(),
            now["notice"],
            job["question"],
            job["outcome"] and f"{job['outcome'].value}: {job['reason']}",
            now["reason"],
            *blocks,
            recorder,
            now["instruction"],
        )
        return "".join(filter(str.isprintable, " | ".join(filter(None, parts))))[:width]

    def _show(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)
