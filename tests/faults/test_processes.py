"""Signals, a full disk and dead cameras, with real processes on the real clock.

Bounds are counted in ticks, so that a busy machine cannot fail these tests.
"""

import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import ROOT, VLA, panda, turning, with_limits
from vla.runtime.inference import ThreadedInference
from vla.runtime.loop import ControlLoop
from vla.runtime.replay import read_messages, replay
from vla.runtime.result import Outcome
from vla_drivers.arm import GatedArm
from vla_drivers.clock import RealClock
from vla_safety.types import Reason
from vla_sim._live import Mirror, PacedClock

# Signals itself in mid-move, then prints the motors' speeds from that tick on and how far it sags.
MOVER = """
import json, os, signal, sys, numpy as np
from tests.support import *
number = int(sys.argv[1])
bench = Table(wide_panda())
def report(*_):
    bench.world.sleep_until(bench.world.now() + 1)
    sag = np.abs(bench.robot.read().joints - bench.goals[-1]).max()
    print(json.dumps([bench.speeds[40:].tolist(), sag, bench.audit.violations()]), flush=True)
    sys.exit(3)
signal.signal(number, report)
with bench.arm as arm:
    for tick in range(90):
        arm.tick(Command(bench.rig.home + np.eye(7)[6] * 2, 1.0))
        if tick == 40:
            os.kill(os.getpid(), number)
            os.kill(os.getpid(), number)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_fault_11_a_signal_brakes_at_the_next_tick_and_takes_effect_at_rest(number):
    done = subprocess.run([sys.executable, "-c", MOVER, str(number.value)], cwd=ROOT, capture_output=True)
    speeds, sag, violations = json.loads(done.stdout)
    assert speeds[0] == pytest.approx(2.61) and speeds[1] < speeds[0] and speeds[-1] == 0
    assert sag < 1e-3 and violations == {} and done.returncode == 3


@pytest.fixture
def live_run(tmp_path):
    command = [*VLA, "run", "put the red block in the blue bowl", "--real-time", "--json"]
    command += ["--log-dir", tmp_path / "logs"]
    return lambda **options: subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def ticks_in(folder):
    with suppress(StopIteration, ValueError):
        return [message for topic, message in read_messages(next(folder.glob("*.mcap"))) if topic == "/tick"]
    return []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_fault_11_vla_run_stops_cleanly_on_a_signal_to_its_group(tmp_path, live_run, number):
    process = live_run(start_new_session=True)
    while len(ticks_in(tmp_path / "logs")) < 40:
        assert process.poll() is None
        time.sleep(0.05)
    os.killpg(process.pid, number)
    out, errors = process.communicate(timeout=60)
    result = json.loads(out)
    assert (process.returncode, result["outcome"]) == (1, "stopped") and "Traceback" not in errors
    assert number.name in result["reason"]
    ticks = ticks_in(tmp_path / "logs")
    assert "stop_requested" in ticks[-1]["reasons"]
    assert np.abs(np.subtract(ticks[-1]["sent"]["joints"], ticks[-2]["sent"]["joints"])).max() < 1e-3
    assert replay(next((tmp_path / "logs").iterdir())).differences == 0


def test_fault_11_a_full_disk_stops_the_run(live_run):
    """The kernel refuses the log's writes past 450 kB, as a full disk would."""
    process = live_run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (450_000, 450_000)))
    out, errors = process.communicate(timeout=120)
    assert process.returncode == 1 and "Traceback" not in errors
    assert "cannot write the run log: File too large" in json.loads(out)["reason"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_fault_10_a_camera_process_that_dies_or_freezes_stops_the_arm(table, number):
    bench = table(panda())
    policy = SimpleNamespace(decide=lambda seen: turning(seen, 0.05))
    with closing(Mirror(bench.world)) as mirror, closing(ThreadedInference(policy, bench.rig)) as inference:
        arm = GatedArm(bench.robot, PacedClock(bench.world, RealClock(), mirror), bench.rig)
        arm.listeners += [
            mirror.update,
            lambda _: len(bench.goals) == 150 and os.kill(mirror.process.pid, number),
        ]
        with arm:
            ControlLoop(arm, mirror.cameras, inference).run("", 20)
    assert arm.stopped.reason is Reason.CAMERA_TIMEOUT and len(bench.goals) > 150


def test_fault_7_a_thread_that_hangs_does_not_hold_up_the_ticks(table):
    bench, wake = table(with_limits(panda(), policy_timeout=1.0)), threading.Event()
    calls = itertools.count()
    policy = SimpleNamespace(decide=lambda seen: wake.wait() if next(calls) else turning(seen, 0.1))
    with closing(ThreadedInference(policy, bench.rig)) as inference:
        with GatedArm(bench.robot, PacedClock(bench.world, RealClock()), bench.rig) as arm:
            result = ControlLoop(arm, {}, inference).run("", 20)
        wake.set()
    assert result.outcome is Outcome.STOPPED and arm.stopped.reason is Reason.POLICY_TIMEOUT
    assert bench.goals[-1][0] > 0.03 and bench.speeds[-1] == 0
