"""What a loop leaves on disk."""

import json
import os
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from tests.console.support import DOWN, LEFT, Seat
from tests.support import SAMPLES, contents, panda, turning, vla_json
from vla.console._recorder import Recorder
from vla.data import recording as take
from vla.data.reader import Dataset
from vla.data.source import Hints, Source
from vla.data.writer import DatasetWriter
from vla_safety.errors import InputError
from vla_sim.camera import SimCamera
from vla_sim.suites import TUNING_SEEDS

FRONT = "observation.images.front"


@contextmanager
def recording(table, root):
    made = table(rig := panda())
    seat = Seat(made, turning, {name: SimCamera(made.world, c) for name, c in rig.config.cameras.items()})
    with DatasetWriter(root, take.FPS, take.features(rig), take.provenance(rig)) as writer:
        seat.panel.recorder = Recorder(seat.loop, writer)
        yield seat
        seat.panel.recorder.close()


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
    assert rows["control"].ravel().tolist() == [0] * 3 + [1] * 5 + [0] * 20
    assert rows["intervention"].ravel().tolist() == [False] * 8 + [True] * 20 and rows["labels.success"].all()
    assert rows["seconds"][:, 0] == pytest.approx(0.5 + np.arange(28) / 10, abs=0.011)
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


@pytest.mark.parametrize("file", ["data/chunk-000/file-001.parquet", "meta/tasks.parquet", "meta/info.json"])
def test_on_a_full_disk_the_attempt_waits_in_memory_until_there_is_room(table, tmp_path, file):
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


def test_an_attempt_stops_growing_at_its_limit(table, tmp_path, monkeypatch):
    monkeypatch.setattr(take, "MOST_BYTES", 200_000)
    with recording(table, tmp_path) as seat:
        assert seat.press("record").wait(1, LEFT).panel.recorder.take.full
    assert Dataset(tmp_path).frames == 3


def test_a_scripted_operator_demonstrates_helps_and_resumes(tmp_path):
    options = "teleop", "--seed", TUNING_SEEDS, "--workers", 1
    assert vla_json(*options, "--scripted", 1, "--record", tmp_path)["successes"] == 1
    again = vla_json(*options, "--scripted", 2, "--record", tmp_path)
    assert [row["seed"] for row in again["results"]] == [TUNING_SEEDS + 1] and again["operator_share"] == 1
    assert len(Dataset(tmp_path).episodes) == 2 and not columns(tmp_path, 1)["intervention"].any()
    helped = vla_json(*options, "--scripted", 1, "--bundle", SAMPLES / "v1/bundle")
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
