"""Into and out of dishes: room for the fingers, and for the next object."""

from dataclasses import replace
from itertools import combinations
from unittest import mock

import numpy as np
import pytest

from tests.agent.support import BALL, BOASTER, BOWL, GREEN, RED, TABLE, agent_at, altered, put
from tests.support import joints_for, panda
from vla.agent import _spots
from vla.agent._skills import SkillPolicy
from vla.agent.assembly import AgentParts, load_skills
from vla.agent.memory import Memory
from vla.agent.planning import plan
from vla.evaluation.episode import Episode
from vla.perception.solids import SolidEyes, object_of
from vla.perception.table import Table
from vla.runtime.bounds import Bounds
from vla.runtime.monitor import TOUCHED
from vla.runtime.policy import load_policy
from vla.runtime.skill import Move, Skill
from vla.runtime.types import Observation
from vla_drivers.rig import load_rig
from vla_safety.types import Command, JointState
from vla_sim.scene import Placed, Scene
from vla_sim.suites import Trial
from vla_sim.supports import supports
from vla_sim.things import THINGS, Thing


def hand_at(height):
    joints = joints_for(0.5, 0, height)
    return Observation(0.0, "", {}, JointState(0.0, joints, 0.8, 0 * joints), Command(joints, 0.8))


def bounds_of(thing, place):
    return Bounds.round(np.array(place), thing.radius, 0.0, thing.height)


def see_double(agent, real, phantom, when=lambda: True, sureness=1.0):
    """The detector also takes `real` for `phantom`, while `when()`."""
    graph, real, phantom = agent._executor.eyes._graph, THINGS.index(real), THINGS.index(phantom)

    def seeing_double(inputs):
        seen = graph(inputs)
        if when():
            for rows in seen.values():
                rows[0, phantom] = rows[0, real]
            seen["points"][0, phantom, 2] *= sureness
        return seen

    agent._executor.eyes._graph = seeing_double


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
        world, graph = agent.episode.world, agent._executor.eyes._graph

        def hiding_the_ball(inputs):
            seen = graph(inputs)
            seen["points"][0, THINGS.index(BALL), 2] *= (
                np.hypot(*world.place_of(RED)[:2] - (0.55, 0.18)) > 0.06
            )
            return seen

        agent._executor.eyes._graph = hiding_the_ball
        done = agent.run(words)
        assert done.plan == ("put the red block on the table",) and done.outcome == "success"
        assert supports(world) == {RED: None, BALL: left}


@pytest.mark.parametrize(
    ("clears_up", "outcome", "left"), [(True, "success", None), (False, "unverified", BOWL)]
)
def test_a_bowl_is_not_called_empty_for_a_thing_that_first_seemed_to_be_elsewhere(clears_up, outcome, left):
    inside = [Placed(RED, 0.572, 0.18, 0, 0.004), Placed(BALL, 0.523, 0.18, 0, 0.008), TABLE[3]]
    with agent_at(inside) as agent:
        world, look, ball = agent.episode.world, agent._executor.eyes.look, object_of(BALL)

        def misreading_the_ball(*arguments):
            table = look(*arguments)
            if np.hypot(*world.place_of(RED)[:2] - (0.55, 0.18)) < 0.06:
                return replace(table, on={**table.on, ball: None}, doubtful=table.doubtful | {ball})
            return table if clears_up else replace(table, doubtful=table.doubtful | {ball})

        agent._executor.eyes.look = misreading_the_ball
        assert agent.run("empty the bowl").outcome == outcome
        assert supports(world) == {RED: None, BALL: left}


def test_a_bowl_is_not_called_empty_for_a_thing_that_only_the_very_first_look_showed():
    with agent_at([Placed(BALL, 0.523, 0.18, 0, 0.008), TABLE[3]], tries=1) as agent:
        executor, look = agent._executor, agent._executor.eyes.look
        withdraw = executor.withdraw

        def losing_sight_of_the_ball(*arguments):
            executor.eyes.look = lambda *given: look(*given).without({object_of(BALL)})
            withdraw(*arguments)

        executor.withdraw = losing_sight_of_the_ball
        done = agent.run("empty the bowl")
        assert done.outcome != "success" and "ball" in done.reason


def test_a_new_object_among_those_that_it_has_put_in_a_dish_is_not_believed():
    with agent_at(TABLE[2:]) as agent:
        see_double(agent, BALL, GREEN, lambda: supports(agent.episode.world).get(BALL) == BOWL)
        views = []
        with mock.patch("vla.agent._job_state.plan", lambda *given: views.append(given[1]) or plan(*given)):
            assert agent.run("put every ball in the bowl").outcome == "success"
        green = object_of(GREEN)
        assert green in agent._executor.look(None).on and not any(green in view.on for view in views)


@pytest.mark.parametrize(
    ("words", "outcome", "reason"),
    [
        ("empty the bowl", "unverified", "I cannot find the green block that I seemed to see"),
        (
            "take the ball and the block out of the bowl",
            "failed",
            "I cannot put the green block",
        ),
    ],
)
def test_what_only_seemed_to_be_in_a_heap_is_given_up_on_unless_it_was_named(words, outcome, reason):
    with agent_at([Placed(BALL, 0.523, 0.18, 0, 0.008), TABLE[3]]) as agent:
        world = agent.episode.world
        see_double(
            agent, BALL, GREEN, lambda: np.linalg.norm(world.place_of(BALL) - world.place_of(BOWL)) < 0.06
        )
        done = agent.run(words)
        assert done.outcome == outcome and reason in done.reason and supports(world) == {BALL: None}


