"""The twenty faults, on both emulated arms, judged from the wire and PyBullet.

Those that need real processes are in test_processes.py. A stop's first tick is read from the arm's
listeners, since the first ticks of braking are finer than an SO-101's goals; the wire shows the rest.
"""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from tests.hardware.support import FOLDED, wide
from tests.support import steps_chunk, turning, with_limits
from vla.runtime.bundle import SHIPPED
from vla.runtime.policy import load_policy
from vla.runtime.result import Outcome
from vla_drivers.rig import load_rig
from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.calibration import Motor
from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_safety.types import Command, Reason
from vla_sim.emulator.rtde import RtdeClient
from vla_sim.scene import Placed, Scene
from vla_sim.settings import setting_for
from vla_sim.things import Thing
from vla_sim.world import POINTING_DOWN

LAST = {"so101": "wrist_roll", "ur5e": "wrist_3"}


def reach(rig, *point):
    return rig.joints_for(pose(point, POINTING_DOWN)[None], rig.home, rounds=40)[0]


def assert_holding(bench, reason):
    """Stopped for this reason, at rest under power where the last goal put it, and deaf to commands."""
    assert bench.arm.stopped.reason is reason
    last = bench.goals[-1]
    bench.drive(bench.rig.home, 8)
    assert np.isfinite(bench.goals).all() and (bench.goals[-1] == last).all()
    assert bench.rests_at(last)


def assert_brakes(bench, began, ticks):
    assert bench.stopped_at[0] - began <= 0.01 * ticks + 1e-9
    assert bench.braking_from(began) - began <= 0.01 * (ticks + 5) + 1e-9
    assert bench.audit.violations() == {}


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e308, None])
def test_fault_1_nonsense_in_a_command(wired, kind, bad):
    bench = wired(kind)
    joints = bench.rig.home[:-1] if bad is None else bench.rig.home + bad
    assert_brakes(bench, bench.cruise(lambda: bench.arm.tick(Command(joints, 1.0))), 0)
    assert_holding(bench, Reason.INVALID_COMMAND)


def test_fault_1_nonsense_in_the_state(wired):
    bench = wired("ur5e")
    assert_brakes(bench, bench.cruise("nan"), 1)
    assert_holding(bench, Reason.INVALID_STATE)


@pytest.mark.parametrize("sign", [-1, 1])
def test_fault_2_full_speed_at_a_joint_limit(wired, kind, sign):
    limits, start = wide(kind).limits, wide(kind).home.copy()
    end = limits.upper[-1] if sign > 0 else limits.lower[-1]
    start[-1] = end - sign * min(0.9, 0.45 * limits.velocity[-1])
    bench = wired(kind, start=start)
    bench.drive(start + sign * 10 * np.eye(len(start))[-1], 100)
    assert -0.01 < (sign * (bench.audit.joints[:, -1] - end)).max() <= 0.01
    assert bench.speeds.max() > 0.9 * limits.velocity[-1] and bench.audit.violations() == {}


