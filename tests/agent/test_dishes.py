"""Into and out of dishes: room for the fingers, dots, and the lessons that teach them."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from tests.agent.support import BALL, BOASTER, BOWL, GREEN, RED, TABLE, agent_at, altered
from tests.support import panda, steps_chunk
from vla.agent._skills import SkillPolicy
from vla.agent.planning import plan
from vla.agent.spot import in_dish
from vla.collect.episodes import Job, collect
from vla.data.reader import Dataset
from vla.data.schema import decode_image
from vla.runtime.policy import load_policy
from vla.runtime.skill import Move, Skill
from vla.runtime.types import Observation
from vla_drivers.finger_room import opening_for, roomy_heading
from vla_safety.poses import pose
from vla_safety.types import Command, JointState
from vla_sim.scene import Placed
from vla_sim.settings import FULL_SIZE
from vla_sim.suites import TRAINING_SEEDS, TUNING_SEEDS
from vla_sim.supports import supports
from vla_sim.things import THINGS, Thing


def hand_at(height):
    joints = panda().joints_for(pose((0.5, 0, height), (np.pi, 0, 0))[None], panda().home, rounds=20)[0]
    return Observation(0.0, "", {}, JointState(0.0, joints, 0.8, 0 * joints), Command(joints, 0.8))


def test_the_hand_is_turned_only_where_that_gives_the_fingers_room():
    def heading(x, y, other):
        return abs(roomy_heading(BALL, {BALL: np.array([x, y]), other: np.zeros(2)}, FULL_SIZE))

    assert heading(0.055, 0, RED) == heading(0, 0.15, RED) == heading(0.02, 0, BOWL) == 0
    assert heading(0, 0.055, RED) > 0.7 and heading(0, 0.02, BOWL) > 1


def test_in_a_bowl_both_fingers_stay_inside_and_open_less():
    for x, y, heading in ((-0.032, 0, 0), (0, 0.032, 1.4)):  # the fingers close along y when it is 0
        places = {BALL: np.array([x, y]), BOWL: np.zeros(2)}
        assert abs(roomy_heading(BALL, places, FULL_SIZE)) == heading
        assert opening_for(BALL, places, FULL_SIZE) == pytest.approx(0.8)
    for dish, x in ((BOWL, 0.1), (Thing("blue", "plate"), 0.032)):
        assert opening_for(BALL, {BALL: np.array([x, 0]), dish: np.zeros(2)}, FULL_SIZE) == 1


def test_what_it_has_put_in_a_bowl_it_takes_out_again_with_a_narrow_hand():
    with agent_at(TABLE[2:]) as agent:
        assert agent.run("put every ball in the bowl").outcome == "success"
        world, openings = agent.episode.world, []

        def watch_in_the_bowl(_):
            if np.linalg.norm(world.link_pose("tool")[:3, 3] - world.place_of(BOWL)) < 0.06:
                openings.append(world.measure()[1])

        agent.loop.arm.listeners.append(watch_in_the_bowl)
        assert agent.run("empty the bowl").outcome == "success" and supports(world) == {BALL: None}
        assert max(openings) < 0.85


@pytest.mark.parametrize(
    ("words", "left"), [("empty the bowl", None), ("take the red thing out of the bowl", BOWL)]
)
def test_what_comes_to_light_under_an_object_was_there_all_along(words, left):
    inside = [Placed(RED, 0.572, 0.18, 0, 0.004), Placed(BALL, 0.523, 0.18, 0, 0.008), TABLE[3]]
    with agent_at(inside) as agent:
        world, graph = agent.episode.world, agent._executor._eyes._graph

        def hiding_the_ball(inputs):
            seen = graph(inputs)
            seen["points"][0, THINGS.index(BALL), 2] *= (
                np.hypot(*world.place_of(RED)[:2] - (0.55, 0.18)) > 0.06
            )
            return seen

        agent._executor._eyes._graph = hiding_the_ball
        done = agent.run(words)
        assert done.plan == ("put the red block on the table",) and done.outcome == "success"
        assert supports(world) == {RED: None, BALL: left}


def test_a_new_object_among_those_that_it_has_put_in_a_dish_is_not_believed():
    with agent_at(TABLE[2:]) as agent:
        graph, phantom = agent._executor._eyes._graph, THINGS.index(GREEN)

        def seeing_double(inputs):
            seen = graph(inputs)
            if supports(agent.episode.world).get(BALL) == BOWL:
                for rows in seen.values():
                    rows[0, phantom] = rows[0, THINGS.index(BALL)]
            return seen

        agent._executor._eyes._graph, views = seeing_double, []
        with mock.patch("vla.agent.job.plan", lambda *given: views.append(given[1]) or plan(*given)):
            assert agent.run("put every ball in the bowl").outcome == "success"
        assert GREEN in agent._executor.look().on and not any(GREEN in view.on for view in views)


@pytest.mark.parametrize(("pointed_out", "refused"), [(False, True), (True, False)])
def test_over_an_object_that_the_eyes_saw_the_policy_need_only_find_the_target(pointed_out, refused):
    def doubting(seen):
        points = {"wrist": np.array([[0, 0, 0.1], [0, 0, 0.9]])}
        return replace(steps_chunk(seen, (0, 0, 0)), points=points, refusal="I see no yellow ball")

    skills = SkillPolicy(SimpleNamespace(prepare=lambda _: None, decide=doubting), panda())
    seen = replace(hand_at(0.22), skill=Skill(BALL, BOWL, pointed_out=pointed_out))
    assert bool(skills.decide(seen).refusal) == refused


def test_a_narrow_hand_opens_fully_only_once_it_is_lifted():
    skills, move = SkillPolicy(BOASTER, panda()), Move(panda().home, opening=0.8)
    chunks = [skills.decide(replace(hand_at(height), skill=move)) for height in (0.04, 0.22)]
    assert [chunk.actions[0, -1] for chunk in chunks] == [0.8, 1.0]


def test_the_expert_shows_skills_on_crowded_tables(tmp_path):
    list(collect(Job(panda(), experience="skills"), tmp_path, 2, TRAINING_SEEDS, 1))
    data = Dataset(tmp_path)
    assert [data.read(e, ["labels.success"])["labels.success"].all() for e in data.episodes] == [True] * 2


def test_a_lesson_draws_its_dot_where_the_labels_say_and_the_expert_goes_there(tmp_path):
    list(collect(Job(panda(), experience="dots"), tmp_path, 1, TUNING_SEEDS + 3, 1))
    data, names = Dataset(tmp_path), ["labels.task", "labels.poses", "labels.sightings.front"]
    rows = data.read(data.episodes[0], [*names, "observation.images.front", "labels.success"])
    (thing, dot), _, sightings = (rows[name][-1] for name in names)
    column, row = ((sightings.reshape(-1, 3)[dot, :2] + 1) / 2 * (160, 112)).astype(int)
    assert data.tasks[0].endswith("on the pink dot") and rows["labels.success"].all()
    assert tuple(decode_image(rows["observation.images.front"][-1])[row, column]) == (255, 120, 220)
    path = rows["labels.poses"].reshape(len(rows["labels.poses"]), -1, 7)
    let_go = path[np.flatnonzero(path[:, thing, 2] > 0.05)[-1]]  # it may roll afterwards
    assert np.hypot(*(let_go[thing, :2] - let_go[dot, :2])) < 0.015


@pytest.mark.parametrize("shape", ["bowl", "plate"])
def test_three_objects_get_spots_in_a_dish_that_keep_them_apart(shape):
    places = {(dish := Thing("blue", shape)): np.array([0.5, 0.1])}
    for thing in (RED, GREEN, BALL):
        places[thing] = (spot := in_dish(thing, dish, places)).place
        assert spot.high == (shape == "bowl" or thing != RED)
        assert np.hypot(*(spot.place - places[dish])) < dish.radius - thing.radius
    assert all(np.hypot(*(places[a] - places[b])) > 0.05 for a, b in combinations((RED, GREEN, BALL), 2))


def test_a_policy_that_knows_no_dot_gets_names_and_cannot_set_down():
    with agent_at(policy=load_policy(None, panda())) as agent:
        assert agent.run("put every ball in the bowl").outcome == "success"
        assert "has not learnt to set the yellow ball down" in agent.run("empty the bowl").reason


def test_what_is_held_just_over_its_place_in_a_bowl_is_let_go_of():
    def never_opens(chunk, seen):
        chunk.actions[:, 6] *= seen.commanded.gripper > 0.5
        return chunk

    with agent_at(policy=altered(never_opens)) as agent:
        assert agent.run("put every ball in the bowl").outcome == "success"
