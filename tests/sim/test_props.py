"""Objects from users' files, generated shapes, and the suites and the judge that use them."""

import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.support import panda
from vla_drivers.lens import projection
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_sim.arm import SimArm
from vla_sim.camera import SimCamera
from vla_sim.props.errands import Errand, Stock, recalibrated
from vla_sim.props.folder import read_objects
from vla_sim.props.generated import draw_container, draw_object
from vla_sim.props.grasps import grasps_for
from vla_sim.props.judge import Judge
from vla_sim.props.prop import PlacedProp
from vla_sim.scene import Scene
from vla_sim.suites import TUNING_SEEDS, draw_errand
from vla_sim.world import World

BOX = '<robot name="r"><link name="l"><visual><geometry><box size="{}"/></geometry>{}</visual></link></robot>'
RED = '<material name="m"><color rgba="1 0 0 1"/></material>'
SIZES = {"die": 0.03, "eraser": 0.035, "soap": 0.04, "cork": 0.028, "crate": 0.07}


def cup(radius=0.08, height=0.05):
    return trimesh.creation.revolve(
        [(0, 0), (radius, 0), (radius, height), (radius - 0.004, height), (radius - 0.004, 0.004), (0, 0.004)]
    )


@pytest.fixture
def folder(tmp_path):
    for name, side in SIZES.items():
        (tmp_path / f"{name}.urdf").write_text(BOX.format(f"{side} {side} {side}", RED))
    cup().export(tmp_path / "bowl.stl")
    rows = [f"{{name: {name}, file: {name}.urdf}}" for name in SIZES]
    return listed(tmp_path, *rows, "{name: ' Bowl', file: bowl.stl, role: Container}")


def listed(folder, *rows):
    (folder / "objects.yaml").write_text(f"objects: [{', '.join(rows)}]")
    read_objects.cache_clear()
    return folder


def standing(prop, x, y, raised=0.0):
    return PlacedProp(prop, pose((x, y, raised - prop.points[:, 2].min())))


def test_a_urdf_keeps_its_size_and_colour_and_a_container_is_hollow(folder):
    die, *_, bowl = read_objects(folder)
    assert (bowl.name, bowl.role) == ("bowl", "container")
    with World(panda(), Scene((), props=(standing(die, 0.5, 0.1, 0.08), standing(bowl, 0.5, 0.1)))) as world:
        SimArm(world)
        world.sleep_until(1.0)
        heights, camera = world.prop_points(0)[:, 2], SimCamera(world, panda().config.cameras["front"])
        assert (heights.min(), heights.max()) == pytest.approx((0.004, 0.034), abs=0.002)
        red, green, _ = camera.read().image[camera.silhouette(world.props[0]) > 0].mean(axis=0)
        assert red > 120 and green < 20


def test_a_textured_mesh_in_millimetres_is_named_and_then_read_with_its_scale(tmp_path):
    ball = trimesh.creation.icosphere(5, radius=20)
    ball.visual = trimesh.visual.TextureVisuals(
        uv=ball.vertices[:, :2] / 40 + 0.5, image=Image.new("RGB", (8, 8), "blue")
    )
    ball.export(tmp_path / "ball.obj")
    with pytest.raises(
        InputError, match=r"ball: it is 40 m long, which looks like millimetres; add `scale: 0.001`"
    ):
        read_objects(listed(tmp_path, "{name: ball, file: ball.obj}"))
    (prop,) = read_objects(listed(tmp_path, "{name: ball, file: ball.obj, scale: 0.001}"))
    assert np.ptp(prop.points, axis=0) == pytest.approx([0.04] * 3, abs=0.001)
    assert len(prop.skin.faces) < len(ball.faces) / 3 and tuple(prop.skin.texture[0, 0]) == (0, 0, 255)

    next(tmp_path.glob("*.png")).unlink()
    with pytest.raises(InputError, match=r"needs .*png, which is missing"):
        read_objects(listed(tmp_path, "{name: ball, file: ball.obj, scale: 0.001}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOX.format("0.3 0.3 0.3", ""), "no gripper could hold it"),
        (BOX.format("0.001 0.001 0.001", ""), "give it a `scale`"),
        (
            BOX.replace('box size="{}"', 'mesh filename="gone.stl"').format(""),
            "cannot find the mesh 'gone.stl'",
        ),
        ('<robot name="r"><link name="l"/></robot>', "has 0 links with a shape"),
        ("not xml", "thing: "),
        (None, "there is no"),
    ],
)
def test_a_file_that_cannot_be_used_gets_its_cause(tmp_path, text, message):
    if text:
        (tmp_path / "thing.urdf").write_text(text)
    with pytest.raises(InputError, match=message):
        read_objects(listed(tmp_path, "{name: thing, file: thing.urdf}"))


