"""No motion that a person would not expect, on a rig that the station takes for real."""

import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.agent.support import BOASTER, JOB, agent_at
from tests.console.support import Seat
from tests.station import plugin
from tests.support import joints_for, panda, steps_chunk, turning, vla_json
from vla.agent import connect
from vla.agent.assembly import load_skills
from vla.agent.memory import Memory
from vla.hardware.parking import park
from vla.perception.eyes_bundle import SHIPPED_EYES
from vla.runtime.inference import InlineInference
from vla.runtime.loop import ControlLoop
from vla.runtime.policy import load_policy
from vla.runtime.types import ActionChunk, ActionSpace
from vla.station import Options, open_station
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_sim.scene import Placed, Scene
from vla_sim.supports import supports
from vla_sim.things import Thing

CALIBRATED = {"front": {"calibrated": True}, "wrist": {"calibrated": True}}
TASK, BLOCK = "put the red block in the blue bowl", Thing("red", "block")
OVER_THE_BLOCK = {"box": {"low": [0.3, -0.3, 0], "high": [0.7, 0.3, 0.12]}}


def spinner(fingerprint="a"):
    """Turns the base as fast as the gate lets it, for a moment."""

    def decide(seen):
        return replace(turning(seen, 2.0), done=seen.time - seen.since > 0.7)

    return SimpleNamespace(prepare=lambda _: None, decide=decide, fingerprint=fingerprint)


def paces(rig, policy, stop=False, **options):
    """Runs once, and says whether the gate was in slow mode while the arm was asked to move."""
    with open_station(rig, policy, options=Options(log=False, **options)) as station:
        slow = set()
        station.arm.listeners.append(lambda tick: tick.request and slow.add(tick.slow))
        station.loop.listeners += [lambda *_: station.stop("the button")] * stop
        station.run(TASK)
    for thread in threading.enumerate():
        if thread.name == "first run":
            thread.join()
    return slow


def test_a_policy_is_slow_on_a_real_arm_until_one_slow_run_has_ended_with_no_stop(own_rig, caplog):
    rig = own_rig()
    assert paces(rig, spinner(), dry_run=True) == paces(rig, spinner(), full_speed=True) == {False}
    assert not caplog.text
    assert paces(rig, spinner(), stop=True) == paces(rig, spinner()) == {True}
    assert "slowly" in caplog.text
    assert paces(rig, spinner()) == paces(own_rig(limits={"state_timeout": 0.1}), spinner()) == {False}
    assert paces(rig, spinner("b")) == paces(own_rig(table_height=0.01), spinner()) == {True}
    assert paces(rig, spinner(None)) == paces(rig, spinner(None)) == {True}
    assert load_policy(None, rig).fingerprint != load_skills(None, rig).fingerprint


def test_the_first_run_is_slow_without_a_station_too_and_has_the_time_for_that(own_rig, table):
    bench = table(own_rig())
    loop = ControlLoop(
        bench.arm, {}, InlineInference(SimpleNamespace(decide=lambda s: turning(s, 2)), bench.rig)
    )
    assert loop.run("", 0.4).reason == "not done after 2 s"
    assert 0.2 < bench.speeds.max() <= 0.2 * 2.175 + 1e-9


def test_a_job_runs_on_a_plugins_arm_slowly_at_first_and_only_when_approved(own_rig):
    path, slow = str(own_rig(cameras=CALIBRATED).path), []
    for request in ("put every block in the bowl", "empty the bowl"):
        with connect(
            path, eyes=SHIPPED_EYES, confirm=lambda question: "May the arm move" in question
        ) as agent:
            assert agent.run(request).outcome == "success"
            slow.append(agent._executor.station.arm.slow)
    assert slow == [True, False] and supports(plugin.tables[0].world)[BLOCK] is None


def test_after_a_stop_in_mid_carry_nothing_drops_what_is_held(own_rig):
    rig, asked = own_rig(cameras=CALIBRATED), []
    policy, options = load_policy(None, rig), Options(full_speed=True)
    with open_station(rig, policy, options=options) as station:
        world = plugin.tables[0].world
        station.arm.listeners.append(lambda _: world.pose_of(BLOCK)[2] > 0.08 and station.stop("Ctrl+C"))
        assert station.run(TASK).outcome == "stopped"
        station.arm.listeners.pop()
        station.arm.arm()
        assert "would drop" in station.loop.run(TASK, 5).reason
    with open_station(rig, policy, options=options) as station:
        assert station.run(TASK).outcome == "refused" and not station.powered
    with connect(str(rig.path), eyes=SHIPPED_EYES, confirm=lambda _: True) as agent:
        assert "would drop" in agent.run("every 5 s put everything in the bowl").reason
    with pytest.raises(InputError, match="--open"):
        park(rig, True, False, None)
    assert park(rig, False, False, None) is None and world.pose_of(BLOCK)[2] > 0.08
    with open_station(rig) as station, station.arm as arm, pytest.raises(InputError, match="would fall"):
        arm.release()
    assert park(rig, True, True, lambda text, _: asked.append(text)) is None
    assert world.pose_of(BLOCK)[2] < 0.08 and "Hold what is in it" in asked[0]


def test_the_console_hands_a_real_arm_over_only_once_it_is_home_or_has_been_driven(own_rig, table):
    rig = own_rig()
    seat = Seat(table(rig, start=rig.robot.park), turning).press("hand_over", 0.2)
    assert seat.control == "idle" and "press Home" in seat.loop.notice and not seat.table.speeds.any()
    assert seat.press("home", 3).press("hand_over", 0.2).control == "autonomy"
    assert Seat(table(rig), turning).press("hand_over", 0.2).control == "autonomy"


