import gc
import sys

import gymnasium
import numpy as np
import pytest

from tests.support import SHARED
from vla_safety.errors import InputError
from vla_sim.env import SUITES
from vla_sim.expert import LARGEST_STEP, TrueState, plan
from vla_sim.scene import Placed, Scene
from vla_sim.suites import TUNING_SEEDS, draw_trials
from vla_sim.things import Thing

NAME = "vla_sim:VlaPickPlace-v0"
STILL, UP = np.array([[0, 0, 0, 0, 0, 0, 1], [0, 0, 1, 0, 0, 0, 1]], np.float32)


@pytest.fixture
def env():
    with gymnasium.make(NAME) as made:
        yield made


def play_expert(env):
    """The last reward and whether the episode ended, with the scripted expert's actions."""
    inner = env.unwrapped
    while True:
        step = plan(TrueState.of(inner._world, inner._trial.task, inner._target), 1)[0]
        _, reward, ended, late, _ = env.step(np.append(step[:6] / LARGEST_STEP, 2 * step[6] - 1))
        if ended or late:
            return reward, ended


@pytest.mark.parametrize("copy", [True, False])
def test_an_async_vector_gives_each_episodes_own_instruction(copy):
    envs = gymnasium.make_vec(NAME, 2, "async", {"copy": copy, "context": "spawn"})
    try:
        for seed in (3, 7):
            wanted = tuple(draw_trials("standard", seed + each)[0].instruction for each in range(2))
            assert tuple(envs.reset(seed=seed)[0]["instruction"]) == wanted
        observation = envs.step(np.array([STILL, STILL]))[0]
        assert tuple(observation["instruction"]) == wanted
        assert not copy or observation in envs.observation_space
    finally:
        envs.close()


def test_resets_keep_no_python_objects():
    with gymnasium.make(NAME, suite="clutter") as env:

        def blocks():
            for seed in range(4):
                env.reset(seed=seed)
            gc.collect()
            return sys.getallocatedblocks()

        before = blocks() and blocks()
        assert blocks() - before < 4 * 200  # one leaked mesh has 400 to 800


@pytest.mark.parametrize("suite", SUITES)
def test_each_suite_gives_its_own_episodes(suite):
    with gymnasium.make(NAME, suite=suite) as env:
        observation, _ = env.reset(seed=1)
        assert observation["instruction"] == draw_trials(suite, 1)[-1].instruction
        assert observation in env.observation_space and not env.step(STILL)[2]


def test_a_delayed_action_arrives_late():
    with gymnasium.make(NAME, suite="delayed") as env:
        start = env.reset(seed=0)[0]["joints"]
        moved = [np.abs(env.step(UP)[0]["joints"] - start).max() for _ in range(5)]
    assert moved[0] < 1e-4 and moved[-1] > 0.02


def test_a_disturbance_happens_and_a_fallen_vase_ends_the_episode():
    with gymnasium.make(NAME, suite="disturbed") as env:
        env.reset(seed=TUNING_SEEDS)
        play_expert(env)
        assert env.unwrapped._watchers[-1].__self__.acted_at is not None
    with gymnasium.make(NAME, suite="clutter") as env:
        env.reset(seed=TUNING_SEEDS)
        world = env.unwrapped._world
        world.bullet.resetBasePositionAndOrientation(world.vases[0], (0.9, 0.5, 0.02), (0.7, 0, 0, 0.7))
        assert env.step(STILL)[1:3] == (0, True)


@pytest.mark.skipif(not (SHARED / "objects").is_dir(), reason="there is no folder of scanned objects")
def test_an_everyday_object_that_lies_in_its_target_is_a_success():
    with gymnasium.make(NAME, suite="objects", objects=SHARED / "objects") as env:
        env.reset(seed=TUNING_SEEDS)
        assert not any(env.step(STILL)[2] for _ in range(12))
        world, errand = env.unwrapped._world, env.unwrapped._trial.errand
        thing = world.props[errand.thing]
        above = world.prop_points(errand.target).mean(axis=0) + np.eye(3)[2] * 0.06
        world.bullet.resetBasePositionAndOrientation(
            thing, above, world.bullet.getBasePositionAndOrientation(thing)[1]
        )
        steps = (env.step(STILL) for _ in range(40))
        assert next(reward for _, reward, ended, *_ in steps if ended) == 1


def test_options_set_the_scene_and_the_task_that_is_rewarded(env):
    options = {"scene": "red block, green ball, blue bowl", "task": "Put the red block in the blue bowl."}
    observation, _ = env.reset(seed=TUNING_SEEDS, options=options)
    world = env.unwrapped._world
    assert observation["instruction"] == "put the red block in the blue bowl" and len(world.bodies) == 3
    assert play_expert(env) == (1, True)
    block, bowl = (world.pose_of(Thing(*name))[:2] for name in (("red", "block"), ("blue", "bowl")))
    assert np.linalg.norm(block - bowl) < 0.06


def test_each_option_works_alone_too(env):
    scene = Scene((Placed(Thing("red", "ball"), 0.5, 0.1, 0), Placed(Thing("blue", "plate"), 0.5, -0.1, 0)))
    for options, text in [
        ({"scene": scene}, "put the red ball on the blue plate"),
        ({"task": ("green block", "red block")}, "put the green block on the red block"),
        ({"instruction": "move the red ball into the blue bowl"}, "move the red ball into the blue bowl"),
        ({"task": ["red ball", "blue bowl"], "instruction": "tidy up 1 thing"}, "tidy up 1 thing"),
    ]:
        assert env.reset(seed=0, options=options)[0]["instruction"] == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scen": "red block"}, "did you mean 'scene'"),
        ({"scene": "red block"}, "nothing in the scene"),
        ({"scene": ["red block"]}, "scene is a list such as"),
        ({"scene": "red block, blue bowl", "task": ("red ball", "blue bowl")}, "lacks the red ball"),
        ({"task": "never put the red block in the blue bowl"}, "give the task as"),
        ({"task": ("red blok", "blue bowl")}, "did you mean 'red block'"),
        ({"task": ("blue bowl", "red ball")}, "cannot rest on"),
        ({"task": ("red ball", "blue bowl"), "instruction": "é"}, "ASCII"),
    ],
)
def test_bad_options_are_refused(env, options, message):
    with pytest.raises(InputError, match=message):
        env.reset(options=options)


def test_stable_baselines3_trains_on_it():
    from stable_baselines3 import PPO

    with gymnasium.make("vla_sim:VlaPickPlaceFlat-v0") as env:
        observation, _ = env.reset(seed=0)
        text = bytes((observation["instruction"] * 127).round().astype(np.uint8)).rstrip(b"\0").decode()
        assert observation in env.observation_space and text == draw_trials("standard", 0)[0].instruction
        model = PPO("MultiInputPolicy", env, n_steps=8, batch_size=8, n_epochs=1, seed=0, device="cpu")
        before = model.policy.parameters_to_vector()
        model.learn(16)
        assert model.num_timesteps == 16 and np.abs(model.policy.parameters_to_vector() - before).max() > 0
