"""The stock rigs: real ones keep the default limits, and the gate knows of their wrist cameras."""

import json

import numpy as np
import pytest

from vla.evaluation.suites import Evaluation, score
from vla_drivers.rig import LimitsConfig, load_rig
from vla_safety.errors import InputError
from vla_safety.types import Reason
from vla_sim.suites import TUNING_SEEDS


def rig_with(folder, extends, **keys):
    (folder / "rig.yaml").write_text(json.dumps({"extends": extends, **keys}))
    return load_rig(str(folder / "rig.yaml"))


def lens(bench):
    """Where PyBullet has the wrist camera."""
    camera = bench.rig.config.cameras["wrist"]
    return (bench.world.link_pose(camera.link) @ (*camera.position, 1))[:3]


@pytest.mark.parametrize("name", ["so101", "ur5e"])
def test_a_real_preset_keeps_the_default_limits_and_can_work_within_them(tmp_path, name):
    assert load_rig(name).config.limits == LimitsConfig()
    assert score(
        Evaluation(rig_with(tmp_path, name, driver="sim"), "standard", expert=True), TUNING_SEEDS
    ).success


@pytest.mark.parametrize(
    ("name", "radius"), [("panda", None), ("so101", None), ("ur5e", None), ("so101", 0.045)]
)
def test_a_wrist_camera_stops_short_of_a_zone_that_the_bare_arm_would_clear(table, tmp_path, name, radius):
    base, size = f"sim-{name}", radius or 0.03
    bench = table(load_rig(base))
    start, turned = bench.rig.home + np.outer(
        [1.5 if name == "so101" else -0.15, 0.5], np.eye(len(bench.rig.home))[-1]
    )
    bench.world.place_arm(turned)
    outward = (lens(bench) - bench.world.link_pose("tool")[:3, 3]) * (1, 1, 0)
    pin = lens(bench) + (size - 0.002) * outward / np.linalg.norm(outward)
    zones = {"pin": {"low": (pin - 0.001).tolist(), "high": (pin + 0.001).tolist()}}
    bare = rig_with(tmp_path, base, keep_out=zones, cameras={"wrist": None})
    assert not bare.gate().obstacles(np.linspace(start, turned, 50))

    bench = table(rig_with(tmp_path, base, keep_out=zones, housings={"wrist": radius} if radius else {}))
    bench.world.place_arm(start)
    bench.arm.arm()
    assert not bench.arm.move_to(turned) and Reason.KEEP_OUT in bench.arm.decision.reasons
    assert size < np.linalg.norm(lens(bench) - pin) < size + 0.02


def test_a_camera_may_touch_what_its_link_never_does(table, tmp_path):
    world = table(rig := load_rig("sim-panda")).world
    world.place_arm(rig.home)
    elbow = np.linalg.solve(world.link_pose("hand"), world.link_pose("link4")[:, 3])[:3]
    rig = rig_with(tmp_path, "sim-panda", cameras={"wrist": {"position": elbow.tolist()}})
    assert "hand" in rig.robot.never_touch["link4"]
    assert rig.gate().obstacles(rig.home[None]) == (Reason.SELF_COLLISION,)


@pytest.mark.parametrize(
    ("housings", "message"),
    [
        ({"wrist": 0}, "greater than 0"),
        ({"wrist": None}, "housings.wrist"),
        ({"wirst": 0.03}, "did you mean 'wrist'"),
        ({"front": 0.03}, "rides on no link"),
        ({"wrist": 30}, "millimetres"),
    ],
)
def test_no_value_takes_a_cameras_shape_away(tmp_path, housings, message):
    with pytest.raises(InputError, match=message):
        rig_with(tmp_path, "sim-so101", housings=housings).check_plausible()


def test_a_shoulder_close_to_the_table_may_turn_but_the_hand_may_not_come_as_close():
    rig = load_rig("so101")
    shoulder = np.array(rig.robot.spheres["shoulder"])
    frame = rig.chain.frames(rig.home[None])[0, 1]
    assert (shoulder[:, :3] @ frame[2, :3] + frame[2, 3] - shoulder[:, 3]).min() < rig.space.table_clearance
    assert not rig.gate().obstacles(rig.home[None])
    assert Reason.TABLE in rig.gate().obstacles(np.array([[0, 1, 0, 0.6, 0]]))
