"""Keys on a real pty."""

import os
import termios
import time
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.console.support import Seat, teleop, until
from tests.support import turning
from vla.console._status import PanelStatus
from vla.console.terminal import ANSWER, KeyReader, Terminal
from vla.data.reader import Dataset


@given(st.text(st.characters(exclude_characters="\x1b")), st.text())
def test_pasted_text_is_never_a_key_and_any_input_splits_into_single_keys(pasted, anything):
    reader = KeyReader()
    keys = [
        *reader.keys(f"w\x1b[200~{pasted[:3]}"),
        *reader.keys(f"{pasted[3:]}\x1b[201~\x1b[D\x1bOA\x1b[15~\x1b"),
    ]
    assert [key for key, was_pasted in keys if not was_pasted] == ["w", "a", "w", "\x1b"]
    assert all(len(key) == 1 or key == ANSWER for key, _ in reader.keys(anything))


def test_keys_type_a_task_drive_record_and_stop(tmp_path):
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    before = termios.tcgetattr(theirs)

    def shown(text, typed=""):
        """Types `typed` again and again, as a held key does, until `text` appears."""
        seen = bytearray()

        def appeared():
            os.write(ours, typed.encode())
            with suppress(BlockingIOError):
                seen.extend(os.read(ours, 65536))
            return text.encode() in seen

        until(appeared)
        return seen.decode()

    with teleop("--keys", "--record", tmp_path / "data", stdin=theirs, stderr=theirs):
        assert "up / down" in shown("IDLE")
        os.write(ours, b"\x1b[200~rrr h\x1b[201~tpick it upp\x7f\n1")
        assert not {"TELEOP", "STOPPED"} & set(
            shown("recording, 0 saved | pick it up").replace("\x1b[K", " ").split()
        )
        shown("TELEOP", "r")
        shown("workspace", "R")
        os.write(ours, b" ")
        shown("STOPPED")
    assert termios.tcgetattr(theirs) == before
    assert Dataset(tmp_path / "data").tasks == ["pick it up"] and Dataset(tmp_path / "data").frames > 5
    os.close(ours)
    os.close(theirs)


@pytest.fixture
def keyboard():
    """The far end of a pty that is this process's standard input."""
    (ours, theirs), before = os.openpty(), os.dup(0)
    os.dup2(theirs, 0)
    os.set_blocking(ours, False)
    yield ours
    os.dup2(before, 0)
    for each in (ours, theirs, before):
        os.close(each)


def test_a_connection_that_hangs_holds_the_arm_and_what_was_typed_into_it_moves_nothing(table, keyboard):
    seat = Seat(table(), lambda seen: turning(seen, 0.3 if seen.time % 2 < 1 else -0.3))
    seat.panel.leave(seat)

    def live(seconds, answers=True):
        """In real time, as the terminal's thread is."""
        for _ in range(round(seconds / 0.01)):
            with suppress(BlockingIOError):
                if answers and b"\x1b[5n" in os.read(keyboard, 4096):
                    os.write(keyboard, ANSWER.encode())
            time.sleep(0.01)
            seat.loop.tick()
        return seat.control

    with closing(Terminal(seat.panel, PanelStatus(seat.panel, {}))):
        live(0.3)
        os.write(keyboard, b"h")
        assert live(1.5) == "autonomy"
        assert live(1.2, answers=False) == "waiting" and "connection is lost" in seat.reason
        os.write(keyboard, b"hrrr")
        assert live(0.3) == "waiting" and "hung" in seat.loop.notice
        os.write(keyboard, b"h")
        assert live(0.3) == "autonomy"
