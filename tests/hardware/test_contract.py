"""What every `Robot` must do."""

import numpy as np
import pytest

from vla_drivers.rig import load_rig
from vla_safety.types import Command


@pytest.fixture(params=["sim-panda", "sim-so101", "sim-ur5e", "so101", "ur5e"])
def bench(request, table, wired):
    rig = load_rig(request.param)
    return table(rig) if rig.config.driver == "sim" else wired(request.param, rig=rig)


def test_it_reports_its_pose_in_radians_with_a_fresh_time(bench):
    bench.drive(bench.rig.home, 3)
    state = bench.robot.read()
    assert state.joints == pytest.approx(bench.rig.home, abs=0.003) and state.gripper == pytest.approx(
        1, abs=0.01
    )
    assert (
        state.time == bench.world.now()
        and state.load.shape == state.joints.shape
        and (abs(state.load) < 0.9).all()
    )


def test_each_joint_goes_where_it_is_sent_and_stays(bench):
    target = bench.rig.home - np.linspace(0.05, 0.15, len(bench.rig.home))
    assert bench.arm.move_to(target)
    bench.drive(target, 30)
    reached = bench.world.measure()[0]
    assert bench.arm.state.joints == pytest.approx(reached, abs=0.003) and bench.rests_at(target, 0.003)
    bench.world.sleep_until(bench.world.now() + 1)
    assert bench.world.measure()[0] == pytest.approx(reached, abs=0.003)


def test_the_gripper_closes_and_opens(bench):
    bench.drive(bench.rig.home, 1)
    for wanted in (0.0, 1.0):
        bench.drive(bench.rig.home, 50, gripper=wanted)
        assert [bench.arm.state.gripper, bench.world.measure()[1]] == pytest.approx([wanted] * 2, abs=0.02)


def test_arming_again_moves_nothing_and_keeps_the_grip(bench):
    bench.drive(bench.rig.home, 1)
    bench.drive(bench.rig.home, 50, gripper=0.0)
    before = bench.world.snapshot()
    bench.arm.arm()
    for _ in range(10):
        bench.arm.tick(None)
    assert bench.world.snapshot() == pytest.approx(before, abs=0.005)


def test_it_parks_and_once_released_takes_no_goal(bench):
    assert bench.arm.park()
    bench.drive(np.array(bench.rig.robot.park), 20)
    bench.arm.release()
    if bench.rig.config.driver != "sim":
        bench.wait(0.02)
        sent = len(bench.goals)
        bench.robot.write(Command(bench.rig.home, 1.0))
        fell = np.abs(bench.wait(0.5) - bench.rig.robot.park).max() > 0.05
        assert len(bench.goals) == sent and fell == (bench.rig.config.driver == "so101")
    assert bench.arm.stopped.detail == "the arm was released"
