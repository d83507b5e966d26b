"""Pushing, and what is in the way, in physics and through the gate."""

from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from tests.agent.support import RED, agent_at
from tests.support import SHARED, panda
from vla.agent.assembly import AgentParts, load_skills
from vla.agent.memory import Memory
from vla.evaluation.episode import Episode
from vla.language import Name
from vla.perception.table import Form, Object, Table
from vla.runtime.bounds import Bounds
from vla.runtime.world.bundle import open_world
from vla.runtime.world.contact import Contact
from vla.runtime.world.pushing import Pusher
from vla_safety.poses import pose
from vla_sim.props.errands import Stock
from vla_sim.props.generated import _prop, _superquadric
from vla_sim.props.judge import Judge
from vla_sim.props.prop import PlacedProp
from vla_sim.scene import Scene
from vla_sim.suites import TUNING_SEEDS, Trial, draw_errand
from vla_sim.world import World


def carton(name, x, y, *radii):
    prop = _prop("object", [_superquadric(radii, 0.03, 0.03)], np.random.default_rng(1), True)
    return PlacedProp(replace(prop, name=name, mass=0.2), pose((x, y, radii[2])))


class TrueEyes:
    """In place of the backbone, which takes seconds for a look."""

    camera, rows = "front", 16

    def __init__(self, world):
        self.world = world

    def check(self, step):
        pass

    def look(self, frame, joints, names, before):
        things = [each.prop.name for each in self.world.scene.props]
        things = [Object(i, name, Form.FLAT, names=frozenset({Name(name)})) for i, name in enumerate(things)]
        return Table(
            {t: Bounds.of(self.world.prop_points(t.identity)) for t in things}, dict.fromkeys(things)
        )


@contextmanager
def among(*props):
    with (
        Episode(panda(), Trial(Scene((), props=props), "", None)) as episode,
        closing(Memory(None)) as memory,
    ):
        parts = AgentParts(panda(), load_skills(None, panda()), TrueEyes(episode.world), memory)
        with episode.station(skills=parts.skills) as station:
            yield parts.agent(station), episode


def test_a_box_that_is_too_wide_to_grasp_is_pushed_unasked():
    with among(carton("box", 0.5, -0.1, 0.06, 0.06, 0.025)) as (agent, episode):
        report = agent.run("move the box 15 cm to the right")
        assert report.outcome == "success" and report.plan == ("push the box 15 cm right",)
        assert np.linalg.norm(episode.world.prop_pose(0)[:2, 3] - (0.5, 0.05)) < 0.025
        assert not episode.audit.violations()


def test_a_stroke_that_jams_is_retraced_before_the_gate_has_to_stop_it():
    box = carton("box", 0.5, -0.1, 0.06, 0.06, 0.07)
    with among(replace(box, prop=replace(box.prop, mass=300.0))) as (agent, episode):
        report = agent.run("push the box 15 cm to the right")
        assert report.outcome == "failed" and "too heavy" in report.reason
        assert episode.audit.tool[-1][2] > 0.25


def test_a_pushed_thing_is_known_by_where_it_should_be_when_its_name_is_lost(monkeypatch):
    def look(self, frame, joints, names, before):
        table = truly(self, frame, joints, names, before)
        ((box, at),) = table.bounds.items()
        has_moved = box in before.bounds and np.linalg.norm(at.place - before.bounds[box].place) > 0.015
        return Table().including(Object(7, "object", Form.FLAT), at) if has_moved else table

    truly = TrueEyes.look
    monkeypatch.setattr(TrueEyes, "look", look)
    with among(carton("box", 0.5, -0.1, 0.06, 0.06, 0.025)) as (agent, _):
        assert agent.run("push the box 15 cm to the right").outcome == "success"


def test_a_solid_is_pushed_if_the_request_says_so():
    with agent_at() as agent:
        report = agent.run("push the red block 8 cm toward the camera")
        place = agent.episode.world.pose_of(RED)
    assert report.outcome == "success" and {step.action for step in report.attempts} == {"push"}
    assert np.linalg.norm(place[:2] - (0.5, -0.18)) < 0.03


def test_what_is_in_the_way_is_named_and_is_moved_only_with_leave():
    with among(carton("box", 0.5, -0.18, 0.05, 0.05, 0.025), carton("tin", 0.5, 0.0, 0.05, 0.05, 0.025)) as (
        agent,
        episode,
    ):
        report = agent.run("push the box 18 cm to the right")
        assert report.outcome == "refused" and "the tin at x 0.50 m, y 0.00 m is in the way" in report.reason
        assert episode.motionless
        report = agent.run("push the box 18 cm to the right, moving anything out of the way")
        assert report.outcome == "success" and report.plan == (
            "push the tin aside",
            "push the box 18 cm right",
        )
        assert np.linalg.norm(episode.world.prop_pose(0)[:2, 3] - (0.5, 0.0)) < 0.025


