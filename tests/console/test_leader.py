"""An emulated leader arm, on a real pty, drives the simulated SO-101."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.console.support import Seat, until
from tests.hardware.support import OFFICIAL, Wired, needs_official
from vla.hardware.arm_calibration import calibrate_arm
from vla_drivers.hardware import open_leader
from vla_drivers.rig import load_rig
from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.calibration import calibration_path, read_calibration
from vla_drivers.so101.leader import Clutch
from vla_safety.errors import InputError

RIG = load_rig("sim-so101")
ELSEWHERE = RIG.home + np.array([0.5, -0.3, 0.2, -0.2, 1.0])


def led_by(hand, **changes):
    places = {f"leader_{key}": value for key, value in hand.device.connection.items()}
    return RIG.connected(RIG.config.connection.model_copy(update=places | changes))


@pytest.fixture
def pair(table):
    """The follower's seat, the leader's emulator, and a way to put the leader in a pose."""
    follower = table(RIG)
    with closing(Wired("so101", connect=False)) as hand, open_leader(led_by(hand), follower.world) as leader:

        def put(joints, trigger=1.0):
            hand.world.place_arm(joints, trigger)
            hand.device._sense()
            asked = len(hand.device.requests)
            until(lambda: len(hand.device.requests) > asked + 2)

        put(ELSEWHERE, 0.2)
        yield Seat(follower, leader=leader), hand, put


def test_a_pose_mismatch_causes_no_jump_and_the_follower_then_copies_the_motion(pair):
    seat, hand, put = pair
    assert seat.press("clutch", 0.05).control == "teleop"
    assert seat.table.speeds.max() < 1e-9 and seat.table.robot.wire[-1][1].gripper == pytest.approx(
        1, abs=0.01
    )
    for share in np.linspace(0, 1, 12):
        put(ELSEWHERE + share * 0.2 * np.eye(5)[0], 0.2)
        seat.wait(0.05)
    moved = seat.table.goals[-1] - seat.table.goals[0]
    assert 0.17 < moved[0] < 0.26 and np.abs(moved[1:]).max() < 0.003
    assert seat.press("clutch").loop.request is None
    assert not any(servo[sts.TORQUE_ON] for servo in hand.device.servos) and not hand.device.goals


@pytest.mark.parametrize("fault", ["unplugged", "wrap=wrist_roll"])
def test_a_faulty_leader_opens_the_clutch_and_is_not_followed(pair, fault):
    seat, hand, put = pair
    seat.press("clutch", 0.03)
    hand.turn(fault) if fault == "unplugged" else (hand.turn(fault), put(ELSEWHERE, 0.2))
    assert not seat.wait(0.3).panel.leader.engaged and "check its cable" in seat.panel.leader.problem
    assert seat.table.speeds.max() < 1e-9


def test_a_stop_opens_the_clutch(pair):
    seat, _, put = pair
    seat.press("clutch", 0.03).press("stop")
    put(ELSEWHERE + 0.1, 0.2)
    assert seat.press("rearm", 0.05).control == "idle" and seat.table.speeds.max() < 1e-9


@given(st.lists(st.lists(st.floats(-0.1, 0.1), min_size=3, max_size=3), max_size=40))
def test_the_follower_never_moves_much_more_than_the_leader_and_the_offset_never_grows(steps):
    leader, last = np.array([0.0, 0.0, 0.5]), np.array([1.0, -0.4, 0.0])
    clutch = Clutch(leader, last)
    for step in steps:
        moved = np.append(leader[:2] + step[:2], np.clip(leader[2] + step[2], 0, 1))
        target = clutch.target(moved)
        assert (np.abs(target - last) <= 1.25 * np.abs(moved - leader) + 0.0026).all()
        assert (np.abs(target - moved) <= np.abs(last - leader) + 1e-9).all() and -1e-9 <= target[
            2
        ] <= 1 + 1e-9
        leader, last = moved, target


def test_flicker_moves_nothing_and_real_motion_closes_the_offset():
    clutch = Clutch(np.zeros(2), np.array([0.5, 0.0]))
    assert [clutch.target(np.array([0.0015 * (i % 2), 0]))[0] for i in range(501)][-1] == 0.5
    assert [clutch.target(np.array([0.3 * (i % 2), 0]))[0] for i in range(9)][-1] == 0


@needs_official
def test_another_arm_on_the_leaders_port_is_refused_and_keeps_its_power():
    with closing(Wired("so101", connect=False)) as other:
        rig = led_by(other, leader_calibration=str(OFFICIAL / "calibration/leader.json"))
        with pytest.raises(InputError, match="vla calibrate leader"), open_leader(rig, other):
            pass
        assert all(servo[sts.TORQUE_ON] for servo in other.device.servos)


def test_a_leader_is_calibrated_into_lerobots_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path))
    with closing(Wired("so101", "uncalibrated", "by-hand", connect=False)) as hand:

        def sweep(_, meanwhile):
            for _ in range(90 if meanwhile else 0):
                hand.wait(0.05)
                meanwhile()

        path = calibrate_arm(rig := led_by(hand, leader_calibration="mine"), False, sweep, leader=True)
        assert path == tmp_path / "teleoperators/so_leader/mine.json" == calibration_path("mine", leader=True)
        assert read_calibration(Path(path))["elbow_flex"].half_range > 1.5
        with open_leader(rig, hand) as leader:
            assert not leader.engaged
