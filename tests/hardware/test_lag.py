"""The controller on an SO-101 that lags and sags, behind a slow adapter."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from tests.hardware.support import wide
from tests.support import panda, steps_chunk, turning
from vla.runtime.follower import JointPlan
from vla.runtime.types import Observation
from vla_drivers.arm import GatedArm
from vla_drivers.dry_run import DryRunRobot
from vla_drivers.so101 import protocol as sts
from vla_safety.types import Command, JointState, Reason


def heading_for(rig, place):
    def decide(seen):
        step = (place - rig.chain.tool_pose(seen.commanded.joints)[:3, 3]).clip(-0.02, 0.02)
        return steps_chunk(seen, 0.7 * step, length=2)

    return decide


def test_the_measured_tool_reaches_where_a_policy_sends_it(table):
    bench = table(wide("so101"))
    for place in ([0.28, 0.05, 0.02], [0.19, -0.05, 0.07], [0.2, -0.05, 0.02]):
        bench.loop(heading_for(bench.rig, np.array(place))).run("", 3)
        assert np.linalg.norm(bench.tool - place) < 0.003
    assert bench.arm.stopped is None and bench.audit.violations() == {}


def test_the_joints_keep_up_with_the_plan(table):
    bench, behind = table(wide("so101")), []

    def decide(seen):
        behind.append(seen.commanded.joints[0] - seen.state.joints[0])
        return turning(seen, 0.4)

    bench.loop(decide).run("", 1.5)
    assert abs(behind[-1]) < 0.03  # of 0.07 with no lead


def test_handing_over_again_moves_nothing(table):
    bench = table(wide("so101"))
    for _ in range(3):
        bench.loop(lambda seen: turning(seen, 0.0)).run("", 0.5)
    assert np.ptp(bench.audit.joints, axis=0).max() < 0.002


@pytest.mark.parametrize("joint", ["shoulder_pan", "shoulder_lift", "elbow_flex"])
def test_a_blocked_joint_is_still_caught_under_a_policy(wired, joint):
    bench = wired("so101", f"blocked={joint}")
    bench.loop(heading_for(bench.rig, np.array([0.2, 0.06, 0.03]))).run("", 4)  # with two flinches
    assert bench.arm.stopped.reason in (Reason.TRACKING_ERROR, Reason.OVERLOAD)
    assert joint in bench.arm.stopped.detail


@pytest.mark.parametrize(("speed", "period"), [(0.3, 0.1), (1.2, 0.2), (100, 0.4)])
def test_a_chunk_is_slowed_to_what_lagging_joints_can_follow_but_only_so_far(speed, period):
    for rig, expected in ((wide("so101"), period), (panda(), 0.1)):
        seen = Observation(0.0, "", {}, JointState(0.0, rig.home, 1.0, 0 * rig.home), Command(rig.home, 1.0))
        assert JointPlan.of(turning(seen, speed), rig).chunk.period == pytest.approx(expected)


def test_a_dry_run_lags_as_the_arm_would(table):
    bench = table(wide("so101"))
    with GatedArm(DryRunRobot(bench.robot, bench.rig.limits), bench.world, bench.rig) as arm:
        for _ in range(60):
            arm.tick(Command(bench.rig.home + np.eye(5)[4], 1.0))
        assert np.abs(arm.sag).max() < 0.002 and not bench.robot.wire


def test_the_emulators_adapter_is_slow_and_its_replies_come_a_call_later(wired):
    bench = wired("so101", connect=False)
    bench.turn("fast-adapter", False)
    bus, pan = bench.bus(), bench.device.servos[0]
    assert bus.get(1, sts.MODEL) == sts.MODEL_NUMBER
    for _ in range(10):
        bus.get(1, sts.MODEL)
    assert 0.008 <= bus.latency < 0.02

    def stream():
        replies = bus.stream([1, 2], sts.POSITION, sts.POSITION)
        return sts.POSITION.decode(replies[1].data, sts.POSITION.address) if replies else None

    heard = []
    for position in range(1000, 1040):
        pan[sts.POSITION] = position
        heard.append((position, stream()))
        time.sleep(0.008)
    ages = [position - value for position, value in heard if value]
    assert len(ages) > 20 and np.median(ages) in (1, 2)
    stream()
    assert bus.get(1, sts.MODEL) == sts.MODEL_NUMBER  # and not the position that was still on its way
    stream()
    time.sleep(0.1)
    pan[sts.POSITION] = 2000
    assert stream() in (2000, None)  # never what it heard before the pause


def test_a_call_that_the_computer_holds_up_gives_no_old_reply(wired, monkeypatch):
    bench = wired("so101", connect=False)
    bench.turn("fast-adapter", False)
    bus, pan = bench.bus(), bench.device.servos[0]

    def held_up(_):
        monkeypatch.undo()
        time.sleep(0.1)
        pan[sts.POSITION] = 2000

    pan[sts.POSITION] = 1000
    bus.get(1, sts.MODEL)
    bus.stream([1], sts.POSITION, sts.POSITION)
    monkeypatch.setattr(
        "vla_drivers.so101.bus.time", SimpleNamespace(perf_counter=time.perf_counter, sleep=held_up)
    )
    (reply,) = bus.stream([1], sts.POSITION, sts.POSITION).values()
    assert sts.POSITION.decode(reply.data, sts.POSITION.address) == 2000