def test_a_tall_thing_that_leaves_the_hand_no_room_is_named_before_anything_moves():
    with among(
        carton("cube", 0.5, 0.0, 0.015, 0.015, 0.015), carton("vase", 0.5, 0.045, 0.02, 0.02, 0.1)
    ) as (agent, _):
        assert "the vase at x 0.50 m" in agent.plan("pick up the cube").refusal
        plan = agent.plan("pick up the cube; you may move what is in the way")
        assert plan.skills == ("push the vase aside", "pick up the cube")


def test_a_routine_remembers_its_push_and_its_leave(tmp_path):
    with closing(Memory(tmp_path / "memory.sqlite")) as memory:
        taught = memory.read("shove means push the box left, moving anything out of the way")
        memory.teach(taught.name, taught.meaning)
    with closing(Memory(tmp_path / "memory.sqlite")) as memory:
        goal = memory.read("shove").goal
    assert goal.may_clear and goal.steps[0].push


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "objects").is_dir(), reason="it needs the scanned objects")
@pytest.mark.parametrize("suite", ["objects-push", "objects-clutter"])
def test_the_judge_wants_the_thing_moved_and_nothing_knocked_over(suite):
    trial = draw_errand(suite, TUNING_SEEDS + 6, Stock(SHARED / "objects", panda()))
    with World(panda(), trial.scene) as world:
        judge, bullet = Judge(world, trial.errand), world.bullet
        assert judge.stage() in ("missed", "misplaced")
        if trial.errand.push:
            place, turn = bullet.getBasePositionAndOrientation(world.props[1])
            bullet.resetBasePositionAndOrientation(
                world.props[1], np.add(place, (*trial.errand.push.shift, 0)), turn
            )
            assert judge.stage() is None
        else:
            bullet.resetBasePositionAndOrientation(world.props[2], (0.9, 0, 0.1), (0.7, 0, 0, 0.7))
            judge.watch()
            assert judge.stage() == "knocked_over"


def test_what_is_too_tall_to_hold_is_not_lifted():
    with among(carton("bottle", 0.5, 0.0, 0.03, 0.03, 0.1)) as (agent, _):
        assert "too tall for me to lift" in agent.plan("pick up the bottle").refusal


def test_a_job_after_which_a_tall_bystander_lies_flat_is_not_called_a_success():
    things = carton("cube", 0.5, 0.0, 0.015, 0.015, 0.015), carton("vase", 0.6, -0.3, 0.02, 0.02, 0.1)
    with among(*things) as (agent, episode):
        eyes, look = agent._executor.eyes, agent._executor.eyes.look

        def with_the_vase_flat(*arguments):
            table = look(*arguments)
            vase, at = list(table.bounds.items())[1]
            return table.including(vase, replace(at, top=0.04)) if episode.world.now() > 2 else table

        eyes.look = with_the_vase_flat
        done = agent.run_approved("move the cube 10 cm to the right")
    assert done.outcome == "unverified" and "y -0.30 m may have fallen over" in done.reason


def test_after_a_stroke_that_went_too_far_the_next_one_ends_sooner():
    pusher, box = Pusher(Contact(open_world()), panda()), Bounds.round(np.array([0.5, 0.0]), 0.06, 0.0, 0.06)

    def imagined(feel):
        return pusher.choose(feel, box, np.array([0.5, 0.12]), [], panda().home)

    def furthest(push):
        return panda().chain.tool_points(panda().chain.frames(push.sweep.path[:, :-1]))[:, 1].max()

    first = imagined(pusher.unfelt)
    foreseen = first.foreseen(first.chosen)
    feel = pusher.felt(first, first.chosen, replace(foreseen, place=np.add(foreseen.place, (0, 0.03))))
    assert feel.early - pusher.unfelt.early == pytest.approx(0.018, abs=0.002)
    assert furthest(imagined(replace(pusher.unfelt, early=feel.early))) < furthest(first) - 0.012


def test_the_wrist_leans_away_from_a_tall_thing_that_it_would_come_down_on():
    things = carton("cube", 0.62, -0.2, 0.015, 0.015, 0.015), carton("box", 0.52, -0.09, 0.03, 0.03, 0.125)
    with among(*things) as (agent, episode):
        assert agent.run_approved("pick up the cube").reason == "the cube seems to be in my hand"
        assert np.allclose(episode.world.prop_pose(1), things[1].frame, atol=0.002)
