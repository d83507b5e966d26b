import base64
import json
import os
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

from tests.support import SAMPLES, panda, steps_chunk, turning, with_limits
from vla.runtime.log import RunLog, new_log_file
from vla.runtime.replay import read_messages, replay
from vla.runtime.result import Outcome
from vla_safety.errors import InputError
from vla_safety.types import Command

SAMPLE = SAMPLES / "v1/run.mcap"


@contextmanager
def logged(bench, file, decide, **options):
    with closing(RunLog(file, bench.arm, "press down", **options)) as log:
        loop = bench.loop(decide)
        bench.arm.listeners.append(log.tick)
        loop.listeners.append(log.answer)
        yield loop, log


def press_down(seen):
    return steps_chunk(seen, [0, 0, -0.04])


def test_a_log_holds_what_was_seen_proposed_and_sent_and_why(tmp_path, table):
    bench, path = table(panda()), tmp_path / "run.mcap"
    with logged(bench, path.open("wb"), press_down) as (loop, log):
        log.result(loop.run("press down", 2))
    topics = {}
    with path.open("rb") as file:
        for _, channel, message in make_reader(file, validate_crcs=True).iter_messages():
            topics.setdefault(channel.topic, []).append(json.loads(message.data))
    jpeg = np.frombuffer(base64.b64decode(topics["/camera/front"][0]["data"]), np.uint8)
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR).shape == (16, 16, 3)
    assert len(topics["/chunk"]) == 20 and topics["/chunk"][0]["actions"][0][2] == -0.04
    assert [tick["sent"]["joints"] for tick in topics["/tick"]] == bench.goals.tolist()
    assert "table" in topics["/tick"][190]["reasons"] and topics["/result"][0]["outcome"] == "failed"

    found = replay(path)
    assert (found.ticks, found.differences, found.outcome) == (len(bench.goals), 0, "failed")
    assert replay(path, with_limits(panda(), table_clearance=0.1)).first_difference > 0.5


@pytest.mark.parametrize(
    "bad", [np.full(7, np.nan), np.full(7, -np.inf), np.zeros(3), np.zeros(7, complex), "home"]
)
def test_stops_and_rearming_replay_exactly(tmp_path, table, bad):
    bench, path = table(), tmp_path / "run.mcap"
    with logged(bench, path.open("wb"), turning) as (loop, _):
        bench.at(0.3, lambda: bench.arm.stop("the button"))
        loop.run("", 1)
        bench.arm.arm()
        bench.drive(bench.rig.home + 0.1, 9)
        bench.arm.tick(Command(bad, 1.0))
        bench.arm.hold()
    found = replay(path)
    assert found.differences == 0 and {"stop_requested", "invalid_command"} <= found.reasons.keys()
    assert b"NaN" not in path.read_bytes() and b"Infinity" not in path.read_bytes()


def test_a_log_and_its_folder_are_bounded(tmp_path, table):
    bench, path = table(), new_log_file(tmp_path)
    with logged(bench, path.open("wb"), press_down, max_bytes=200_000) as (loop, log):
        log.result(loop.run("", 5))
    assert 150_000 < path.stat().st_size <= 200_000 and replay(path).outcome == "failed"

    old = [tmp_path / f"run-2020010{day}T000000.000000Z.mcap" for day in (1, 2)]
    for each in (*old, tmp_path / "mine.mcap"):
        each.write_bytes(bytes(50_000))
    new_log_file(tmp_path, keep_bytes=260_000)
    assert set(tmp_path.iterdir()) == {path, old[1], tmp_path / "mine.mcap"}


def test_fault_11_a_stuck_disk_never_blocks_the_loop_and_stops_the_arm(table):
    bench, (reading, writing) = table(), os.pipe()

    class Stuck:
        """A pipe that nobody reads: writes block for real once it is full."""

        file = os.fdopen(writing, "wb", buffering=0)
        write, flush, tell = file.write, file.flush, lambda _: 0
        __enter__, __exit__ = lambda self: self, lambda self, *_: self.file.close()

    with logged(bench, Stuck(), lambda seen: turning(seen, 0.01)) as (loop, _):
        result = loop.run("", 60)
        os.close(reading)
    assert result.outcome is Outcome.STOPPED and "too slow" in result.reason
    assert bench.audit.violations() == {}


def test_a_version_1_log_still_replays():
    found = replay(SAMPLE)
    assert found.ticks > 30 and found.differences == 0 and found.outcome == "stopped"


def test_a_log_that_a_kill_cut_short_replays_as_far_as_it_goes(tmp_path):
    (tmp_path / "cut.mcap").write_bytes(SAMPLE.read_bytes()[:-9000])
    found = replay(tmp_path / "cut.mcap")
    assert 10 < found.ticks < replay(SAMPLE).ticks and (found.differences, found.outcome) == (0, None)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1), st.binary(min_size=1, max_size=8))
def test_a_damaged_log_is_replayed_or_refused(tmp_path, share, junk):
    data = bytearray(SAMPLE.read_bytes())
    start = int(share * (len(data) - 8))
    data[start : start + len(junk)] = junk
    (tmp_path / "bad.mcap").write_bytes(data)
    try:
        assert replay(tmp_path / "bad.mcap").ticks <= sum(
            topic == "/tick" for topic, _ in read_messages(SAMPLE)
        )
    except InputError as error:
        assert "\n" not in str(error)


def test_other_files_are_refused():
    with pytest.raises(InputError, match="no run log"):
        replay(Path(__file__))


def test_fault_11_a_failed_write_brakes_within_two_ticks(table):
    bench = table()
    loop = bench.loop(lambda seen: turning(seen, 0.2))
    # Closing waits for the writer's thread, which finds the device full at that simulated instant.
    with Path("/dev/full").open("wb", buffering=0) as full:
        bench.at(1.5, lambda: RunLog(full, bench.arm, "").close())
        assert "No space left on device" in loop.run("", 5).reason
    assert bench.braking_from(1.5) <= 1.52 and bench.audit.violations() == {}


def test_a_log_that_failed_before_arming_still_stops_the_arm(table):
    bench = table()
    with Path("/dev/full").open("wb", buffering=0) as full, logged(bench, full, turning) as (loop, log):
        log.close()
        bench.arm.arm()
        assert loop.run("", 1).outcome is Outcome.STOPPED
    assert bench.speeds.max() == 0
