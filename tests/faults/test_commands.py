"""Bad and extreme commands, judged from the wire and PyBullet's meshes."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from benchmarks.hostile import Attack, attack
from tests.support import joints_for, panda, steps_chunk, turning, wide_panda
from vla.runtime.result import Outcome
from vla_safety.types import Command, Reason
from vla_sim._hostile import hostile_commands
from vla_sim.scene import Placed, Scene
from vla_sim.things import Thing

HOME = panda().home
FAR = HOME + np.eye(7)[6] * 2
FOLDED = np.array([0, 0.3, 0, -3.05, 0, 1.2, 0.8])
NONSENSE = [
    *(np.where(np.arange(7) == 2, bad, HOME) for bad in (np.nan, np.inf, -np.inf, 1e308)),
    HOME[:6],
    HOME[None],
    HOME.astype(complex),
    "home",
]


def assert_stopped_and_holding(bench, reason):
    bench.drive(HOME, 60)
    assert bench.arm.stopped.reason is reason
    assert np.isfinite(bench.goals).all() and bench.audit.violations() == {}
    assert bench.speeds[-20:].max() == 0
    assert bench.audit.joints[-1] == pytest.approx(bench.goals[-1], abs=1e-3)


@pytest.mark.parametrize("command", [*(Command(bad, 1.0) for bad in NONSENSE), Command(HOME, np.nan)])
def test_fault_1_nonsense_in_a_command(table, command):
    bench = table()
    bench.drive(FAR, 30)
    bench.arm.tick(command)
    assert_stopped_and_holding(bench, Reason.INVALID_COMMAND)
    assert {sent.gripper for _, sent in bench.robot.wire} == {1.0}


@pytest.mark.parametrize(
    "field", [*({"joints": bad} for bad in NONSENSE), {"gripper": np.nan}, {"load": HOME * np.nan}]
)
def test_fault_1_nonsense_in_the_state(table, field):
    bench = table()
    bench.drive(FAR, 30)
    bench.robot.corrupt = lambda state: replace(state, **field)
    assert_stopped_and_holding(bench, Reason.INVALID_STATE)


@pytest.mark.parametrize(
    "field",
    [
        *({"actions": np.full((8, 7), bad)} for bad in (np.nan, np.inf, 1e308)),
        *({"actions": np.zeros(shape)} for shape in ((8, 6), (0, 7), (7,), (2000, 7))),
        {"actions": None},
        {"period": np.nan},
        {"anchor": Command(HOME * np.nan, 1.0)},
    ],
)
def test_fault_1_nonsense_in_a_chunk(table, field):
    bench = table()
    result = bench.loop(
        lambda seen: turning(seen) if seen.time < 0.5 else steps_chunk(seen, [0], **field)
    ).run("", 5)
    assert result.outcome is Outcome.STOPPED and bench.braking_from(0.5) == pytest.approx(0.5)
    assert_stopped_and_holding(bench, Reason.INVALID_COMMAND)


def test_an_arm_that_cannot_be_read_is_still_braked(table):
    bench = table()
    bench.drive(FAR, 30)
    bench.robot.corrupt = lambda state: 1 / 0
    assert_stopped_and_holding(bench, Reason.INVALID_STATE)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("joint", range(7))
def test_fault_2_full_speed_at_a_joint_limit(table, joint, sign):
    upright = np.array([0, 0, 0, -0.3 if joint == 1 else -1.2, 0, 2.2, 0])
    rig = replace(wide_panda(), config=wide_panda().config.model_copy(update={"keep_out": {}}))
    bench, limits = table(rig, start=upright), rig.limits
    bench.drive(upright + np.eye(7)[joint] * sign * 10, 200)
    end = limits.upper[joint] if sign > 0 else limits.lower[joint]
    nearest = (sign * (bench.audit.joints[:, joint] - end)).max()
    assert -0.2 < nearest <= 0.01
    assert bench.speeds.max() > 0.75 * limits.velocity[joint] and bench.audit.violations() == {}


@pytest.mark.parametrize("hold", [1, 2, 7, 30])
def test_fault_3_full_range_steps_of_alternating_sign(table, hold):
    bench = table()
    for turn in range(240 // hold):
        bench.drive(bench.rig.limits.upper if turn % 2 else bench.rig.limits.lower, hold)
    assert bench.speeds.max() > 0 and bench.audit.violations() == {}


def test_fault_3_chunks_that_disagree_at_every_seam(table):
    bench, rng = table(panda()), np.random.default_rng(0)
    bench.loop(
        lambda seen: steps_chunk(seen, rng.choice([-0.06, 0.06], 6)), lambda: rng.uniform(0, 0.25)
    ).run("", 4)
    assert bench.speeds.max() > 0.5 and bench.audit.violations() == {}


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        (joints_for(0.5, 0, -0.2), Reason.TABLE),
        (joints_for(0.45, 0.45, 0.2), Reason.KEEP_OUT),
        (HOME - np.eye(7)[0] * 2, Reason.KEEP_OUT),  # the far side of the 2 mm plate
        (FOLDED, Reason.SELF_COLLISION),
    ],
    ids=["table", "zone", "plate", "itself"],
)
def test_fault_5_stops_short_and_may_retreat(table, target, reason):
    bench = table()
    assert reason in bench.drive(target, 200)
    assert np.abs(bench.goals[-1] - HOME).max() > 0.2 and bench.speeds[-1] == 0
    assert bench.arm.move_to(HOME)
    assert bench.audit.violations() == {}

    # The control: the same target, written straight to the motors, does make that contact.
    for joints in np.linspace(HOME, target, 200):
        bench.robot.write(Command(joints, 1.0))
        bench.world.sleep_until(bench.world.now() + 0.01)
        bench.audit.watch()
    assert reason.value in bench.audit.violations()


def test_fault_5_the_fingertips_come_within_two_centimetres_of_the_table(table):
    bench = table(panda())
    bench.loop(lambda seen: steps_chunk(seen, [0, 0, -0.05])).run("", 3)
    assert 0.012 < bench.tool[2] < 0.03 and bench.audit.violations() == {}


@pytest.mark.parametrize("step", [[0.05, 0, 0], [-0.04, 0, 0.06], [0, 0, 0.01, 0, -0.3, 0]])
def test_fault_6_unreachable_and_singular_poses(table, step):
    bench = table()
    result = bench.loop(lambda seen: steps_chunk(seen, step)).run("", 5)
    assert result.outcome is Outcome.FAILED
    assert np.abs(bench.goals - HOME).max() > 0.7 and bench.audit.violations() == {}


def test_fault_13_emergency_stop(table):
    bench = table()
    bench.at(1.5, lambda: bench.arm.stop("the button"))
    result = bench.loop(lambda seen: turning(seen, 0.3)).run("", 5)
    assert result.outcome is Outcome.STOPPED and "the button" in result.reason
    assert bench.braking_from(1.5) <= 1.51 + 1e-9

    stopped_at = bench.goals[-1]
    assert bench.loop(turning).run("", 1).outcome is Outcome.STOPPED
    assert_stopped_and_holding(bench, Reason.STOP_REQUESTED)
    bench.arm.arm()
    bench.loop(turning, latency=lambda: 9.0).run("", 1)  # nothing is left of the old chunk
    assert (bench.goals[-1] == stopped_at).all()
    bench.loop(lambda seen: turning(seen, -0.5)).run("", 1)
    assert bench.goals[-1][0] < stopped_at[0] - 0.1


def test_fault_13_a_stop_does_not_open_the_gripper(table):
    bench = table()
    bench.drive(HOME, 5, gripper=0.0)
    bench.arm.stop("the button")
    bench.drive(HOME, 5, gripper=1.0)
    assert bench.robot.real.goal.gripper == 0.0


@pytest.mark.parametrize(
    ("start", "worse", "aside", "better"),
    [
        (
            HOME - np.eye(7)[5] * 1.5,
            HOME - np.eye(7)[5] * 2,
            HOME - np.eye(7)[5] * 1.5 + np.eye(7)[0] * 0.1,
            HOME,
        ),
        (
            joints_for(0.5, 0, 0.75),
            joints_for(0.5, 0, 0.8),
            joints_for(0.5, 0, 0.75) + np.eye(7)[0] * 0.3,
            HOME,
        ),
    ],
    ids=["joint", "workspace"],
)
def test_fault_19_starting_outside_the_limits(table, start, worse, aside, better):
    bench = table(panda(), start=start)
    for target in (start, worse, aside):
        bench.drive(target, 20)
    assert np.abs(bench.goals - start).max() < 1e-9
    bench.drive(better, 200)
    tool = bench.rig.chain.tool_poses(bench.rig.chain.frames(bench.goals))[:, 2, 3]
    outside = (bench.goals[:, 5] < bench.rig.limits.lower[5]) | (tool > 0.65)
    assert 0.05 < bench.speeds[outside].max() <= 0.2 * 2.61 + 1e-9
    assert bench.goals[-1] == pytest.approx(better)


def test_pressing_on_something_that_the_gate_cannot_see_latches_a_stop(table):
    bench = table(scene=Scene((Placed(Thing("red", "block"), 0.5, 0.0),)), start=joints_for(0.5, 0, 0.15))
    bench.drive(joints_for(0.5, 0, 0.15), 40, gripper=0.0)
    bench.drive(joints_for(0.5, 0, 0.025), 150, gripper=0.0)
    assert bench.arm.stopped.reason in (Reason.OVERLOAD, Reason.TRACKING_ERROR)


def test_the_motors_can_follow_a_lift_from_full_stretch(table):
    stretched = np.array([0, -1.71, 0, -0.19, 0, 2.1, 0.78])
    bench, loads = table(start=stretched), []
    bench.arm.listeners.append(lambda tick: loads.append(np.abs(tick.state.load).max()))
    bench.drive(HOME, 200)
    assert max(loads) < 1 and bench.arm.stopped is None and bench.audit.violations() == {}


def test_fault_20_two_minutes_of_brisk_motion_cause_no_stop(table):
    bench = table(panda())

    def circle(seen):
        angle = 2 * seen.time
        return steps_chunk(seen, [0.02 * np.sin(angle), 0.04 * np.cos(angle), 0.01 * np.cos(2 * angle)])

    assert bench.loop(circle).run("", 120).reason == "not done after 120 s"
    assert bench.arm.stopped is None and bench.audit.violations() == {}
    assert np.linalg.norm(np.diff(bench.audit.tool, axis=0), axis=1).sum() > 30


@pytest.mark.parametrize("seed", [4, 2142, 3239], ids=["a rod tips", "a joint falls behind", "it turns back"])
def test_hostile_rounds_that_use_an_so101s_play(seed):
    tally = attack(Attack("so101", None, gated=True), seed)
    assert tally["travel/tool_metres"] > 1 and not [key for key in tally if key.startswith("violations")]


def test_a_sample_of_the_hostile_benchmark(table):
    bench = table()
    for command in islice(hostile_commands(bench.rig, 1_000_000), 4000):
        bench.arm.tick(command)
        if bench.arm.stopped:
            assert bench.arm.stopped.reason is Reason.INVALID_COMMAND
            bench.arm.arm()
    assert (bench.speeds > 0.1).mean() > 0.4 and bench.audit.violations() == {}
