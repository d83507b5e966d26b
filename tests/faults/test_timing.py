"""Late, stale and missing inputs, on the simulated clock."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import panda, steps_chunk, turning, wide_panda, with_limits
from vla.runtime.inference import InlineInference
from vla.runtime.loop import ControlLoop
from vla.runtime.result import Outcome
from vla.runtime.types import ActionChunk, ActionSpace
from vla_drivers.clock import RealClock, Ticker
from vla_safety.types import Reason

HOME = panda().home


def raises(_):
    raise RuntimeError("out of memory")


@pytest.mark.parametrize("how", ["hangs", "dies"])
def test_fault_7_rests_at_the_last_target_then_stops_after_the_timeout(table, how):
    bench, chunks = table(with_limits(wide_panda(), policy_timeout=2.0)), []

    def decide(seen):
        if seen.time > 0.55:
            return raises(seen) if how == "dies" else turning(seen)
        chunks.append(turning(seen, 0.3))
        return chunks[-1]

    result = bench.loop(decide, lambda: 1e9 if how == "hangs" and bench.world.now() > 0.55 else 0).run("", 10)
    assert result.outcome is Outcome.STOPPED and bench.arm.stopped.reason is Reason.POLICY_TIMEOUT
    assert ("out of memory" in result.reason) == (how == "dies")
    assert bench.goals[-1] == pytest.approx(chunks[-1].actions[-1, :7], abs=1e-9)
    assert bench.times[-1] == pytest.approx(0.5 + 0.8 + 2.0, abs=0.02)
    assert bench.speeds[bench.times > 1.5].max() == 0 and bench.audit.violations() == {}


def test_fault_7_resumes_with_a_fresh_chunk(table):
    bench = table()
    result = bench.loop(lambda seen: raises(seen) if 0.5 < seen.time < 2.5 else turning(seen, 0.2)).run(
        "", 3.5
    )
    assert result.outcome is Outcome.FAILED and bench.arm.stopped is None
    assert bench.speeds[150:250].max() == 0 and bench.speeds[300:340] == pytest.approx(0.2, abs=1e-3)


@pytest.mark.parametrize("latency", [0.5, 1.5, 5.0])
def test_a_slow_policy_pauses_between_chunks_and_looks_at_rest(table, latency):
    bench, seen_at = table(), []

    def decide(seen):
        seen_at.append(seen.time)
        return replace(turning(seen, 0.1), done=len(seen_at) == 4)

    assert bench.loop(decide, lambda: latency).run("", 60).outcome is Outcome.UNVERIFIED
    assert bench.goals[-1][0] == pytest.approx(3 * 0.08, abs=1e-9)  # each chunk ran whole, and once
    assert all(bench.speeds[round(when / 0.01)] == 0 for when in seen_at)
    assert bench.audit.violations() == {}


@pytest.mark.parametrize("jitter", [0.0, 0.05])
def test_late_chunks_are_anchored_and_aligned_so_the_speed_stays_even(table, jitter):
    bench, rng = table(), np.random.default_rng(0)
    bench.loop(lambda seen: turning(seen, 0.15), lambda: 0.2 + rng.uniform(-jitter, jitter)).run("", 3)
    assert bench.speeds[80:290] == pytest.approx(0.15, abs=1e-3)


def test_a_gap_between_chunks_is_blended(table):
    bench, requests = table(), []
    bench.arm.listeners.append(lambda tick: tick.request and requests.append(tick.request.joints[0]))
    bench.loop(lambda seen: turning(seen, 0.2 if seen.time < 1.5 else 0.0), lambda: 0.2).run("", 3)
    assert np.diff(requests).min() < -0.001  # it does go back, by 0.04 rad in all
    assert np.abs(np.diff(requests)).max() < 0.005


def test_a_run_ramps_in_from_the_measured_pose(table):
    bench, far = table(), np.array([[*(HOME + np.eye(7)[6] * 2), 1.0]] * 8)
    bench.loop(
        lambda seen: ActionChunk(seen.time, seen.commanded, far, ActionSpace.JOINT_POSITIONS, 0.1)
    ).run("", 2)
    assert bench.goals[0] == pytest.approx(HOME, abs=1e-3) and bench.goals[-1] == pytest.approx(far[0, :7])
    assert (bench.speeds <= 2.61 * (bench.times + 0.01) + 1e-9).all()


def test_the_anchor_does_not_run_away_from_a_blocked_arm(table):
    bench, leads = table(panda()), []

    def press_down(seen):
        leads.append(np.abs(seen.commanded.joints - seen.state.joints).max())
        return steps_chunk(seen, [0, 0, -0.04])

    bench.loop(press_down).run("", 4)
    assert max(leads[-10:]) < 0.01


@pytest.mark.parametrize(
    "age", ["too old", "repeated", "reordered", "from the future", "from before the run"]
)
def test_fault_8_a_stale_chunk_is_never_executed(table, age):
    bench, first = table(with_limits(wide_panda(), max_chunk_age=1.0)), []
    bench.drive(HOME, 50)

    def decide(seen):
        if not first and age in ("repeated", "reordered"):
            first.append(seen.time)
            return turning(seen, 0.0)
        times = {"too old": seen.time, "from the future": seen.time + 5, "from before the run": 0.4}
        return replace(turning(seen), time=times.get(age) or first[0] - 1e-3 * (age == "reordered"))

    loop, rejections = bench.loop(decide, lambda: 1.1 if age == "too old" else 0.0), []
    loop.listeners.append(lambda _, why: rejections.append(why))
    loop.run("", 3)
    assert rejections[-1] and np.abs(bench.goals - HOME).max() < 1e-9


def test_fault_8_an_answer_from_before_a_stop_is_never_executed(table):
    bench = table()

    class Slow(InlineInference):
        def submit(self, observation, cameras):
            if self._answer is None:  # still busy with the observation from before the stop
                super().submit(observation, cameras)

    policy = SimpleNamespace(decide=lambda seen: replace(turning(seen), refusal="old news"))
    loop = ControlLoop(bench.arm, {}, Slow(policy, bench.rig, lambda: 0.3))
    bench.at(0.1, lambda: bench.arm.stop("the button"))
    assert loop.run("", 1).outcome is Outcome.STOPPED
    bench.arm.arm()
    assert loop.run("", 1).outcome is Outcome.FAILED
    assert np.abs(bench.goals - HOME).max() < 1e-9


def test_a_chunk_that_is_over_when_it_arrives_is_dropped(table):
    bench, rejections = table(), []
    loop = bench.loop(
        lambda seen: steps_chunk(seen, [0.002], 8 if seen.time < 0.05 else 2), lambda: 0.3 * bool(rejections)
    )
    loop.listeners.append(lambda _, why: rejections.append(why))
    loop.run("", 0.5)
    assert rejections == [None, "over before it arrived"]


@pytest.mark.parametrize("stall", [0.03, 0.2, 0.7])
def test_fault_9_a_stalled_loop_does_not_catch_up(table, stall):
    bench = table()
    bench.at(1.55, lambda: bench.world.sleep_until(1.55 + stall))
    result = bench.loop(lambda seen: turning(seen, 0.15)).run("", 3)
    assert bench.speeds[100:].max() <= 0.15 * (1.5 if stall == 0.2 else 1.001)
    assert np.diff(bench.times).min() >= 0.01 - 1e-9
    assert (result.outcome is Outcome.STOPPED) == (stall > 0.25)
    if stall > 0.25:
        assert bench.arm.stopped.reason is Reason.COMMAND_TIMEOUT
        assert bench.speeds[bench.times > 1.56].max() == 0
    elif stall > 0.05:
        assert bench.speeds[bench.times > 1.56][0] < 0.05  # it had come to rest, so it starts from rest
    assert bench.goals[-1][0] <= 0.15 * (3 - stall + 0.02)


def test_fault_9_the_wall_clock_is_never_read(monkeypatch):
    jumps = iter(range(0, 10**9, 3600))
    monkeypatch.setattr(time, "time", lambda: next(jumps))
    ticker, started = Ticker(RealClock(), 0.01), time.monotonic()
    ticks = [ticker.wait() for _ in range(5)]
    assert started + 0.04 <= ticks[-1] <= time.monotonic() and next(jumps) == 0


@pytest.mark.parametrize("how", ["frozen", "unplugged"])
def test_fault_10_a_dead_camera_stops_the_arm_within_260_ms(table, how):
    bench = table()
    bench.at(
        1.5, lambda: setattr(bench.camera, *(("frozen_at", 1.5) if how == "frozen" else ("unplugged", True)))
    )
    assert bench.loop(lambda seen: turning(seen, 0.2)).run("", 5).outcome is Outcome.STOPPED
    assert bench.arm.stopped.reason is Reason.CAMERA_TIMEOUT
    assert bench.braking_from(1.5) <= 1.76 and bench.audit.violations() == {}


@pytest.mark.parametrize(("back_at", "outcome"), [(0.5, Outcome.FAILED), (9.0, Outcome.STOPPED)])
def test_a_run_waits_a_second_at_rest_for_its_first_fresh_frame(table, back_at, outcome):
    bench = table()
    bench.camera.frozen_at = -0.3
    bench.at(back_at, lambda: setattr(bench.camera, "frozen_at", None))
    assert bench.loop(turning).run("", 1).outcome is outcome
    assert not bench.speeds[bench.times < back_at].any()


def test_frozen_joint_feedback_stops_the_arm_within_50_ms(table):
    bench = table()
    bench.at(1.5, lambda: setattr(bench.robot, "corrupt", lambda _, last=bench.arm.state: last))
    bench.loop(lambda seen: turning(seen, 0.2)).run("", 5)
    assert bench.arm.stopped.reason is Reason.STATE_TIMEOUT and bench.braking_from(1.5) <= 1.55 + 1e-9


@pytest.mark.parametrize("where", ["loop", "tick"])
def test_fault_11_an_exception_brakes_within_two_ticks_and_the_arm_holds(table, where):
    bench = table()
    loop = bench.loop(lambda seen: turning(seen, 0.2))
    if where == "loop":
        loop.listeners.append(lambda answer, _: answer.observation.time > 1.45 and raises(None))
        with pytest.raises(RuntimeError):
            loop.run("", 5)
    else:
        bench.arm.listeners.append(lambda tick: tick.time > 1.495 and raises(None))
        assert loop.run("", 5).outcome is Outcome.STOPPED
    assert bench.braking_from(1.5) <= 1.52 and bench.arm.stopped and bench.arm.resting
    bench.world.sleep_until(bench.world.now() + 2)
    assert bench.robot.read().joints == pytest.approx(bench.goals[-1], abs=1e-3)
    assert bench.audit.violations() == {}
