"""The camera driver on real MJPEG streams, and calibration against known values."""

import socket
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.camera_calibration import errors
from tests.support import panda
from vla.hardware import _camera_calibration
from vla.hardware._camera_calibration import _meanwhile
from vla_drivers import marker
from vla_drivers.clock import RealClock
from vla_drivers.opencv import OpenCvCamera, describe, is_stable
from vla_drivers.protocols import Frame
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_sim.emulator.emulator import switches_for
from vla_sim.emulator.streams import Streams

FRONT = panda().config.cameras["front"]


def until(condition):
    end = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


@pytest.fixture
def stream():
    """A 4:3 camera that shows `picture`, and our driver on its stream."""
    picture, switches = np.zeros((240, 320, 3), np.uint8), switches_for(load_rig("so101"))
    source = SimpleNamespace(newest_time=lambda: time.monotonic() // 0.03)
    source.read = lambda: Frame(source.newest_time(), picture)
    with ExitStack() as stack:
        url = stack.enter_context(closing(Streams({"front": source}, switches))).urls["front"]
        camera = stack.enter_context(closing(OpenCvCamera(url, FRONT, RealClock())))
        yield SimpleNamespace(picture=picture, switches=switches, camera=camera, url=url)


def test_frames_are_rgb_cut_to_the_rigs_shape_and_the_newest(stream):
    changed = time.monotonic()
    stream.picture[8:-8] = (200, 100, 20)  # the rows that are left out stay black
    until(lambda: stream.camera.read().image.mean() > 50)
    frame = stream.camera.read()
    assert frame.image.shape == (112, 160, 3) and np.abs(frame.image - np.array([200, 100, 20])).max() < 12
    assert changed <= frame.time <= time.monotonic()


@pytest.mark.parametrize("switch", ["camera-frozen", "camera-unplugged"])
def test_fault_10_a_repeated_or_missing_frame_is_not_new(stream, switch):
    first = stream.camera.newest_time()
    until(lambda: stream.camera.newest_time() > first)
    stream.switches.turn(switch)
    until(lambda: time.monotonic() - stream.camera.newest_time() > 1)
    last = stream.camera.newest_time()
    time.sleep(0.2)
    assert stream.camera.newest_time() == last


def test_a_source_that_is_no_camera_is_refused_without_its_password(stream, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    for source in (
        str(tmp_path),
        "file:///x.mp4",
        stream.url + "x",
        f"http://me:secret@127.0.0.1:{port}/?key=secret",
    ):
        with pytest.raises(InputError, match="camera") as error:
            OpenCvCamera(source, FRONT, RealClock())
        assert "secret" not in str(error.value)
    assert describe("rtsp://me:p@ss@cam/live?t=1") == "rtsp://cam/live"
    assert [is_stable(s) for s in ("0", "/dev/video2", "/dev/v4l/by-id/usb-cam", stream.url)] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(("name", "millimetres"), [("sim-so101", 2), ("sim-ur5e", 25)])
def test_calibration_finds_the_simulators_camera_and_table(name, millimetres):
    off = errors(name)
    assert (
        max(off["position_mm"], off["table_mm"]) < millimetres
        and max(off["aim_degrees"], off["fov_percent"]) < millimetres / 10
    )


def test_a_marker_printed_smaller_changes_nothing():
    off = errors("sim-so101", side=0.05 / 0.93)
    assert max(off["position_mm"], off["table_mm"]) < 2


@pytest.mark.parametrize(("room", "message"), [(0.005, "hardly moved"), (0.025, "marker's size open")])
def test_calibration_is_refused_when_the_arm_has_no_room_to_show_the_markers_size(monkeypatch, room, message):
    find, blur = marker.find, np.random.default_rng(0)

    def find_roughly(image):
        return None if (corners := find(image)) is None else corners + blur.normal(0, 1, (4, 2))

    monkeypatch.setattr(marker, "find", find_roughly)
    monkeypatch.setattr(_camera_calibration, "_SPREAD", np.full(3, room))
    monkeypatch.setattr(_camera_calibration, "_TILTS", np.full(3, 0.01))
    with pytest.raises(InputError, match=message):
        errors("sim-so101")


def test_the_arm_gets_commands_while_calibration_computes(table):
    bench = table()

    def slow():
        until(lambda: len(bench.goals) > 5)
        return "fitted"

    assert _meanwhile(bench.arm, slow) == "fitted"


@pytest.mark.parametrize(
    ("options", "message"), [({"side": 0.065}, "check --marker-size"), ({"lay_down": False}, "lay it")]
)
def test_a_wrong_marker_size_or_place_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        errors("sim-so101", **options)
