"""Vases, disturbances, and the labels that a world model learns them from."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import panda
from vla.agent.agent import Agent, Report
from vla.agent.assembly import load_skills
from vla.collect._labels import LabelRecorder
from vla.evaluation.episode import Episode
from vla.evaluation.expert import ScriptedExpert
from vla.evaluation.jobs import play_long
from vla.perception.solids import SolidEyes
from vla.runtime.result import Outcome
from vla.runtime.types import ActionSpace
from vla_drivers.rig import load_rig
from vla_sim.disturbance import KINDS
from vla_sim.long import LongTask
from vla_sim.scene import Placed, Scene, Vase
from vla_sim.settings import setting_for
from vla_sim.suites import TUNING_SEEDS, Trial, draw_trials
from vla_sim.things import Task, Thing

TASK = Task(Thing("red", "block"), Thing("blue", "bowl"))
SCENE = Scene((Placed(TASK.object, 0.5, -0.2), Placed(TASK.target, 0.5, 0.2)), (0.5, -0.2, 0.25))


def record(trial):
    with Episode(panda(), trial) as episode:
        recorder = LabelRecorder(episode, ActionSpace.TOOL_STEPS, lambda _, clean: clean)
        verdict = episode.play(recorder)
    return verdict, {name: np.array(rows) for name, rows in recorder.columns.items()}


@pytest.mark.parametrize("rig", ["sim-panda", "sim-so101"])
def test_vases_leave_room_to_pick_and_place(rig):
    setting = setting_for(load_rig(rig))
    for seed in range(TUNING_SEEDS, TUNING_SEEDS + 15):
        (trial,) = draw_trials("clutter", seed, setting=setting)
        assert [trial] == draw_trials("clutter", seed, setting=setting) and len(trial.scene.vases) in (2, 3)
        for placed in trial.scene.things:
            nearest = min(np.hypot(v.x - placed.x, v.y - placed.y) for v in trial.scene.vases) / setting.scale
            assert nearest > (
                0.14 if placed.thing in vars(trial.task).values() else placed.thing.radius + 0.018
            )


def test_a_fallen_vase_fails_a_task_that_is_otherwise_done():
    with Episode(panda(), Trial(replace(SCENE, vases=(Vase(0.51, 0.0, 0.2),)), "go", TASK)) as episode:
        verdict = episode.play(ScriptedExpert(episode))
        assert np.hypot(*(episode.world.place_of(TASK.object)[:2] - (0.5, 0.2))) < 0.05
    assert (verdict.success, verdict.stage) == (False, "knocked_over") and 1 < verdict.knocked_at < 4


def test_labels_see_a_knock_coming_and_the_vase_fall():
    _, columns = record(Trial(replace(SCENE, vases=(Vase(0.51, 0.0, 0.2),)), "go", TASK))
    knock, tops = columns["labels.hazards"][:, 2].argmax(), columns["labels.vases.front"][:, 0, 2]
    assert (
        knock > 10 and columns["labels.clearance"][knock - 4] > 0.03 > 0 > columns["labels.clearance"].min()
    )
    assert tops[knock - 1] == pytest.approx(0.2, abs=1e-3) and tops[-1] < 0.1


def test_a_vase_out_of_the_way_stands_and_progress_rises():
    verdict, columns = record(Trial(replace(SCENE, vases=(Vase(0.66, 0.0, 0.2),)), "go", TASK))
    assert verdict.success and not columns["labels.hazards"].any()
    progress = columns["labels.progress"]
    assert np.diff(progress).min() > -0.05 and progress[0] < 0.6 and progress[-1] > 0.99


@pytest.mark.parametrize("kind", KINDS)
def test_a_disturbance_really_happens_and_can_be_recovered_from(kind):
    trials = (draw_trials("disturbed", TUNING_SEEDS + seed)[0] for seed in range(30))
    trial = next(trial for trial in trials if trial.disturbance.kind == kind)
    verdict, columns = record(trial)
    role = columns["labels.task"][0, int(kind == "target")]
    places = columns["labels.poses"].reshape(-1, 8, 7)[:, role, :3]
    assert verdict.success and columns["labels.hazards"][:, 0].any() == (kind == "slip")
    assert (np.linalg.norm(np.diff(places[:, :2], axis=0), axis=1).max() > 0.06) == (kind != "slip")


def test_each_long_episode_draws_its_own_mishap_and_the_same_one_again():
    seeds = TUNING_SEEDS, TUNING_SEEDS + 1, TUNING_SEEDS
    first, second, again = (draw_trials("long", seed)[0].mishaps().random() for seed in seeds)
    assert first == again != second != draw_trials("long", TUNING_SEEDS + 1, layout=1)[0].mishaps().random()


@pytest.mark.parametrize("wrong", [True, False])
def test_a_long_episode_reports_an_object_that_was_put_where_it_is_not_wanted(monkeypatch, wrong):
    block, ball, bowl = (Thing(*name.split()) for name in ("red block", "green ball", "blue bowl"))
    scene = Scene((Placed(block, 0.42, -0.18), Placed(ball, 0.42, 0.0), Placed(bowl, 0.55, 0.18)))
    task = LongTask((block, ball, bowl), {}, "", {block: bowl})
    with Episode(panda(), Trial(scene, "", None, long=task)) as episode:
        world = episode.world

        def misplace(*_):
            world.bullet.resetBasePositionAndOrientation(
                world.bodies[ball if wrong else block], (0.55, 0.18, 0.03), (0, 0, 0, 1)
            )
            world.sleep_until(1.0)
            return Report(Outcome.SUCCESS, "so it says")

        monkeypatch.setattr(Agent, "run_approved", misplace)
        verdict = play_long(episode, load_skills(None, panda()), SolidEyes(panda()))
    assert (verdict.wrong_object, verdict.success) == (wrong, not wrong)
