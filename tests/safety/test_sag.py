"""The gate alone, with an arm that lags and sags."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.safety.test_gate import Ideal
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.gate import Gate
from vla_safety.limits import Box, Held
from vla_safety.poses import pose
from vla_safety.trail import Trail
from vla_safety.types import JointState, Reason
from vla_sim.world import POINTING_DOWN

SAG = np.array([0.0, 0.08, 0.06, 0.0, 0.0])


@cache
def so101():
    return load_rig("so101")


class Lagging(Ideal):
    """Its joints are where its commands of `ticks` ago, and its sag, put them."""

    def __init__(self, gate, ticks=11, sag=SAG):
        self._ticks, self._sag = ticks, sag
        super().__init__(gate, so101().home)

    def state(self, **changes):
        joints = self.sent[max(len(self.sent) - self._ticks, 0)] + self._sag
        return replace(JointState(self.now, joints, 1.0, 0 * joints, goal=self.sent[-1]), **changes)


def height(joints):
    return so101().chain.tool_pose(joints)[2, 3]


@pytest.mark.parametrize(("lag", "stops"), [(0.11, False), (0.0, True)])
def test_only_a_declared_lag_is_no_tracking_error(lag, stops):
    gate = replace(so101(), robot=so101().robot.model_copy(update={"lag": lag})).gate()
    arm = Lagging(gate, ticks=15)
    arm.drive(so101().home + np.eye(5)[4], 100)
    assert (gate.stopped is not None) == stops


def test_a_blocked_joint_is_caught_and_only_it_is_relieved():
    arm = Lagging(so101().gate())
    stuck = arm.state().joints
    for _ in range(150):
        arm.step(so101().home + np.eye(5)[4], joints=stuck)
    assert arm.gate.stopped.reason is Reason.TRACKING_ERROR and "wrist_roll" in arm.gate.stopped.detail
    assert np.max(arm.sent, axis=0)[4] < 0.25 and arm.sent[-1] == pytest.approx(so101().home)


def test_an_arm_that_presses_down_is_relieved_upward_to_where_it_would_hang():
    arm, lift = Lagging(so101().gate()), np.eye(5)[1]
    stuck = arm.state().joints
    for _ in range(150):
        arm.step(so101().home + 0.05 * lift, joints=stuck, load=lift)
    assert arm.gate.stopped.reason is Reason.OVERLOAD and arm.gate.sag == pytest.approx(SAG)
    assert arm.sent[-1] == pytest.approx(so101().home, abs=1e-3)


@pytest.mark.parametrize(("share", "stops"), [(0.98, False), (1.02, True)])
def test_a_joint_may_be_off_by_its_sag_and_no_more(share, stops):
    arm, off = Lagging(so101().gate()), share * so101().limits.sag * np.eye(5)[1]
    arm.step(None, joints=so101().home + off)
    assert (arm.gate.stopped is not None) == stops


def test_it_is_the_sagging_arm_that_stops_short_of_the_table():
    rig, arm = so101(), Lagging(so101().gate())
    below = rig.joints_for(pose((0.23, 0, -0.03), POINTING_DOWN)[None], rig.home, rounds=40)[0]
    assert {Reason.TABLE, Reason.WORKSPACE} & arm.drive(below, 250) and arm.gate.sag == pytest.approx(
        SAG, abs=1e-9
    )
    assert 0 < height(arm.sent[-1] + SAG) < 0.015


def test_a_sag_that_would_reach_the_table_blocks_a_command_that_would_not():
    rig, arm = so101(), Lagging(so101().gate())
    low = rig.joints_for(pose((0.23, 0, 0.02), POINTING_DOWN)[None], rig.home, rounds=40)[0]
    assert not rig.gate().obstacles(low[None]) and Reason.TABLE in arm.drive(low, 200)


@pytest.mark.parametrize(("off", "kept"), [(SAG, True), (0.3, False), (np.nan, False)])
def test_arming_keeps_a_goal_only_if_the_arm_may_hang_from_it(off, kept):
    gate, home = so101().gate(), so101().home
    state = JointState(0.0, home, 1.0, 0 * home, goal=home - off)
    assert gate.settling(0.0) == 0 and (gate.arm(state, 0.0).joints == (home - off if kept else home)).all()


def test_the_joints_settle_three_lags_after_the_last_change():
    arm = Lagging(so101().gate())
    arm.drive(so101().home + 0.5, 5)
    assert arm.gate.settling(arm.now) == pytest.approx(0.32) and arm.gate.settling(arm.now + 1) == 0


@pytest.mark.parametrize("value", [-0.1, np.nan, np.inf])
@pytest.mark.parametrize("name", ["lag", "sag"])
def test_lag_and_sag_are_finite_and_not_negative(name, value):
    with pytest.raises(InputError, match=name):
        replace(so101().limits, **{name: value})


def test_what_is_held_stays_higher_above_the_table_the_further_it_sticks_out():
    rig = so101()
    low = rig.joints_for(pose((0.22, 0, 0.022), POINTING_DOWN)[None], rig.home, 40)
    for length, blocks in ((0.02, ()), (0.3, ("the held object against the table",))):
        Lagging(gate := rig.gate(), sag=0 * SAG)
        gate.carry(Held.box(pose((0, 0, 0.011)), (0.02, length, 0.02)))  # 1 mm above the table, when low
        assert gate.blocks(low) == blocks


def test_full_speed_comes_only_in_a_burst():
    arm = Lagging(so101().gate())
    arm.drive(so101().home + np.array([0, 0, 0, 0, 2.0]), 150)
    speeds = np.diff(arm.sent, axis=0)[:, -1] / (so101().limits.velocity[-1] * so101().limits.tick)
    assert speeds[12:28] == pytest.approx(1) and speeds[60:] == pytest.approx(0.8)
    arm.check_motion()


def test_an_arm_that_sags_keeps_further_from_a_zone():
    rig = so101()

    def nearest_wall(limits):
        for y in np.arange(0.02, 0.2, 0.001):
            zones = (Box("wall", np.array([0.1, y, 0]), np.array([0.5, 0.5, 0.5])),)
            if not Gate(rig.chain, rig.body, limits, replace(rig.space, keep_out=zones)).blocks(
                rig.home[None]
            ):
                return y

    assert nearest_wall(rig.limits) - nearest_wall(replace(rig.limits, sag=0.0)) == pytest.approx(0.005)


@pytest.mark.parametrize(("backs_off", "sets"), [(0.0, 1), (0.03, 2)])
def test_a_joint_whose_commands_have_backed_off_may_stick_on_its_old_way(backs_off, sets):
    home, shoulder = so101().home, np.eye(5)[1]
    trail = Trail(home, JointState(0.0, home, 1.0, 0 * home), so101().limits)
    joints = home + 0.1 * shoulder
    for tick in range(200):
        command = joints - backs_off * shoulder * (tick >= 100)
        trail.send(command, tick / 100)
        trail.measure(JointState(tick / 100, trail.expected if tick < 100 else joints, 1.0, 0 * home))
    trail.send(command := command + 0.02 * shoulder, 2.0)
    trail.measure(JointState(2.0, joints, 1.0, 0 * home))
    followers, stays = trail.followers(command)
    assert len(followers) == sets and stays == pytest.approx(joints)


def test_a_joint_that_is_turned_back_sticks_as_far_on_as_it_had_been_sent():
    home, shoulder = so101().home, np.eye(5)[1]
    trail = Trail(home, JointState(0.0, home, 1.0, 0 * home), so101().limits)
    for tick in range(30):
        trail.send(sent := home + 0.005 * tick * shoulder, tick / 100)
        trail.measure(JointState(tick / 100, trail.expected, 1.0, 0 * home))
    (onward, _), (back, stays) = (trail.followers(sent + change * shoulder) for change in (0.01, -0.01))
    assert (len(onward), len(back)) == (1, 2)
    assert stays == pytest.approx(sent + trail.sag) and sent[1] - trail.stands[1] > 0.04


class Sticking(Lagging):
    """Its shoulder stands still while its command is within 0.05 to 0.15 rad above it."""

    def __init__(self, gate, start):
        self.went = [start + 0.05 * np.eye(5)[1]]
        self._ticks, self._sag = 11, np.zeros(5)
        Ideal.__init__(self, gate, start)

    def state(self, **changes):
        joints = super().state().joints.copy()
        joints[1] = np.clip(self.went[-1][1], joints[1] + 0.05, joints[1] + 0.15)
        self.went.append(joints)
        return super().state(joints=joints, **changes)


def test_the_other_joints_wait_for_a_shoulder_that_sticks_above_the_table():
    rig = so101()
    start, end = rig.joints_for(
        np.array([pose((x, 0, 0.022), POINTING_DOWN) for x in (0.28, 0.17)]), rig.home, 40
    )
    arm = Sticking(rig.gate(), start - 0.05 * np.eye(5)[1])
    target = end - 0.2 * np.eye(5)[1]
    assert Reason.PLAY in arm.drive(target, 500) and (arm.sent[-1] == target).all()
    assert min(map(height, arm.went)) > 0.008
    arm.check_motion()
