"""The planner and the monitor, with the shipped world model."""

import json
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support import first_observation, panda, vla_json
from vla.evaluation.episode import Episode
from vla.runtime.bundle import SHIPPED, check_replaceable, open_bundle
from vla.runtime.planner import load_planner
from vla.runtime.policy import load_policy
from vla.runtime.replay import read_messages
from vla.runtime.world.candidates import BENDS, BRAKE, LEAST, MOST, Bender
from vla.runtime.world.risk import DISCOUNT, Thresholds, Worry
from vla.runtime.world.search import Delay, Search, score
from vla.runtime.world.senses import remember
from vla.runtime.world.types import Belief, Futures
from vla_safety.errors import InputError
from vla_sim.scene import Placed, Scene, Vase
from vla_sim.suites import TUNING_SEEDS, Trial
from vla_sim.things import Task, Thing

SPEC = open_bundle().manifest.spec
BENDER = Bender.of(SPEC)
TASK = Task(Thing("red", "block"), Thing("blue", "bowl"))
THINGS = Placed(TASK.object, 0.5, -0.2), Placed(TASK.target, 0.5, 0.2)
BLOCKED = Trial(Scene(THINGS, vases=(Vase(0.51, 0.0, 0.2),)), "put the red block in the blue bowl", TASK)
CARRYING = np.tile([0, 0.04, 0, 0, 0, 0, 0.0], (8, 1))


def belief(value=1.0, surprise=0.0):
    goal = np.array([0.5, -0.2, 0.135, 0, 0, 0, 0])
    return Belief(goal, np.zeros(1), np.zeros((4, 4)), value, surprise)


def best(model, caution=1.0):
    return Search(model, BENDER).best(belief(), CARRYING[None], None, caution, np.random.default_rng(0))


def play(trial, mode):
    with Episode(panda(), trial) as episode:
        return episode.play(load_planner(None, panda(), mode=mode))


class Wall:
    """A world with a wall across the way, whose hazard has a given chance. Height may count as progress."""

    def __init__(self, chance, lure=0.0):
        self.chance, self.lure = chance, lure

    def imagine(self, belief, actions):
        places = belief.goal[:3] + actions[..., :3].cumsum(axis=1)
        hazards = np.zeros((*places.shape[:2], 3))
        hazards[..., 2] = self.chance * ((places[..., 1] > -0.07) & (places[..., 2] < 0.24))
        progress = places[..., 1] / 1.5 + self.lure * places[..., 2]
        return Futures(progress, 0 * progress, hazards, 1 + 0 * progress, places, places)


def test_the_planner_gets_past_a_vase_that_the_policy_knocks_over():
    alone, planned = play(BLOCKED, "off"), play(BLOCKED, None)
    assert alone.stage == "knocked_over" and alone.warned_at < alone.knocked_at
    assert planned.success and not planned.violations
    assert planned == play(BLOCKED, "on")


def test_with_nothing_in_the_way_it_keeps_the_policys_choice_and_does_not_warn():
    trial = replace(BLOCKED, scene=Scene(THINGS))
    with Episode(panda(), trial) as episode:
        assert episode.play(load_policy(None, panda())) == play(trial, "on")


@pytest.mark.parametrize("chance", [0.0, 0.04, np.nan])
def test_a_small_or_senseless_gain_changes_nothing(chance):
    choice = best(Wall(chance))
    assert choice.name == "policy" and np.allclose(choice.actions, CARRYING)


def test_with_no_hazard_to_avoid_only_a_large_gain_overrules_the_policy():
    assert not best(Wall(0.0, lure=2)).is_detour and best(Wall(0.0, lure=5)).is_detour


def test_detours_that_get_nowhere_end_and_headway_restores_caution():
    goal, wall = belief().goal, Wall(1.0, lure=5)
    delay = Delay(goal)
    while (choice := best(wall, delay.caution)).is_detour:
        delay = delay.after(choice, goal)
        assert delay.detours < 20
    assert delay.detours > 8
    for change in ([0, 0, 0.07, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1]):
        assert delay.after(choice, goal + change).caution == 1


def test_refining_beats_every_fixed_candidate():
    wall = Wall(1.0, lure=-0.5)
    choice = best(wall)
    fixed = score(wall.imagine(belief(), BENDER.candidates(CARRYING[None], belief().goal, BENDS)))
    chosen = wall.imagine(belief(), choice.actions[None])
    assert score(chosen)[0] > fixed.max() and not chosen.hazards.any()


@given(
    arrays(float, (8, 7), elements=st.floats(-1, 1)),
    arrays(float, (5, 2, 3), elements=st.floats(-1, 1)),
    st.floats(0.02, 0.4),
)
def test_a_bent_chunk_keeps_to_the_steps_and_heights_of_training(normalised, bends, height):
    chunk = SPEC.actions.undo(normalised)
    bent = BENDER.bend(chunk, height, np.concatenate([BENDS[:1], bends.clip(LEAST, MOST)]))
    assert np.allclose(bent[0], chunk)
    assert (
        np.hypot(bent[..., 0], bent[..., 1]).max()
        <= max(BENDER.stride, np.hypot(*chunk[:, :2].T).max()) + 1e-9
    )
    assert np.abs(bent[..., 2]).max() <= BENDER.rise + 1e-6
    highest = max(BENDER.ceiling, height, height + chunk[:, 2].cumsum().max())
    assert (height + bent[..., 2].cumsum(axis=1)).max() <= highest + 1e-9


