"""Swapped cameras are refused, and nothing else is."""

import json

import numpy as np
import pytest

from vla.hardware.checks import examine_views
from vla_drivers.lens import crop
from vla_drivers.rig import load_rig
from vla_drivers.views import check_views, save_views, saved_views
from vla_safety.errors import InputError
from vla_sim.camera import SimCamera
from vla_sim.scene import Conditions, Scene
from vla_sim.settings import setting_for
from vla_sim.suites import TUNING_SEEDS, draw_trials
from vla_sim.world import World


def rig_at(path, extends="so101", **keys):
    path.write_text(json.dumps({"extends": extends, **keys}))
    return load_rig(str(path))


def views_of(rig, table=0, joints=None, **conditions):
    things = draw_trials("standard", TUNING_SEEDS + table, setting=setting_for(rig))[0].scene.things
    with World(rig, Scene(things, conditions=Conditions(**conditions))) as world:
        world.place_arm(rig.home if joints is None else joints)
        return {name: SimCamera(world, config).read().image for name, config in rig.config.cameras.items()}


def swapped(views):
    """As the driver gives them, each cut to the other camera's shape."""
    return {"front": crop(views["wrist"], 160 / 112), "wrist": crop(views["front"], 1)}


@pytest.mark.parametrize("texture", [None, 5])
def test_a_swap_is_refused_wherever_the_arm_and_the_things_are(tmp_path, kind, texture):
    rig, rng = rig_at(tmp_path / "arm.yaml", kind), np.random.default_rng(0)
    save_views(rig, views_of(rig, table_texture=texture))
    elsewhere = rig.home + rng.uniform(-0.5, 0.5, (3, len(rig.home)))
    for table, joints in enumerate([rig.home, rig.robot.park, *elsewhere]):
        later = views_of(rig, table, joints, table_texture=texture, ambient=0.35)
        check_views(rig, later)
        check_views(rig, {"front": later["front"]})
        with pytest.raises(InputError, match="front and wrist are swapped"):
            check_views(rig, swapped(later))


def test_views_are_found_through_extends_and_the_nearest_count(tmp_path):
    rig = rig_at(tmp_path / "arm.yaml")
    save_views(rig, views := views_of(rig))
    assert (tmp_path / "arm.views").stat().st_mode & 0o077 == 0
    (tmp_path / "more").mkdir()
    calibrated = rig_at(tmp_path / "more/arm-calibrated.yaml", "../arm.yaml")
    with pytest.raises(InputError, match="swapped"):
        check_views(calibrated, swapped(views))
    save_views(calibrated, swapped(views))
    check_views(calibrated, swapped(views))
    assert (saved_views(rig)["front"] == views["front"]).all()


@pytest.mark.parametrize(
    "source", ["{}", "/dev/video{}", "/dev/v4l/by-path/usb-0:{}", "rtsp://camera-{}/live"]
)
def test_cameras_that_may_swap_are_checked_though_nobody_saved_their_views(tmp_path, source):
    cameras = {"front": source.format(0), "wrist": source.format(2)}
    rig = rig_at(tmp_path / "arm.yaml", connection={"cameras": cameras})
    check_views(rig, views := views_of(rig))
    assert not (tmp_path / "arm.views").exists()  # the rig's folder may be shared, or read-only
    with pytest.raises(InputError, match="swapped"):
        check_views(rig, swapped(views))
    save_views(rig, swapped(views))
    check_views(rig, swapped(views))


def test_a_damaged_view_is_refused_by_name(tmp_path):
    rig = rig_at(tmp_path / "arm.yaml")
    save_views(rig, views := views_of(rig))
    (tmp_path / "arm.views/wrist.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"wrist\.png is not a picture"):
        check_views(rig, views)


def test_the_doctor_passes_other_things_and_light_warns_of_a_knock_and_fails_a_swap(tmp_path):
    rig = rig_at(tmp_path / "arm.yaml")

    def verdicts(images):
        return ["ok" if c.ok else "WARN" if c.warning else "FAIL" for c in examine_views(rig, images)]

    first, later = views_of(rig, table_texture=5), views_of(rig, 1, table_texture=5, ambient=0.35)
    assert verdicts(first) == ["WARN", "WARN"]
    save_views(rig, first)
    assert verdicts(later) == ["ok", "ok"]
    assert verdicts(swapped(later)) == ["FAIL", "FAIL"]
    assert verdicts(views_of(rig, table_texture=5, camera_offset=(0, 0.12, 0))) == ["WARN", "ok"]