@pytest.mark.parametrize("hold", [1, 25])
def test_fault_3_full_range_steps_of_alternating_sign(wired, kind, hold):
    bench = wired(kind)
    for turn in range(100 // hold):
        bench.drive(bench.rig.limits.upper if turn % 2 else bench.rig.limits.lower, hold)
    assert bench.speeds.max() > 0 and bench.audit.violations() == {} and bench.arm.stopped is None


def test_fault_3_chunks_that_disagree_at_every_seam(wired, kind):
    bench, rng = wired(kind), np.random.default_rng(0)
    bench.loop(
        lambda seen: steps_chunk(seen, rng.choice([-0.03, 0.03], 6)), lambda: rng.uniform(0, 0.25)
    ).run("", 2)
    assert bench.speeds.max() > 0.3 and bench.audit.violations() == {} and bench.arm.stopped is None


def test_fault_4_a_bundle_for_another_arm_is_refused(kind):
    with pytest.raises(InputError, match="For robot it expects"):
        load_policy(SHIPPED, wide(kind))


@pytest.mark.parametrize("field", ["homing_offset", "range_min", "range_max"])
def test_fault_4_a_calibration_that_differs_from_the_servos_is_refused(wired, field):
    bench = wired("so101", "limp", connect=False)
    calibration = {servo.name: servo.motor for servo in bench.device.servos}
    wrong = calibration["elbow_flex"].model_dump()
    calibration["elbow_flex"] = Motor(**wrong | {field: wrong[field] + 1})
    with pytest.raises(InputError, match=r"elbow_flex \(servo 3\) has the offset"):
        bench.connect(calibration)
    assert {request.code for _, request in bench.device.requests} == {sts.Instruction.READ}


@pytest.mark.parametrize("obstacle", ["table", "zone", "plate", "itself"])
def test_fault_5_stops_short_and_may_retreat(wired, kind, obstacle):
    bench = wired(kind)
    rig, scale = bench.rig, setting_for(bench.rig).scale
    turned = np.eye(len(rig.home))[0] * (-1.3 if kind == "so101" else 1.3)
    folded = {"so101": [0, -1.0, 1.6, 1.6, 0], "ur5e": [2.87, -2.4, 3.0, -1.82, -1.57, -1.84]}[kind]
    target, reason = {
        "table": (reach(rig, 0.5 * scale, 0, -0.1 * scale), Reason.TABLE),
        "zone": (rig.home + turned, Reason.KEEP_OUT),
        "plate": (rig.home - turned, Reason.KEEP_OUT),
        "itself": (np.array(folded, float), Reason.SELF_COLLISION),
    }[obstacle]
    assert not bench.arm.move_to(target) and reason in bench.arm.decision.reasons
    assert np.abs(bench.goals[-1] - rig.home).max() > 0.2
    assert bench.arm.move_to(rig.home) and bench.audit.violations() == {}


@pytest.mark.parametrize("step", [[0.04, 0, 0.01], [-0.03, 0, 0.05]])
def test_fault_6_unreachable_and_singular_poses(wired, kind, step):
    bench = wired(kind)
    assert bench.loop(lambda seen: steps_chunk(seen, step)).run("", 2.5).outcome is Outcome.FAILED
    assert np.abs(bench.goals - bench.rig.home).max() > 0.7 and bench.audit.violations() == {}


def test_fault_7_rests_at_the_last_target_resumes_and_then_stops(wired, kind):
    bench = wired(kind, rig=with_limits(wide(kind), policy_timeout=0.6))

    def decide(seen):
        if 0.05 < seen.time < 1.1 or seen.time > 1.25:
            raise RuntimeError("out of memory")
        return turning(seen, 0.1)

    assert bench.loop(decide).run("", 5).outcome is Outcome.STOPPED
    turned = bench.goals[:, 0] - bench.rig.home[0]
    assert not np.ptp(turned[90:110]) and turned[-1] > 0.15
    assert bench.audit.joints[109, 0] - bench.rig.home[0] == pytest.approx(0.08, abs=0.002)
    assert_holding(bench, Reason.POLICY_TIMEOUT)


@pytest.mark.parametrize("shift", [0.0, -5.0, 5.0], ids=["too old", "from before", "from the future"])
def test_fault_8_a_stale_chunk_is_never_executed(wired, kind, shift):
    bench = wired(kind, rig=with_limits(wide(kind), max_chunk_age=0.2))
    bench.loop(lambda seen: replace(turning(seen), time=seen.time + shift), lambda: 0.25 * (not shift)).run(
        "", 0.6
    )
    assert len(bench.goals) > 50 and not np.ptp(bench.goals, axis=0).any()


def test_fault_9_a_stalled_loop_does_not_catch_up(wired, kind):
    bench = wired(kind)
    began = bench.cruise(lambda: bench.wait(0.7))
    before = bench.goals[bench.times < began][-1]
    assert bench.arm.stopped and np.abs(bench.goals[bench.times >= began - 0.01] - before).max() < 1e-9
    assert bench.rests_at(before)


def test_fault_10_a_frozen_camera_stops_the_arm_within_260_ms(wired, kind):
    bench, stops = wired(kind), []
    bench.at(0.5, lambda: setattr(bench.camera, "frozen_at", 0.5))
    bench.arm.listeners.append(lambda tick: bench.arm.stopped and stops.append(tick.time))
    bench.loop(lambda seen: turning(seen, 0.2)).run("", 2)
    assert stops[0] <= 0.76 and bench.audit.violations() == {}
    assert_holding(bench, Reason.CAMERA_TIMEOUT)


def test_fault_11_an_exception_brakes_and_the_arm_does_not_fall(wired, kind):
    bench = wired(kind)

    def fail():
        bench.arm.listeners.insert(0, lambda _: 1 / 0)

    assert_brakes(bench, bench.cruise(fail), 2)
    assert_holding(bench, Reason.STOP_REQUESTED)
    held = bench.wait(0)
    assert bench.wait(1) == pytest.approx(held, abs=0.005)


@pytest.mark.parametrize("move", [[0.7, 0, 0, 0, 0], [0, -1, 0, -1, 1], [0, 0.5, -0.5, -0.5, 0]], ids=str)
def test_fault_12_an_so101_left_at_full_speed_goes_on_for_under_a_tenth_of_a_radian(wired, move):
    bench = wired("so101")
    bench.drive(bench.rig.home + move, 32)  # the end of a burst
    left_at = bench.wait(0)
    assert bench.speeds[-1] > 0.7 and 0.05 < np.abs(bench.wait(1) - left_at).max() < 0.1


def test_fault_13_emergency_stop(wired, kind):
    bench = wired(kind)
    assert_brakes(bench, bench.cruise(lambda: bench.arm.stop("the button")), 1)
    assert_holding(bench, Reason.STOP_REQUESTED)
    stopped_at = bench.goals[-1]
    bench.arm.arm()
    bench.loop(turning, latency=lambda: 9.0).run("", 0.2)
    assert bench.goals[-1] == pytest.approx(stopped_at, abs=1e-9)
    assert bench.arm.move_to(bench.rig.home)


@pytest.mark.parametrize("switch", ["emergency-stop", "protective-stop"])
def test_fault_13_the_robots_own_stop_is_never_cleared_for_it(wired, switch):
    bench = wired("ur5e")
    began = bench.cruise(switch)
    assert bench.times[-1] <= began + 1e-9 and switch.replace("-", " ") in bench.arm.stopped.detail
    with pytest.raises(InputError, match="clear it on the pendant"):
        bench.arm.arm()
    bench.turn(switch, False)
    held = bench.wait(0.2)
    assert not bench.device.orders.playing
    bench.arm.arm()
    bench.drive(held, 5)
    assert bench.wait(0.1) == pytest.approx(held, abs=1e-3)
    bench.drive(bench.rig.home, 10)
    assert not (bench.arm.resting or bench.device.orders.watchdog_tripped)
    bench.wait(0.3)
    assert bench.device.orders.watchdog_tripped  # it was armed again with the program


@pytest.mark.parametrize("switches", [["limp"], ["limp", "goal-powers"], ["goal-powers"]], ids=" ".join)
def test_fault_14_a_stale_goal_moves_nothing(wired, switches):
    bench = wired("so101", *switches, connect=False)
    before, stale = bench.world.snapshot(), [s[sts.GOAL] - s[sts.POSITION] for s in bench.device.servos]
    bench.connect().arm()
    bench.wait(0.2)
    assert (min(stale) == 400) == ("limp" in switches) and all(s[sts.TORQUE_ON] for s in bench.device.servos)
    assert bench.world.snapshot() == pytest.approx(before, abs=0.01)
    writes = [
        (r.data[2], r.data[0]) for _, r in bench.device.requests if r.code == sts.Instruction.SYNC_WRITE
    ]
    order = sts.TORQUE_LIMIT, sts.GOAL_SPEED, sts.ACCELERATION, sts.GOAL, sts.TORQUE_ON
    assert [address for number, address in writes if number == 2] == [register.address for register in order]


@pytest.mark.parametrize("switch", ["corrupt", "split", "late"])
def test_fault_15_back_in_step_within_two_ticks(wired, switch):
    bench, target = wired("so101"), wide("so101").home + np.eye(5)[4] * 2.6
    for _ in range(12):
        bench.turn(switch)
        bench.drive(target, 1)
        bench.turn(switch, False)
        bench.drive(target, 2)
        assert bench.arm.state.time == bench.now()
        assert bench.arm.state.joints == pytest.approx(bench.world.measure()[0], abs=sts.RADIANS)
    assert bench.arm.stopped is None and bench.audit.violations() == {}


def test_fault_15_an_rtde_packet_may_come_in_pieces():
    client, setup = RtdeClient(), b"\x00\x17Iinput_int_register_0"
    heard = [
        fields for byte in setup + b"\x00\x08U\x01\x00\x00\x00\x23" for fields in client.hear(bytes([byte]))
    ]
    assert heard == [{"input_int_register_0": 35}] and client.outgoing == b"\x00\x09I\x01INT32"


@pytest.mark.parametrize(
    ("kind", "switch", "said"),
    [
        ("so101", "silent=elbow_flex", "elbow_flex (servo 3) does not answer"),
        ("so101", "silent=wrist_roll", "wrist_roll (servo 5) does not answer"),
        ("so101", "frozen=wrist_roll", "wrist_roll (servo 5) repeats one position"),
        ("so101", "unplugged", "no servo answers"),
        ("ur5e", "frozen", "gone silent"),
        ("ur5e", "unplugged", "gone silent"),
    ],
)
def test_fault_16_silence_stops_within_50_ms_and_nothing_is_replayed(wired, kind, switch, said):
    bench = wired(kind)
    began = bench.cruise(switch)
    assert bench.stopped_at[0] - began <= 0.05 + 1e-9 and said in bench.arm.stopped.detail
    rested = bench.wait(0.3)
    bench.turn(switch, False)
    bench.drive(bench.rig.home, 10)
    assert bench.wait(0.2) == pytest.approx(rested, abs=0.002) and bench.arm.stopped
    bench.arm.arm()
    bench.drive(rested, 10)
    assert bench.world.measure()[0] == pytest.approx(rested, abs=0.01) and bench.arm.move_to(bench.rig.home)


@pytest.mark.parametrize(
    ("kind", "switches", "said"),
    [
        ("so101", ["jump=elbow_flex"], "elbow_flex (servo 3) jumped"),
        ("so101", ["wrap=elbow_flex"], "elbow_flex (servo 3) jumped"),
        ("so101", ["brown-out=shoulder_pan"], "shoulder_pan (servo 1) has restarted"),
        ("so101", ["limp", "goal-powers", "brown-out=shoulder_pan"], "shoulder_pan (servo 1) has restarted"),
        ("ur5e", ["jump=elbow"], "elbow jumped"),
    ],
)
def test_fault_17_a_jump_is_never_followed(wired, kind, switches, said):
    bench = wired(kind)
    began = bench.cruise(lambda: [bench.turn(switch) for switch in switches])
    assert bench.stopped_at[0] - began <= 0.01 + 1e-9 and said in bench.arm.stopped.detail
    bench.drive(bench.rig.home + 0.5, 10)
    assert bench.wait(0.2)[:-1] == pytest.approx(bench.rig.home[:-1], abs=0.005)
    assert "limp" not in switches or not bench.device.servos[0][sts.TORQUE_ON]


def test_fault_18_a_blocked_joint_is_named_and_relieved(wired, kind):
    bench = wired(kind)
    bench.cruise(f"blocked={LAST[kind]}")
    stuck = bench.world.measure()[0][-1]
    assert bench.arm.stopped.reason is Reason.TRACKING_ERROR and LAST[kind] in bench.arm.stopped.detail
    assert bench.goals[:, -1].max() > stuck + 0.1 and bench.goals[-1][-1] == pytest.approx(stuck, abs=0.003)
    assert bench.audit.violations() == {}


@pytest.mark.parametrize("alarm", ["overload", "heat", "voltage"])
def test_fault_18_an_alarm_names_the_servo_and_prevents_arming(wired, alarm):
    bench = wired("so101")
    assert_brakes(bench, bench.cruise(f"{alarm}=shoulder_lift"), 1)
    assert bench.arm.stopped.detail == f"shoulder_lift (servo 2) reports {alarm}"
    assert_holding(bench, Reason.OVERLOAD)
    with pytest.raises(InputError, match=alarm):
        bench.arm.arm()


def test_fault_18_a_gripper_that_holds_something_is_no_fault_until_it_is_hot(wired):
    rig = wide("so101")
    grasp = reach(rig, 0.228, 0, 0.015)
    bench = wired("so101", start=grasp, scene=Scene((Placed(Thing("red", "block"), 0.22, 0.0),)))
    bench.drive(grasp, 1)
    bench.turn("overload=gripper")
    bench.drive(grasp, 40, gripper=0.0)
    bench.drive(reach(rig, 0.228, 0, 0.09), 100, gripper=0.0)
    jaw = bench.device.servos[-1]
    assert bench.arm.stopped is None and bench.world.pose_of(Thing("red", "block"))[2] > 0.05
    assert jaw[sts.POSITION] - jaw[sts.GOAL] > 100
    bench.turn("heat=gripper")
    bench.drive(grasp, 3, gripper=0.0)
    assert "gripper (servo 6) reports heat" in bench.arm.stopped.detail
    assert abs(jaw[sts.POSITION] - jaw[sts.GOAL]) < 5


def test_fault_19_an_arm_that_starts_outside_only_moves_slowly_back(wired, kind):
    rig = load_rig(kind)
    start = FOLDED if kind == "so101" else reach(rig, 0.5, 0, 0.67)
    bench = wired(kind, rig=rig, start=start)
    start = bench.arm.decision.command.joints
    bench.drive(start + 0.3 * (np.sign(FOLDED) if kind == "so101" else start - rig.home), 10)
    assert np.abs(bench.goals - start).max() < 1e-9
    assert bench.arm.home()
    assert (
        0 < np.abs(bench.goals[20] - start).max() / 0.1 <= rig.limits.slow_factor * rig.limits.velocity.max()
    )


@pytest.mark.slow
def test_fault_20_a_long_run_causes_no_stop(wired, kind):
    bench = wired(kind)
    size, angles = setting_for(bench.rig).scale, count(0, 0.3)

    def circle(seen):
        angle = next(angles)
        return steps_chunk(
            seen, size * np.array([0.015 * np.sin(angle), 0.03 * np.cos(angle), 0.01 * np.cos(2 * angle)])
        )

    assert bench.loop(circle).run("", 30).reason == "not done after 30 s"
    assert bench.arm.stopped is None and bench.audit.violations() == {}
    assert np.linalg.norm(np.diff(bench.audit.tool, axis=0), axis=1).sum() > 5 * size