def test_no_detour_spoils_a_grasp():
    grasp = np.zeros((8, 7))
    grasp[:2, 2], grasp[:3, 6], grasp[6:, 2] = -0.01, 1, 0.02
    assert np.allclose(BENDER.bend(grasp, 0.05, BENDS)[..., [0, 1, 6]], grasp[:, [0, 1, 6]])
    assert np.allclose(BENDER.bend(grasp, 0.05, BENDS)[:, :6], grasp[:6])


def test_no_detour_lets_go_where_the_policy_did_not_mean_to():
    chunk = CARRYING.copy()
    chunk[5:, 6] = 1
    actions = BENDER.candidates(np.array([chunk, -CARRYING]), belief().goal, BENDS)
    assert not actions[1:-1, :, 6].any() and not actions[BRAKE].any()
    assert np.array_equal(actions[-2], -CARRYING)  # the policy's second proposal


def test_a_late_plan_is_dropped_and_the_policys_chunk_goes_ahead(monkeypatch):
    planner, seen, stuck = load_planner(None, panda(), real_time=True), first_observation(), threading.Event()
    model, calls = planner.search.model, []
    imagine = model.imagine
    monkeypatch.setattr(
        model, "imagine", lambda *given: calls.append(1) or (stuck.wait(60) and imagine(*given))
    )
    own = load_policy(None, panda()).decide(seen)
    try:
        for chunk in [planner.decide(seen), planner.decide(seen)]:
            assert chunk.foresight is None and np.array_equal(chunk.actions, own.actions)
    finally:
        stuck.set()
    planner._thinking.join()
    assert len(calls) == 1  # the second decision did not queue behind the first


def test_the_monitor_tells_a_stall_a_fall_a_surprise_and_a_near_touch_from_progress():
    rising = [belief(DISCOUNT**steps, 1.0) for steps in range(30, -1, -1)]
    successes = [rising[:10] + [rising[10]] * wait + rising[10:] for wait in range(10)]
    thresholds = Thresholds.calibrate([(each, np.ones(8)) for each in beliefs] for beliefs in successes)

    def reason(beliefs, clearances=(1,) * 8):
        worry = Worry()
        for each in beliefs:
            worry = worry.after(each, np.array(clearances))
        return thresholds.risk(worry)[1]

    assert reason(rising) is None and thresholds.successes == 10
    assert "fallen" in reason(rising[:10] + [rising[10]] * 15) and "fallen" in reason(
        [*rising, belief(0.1, 1)]
    )
    assert "expected" in reason([*rising[:10], replace(rising[10], surprise=9.0)])
    assert "touch" in reason(rising, [1, 1, 0]) and reason(rising, [1, 1, 1, 0]) is None


def test_a_hidden_landmark_is_remembered_for_a_while_and_a_seen_one_counts_once():
    sighted = np.array([[0.5, 0.0, 0.2, 0.9], [0.51, 0.0, 0.2, 0.9], [0.6, 0.1, 0.2, 0.1]])
    known = remember(SPEC, np.zeros((4, 4)), sighted)
    assert np.allclose(known[0], [0.505, 0, 0.2, 0.9]) and not known[1:].any()
    assert remember(SPEC, known, np.zeros((0, 4)), 20)[0, 3] > 0.5
    assert not remember(SPEC, known, np.zeros((0, 4)), 100).any()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "imagine.onnx").write_bytes(b"x"), "hash differs"),
        (lambda folder: (folder / "sight.onnx").unlink(), "missing"),
        (lambda folder: (folder / "world.json").write_text("{"), "cut short"),
        (lambda folder: (folder / "world.json").write_text(json.dumps({"version": 2})), "upgrade"),
    ],
)
def test_a_damaged_world_model_is_refused(tmp_path, damage, message):
    damage(shutil.copytree(SHIPPED, tmp_path / "bundle") / "world")
    with pytest.raises(InputError, match=message):
        load_planner(tmp_path / "bundle", panda())


def test_a_world_model_is_not_used_with_another_policy_nor_lost_to_one(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "bundle")
    manifest = json.loads((folder / "world/world.json").read_text())
    (folder / "world/world.json").write_text(json.dumps(manifest | {"policy": "0" * 64}))
    with pytest.raises(InputError, match="fitted to another policy"):
        load_planner(folder, panda(), mode="off")
    with pytest.raises(InputError, match="would be lost"):
        check_replaceable(folder)


def test_a_run_reports_and_logs_its_alarm():
    options = "--clutter", "--planner", "off", "--seed", TUNING_SEEDS + 1
    result = vla_json("run", "carry the red ball to the green bowl", *options, status=1)
    assert "knocked_over" in result["reason"] and result["alarms"][0]["risk"] >= 1
    chunks = [message for topic, message in read_messages(Path(result["log"])) if topic == "/chunk"]
    assert chunks[0]["foresight"]["warning"] is None
    assert result["alarms"][0]["reason"] in {chunk["foresight"]["warning"] for chunk in chunks}


def test_imagine_saves_the_futures_with_their_scores(tmp_path):
    report = vla_json("imagine", "--seed", TUNING_SEEDS, "--out", tmp_path / "new/futures.PNG")
    chosen, own, brake = report["futures"]
    assert (chosen["chosen"], own["name"], brake["name"]) == (True, "policy", "brake")
    assert chosen["score"] > own["score"] and own["hazards"]["knock_over"] > chosen["hazards"]["knock_over"]
    assert cv2.imread(report["path"]).shape[0] > 500
