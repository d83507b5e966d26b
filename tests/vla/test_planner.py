"""The planner and the monitor, with the shipped world model."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import SAMPLES, first_observation, joints_for, panda, steps_chunk, vla_json
from vla.evaluation.episode import Episode
from vla.runtime.bounds import Bounds
from vla.runtime.bundle import SHIPPED, check_replaceable
from vla.runtime.follower import JointPlan
from vla.runtime.monitor import FALLEN
from vla.runtime.own import OwnPolicy
from vla.runtime.planner import Planner, load_planner, planned, sight_of
from vla.runtime.policy import load_policy
from vla.runtime.replay import read_messages
from vla.runtime.skill import Move
from vla.runtime.thresholds import Thresholds
from vla.runtime.world.bundle import SHIPPED_WORLD, open_world
from vla.runtime.world.clearance import ArmSpheres
from vla.runtime.world.obstacles import Find, Lookout
from vla.runtime.world.panorama import Panorama
from vla.runtime.world.posture import swing
from vla.runtime.world.ways import at_random, ways
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.types import Command
from vla_sim.disturbance import Disturbance
from vla_sim.scene import Placed, Scene, Vase
from vla_sim.settings import setting_for
from vla_sim.suites import TUNING_SEEDS, Trial, draw_trials
from vla_sim.things import Task, Thing

TASK = Task(Thing("red", "block"), Thing("blue", "bowl"))
THINGS = Placed(TASK.object, 0.5, -0.2), Placed(TASK.target, 0.5, 0.2)
BLOCKED = Trial(Scene(THINGS, vases=(Vase(0.51, 0.0, 0.2),)), "put the red block in the blue bowl", TASK)


def play(trial, mode):
    with Episode(panda(), trial) as episode:
        return episode.play(load_planner(None, panda(), mode=mode))


def test_the_planner_gets_past_a_vase_that_the_policy_knocks_over():
    alone, steered = play(BLOCKED, "off"), play(BLOCKED, None)
    assert alone.stage == "knocked_over" and alone.warned_at < alone.knocked_at
    assert FALLEN in [alarm.reason for alarm in alone.result.alarms]
    assert steered.success and not steered.violations and steered.warned_at is None


def test_with_nothing_in_the_way_it_keeps_the_policys_choice_and_does_not_warn():
    trial = replace(BLOCKED, scene=Scene(THINGS))
    with Episode(panda(), trial) as episode:
        verdict = episode.play(load_policy(None, panda()))
    assert verdict == play(trial, "on") and verdict.warned_at is None


def test_with_no_safe_way_it_stops_and_says_what_is_in_the_way():
    verdict = play(replace(BLOCKED, scene=Scene(THINGS, vases=(Vase(0.5, -0.26, 0.2),))), None)
    assert not verdict.success and verdict.knocked_at is None
    assert "no safe way: something" in verdict.result.reason and "y -0.2" in verdict.result.reason


def test_a_hand_that_opens_after_a_slip_is_not_said_to_let_go_in_the_wrong_place():
    slipped = play(replace(BLOCKED, scene=Scene(THINGS), disturbance=Disturbance("slip", 0.5)), None)
    assert slipped.success and slipped.seconds > 4.5 and not slipped.result.alarms


def test_another_programs_policy_is_watched_too():
    def sideswipe(seen):
        height = panda().chain.tool_pose(seen.commanded.joints)[2, 3]
        return steps_chunk(seen, (0, 0.02, 0) if height < 0.1 else (0, 0, -0.025), length=4)

    scene = Scene((), tool_position=(0.42, -0.22, 0.2), vases=(Vase(0.48, 0.0, 0.2),))
    with (
        Episode(panda(), Trial(scene, "", None)) as episode,
        episode.station(OwnPolicy(sideswipe)) as station,
    ):
        alarms = station.run("sweep", 2.0).alarms
    assert [alarm.reason for alarm in alarms] == ["I am about to touch something"]


@given(st.floats(0.36, 0.64), st.floats(-0.04, 0.04), st.floats(0.12, 0.33), st.floats(0.01, 0.06))
def test_no_way_that_it_takes_touches_what_it_knows_of(x, y, height, radius):
    tool = np.array([0.5, -0.27, 0.135])
    aim = np.array([0.5, 0.27, 0.135])
    post = Bounds.round(np.array([x, y]), radius, 0, height)
    hand = ArmSpheres(panda()).hand(joints_for(*tool)).holding(0.03, 0.03)
    way = min(ways(panda(), hand, tool, aim, [post]), key=lambda each: each.cost)
    points = way.points(tool[2], tool[2], 0.04, 50, aim[2])
    assert way.cost < np.inf and np.allclose(points[-1], aim)
    assert hand.intrusions(points, [post])[0] < 0
    assert np.abs(np.diff(points, axis=0)).max() <= 0.04 + 1e-9


def test_the_blind_control_arrives_and_is_high_enough_only_by_chance():
    tool, aim = np.array([0.5, -0.27, 0.135]), np.array([0.5, 0.27, 0.135])
    post, hand = Bounds.round(np.array([0.5, 0.0]), 0.1, 0, 0.2), ArmSpheres(panda()).hand(joints_for(*tool))
    touches = []
    for seed in range(12):
        path = [tool]
        for _ in range(60):
            options = ways(panda(), hand, path[-1], aim, [post])
            way = at_random(panda(), options, aim, np.random.default_rng(seed))
            path += [*way.points(path[-1][2], path[-1][2], 0.04, 1, aim[2])]
        assert np.allclose(path[-1], aim, atol=0.01)
        touches.append(hand.intrusions(np.array(path), [post])[0] > 0)
    assert 2 < sum(touches) < 10


def test_a_wall_that_is_too_high_and_too_long_ends_in_a_question_after_another_look():
    wall = [Bounds(np.array([0.5, 0.0]), np.diag([0.4, 0.01]), 0.0, 0.5)]
    lookout = SimpleNamespace(obstacles=lambda _: wall, forget=lambda: None)
    policy = SimpleNamespace(decide=lambda seen: steps_chunk(seen, (0, 0.04, 0)))
    planner, joints = Planner(policy, panda(), lookout, Thresholds(), "on"), joints_for(0.5, -0.2, 0.2)
    seen = replace(first_observation(), commanded=Command(joints, 1.0))
    chunks = [planner.decide(replace(seen, time=step / 10)) for step in range(8)]
    assert not any(chunk.actions[:, :6].any() for chunk in chunks)
    assert chunks[0].impasse is None and "50 cm tall" in chunks[-1].impasse


@pytest.mark.parametrize("load", [0.0, 1.0])
def test_a_hand_that_backs_out_of_a_jam_is_not_overruled(load):
    wall, joints = [Bounds(np.array([0.5, 0.0]), np.diag([0.4, 0.01]), 0.0, 0.5)], joints_for(0.5, -0.2, 0.2)
    lookout = SimpleNamespace(obstacles=lambda _: wall, forget=lambda: None)
    policy = SimpleNamespace(decide=lambda seen: steps_chunk(seen, (0, 0.04, 0)))
    seen = replace(first_observation(), commanded=Command(joints, 1.0), skill=Move(joints_for(0.5, 0.2, 0.2)))
    seen = replace(seen, state=replace(seen.state, load=np.full(7, load)))
    chunk = Planner(policy, panda(), lookout, Thresholds(), "on").decide(seen)
    assert (chunk.foresight.choice == "policy") == bool(load)


@pytest.mark.parametrize(("x", "believed"), [(0.5, False), (0.7, True)])
def test_what_first_shows_where_the_arm_is_is_no_obstacle(x, believed):
    found, sight, seen = [], sight_of(panda(), open_world()), first_observation()
    sight.look, lookout = lambda *_: found, Lookout(sight)
    seen = replace(seen, state=replace(seen.state, joints=joints_for(0.5, 0, 0.1)))
    lookout.obstacles(seen)
    found.append(Find(Bounds.round(np.array([x, 0]), 0.02, 0, 0.2), 5.0))
    assert bool(lookout.obstacles(replace(seen, time=0.3))) == believed


def test_it_keeps_clear_of_a_vase_that_another_hides():
    things = Placed(TASK.object, 0.539, -0.205), Placed(TASK.target, 0.612, 0.226)
    scene = Scene(things, vases=(Vase(0.531, 0.01, 0.218), Vase(0.638, 0.0, 0.209)))
    assert play(replace(BLOCKED, scene=scene), None).success


def test_the_elbow_swings_the_wrist_clear_of_a_vase_and_leaves_the_tool_as_it_is():
    vase, low = Bounds.round(np.array([0.41, 0.12]), 0.02, 0, 0.21), np.array([0.545, 0.095, 0.03])
    arm, start = ArmSpheres(panda()), joints_for(*low)
    chunk = steps_chunk(replace(first_observation(), commanded=Command(start, 1.0)), (0, 0, 0))
    end = JointPlan.of(replace(chunk, swing=swing(panda(), arm, start, low, [vase])), panda()).joints[-1]
    assert np.allclose(*map(panda().chain.tool_pose, (start, end)), atol=1e-3)
    assert arm.intrusions(end[None], [vase]) < arm.intrusions(start[None], [vase]) - 0.01
    assert swing(panda(), arm, start, low, [replace(vase, place=np.array([0.3, -0.3]))]) is None


def test_an_so101s_own_fingers_cause_no_detour_and_its_pace_no_alarm():
    rig = load_rig("sim-so101")
    (trial,) = draw_trials("standard", TUNING_SEEDS + 41, setting=setting_for(rig))
    with Episode(rig, trial) as episode, episode.station(planner := load_planner(None, rig)) as station:
        choices = set()
        station.loop.listeners.append(lambda *_: choices.add(planner.last.choice))
        verdict = episode.judge(station)
    assert choices == {"policy"} and verdict.success and verdict.seconds > 7 and verdict.warned_at is None


@pytest.mark.parametrize("began_loaded", [True, False])
def test_a_detour_with_a_load_is_finished_though_its_obstacle_has_gone(began_loaded):
    found, joints = [Bounds.round(np.array([0.5, 0.0]), 0.02, 0, 0.2)], joints_for(0.5, -0.2, 0.135)
    lookout = SimpleNamespace(obstacles=lambda _: found, forget=lambda: None)
    policy = SimpleNamespace(decide=lambda seen: steps_chunk(seen, (0, 0.05, 0)))
    planner, seen = Planner(policy, panda(), lookout, Thresholds(), "on"), first_observation()
    state = replace(seen.state, joints=joints, gripping=True)
    seen = replace(seen, state=state, commanded=Command(joints, 0.0))
    first = replace(seen, state=replace(state, gripping=began_loaded))
    assert planner.decide(first).foresight.choice != "policy"
    found.clear()
    chunk = planner.decide(replace(seen, time=0.1))
    assert (chunk.foresight.choice != "policy") == began_loaded
    assert not (began_loaded and chunk.actions[:, -1].any())


def test_the_finder_measures_what_stands_and_leaves_out_the_arm_and_the_solids():
    sight = sight_of(panda(), open_world())
    with Episode(panda(), BLOCKED) as episode:
        finds = sight.look(episode.cameras["front"].read().image, episode.world.joint_positions())
    (vase,) = [each.bounds for each in finds if each.bounds.height > 0.1]
    assert np.allclose([*vase.place, vase.top], [0.51, 0.0, 0.2], atol=0.025)


def test_a_panorama_gives_back_the_bounds_that_it_was_given():
    view = Panorama.of(panda(), panda().config.cameras["front"])
    thing = Bounds(np.array([0.42, 0.2]), np.array([[0.03, 0.01], [0.01, 0.06]]), 0.0, 0.21)
    again = view.decode(view.encode(thing))
    assert np.allclose(
        [*again.place, *again.axes.ravel(), again.top], [0.42, 0.2, 0.03, 0.01, 0.01, 0.06, 0.21]
    )


def test_a_camera_that_cannot_tell_heights_gives_no_planner():
    overhead = panda().with_cameras(lambda c: {} if c.link else {"position": (0.51, 0.0, 1.2)})
    assert planned(SimpleNamespace(), overhead, open_world(), None)._lookout is None
    with pytest.raises(InputError, match="looks down at the table"):
        planned(SimpleNamespace(), overhead, open_world(), "on")


def test_thresholds_rise_past_false_alarms_but_not_past_failures():
    successes = np.column_stack([np.linspace(0, 0.04, 40), np.full((40, 2), 0.05), np.ones(40), np.zeros(40)])
    successes[1, 1] = 0.5  # no failure shows that this signal is worth a false alarm, nor that it is not
    successes[0, 0], failures = 0.09, np.tile([0.06, 0.05, 0.05, 1.0, 0.0], (10, 1))
    fitted = Thresholds.fit(np.vstack([successes, failures]), np.arange(50) < 40)
    assert (
        Thresholds().crowding < fitted.crowding < 0.06
        and (fitted.aside, fitted.overdue) == (Thresholds().aside, Thresholds().overdue)
        and fitted.runs == 50
    )
    with pytest.raises(InputError, match="more rollouts"):
        Thresholds.fit(successes, np.ones(40, bool))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "foresee.onnx").write_bytes(b"x"), "hash differs"),
        (lambda folder: (folder / "obstacles.onnx").unlink(), "missing"),
        (lambda folder: (folder / "world.json").write_text("{"), "cut short"),
        (lambda folder: (folder / "world.json").write_text(json.dumps({"version": 3})), "upgrade"),
    ],
)
def test_a_damaged_world_model_is_refused(tmp_path, damage, message):
    damage(
        shutil.copytree(
            SHIPPED_WORLD, shutil.copytree(SHIPPED, tmp_path / "bundle") / "world", dirs_exist_ok=True
        )
    )
    with pytest.raises(InputError, match=message):
        load_planner(tmp_path / "bundle", panda())


def test_a_stored_world_model_runs_under_the_planner_but_with_no_other_policy(tmp_path):
    folder, seen = shutil.copytree(SAMPLES / "v1/world-bundle", tmp_path / "bundle"), first_observation()
    planner = load_planner(folder, panda())
    risks = [planner.decide(replace(seen, time=step / 10)).foresight.risk for step in range(3)]
    assert planner.mode == "on" and risks[0] == 0 < risks[-1]  # nothing moves, so its value stalls
    manifest = json.loads((folder / "world/world.json").read_text())
    (folder / "world/world.json").write_text(json.dumps(manifest | {"policy": "0" * 64}))
    with pytest.raises(InputError, match="fitted to another policy"):
        load_planner(folder, panda(), mode="off")
    with pytest.raises(InputError, match="would be lost"):
        check_replaceable(folder)


def test_a_run_reports_and_logs_its_alarm():
    options = "--clutter", "--planner", "off", "--seed", TUNING_SEEDS + 2
    result = vla_json("run", "carry the red ball to the green bowl", *options, status=1)
    assert result["alarms"][0]["reason"] == "I am about to touch something"
    chunks = [message for topic, message in read_messages(Path(result["log"])) if topic == "/chunk"]
    assert result["alarms"][0]["reason"] in {chunk["foresight"]["warning"] for chunk in chunks}


def test_imagine_saves_the_futures_with_their_scores(tmp_path):
    report = vla_json("imagine", "--seed", TUNING_SEEDS, "--out", tmp_path / "new/futures.PNG")
    chosen, own, brake = report["futures"]
    assert (chosen["chosen"], own["name"], brake["name"]) == (True, "policy", "brake")
    assert chosen["score"] > own["score"] and own["hazards"]["knock_over"] > chosen["hazards"]["knock_over"]
    assert cv2.imread(report["path"]).shape[0] > 400
