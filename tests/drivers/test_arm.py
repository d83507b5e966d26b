import re

import numpy as np
import pytest

from tests.support import ROOT, joints_for, panda
from vla_drivers.arm import GatedArm
from vla_drivers.dry_run import DryRunRobot
from vla_safety.errors import InputError
from vla_safety.types import Command


def wait(bench, seconds):
    bench.world.sleep_until(bench.world.now() + seconds)
    return bench.robot.read().joints


def test_hold_keeps_the_pose_under_power_and_latches_nothing(table):
    bench = table()
    bench.drive(joints_for(0.4, 0.2, 0.5), 20)
    bench.arm.hold()
    assert wait(bench, 2) == pytest.approx(bench.goals[-1], abs=1e-3)
    assert bench.arm.stopped is None


def test_park_moves_to_the_park_pose_and_only_then_may_the_arm_be_released(table):
    bench = table(panda())
    with pytest.raises(InputError, match="park it first"):
        bench.arm.release()
    assert bench.arm.park()
    assert wait(bench, 1) == pytest.approx(bench.rig.robot.park, abs=1e-3)
    bench.arm.release()
    assert np.abs(wait(bench, 1) - bench.rig.robot.park).max() > 0.1  # it has no brakes
    with pytest.raises(InputError, match="no power"):
        bench.drive(bench.rig.home, 1)


def test_a_stopped_or_blocked_arm_does_not_arrive(table):
    bench = table()
    assert not bench.arm.move_to(joints_for(0.5, 0, -0.1))
    bench.arm.stop("the button")
    before = bench.goals[-1]
    assert not bench.arm.park() and (bench.goals[-1] == before).all()


def test_leaving_the_context_by_an_exception_brakes_and_holds(table):
    bench = table()
    with pytest.raises(KeyError), bench.arm:
        bench.drive(joints_for(0.4, 0.2, 0.5), 20)
        raise KeyError
    assert "KeyError" in bench.arm.stopped.detail and bench.audit.violations() == {}
    assert bench.speeds[-1] < 0.05 and wait(bench, 1) == pytest.approx(bench.goals[-1], abs=1e-3)


def test_a_dry_run_decides_everything_and_writes_nothing(table):
    bench, target = table(), joints_for(0.4, 0.1, 0.5)
    with GatedArm(DryRunRobot(bench.robot), bench.world, bench.rig) as arm:
        for _ in range(100):
            decision = arm.tick(Command(target, 0.0))
        arm.release(anywhere=True)
    assert (decision.command.joints == target).all() and bench.robot.wire == []
    assert wait(bench, 0.5) == pytest.approx(bench.rig.home, abs=1e-3)


def test_only_the_gated_arm_writes_to_a_robot():
    sources = [path for folder in ("vla", "sim", "drivers") for path in (ROOT / folder).rglob("*.py")]
    writers = {
        path.relative_to(ROOT).as_posix()
        for path in sources
        if re.search(r"robot\.write\b", path.read_text())
    }
    assert writers == {"drivers/vla_drivers/arm.py"}