def test_one_object_that_looks_like_two_shapes_is_listed_once():
    with agent_at() as agent:
        see_double(agent, RED, Thing("red", "cylinder"), sureness=0.7)
        assert {thing.name for thing in agent.look()} == {str(each.thing) for each in TABLE}


def test_no_success_is_claimed_once_a_bystander_has_gone_into_the_dish():
    with agent_at() as agent:
        agent.listeners.append(lambda _: put(agent, GREEN, 0.55, 0.21))
        done = agent.run("put every ball in the bowl")
        assert done.outcome == "unverified"
        assert done.reason == "the green block is in the blue bowl, which was not asked for"


def with_a_load(agent, is_loaded):
    """Every joint reads its full load while `is_loaded()`."""
    motors = agent.loop.arm._robot
    measure = motors.read
    motors.read = lambda: replace(state := measure(), load=np.maximum(state.load, float(is_loaded())))


def test_a_hand_that_jams_as_it_closes_in_a_bowl_lets_go_before_it_lifts():
    with agent_at([Placed(RED, 0.55, 0.18, 0, 0.004), TABLE[3]], tries=1) as agent:
        with_a_load(agent, lambda: agent.episode.world.measure()[1] < 0.62)
        done = agent.run("empty the bowl")
        assert done.outcome == "failed" and "pushing against" in done.reason and not agent.loop.arm.stopped


def test_what_is_grasped_at_the_last_try_is_still_carried():
    with agent_at(TABLE[2:], tries=1) as agent:
        loop, touches = agent.loop, []

        def is_touching():
            is_low = agent.episode.world.link_pose("tool")[2, 3] < 0.1
            if not (is_low and loop._pilot and isinstance(loop._pilot.skill, Skill)):
                return False
            return len(touches) < 2 + loop.arm.holding

        loop.tick_listeners.append(lambda: loop.handoff.reason == TOUCHED and touches.append(True))
        with_a_load(agent, is_touching)
        assert agent.run("put every ball in the bowl").outcome == "success" and len(touches) == 3


def test_everything_includes_what_the_hand_hid_at_home():
    rig, hidden = load_rig("sim-so101"), Thing("orange", "cylinder")
    things = (
        Placed(hidden, 0.181, -0.004),
        Placed(GREEN, 0.26, -0.08),
        Placed(Thing("green", "plate"), 0.2, 0.11),
    )
    parts = AgentParts(rig, load_skills(None, rig), SolidEyes(rig), Memory(None))
    with (
        Episode(rig, Trial(Scene(things), "", None)) as episode,
        episode.station(skills=parts.skills) as station,
    ):
        agent = parts.agent(station)
        assert agent.run("put everything on the plate").outcome == "success"
        assert set(supports(episode.world).values()) == {things[2].thing}


def test_a_narrow_hand_opens_fully_only_once_it_is_lifted():
    skills, move = SkillPolicy(BOASTER, panda()), Move(panda().home)
    chunks = [skills.decide(replace(hand_at(height), skill=move)) for height in (0.04, 0.22)]
    assert [chunk.actions[0, -1] for chunk in chunks] == [0.8, 1.0]


def spot_for(bounds, dish, others, shared=False):
    thing, target = object_of(Thing("purple", "block")), object_of(dish)
    return _spots.choose(thing, target, Table({**others, thing: bounds}), [target] * shared, panda())


@pytest.mark.parametrize("shape", ["bowl", "plate"])
def test_three_objects_get_spots_in_a_dish_that_keep_them_apart(shape):
    dish, middle = Thing("blue", shape), np.array([0.5, 0.1])
    others = {object_of(dish): bounds_of(dish, middle)}
    for thing in (RED, GREEN, BALL):
        x, y, z = spot_for(bounds_of(thing, (0.4, -0.2)), dish, others, thing != BALL)
        assert (
            np.hypot(*((x, y) - middle)) < dish.radius - thing.radius
            and dish.height < z < dish.height + 0.005
        )
        others[object_of(thing)] = bounds_of(thing, (x, y))
    places = [others[object_of(thing)].place for thing in (RED, GREEN, BALL)]
    assert all(np.hypot(*(a - b)) > 0.05 for a, b in combinations(places, 2))


def test_a_small_thing_is_lowered_into_a_bowl_and_a_long_one_is_laid_on_its_rim():
    bowl = {object_of(BOWL): Bounds.round(np.array([0.5, 0.1]), 0.08, 0.0, 0.055)}
    small, long = (Bounds(np.zeros(2), np.diag([0.015, half]), 0.0, 0.03) for half in (0.02, 0.1))
    assert spot_for(small, BOWL, bowl) == pytest.approx((0.5, 0.1, 0.016))
    assert spot_for(long, BOWL, bowl) == pytest.approx((0.5, 0.1, 0.059))


def test_a_policy_for_sentences_gets_each_skills_words_and_cannot_set_down():
    with agent_at(policy=load_policy(None, panda())) as agent:
        assert agent.run("put every ball in the bowl").outcome == "success"
        assert "cannot put the yellow ball on the table" in agent.run("empty the bowl").reason


def test_what_is_held_just_over_its_place_in_a_bowl_is_let_go_of():
    def never_opens(chunk, seen):
        chunk.actions[:, 6] *= seen.commanded.gripper > 0.5
        return chunk

    with agent_at(policy=altered(never_opens)) as agent:
        assert agent.run("put every ball in the bowl").outcome == "success"
