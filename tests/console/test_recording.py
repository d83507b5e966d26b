"""What a loop leaves on disk."""

import json
import os
import subprocess
import threading
import time
import tracemalloc
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa
import pytest

from tests.console.support import DOWN, LEFT, Seat, until
from tests.support import SAMPLES, contents, panda, room_for, turning, vla, vla_json
from vla.console._controls import Button
from vla.console._recorder import RecordingControls
from vla.data._buffer import EpisodeBuffer
from vla.data.reader import Dataset
from vla.data.recording import FPS, features, provenance
from vla.data.source import Hints, Source
from vla.data.writer import DatasetWriter
from vla.runtime.handoff import Event
from vla.runtime.thread import ControlThread
from vla_drivers.protocols import Frame
from vla_safety.errors import InputError
from vla_sim.camera import SimCamera
from vla_sim.suites import TUNING_SEEDS

FRONT = "observation.images.front"


@contextmanager
def recording(table, root, rig=None, camera=SimCamera):
    made = table(rig := rig or panda())
    seat = Seat(made, turning, {name: camera(made.world, c) for name, c in rig.config.cameras.items()})
    with DatasetWriter(root, FPS, features(rig), provenance(rig)) as writer:
        seat.panel.recorder = RecordingControls(seat.loop, writer)
        yield seat
        seat.panel.recorder.close()


class ClockCamera:
    """Each frame shows the tick in which it was read, in its first pixel, and otherwise noise."""

    def __init__(self, world, config):
        self.newest_time, self.readers, self.delay = world.now, set(), 0.0
        self._noise = np.random.default_rng(0).integers(
            256, size=(config.height, config.width, 3), dtype=np.uint8
        )

    def read(self):
        now, image = self.newest_time(), self._noise.copy()
        image[0, 0, :2] = divmod(round(now * 100), 256)
        self.readers.add(threading.current_thread().name)
        time.sleep(self.delay)
        return Frame(now, image)


def ticks_shown(root):
    dataset = Dataset(root)
    return np.array([image[0, 0, :2] @ (256, 1) for image in dataset.images(dataset.episodes[0], FRONT)])


@contextmanager
def in_real_time(seat):
    def tick():
        seat.wait(0.01, LEFT * np.cos(3 * seat.table.world.now()))
        time.sleep(0.01)

    seat.loop.thread = ControlThread(tick, seat.table.arm)
    with closing(seat.loop.thread):
        seat.panel.press(seat, Button.RECORD)
        yield until(lambda: seat.panel.recorder.episode)


def attempt(seat, ending):
    seat.press("record").wait(0.3, LEFT).press(ending).panel.recorder._wait()


def columns(root, episode=0):
    dataset = Dataset(root)
    return dataset.read(dataset.episodes[episode], list(dataset.features))


def test_each_frame_has_the_request_what_was_sent_and_who_drove(table, tmp_path):
    with recording(table, tmp_path) as seat:
        first = seat.loop.cameras["front"].read().image
        seat.press("record", 0.5).wait(0.3, LEFT).press("hand_over", 0.5).wait(2, DOWN).press("hold", 1)
        seat.press("success")
    rows = columns(tmp_path)
    assert rows["control"].ravel().tolist() == [0] * 3 + [1] * 5 + [0] * 19
    assert rows["intervention"].ravel().tolist() == [False] * 8 + [True] * 19 and rows["labels.success"].all()
    assert rows["seconds"][:, 0] == pytest.approx(0.5 + np.arange(27) / 10, abs=0.011)
    assert (next(Dataset(tmp_path).images(Dataset(tmp_path).episodes[0], FRONT)) == first).all()

    wire = seat.table.goals[np.searchsorted(seat.table.times, rows["seconds"][:, 0] + 0.1 - 1e-4)]
    assert rows["arm.sent"][:, :-1] == pytest.approx(wire, abs=1e-5)
    assert rows["action"][:-1] == pytest.approx(rows["arm.commanded"][1:])
    assert (rows["action"][:8] == rows["arm.requested"][:8]).all() and (
        rows["action"][1] != rows["arm.sent"][1]
    ).any()
    assert (rows["action"][-1] == rows["arm.sent"][-1]).all(), (
        "at the table, the request is no action to learn"
    )
    assert (rows["arm.requested"][-1] != rows["arm.sent"][-1]).any()


def test_attempts_are_kept_discarded_resumed_and_saved_at_the_end(table, tmp_path):
    with recording(table, tmp_path) as seat:
        assert "press Record" in seat.press("keep").loop.notice
        assert "nothing has moved" in seat.press("record", 0.3).press("keep").loop.notice
        seat.panel.instruct(seat, "another task")
        assert "one instruction" in seat.wait(0.01).loop.notice
        attempt(seat, "discard")
        attempt(seat, "success")
    with recording(table, tmp_path) as seat:
        attempt(seat, "keep")
        seat.press("record").wait(0.4, LEFT)
    assert [columns(tmp_path, i)["labels.success"].all() for i in range(3)] == [True, False, False]
    assert Dataset(tmp_path).tasks == ["put the red block in the blue bowl"]


