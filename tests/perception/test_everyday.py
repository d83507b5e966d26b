"""The main job, with the real backbone: an everyday object, by its name."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from tests.support import SHARED, panda, vla, vla_json
from vla.agent import connect
from vla.agent.assembly import load_eyes, takes_skills
from vla.language import Name, read
from vla.perception._finds import BoxFind, as_wholes, with_tall, with_wide
from vla.perception.detector import Detection
from vla.perception.everyday import EverydayEyes
from vla.perception.sightlines import box_of, laid_down
from vla.perception.table import Table
from vla.runtime.bounds import Bounds
from vla.runtime.expert.bundle import load_sight
from vla.runtime.expert.sight import Glimpse
from vla_drivers.lens import projection
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_sim.camera import SimCamera
from vla_sim.props.errands import Stock
from vla_sim.scene import Placed, Scene
from vla_sim.suites import TUNING_SEEDS, draw_errand
from vla_sim.things import Thing
from vla_sim.world import World

OBJECTS = SHARED / "objects"
scans = pytest.mark.skipif(not OBJECTS.is_dir(), reason="the scanned objects are not beside the checkout")


@scans
def test_the_banana_goes_in_the_bowl(published):
    done = vla_json("run", "put the banana in the bowl", "--objects", OBJECTS)
    banana, bowl = (
        next(t["position"] for t in done["things"] if t["name"] == name) for name in ("banana", "bowl")
    )
    assert done["outcome"] == "success" and done["understood"] == ["put the banana in the bowl"]
    assert np.hypot(*np.subtract(banana, bowl)[:2]) < 0.08 and banana[2] > 0.025


@scans
def test_a_missing_thing_is_refused_with_what_is_there_and_two_alike_get_a_question(published):
    with connect(scene="tennis ball, tennis ball, banana, bowl", objects=OBJECTS) as agent:
        missing, twins = (agent.run(f"put the {name} in the bowl") for name in ("hammer", "tennis ball"))
        assert missing.outcome == twins.outcome == "refused" and not agent._executor.station.powered
        assert missing.reason.startswith("I see no hammer; I see: ") and "banana" in missing.reason
        assert twins.reason.startswith("which tennis ball do you mean: the tennis ball at x ")
        assert (
            agent.plan("put every tennis ball in the bowl").skills == ("put the tennis ball in the bowl",) * 2
        )
        assert agent.plan("put the left tennis ball on the other one").skills == (
            "put the tennis ball on the tennis ball",
        )
        assert agent.plan("put the bowl on the banana").refusal == "I cannot move the bowl"


def test_a_real_arm_sees_by_the_backbone_once_a_fixed_camera_is_calibrated():
    real = load_rig("so101")
    with pytest.raises(InputError, match="needs a fixed camera that is calibrated"):
        load_eyes(real, None, everyday=False)
    assert takes_skills(None, real.with_cameras(lambda _: {"calibrated": True})) and not takes_skills(
        None, real
    )
    assert takes_skills(None, load_rig("sim-ur5e")) and not takes_skills(None, panda())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "put the duck in the tray", "--objects", "nowhere"), "has no objects.yaml"),
        (
            ("run", "put the duck in the tray", "--objects", "pybullet", "--scene", "dukc"),
            "the folder has no 'dukc'",
        ),
        (("run", "put the duck in the tray", "--objects", "pybullet", "--clutter"), "leave one out"),
        (("eval", "--suite", "objects"), "needs a folder of objects"),
        (("eval", "--objects", "pybullet"), "--objects goes with --suite objects"),
    ],
)
def test_bad_input_gets_its_cause(arguments, message):
    done = vla(*arguments, forked=True)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_a_name_does_not_pass_to_a_bystander_when_its_owner_is_gone():
    block, ball = Placed(Thing("red", "block"), 0.45, -0.15), Placed(Thing("blue", "ball"), 0.55, 0.15)
    camera, name, boxes = panda().config.cameras["front"].at_height(448), Name("toy"), []
    detector = SimpleNamespace(
        find=lambda *_: {"toy": [Detection(boxes[0], 1.0, "toy")]}, boxes=lambda *_: boxes
    )
    eyes, table = EverydayEyes(panda(), detector, load_sight(panda())), Table()
    named = []
    for things in ((block, ball), (ball,)):  # the detector gives the name to the first
        with World(panda(), Scene(things)) as world:
            frame = (seeing := SimCamera(world, camera)).read().image
            rectangles = (cv2.boundingRect(seeing.silhouette(body)) for body in world.bodies.values())
            boxes[:] = [
                tuple(np.array([x, y, x + w, y + h]) / (640, 448, 640, 448)) for x, y, w, h in rectangles
            ]
        table = eyes.look(frame, panda().home, [name], table)
        named.append([at.place for thing, at in table.bounds.items() if thing.answers_to(name)])
    assert (
        named[0] == [pytest.approx((block.x, block.y), abs=0.01)] and not named[1] and len(table.bounds) == 1
    )


def test_an_object_that_was_pointed_at_is_found_on_another_days_table(published, tmp_path):
    options = {"objects": Path("pybullet"), "memory": tmp_path / "memory.sqlite"}
    with connect(scene="rubber duck, teddy bear, metal box", **options) as agent:
        (duck,) = agent.plan("pick up the rubber duck").meanings[0].things
        assert agent.run("this is quentin", [duck.position[:2]]).outcome == "success"
    with connect(scene="teddy bear, soccer ball, rubber duck, metal box", seed=1, **options) as agent:
        (duck,), (quentin,) = (
            agent.plan(f"pick up {name}").meanings[0].things for name in ("the rubber duck", "quentin")
        )
        assert quentin.position == pytest.approx(duck.position, abs=0.01)


@scans
def test_a_bowls_floor_is_no_second_bowl(published):
    rig = load_rig("sim-so101")
    scene = draw_errand("objects", TUNING_SEEDS + 25, Stock(OBJECTS, rig)).scene
    with World(rig, scene) as world:
        frame = SimCamera(world, rig.config.cameras["front"].at_height(448)).read().image
        true = Bounds.of(world.prop_points(0))
    table = load_eyes(rig, None, everyday=True).look(frame, rig.home, [Name("bowl")], Table())
    (bowl,) = (at for thing, at in table.bounds.items() if thing.is_dish and thing.names)
    assert not any(table.on.values())
    assert (*bowl.place, bowl.radii[0], bowl.top) == pytest.approx(
        (*true.place, true.radii[0], true.top), abs=0.015
    )


def seen_as(*things, request=None):
    """The table for boxes whose names, bounds and hollowness are given."""
    boxes = [(0.3 + 0.1 * index, 0.5, 0.38 + 0.1 * index, 0.6) for index in range(len(things))]
    found = {name: [] for name, *_ in things}
    for (name, *_), box in zip(things, boxes, strict=True):
        found[name].append(Detection(box, 1.0, name))
    unnamed = [each.box for each in found.pop("", [])]
    sightings = (SimpleNamespace(bounds=bounds, hollow=hollow) for _, bounds, hollow in things)
    detector = SimpleNamespace(find=lambda *_: found, boxes=lambda *_: unnamed)
    eyes = EverydayEyes(panda(), detector, SimpleNamespace(look=lambda *_: next(sightings)))
    for step in read(request).goal.steps if request else ():
        eyes.check(step)
    return eyes.look(np.zeros((448, 640, 3), np.uint8), panda().home, list(map(Name, found)), Table())


BOWL = Bounds.round(np.array([0.5, 0.0]), 0.08, 0.0, 0.055)
LENS = projection(panda().config.cameras["front"])


def test_what_is_called_a_bowl_is_hollow_and_is_listed_once():
    table = seen_as(("bowl", BOWL, 0.1), ("bowl", Bounds.round(BOWL.place, 0.045, 0.0, 0.03), 0.9))
    ((bowl, bounds),) = table.bounds.items()
    assert bowl.is_dish and bounds.radii[0] == pytest.approx(0.08)
    assert not any(each.is_dish for each in seen_as(("cereal box", BOWL, 0.1)).bounds)


def test_a_floor_that_got_the_bowls_name_gives_it_to_the_bowl_but_a_bowl_on_a_plate_keeps_it():
    floor, plate = (Bounds.round(BOWL.place, radius, 0.0, 0.025) for radius in (0.045, 0.13))
    ((bowl, bounds),) = seen_as(("bowl", floor, 0.03), ("", BOWL, 1.0)).bounds.items()
    assert str(bowl) == "bowl" and bounds.radii[0] == pytest.approx(0.08)
    stacked = seen_as(("bowl", BOWL, 1.0), ("", plate, 1.0)).bounds
    assert {str(each): round(at.radii[0], 2) for each, at in stacked.items()} == {
        "bowl": 0.08,
        "object": 0.13,
    }


def test_what_is_called_a_plate_is_shallow_and_so_further_from_the_camera():
    (plate,) = seen_as(("plate", Bounds.round(BOWL.place, 0.12, 0.0, 0.075), 1.0)).bounds.values()
    assert plate.top < 0.045 and plate.place[0] == pytest.approx(0.47, abs=0.005)


def boxed(bounds, *names, hollow=0.0):
    sighting = Glimpse(bounds, 0.01, 1.0, hollow, np.zeros((0, 5)), np.zeros(0))
    return BoxFind(box_of(LENS, bounds), sighting, frozenset(map(Name, names)))


def test_a_box_round_the_hand_and_the_table_under_it_is_no_dish():
    arm = np.zeros((100, 100), bool)
    arm[:10, 30:70] = True
    under, lower = (replace(boxed(BOWL, hollow=0.8), box=(0.32, top, 0.68, 0.5)) for top in (0.01, 0.12))
    assert under.hangs_from(arm) and not lower.hangs_from(arm)
    assert not replace(under, names=frozenset({Name("bowl")})).hangs_from(arm)


@pytest.mark.parametrize(
    ("x", "pushed", "whole"), [(0.52, True, True), (0.52, False, False), (0.58, True, False)]
)
def test_a_label_that_got_the_name_stands_for_a_wide_thing_only_if_that_is_to_be_pushed(x, pushed, whole):
    bottle, names = Bounds(BOWL.place, np.diag([0.05, 0.12]), 0.0, 0.07), frozenset({Name("bottle")})
    label = boxed(Bounds.round(np.array([x, 0.03]), 0.02, 0.0, 0.04), "bottle")
    finds = with_wide(LENS, [label, boxed(bottle)], [bottle], names, names if pushed else frozenset())
    assert (len(finds), finds[0].sighting.bounds is bottle) == (2 - whole, whole)


def test_a_cartons_print_is_no_obstacle_to_sliding_it_but_its_neighbours_and_its_dish_are_kept():
    def at(x, radius, bottom=0.0, height=0.03):
        return Bounds.round(np.array([x, 0.0]), radius, bottom, height)

    box, tray = boxed(at(0.5, 0.06, height=0.07), "box", hollow=0.9), boxed(at(0.5, 0.12), hollow=1.0)
    prints = [boxed(at(0.52, 0.02)), boxed(at(0.415, 0.01))]  # the second is put on the table that it hides
    others = [tray, boxed(at(0.6, 0.02)), boxed(at(0.35, 0.02)), boxed(at(0.48, 0.01, bottom=0.07))]
    whole, *rest = as_wholes(LENS, [box, *prints, *others], frozenset({Name("box")}))
    assert not whole.is_dish and [each.box for each in rest] == [each.box for each in others]
    assert len(as_wholes(LENS, [box, *prints], frozenset())) == 3


@pytest.mark.parametrize(("height", "is_tall"), [(0.22, True), (0.04, False)])
def test_what_rises_from_behind_a_tall_thing_is_taken_to_stand_there(height, is_tall):
    front = Bounds(np.array([0.55, 0.0]), np.diag([0.035, 0.08]), 0.0, 0.2)
    left, top, right, _ = box_of(LENS, Bounds.round(np.array([0.4 if is_tall else 0.31, 0]), 0.03, 0, height))
    rod = boxed(Bounds(np.array([0.27, 0.0]), np.diag([0.06, 0.03]), 0.0, 0.05))
    finds = [boxed(front), replace(rod, box=(left, top, right, box_of(LENS, front)[1] + 0.02))]
    assert (with_tall(LENS, finds, [front])[1].sighting.bounds.height > 0.17) == is_tall


def test_a_pushed_bottle_that_has_turned_toward_the_camera_still_lies():
    was = Bounds(np.array([0.63, 0.16]), np.diag([0.045, 0.12]), 0.0, 0.07)
    lying = laid_down(LENS, Bounds.round(np.array([0.64, 0.0]), 0.04, 0.0, 0.23), was)
    assert np.allclose(lying.axes, np.diag([0.12, 0.045])) and lying.top == 0.07
    assert lying.place[0] == pytest.approx(0.58, abs=0.005)
    assert laid_down(LENS, moved := replace(was, place=np.zeros(2), top=0.08), was) is moved


def test_the_only_plate_is_not_also_taken_for_a_second_bowl():
    boxes = {"bowl": (0.3, 0.5, 0.38, 0.6), "plate": (0.6, 0.5, 0.7, 0.6)}
    found = {"bowl": [Detection(box, 1.0, "bowl") for box in boxes.values()]}
    found["plate"] = [Detection(boxes["plate"], 1.0, "plate")]
    sightings = (SimpleNamespace(bounds=replace(BOWL, place=np.array([0.5, y])), hollow=1) for y in (0, 0.2))
    detector = SimpleNamespace(find=lambda *_: found, boxes=lambda *_: [])
    eyes = EverydayEyes(panda(), detector, SimpleNamespace(look=lambda *_: next(sightings)))
    table = eyes.look(np.zeros((448, 640, 3), np.uint8), panda().home, list(map(Name, found)), Table())
    assert [each.names for each in table.bounds] == [{Name("bowl")}, {Name("plate")}]


def test_a_cup_is_a_dish_unless_it_is_what_is_to_be_moved():
    cup, pan = Bounds.round(np.array([0.5, 0.2]), 0.03, 0.0, 0.06), replace(BOWL, top=0.04)

    def dishes(request):
        table = seen_as(("cup", cup, 0.9), ("pan", pan, 0.9), request=request)
        return {str(each) for each in table.bounds if each.is_dish}

    assert dishes("put the cup in the pan") == {"pan"}
    assert dishes("put the pan in the cup") == {"cup", "pan"}


@pytest.mark.parametrize(("toward_camera", "sure"), [(0.0, True), (-0.05, True), (0.06, False)])
def test_a_thing_that_may_be_resting_on_the_near_rim_is_in_doubt(toward_camera, sure):
    table = seen_as(
        ("bowl", BOWL, 1), ("pen", Bounds.round(np.array([0.5 + toward_camera, 0]), 0.01, 0, 0.02), 0)
    )
    ((pen, bowl),) = table.on.items()
    assert bowl.is_dish and table.shows(pen, bowl) == sure
