"""Writes are whole or not at all, also with a full disk or a second writer."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support import room_for
from vla.evaluation import video
from vla_configs.storage import claimed, write_atomically, write_folder_atomically, writing_atomically
from vla_safety.errors import InputError

FRAMES = list(np.random.default_rng(0).integers(0, 256, (6, 48, 64, 3), np.uint8))


def test_writers_of_one_file_never_mix(tmp_path):
    path, versions = tmp_path / "file", [bytes([n]) * 50_000 * n for n in range(1, 5)]

    def write_and_read(data):
        write_atomically(path, data)
        return path.read_bytes() in versions

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, versions * 25))
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_write_leaves_the_old_file_even_if_the_library_hides_it(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    with pytest.raises(OSError), room_for(100):
        write_atomically(path, bytes(200))
    with pytest.raises(OSError), room_for(100), writing_atomically(path) as draft, suppress(OSError):
        draft.write_bytes(bytes(200))
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]
    with writing_atomically(path) as draft:
        draft.write_bytes(b"new")
    assert path.read_bytes() == b"new"


def test_a_folder_that_is_interrupted_in_mid_swap_is_put_back(tmp_path, monkeypatch):
    write_folder_atomically(folder := tmp_path / "folder", {"a": b"old"})
    rename = Path.rename

    def interrupted(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_folder_atomically(folder, {"a": b"new"})
    assert (folder / "a").read_bytes() == b"old" and list(tmp_path.iterdir()) == [folder]


def test_a_claim_keeps_others_out_dies_with_its_process_and_leaves_nothing(tmp_path):
    folder = tmp_path / "new/run"
    script = (
        "import sys, pathlib; from vla_configs.storage import claimed\n"
        "with claimed(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    with claimed(folder):
        assert folder.is_dir()
    assert not list(tmp_path.iterdir())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, folder], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(InputError, match="another process is working in"), claimed(folder):
            pass
        other.kill()
    with claimed(folder):
        pass
    assert not list(folder.iterdir())


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.GIF"])
def test_a_video_is_whole_or_the_earlier_one_stays(tmp_path, name):
    video.save_video(path := tmp_path / name, FRAMES + FRAMES[-1:] * 5)
    earlier = path.read_bytes()
    assert cv2.VideoCapture(str(path)).read()[0]
    for room in (10, len(earlier) // 2, len(earlier) - 1):
        with pytest.raises(InputError, match="nothing there was changed"), room_for(room):
            video.save_video(path, FRAMES + FRAMES[-1:] * 5)
        assert path.read_bytes() == earlier and list(tmp_path.iterdir()) == [path]


def test_a_video_whose_encoder_skipped_frames_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="incomplete"):
        video.save_video(tmp_path / "a.mp4", [*FRAMES, FRAMES[0][:20, :20]])
    assert not list(tmp_path.iterdir())