@pytest.mark.parametrize(
    "file", ["meta/episodes/chunk-000/file-001.parquet", "meta/tasks.parquet", "meta/info.json"]
)
def test_on_a_full_disk_the_attempt_waits_until_there_is_room(table, tmp_path, file):
    with recording(table, tmp_path / "smooth") as seat:
        attempt(seat, "success")
        attempt(seat, "success")
    with recording(table, root := tmp_path / "full") as seat:
        attempt(seat, "success")
        (root / f"{file}.partial").symlink_to("/dev/full")
        attempt(seat, "success")
        assert "No space left" in seat.loop.notice and len(Dataset(root).episodes) == 1
        assert not (root / "data/chunk-000/file-001.parquet").exists()
        assert "still open" in seat.press("record").loop.notice
        seat.press("success")
    assert contents(root) == contents(tmp_path / "smooth")


def test_an_attempt_that_cannot_be_saved_at_the_end_is_reported(table, tmp_path):
    with pytest.raises(InputError, match="the 1 before it are safe"), recording(table, tmp_path) as seat:
        attempt(seat, "success")
        (tmp_path / "meta/stats.json.partial").symlink_to("/dev/full")
        seat.press("record").wait(0.3, LEFT)


def test_a_disk_that_fills_during_an_attempt_stops_the_arm_and_loses_no_frame(table, tmp_path):
    with recording(table, tmp_path, camera=ClockCamera) as seat:
        with room_for(200_000):
            seat.press("record").wait(1, LEFT)
            assert seat.control == "stopped" and "cannot write the recording" in seat.reason
            before = seat.panel.recorder.episode.frames
        seat.wait(0.5).press("rearm", 0.1).wait(0.5, LEFT).wait(0.5)
        with room_for(200_000):
            seat.press("success").panel.recorder._wait()
        assert "cannot save" in seat.loop.notice and not Dataset(tmp_path).episodes
        seat.press("success")
    steps = np.diff(ticks_shown(tmp_path))
    assert 2 <= before < 10 and steps.tolist() == [10] * (before - 1)


def test_frames_that_wait_for_the_disk_are_bounded(table, tmp_path, monkeypatch):
    monkeypatch.setattr("vla.data.recording._BACKLOG_BYTES", 0)
    monkeypatch.setattr("vla.data.recording.EpisodeRecorder._store", lambda _: None)  # as if it hung
    with recording(table, tmp_path, camera=ClockCamera) as seat:
        assert "too slow" in seat.press("record").wait(1, LEFT).reason
    assert Dataset(tmp_path).frames == 2


@pytest.mark.parametrize("pause", ["hold", "stop", "away", "silence"])
def test_a_pause_ends_the_attempt(table, tmp_path, pause):
    with recording(table, tmp_path, camera=ClockCamera) as seat:
        seat.press("record").press("hold").wait(0.5, LEFT)
        seat.wait(1.2, None) if pause == "silence" else seat.press(pause, 0.5)
        frames = seat.panel.recorder.episode.frames
        assert seat.press("rearm", 0.1).wait(0.5, LEFT).panel.recorder.state == "ended"
    assert np.diff(ticks_shown(tmp_path)).tolist() == [10] * (frames - 1) and frames >= 4


def test_while_the_policy_waits_for_help_the_frames_go_on_and_no_new_scene_comes(table, tmp_path):
    with recording(table, tmp_path, camera=ClockCamera) as seat:
        seat.panel.new_scene = lambda: pytest.fail("the table was laid out anew")
        seat.press("record").press("hand_over", 0.3).loop.switch(Event.ASK, "I am stuck")
        assert "jump" in seat.wait(1).press("new_scene").loop.notice and seat.control == "waiting"
        seat.wait(0.5, LEFT).press("success")
    assert set(np.diff(ticks_shown(tmp_path))) == {10}
    assert columns(tmp_path)["intervention"].ravel().tolist() == [False] * 14 + [True] * 4


def test_an_edit_is_for_the_episode_that_was_in_view(table, tmp_path):
    with recording(table, tmp_path) as seat:
        for _ in range(3):
            attempt(seat, "success")
        library = seat.panel.recorder.library
        first, second, third = (episode.key for episode in library.listing().episodes)
        played = [library.picture(1, second, frame) for frame in (0, 1)]
        assert played[0] != played[1] and library.picture(1, second, 0) == played[0]
        library.remove(1, second)
        with pytest.raises(InputError, match="the list has changed"):
            library.remove(1, second)
        attempt(seat, "keep")
        assert library.restore() == 1 and seat.panel.recorder.writer.episodes == 4
        assert [episode.key for episode in library.listing().episodes][:3] == [first, second, third]