def test_the_console_hands_over_a_held_object_only_for_the_task_that_it_was_grasped_for(table):
    made = table(start=joints_for(0.5, 0, 0.027), scene=Scene((Placed(BLOCK, 0.5, 0),)))
    seat = Seat(made, turning).press("close", 0.5)
    seat.panel.instruct(seat, "put the ball on the plate")
    assert seat.press("hand_over", 0.2).control != "autonomy" and "set it down" in seat.loop.notice
    assert made.robot.wire[-1][1].gripper == 0


@pytest.mark.parametrize("flags", [["--dry-run"], []])
@pytest.mark.parametrize("request_", [TASK, "put every block in the blue bowl"])
def test_a_run_that_a_limit_keeps_from_its_task_names_it_and_exits_1(tmp_path, request_, flags):
    (tmp_path / "rig.yaml").write_text(json.dumps({"extends": "sim-panda", "keep_out": OVER_THE_BLOCK}))
    arguments = "--rig", tmp_path / "rig.yaml", "--scene", "red block, blue bowl", *flags
    assert "keep_out" in vla_json("run", request_, *arguments, status=1)["reason"]


@pytest.mark.parametrize(("rig", "seed"), [("sim-panda", 1), ("sim-so101", 1)])
def test_a_dry_run_that_drifts_into_a_limit_after_its_reach_is_healthy(rig, seed):
    result = vla_json("run", TASK, "--rig", rig, "--seed", seed, "--dry-run", "--planner", "off")
    assert result["outcome"] == "unverified" and result["blocked_by"] == []
    assert {"joint_limit", "workspace"} & vla_json("replay", result["log"])["reasons"].keys()


@pytest.mark.parametrize(
    ("limit", "box"),
    [
        ("keep_out", {"bowl": {"low": [0.4, 0.1, 0.05], "high": [0.6, 0.3, 0.1]}}),
        ("keep_out", {"wall": {"low": [0.42, 0.02, 0.0], "high": [0.6, 0.03, 0.15]}}),
        ("workspace", {"high": [0.78, 0.05, 0.65]}),
    ],
)
def test_a_dry_run_names_a_limit_that_covers_only_the_target_or_the_way_to_it(tmp_path, limit, box):
    things = [{"name": "red block", "x": 0.45, "y": -0.15}, {"name": "blue bowl", "x": 0.5, "y": 0.2}]
    (tmp_path / "scene.yaml").write_text(json.dumps({"things": things}))
    (tmp_path / "rig.yaml").write_text(json.dumps({"extends": "sim-panda", limit: box}))
    arguments = "--rig", tmp_path / "rig.yaml", "--scene", tmp_path / "scene.yaml", "--planner", "off"
    assert vla_json("run", TASK, *arguments, "--dry-run", status=1)["blocked_by"] == [limit]
    job = vla_json("run", "put every block in the bowl", *arguments, "--dry-run", status=1)
    assert job["outcome"] == "refused" and limit in job["reason"]


def test_a_policy_that_was_mostly_blocked_is_not_believed_when_it_says_done(table):
    bench = table(panda(), start=joints_for(0.5, 0, 0.03))
    result = bench.loop(lambda seen: steps_chunk(seen, (0, 0, -0.02), done=seen.time > 2)).run("", 5)
    assert (result.outcome, result.blocked_by[0]) == ("failed", "table")


def test_a_wound_joint_goes_home_the_short_way_and_no_policy_swings_it_round(table):
    rig = load_rig("sim-ur5e")
    bench = table(rig, start=(start := rig.home - [2 * np.pi, 0.1, 0, 0, 0, 0]))
    assert bench.arm.home() and bench.arm.park() and np.abs(bench.goals - start)[:, 0].max() < 1e-6
    home, sent = np.array([[*rig.home, 1.0]]), len(bench.goals)
    loop = bench.loop(
        lambda seen: ActionChunk(seen.time, seen.commanded, home, ActionSpace.JOINT_POSITIONS, 1)
    )
    assert "shoulder_pan reads a turn away" in loop.run("", 1).reason and len(bench.goals) == sent
    bench.arm.release()


def test_a_blocked_way_home_is_declined_before_anything_moves(table):
    bench = table(start=joints_for(0.1, 0.6, 0.3))
    assert not bench.arm.home() and "keep_out" in bench.arm.why_not("home") and not bench.robot.wire


def test_a_memory_that_cannot_be_written_is_refused_before_motion_and_later_loses_no_outcome(tmp_path):
    memory = Memory(tmp_path / "m")
    with (
        closing(sqlite3.connect(tmp_path / "m", isolation_level=None)) as other,
        agent_at(policy=BOASTER, memory=memory, tries=1) as agent,
    ):
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(InputError, match="locked"):
            agent.run(JOB)
        assert agent.episode.world.now() == 0
        other.execute("ROLLBACK")
        agent.loop.order(lambda: other.execute("BEGIN IMMEDIATE"))
        assert "not remembered" in agent.run(JOB).attempts[0].observation


def test_an_error_after_motion_does_not_exit_2(tmp_path):
    script = "from vla import cli\nfrom vla.evaluation import video\n"
    script += "video.save_video = lambda *_: open('/dev/full/x')\ncli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "run", TASK, "--video", tmp_path / "run.mp4"], capture_output=True
    )
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith(b"error: ")
