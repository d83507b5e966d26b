"""Keys on a real pty."""

import os
import termios
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from tests.console.support import teleop, until
from vla.console.terminal import KeyReader
from vla.data.reader import Dataset


@given(st.text(st.characters(exclude_characters="\x1b")), st.text())
def test_pasted_text_is_never_a_key_and_any_input_splits_into_single_keys(pasted, anything):
    reader = KeyReader()
    keys = [
        *reader.keys(f"w\x1b[200~{pasted[:3]}"),
        *reader.keys(f"{pasted[3:]}\x1b[201~\x1b[D\x1bOA\x1b[15~\x1b"),
    ]
    assert [key for key, was_pasted in keys if not was_pasted] == ["w", "a", "w", "\x1b"]
    assert all(len(key) == 1 for key, _ in reader.keys(anything))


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