def test_a_long_attempt_is_recorded_and_saved_whole_in_little_memory(table, tmp_path, monkeypatch):
    rig, arrow = panda().with_cameras(lambda _: {"width": 320, "height": 240}), []
    read = pa.ipc.read_record_batch
    monkeypatch.setattr(
        pa.ipc, "read_record_batch", lambda *a: arrow.append(pa.total_allocated_bytes()) or read(*a)
    )
    with recording(table, tmp_path, rig, ClockCamera) as seat:
        tracemalloc.start()
        seat.press("record")
        for way in (1, -1) * 10:
            seat.wait(1, way * LEFT / 4)
        seat.wait(0.01).press("success").panel.recorder._wait()
        peak = tracemalloc.get_traced_memory()[1] + max(arrow) - arrow[0]
        tracemalloc.stop()
    assert peak < 40e6 and Dataset(tmp_path).episodes[0].path.stat().st_size > 90e6
    assert np.diff(ticks_shown(tmp_path)).tolist() == [10] * 199
    assert columns(tmp_path)["frame_index"].ravel().tolist() == list(range(200))


def test_in_real_time_the_control_thread_neither_reads_nor_writes_and_frames_stay_in_step(
    table, tmp_path, monkeypatch
):
    writers, write = set(), EpisodeBuffer._write
    monkeypatch.setattr(
        EpisodeBuffer, "_write", lambda *a: writers.add(threading.current_thread().name) or write(*a)
    )
    with recording(table, tmp_path, camera=ClockCamera) as seat:
        camera = seat.loop.cameras["front"]
        camera.delay = 0.05
        with in_real_time(seat) as episode:
            until(lambda: episode.frames >= 10)
    assert camera.readers and writers and "control" not in camera.readers | writers
    seconds = columns(tmp_path)["seconds"][:, 0]
    assert np.ptp(ticks_shown(tmp_path) - 100 * seconds) < 5 and np.median(np.diff(seconds)) < 0.11


def test_cameras_that_are_too_slow_to_record_stop_the_arm(table, tmp_path):
    with recording(table, tmp_path, camera=ClockCamera) as seat:
        seat.loop.cameras["front"].delay = 2.0
        with in_real_time(seat):
            assert "10 times a second" in until(lambda: seat.table.arm.stopped).detail


def test_a_scripted_operator_demonstrates_helps_and_resumes(tmp_path):
    options = "teleop", "--seed", TUNING_SEEDS, "--workers", 1
    assert vla_json(*options, "--scripted", 1, "--record", tmp_path)["successes"] == 1
    again = vla_json(*options, "--scripted", 2, "--record", tmp_path)
    assert [row["seed"] for row in again["results"]] == [TUNING_SEEDS + 1] and again["operator_share"] == 1
    assert len(Dataset(tmp_path).episodes) == 2 and not columns(tmp_path, 1)["intervention"].any()
    for other, option in ((["--suite", "clutter"], "suite"), (["--bundle", SAMPLES / "v1/bundle"], "bundle")):
        mixed = vla(*options, "--scripted", 3, "--record", tmp_path, *other)
        assert mixed.returncode == 2 and f"another --{option}" in mixed.stderr
    helped = vla_json(
        *options, "--seed", TUNING_SEEDS + 1, "--scripted", 1, "--bundle", SAMPLES / "v1/bundle"
    )
    assert helped["helped"] == helped["successes"] == 1


def test_a_version_1_recording_still_opens():
    source = Source(Dataset(SAMPLES / "v1/recording"), Hints())
    motion = source.motion(source.dataset.episodes[0])
    assert source.robot == "panda" and source.views["front"].camera.calibrated
    assert motion.success and motion.action.shape[1] == 8 and motion.taught.tolist() == [0] * 3 + [1] * 3


def test_a_recording_loads_with_lerobot(table, tmp_path):
    if not os.environ.get("LEROBOT_PYTHON"):
        pytest.skip("needs LeRobot in an environment of its own: make test-lerobot")
    tasks = ["put the red block in the blue bowl", "räum den Würfel weg, 7"]
    for task in tasks:
        with recording(table, tmp_path) as seat:
            seat.panel.instruct(seat, task)
            seat.press("record").press("hand_over", 0.2).wait(0.35, LEFT).press("success")
    script = f"""import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
data = LeRobotDataset("local/x", root=sys.argv[1], video_backend="pyav")
pixels = lambda image: (255 * image).round().byte().permute(1, 2, 0).tolist()
row = lambda f: [f["task"], bool(f["intervention"]), f["action"].tolist(), pixels(f["{FRONT}"])]
print(json.dumps([row(frame) for frame in data]))
"""
    command = [os.environ["LEROBOT_PYTHON"], "-c", script, tmp_path]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    texts, takeovers, actions, pictures = zip(*json.loads(printed.splitlines()[-1]), strict=True)
    dataset = Dataset(tmp_path)
    assert texts == (tasks[0],) * 5 + (tasks[1],) * 5 and takeovers == (False, False, True, True, True) * 2
    assert np.array(actions[5:]) == pytest.approx(columns(tmp_path, 1)["action"])
    assert np.array_equal(
        pictures, [image for entry in dataset.episodes for image in dataset.images(entry, FRONT)]
    )
