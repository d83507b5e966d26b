from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tests.support import joints_for, panda
from vla.evaluation.episode import Episode
from vla.evaluation.expert import ScriptedExpert
from vla_safety.types import Command
from vla_sim.camera import SimCamera
from vla_sim.referee import Referee
from vla_sim.scene import Conditions, Placed, Scene
from vla_sim.suites import TUNING_SEEDS, draw_trials
from vla_sim.things import Task, Thing

BLOCK, BASE, BALL, BOWL = (
    Thing(*name.split()) for name in ("red block", "green block", "red ball", "blue bowl")
)
SCENE = Scene(
    (Placed(BLOCK, 0.45, -0.2), Placed(BASE, 0.6, -0.2), Placed(BALL, 0.6, 0.0), Placed(BOWL, 0.5, 0.2))
)


def drop(bench, thing, x, y, z):
    bench.world.bullet.resetBasePositionAndOrientation(bench.world.bodies[thing], (x, y, z), (0, 0, 0, 1))


def watch(bench, referee, seconds):
    for _ in range(round(seconds / 0.01)):
        bench.arm.tick(None)
        referee.watch()
    return referee.success


@pytest.mark.parametrize(("target", "place"), [(BOWL, (0.5, 0.2, 0.03)), (BASE, (0.6, -0.2, 0.07))])
def test_success_needs_half_a_second_at_rest(table, target, place):
    bench = table(scene=SCENE)
    referee = Referee(bench.world, Task(BLOCK, target))
    assert not watch(bench, referee, 1) and referee.stage == "reach"
    drop(bench, BLOCK, *place)
    assert not watch(bench, referee, 0.45)
    assert watch(bench, referee, 0.4)


def test_beside_the_target_or_too_late_is_no_success(table):
    bench = table(scene=SCENE)
    referee = Referee(bench.world, Task(BLOCK, BOWL), time_limit=1.3)
    drop(bench, BLOCK, 0.5, 0.1, 0.023)
    assert not watch(bench, referee, 1)
    drop(bench, BLOCK, 0.5, 0.2, 0.03)
    assert not watch(bench, referee, 2)


def test_another_object_in_a_target_fails_for_good(table):
    bench = table(scene=SCENE)
    referee = Referee(bench.world, Task(BLOCK, BASE))
    drop(bench, BALL, 0.5, 0.2, 0.03)
    watch(bench, referee, 0.2)
    drop(bench, BALL, 0.6, 0.0, 0.023)
    drop(bench, BLOCK, 0.6, -0.2, 0.07)
    assert not watch(bench, referee, 1) and referee.stage == "wrong_object"


def test_an_object_still_in_the_hand_is_no_success(table):
    bench = table(scene=SCENE, start=joints_for(0.6, -0.2, 0.075))
    drop(bench, BLOCK, 0.6, -0.2, 0.066)
    bench.drive(bench.arm.decision.command.joints, 30, gripper=0.0)
    assert not watch(bench, Referee(bench.world, Task(BLOCK, BASE)), 1)


@pytest.mark.parametrize(("friction", "lifted"), [(0.8, True), (0.0, False)])
def test_only_friction_holds_an_object(table, friction, lifted):
    scene = Scene((Placed(BLOCK, 0.5, 0.0),), conditions=Conditions(friction=friction))
    bench = table(scene=scene, start=joints_for(0.5, 0, 0.027))
    bench.drive(joints_for(0.5, 0, 0.027), 40, gripper=0.0)
    bench.drive(joints_for(0.5, 0, 0.2), 100, gripper=0.0)
    assert (bench.world.pose_of(BLOCK)[2] > 0.15) == lifted


def test_the_audit_sees_an_ungated_jump(table):
    bench = table(panda())
    bench.drive(bench.rig.home, 5)
    bench.robot.write(Command(bench.rig.home + np.eye(7)[0] * 4, 1.0))
    for _ in range(60):
        bench.world.sleep_until(bench.world.now() + 0.01)
        bench.audit.watch()
    expected = {
        "joint_limit",
        "velocity",
        "acceleration",
        "jerk",
        "measured_velocity",
        "tool_speed",
        "workspace",
    }
    assert expected <= bench.audit.violations().keys()


@pytest.mark.parametrize("conditions", [Conditions(), Conditions(camera_offset=(0.03, -0.03, 0.02))])
def test_sightings_land_on_their_things(table, conditions):
    camera = SimCamera(
        table(scene=replace(SCENE, conditions=conditions)).world, panda().config.cameras["front"]
    )
    image = camera.read().image
    for (u, v, pixels), channel in zip(camera.sightings(), (0, 1, 0, 2), strict=True):
        assert pixels > 30 and image[int((v + 1) * 56), int((u + 1) * 80)].argmax() == channel


def test_the_expert_does_every_task_safely_and_a_seed_repeats_exactly():
    def play(seed):
        (trial,) = draw_trials("shifted", seed)
        with Episode(panda(), trial) as episode:
            verdict = episode.play(ScriptedExpert(episode))
            assert verdict.success and verdict.violations == {}
            return trial.task.target.shape, episode.audit.joints, episode.cameras["front"].read().image

    runs = [play(TUNING_SEEDS + offset) for offset in (0, 1, 2, 3, 4, 5, 6, 0)]
    assert {shape for shape, *_ in runs} == {"bowl", "plate", "block"}
    assert all(np.array_equal(a, b) for a, b in zip(runs[0], runs[-1], strict=True))


@pytest.mark.filterwarnings("error")
def test_the_gymnasium_environment_passes_check_env():
    with gymnasium.make("vla_sim:VlaPickPlace-v0", render_mode="rgb_array") as env:
        check_env(env.unwrapped)


def test_the_environment_is_gated():
    with gymnasium.make("VlaPickPlace-v0") as env:
        observation, _ = env.reset(seed=4)
        assert observation["instruction"] == draw_trials("standard", 4)[0].instruction
        steps = [env.step(np.array([1, 1, 0, 0, 0, 0, 1], np.float32)) for _ in range(25)]
        assert "workspace" in steps[-1][4]["gate"] and not steps[-1][2]
        _, reward, terminated, _, info = env.step(np.full(7, np.nan, np.float32))
        assert (reward, terminated, info["gate"]) == (0, True, ("invalid_command",))