def test_only_what_is_wider_than_the_jaws_is_left_out_and_asking_for_it_says_why(folder):
    small = Stock(folder, load_rig("sim-so101"))
    assert not Stock(folder, panda()).left_out and list(small.left_out) == ["crate"]
    with pytest.raises(InputError, match="cannot use the crate: it is 70 mm wide"):
        small.table_for(["crate", "bowl"], None, np.random.default_rng(0))


def test_a_scene_may_hold_two_of_a_kind(folder):
    scene = Stock(folder, panda()).table_for([], "Die, die, bowl,", np.random.default_rng(0))
    assert [each.prop.name for each in scene.props] == ["die", "die", "bowl"]


@pytest.mark.parametrize("suite", ["objects", "objects-shifted", "objects-absent"])
def test_a_suite_sets_a_table_at_rest_and_a_seed_gives_it_again(folder, suite):
    trial, again = (draw_errand(suite, TUNING_SEEDS, Stock(folder, panda())) for _ in range(2))
    names = [each.prop.name for each in trial.scene.props]
    assert np.array_equal(*([each.frame for each in t.scene.props] for t in (trial, again)))
    assert 5 <= len(names) <= 7 and (trial.instruction.split()[2] in names) == (suite != "objects-absent")
    rig, scene = recalibrated(panda(), trial.scene)
    moved = np.subtract(*(each.config.cameras["front"].position for each in (rig, panda())))
    assert bool(moved.any()) == (suite == "objects-shifted") and np.linalg.norm(moved) <= 0.1
    with World(rig, scene) as world:
        SimArm(world)
        world.sleep_until(0.5)
        for index, placed in enumerate(scene.props):
            assert world.prop_pose(index)[:3, 3] == pytest.approx(placed.frame[:3, 3], abs=0.002)
            *point, depth = projection(rig.config.cameras["front"]) @ placed.frame[:, 3]
            assert np.abs(point).max() < depth


@pytest.mark.parametrize(
    ("die_at", "eraser_at", "stage"),
    [(0.1, -0.2, None), (-0.1, -0.2, "missed"), (0.2, -0.2, "missed"), (0.125, 0.07, "wrong_object")],
)
def test_the_judge_wants_just_that_thing_in_the_container(folder, die_at, eraser_at, stage):
    die, eraser, *_, bowl = read_objects(folder)
    props = standing(bowl, 0.5, 0.1), standing(die, 0.5, die_at, 0.01), standing(eraser, 0.5, eraser_at, 0.01)
    with World(panda(), Scene((), props=props)) as world:
        SimArm(world)
        world.sleep_until(0.5)
        assert Judge(world, Errand(1, 0)).stage() == stage


def test_generated_shapes_have_everyday_sizes():
    rng = np.random.default_rng(0)
    for prop in [draw(rng) for _ in range(40) for draw in (draw_object, draw_container)]:
        assert 0.02 < np.ptp(prop.points, axis=0).max() < 0.3 and bool(prop.hulls) == (prop.role == "object")


def test_the_best_grasp_is_across_a_bar_at_its_middle_and_turns_away_from_a_neighbour():
    def best(extents, others=()):
        points = trimesh.sample.sample_surface(trimesh.creation.box(extents), 1200, seed=0)[0] + (
            0,
            0,
            extents[2] / 2,
        )
        found = grasps_for(points, np.zeros(3), np.reshape(others, (-1, 3)), 0.08)
        return found.rows[found.costs.argmin()]

    assert best((0.15, 0.03, 0.02)) == pytest.approx((0, 0, np.pi / 2, 0.005, 0.062), abs=0.002)
    for neighbour, angle in (((0.035, 0, 0.04), np.pi / 2), ((0, 0.035, 0.04), 0)):
        assert best((0.04, 0.04, 0.04), neighbour)[2] == pytest.approx(angle)
