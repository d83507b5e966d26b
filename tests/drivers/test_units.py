"""A rig in the wrong units arms nothing."""

import json
from dataclasses import replace

import pytest

from tests.support import ROOT, SAMPLES, panda, with_limits
from vla.runtime._log_format import decode_rig, encode_run
from vla_configs import presets
from vla_drivers.arm import GatedArm
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.urdf import joint_ranges


def arm_with(folder, robot, rig, limits):
    (folder / "arm.yaml").write_text(json.dumps({"extends": robot, **limits}))
    (folder / "rig.yaml").write_text(json.dumps({"extends": f"sim-{robot}", "robot": "arm.yaml", **rig}))
    return GatedArm(None, None, load_rig(str(folder / "rig.yaml")))


def zone(low, high):
    return {"keep_out": {"lamp": {"low": low, "high": high}}}


@pytest.mark.parametrize("robot", ["panda", "so101", "ur5e"])
@pytest.mark.parametrize(
    ("rig", "message"),
    [
        (zone([300, 200, 0], [600, 400, 450]), "keep_out.lamp .* millimetres"),
        (zone([-300, -300, 0], [300, 300, 450]), "keep_out.lamp .* millimetres"),
        (zone([5, 5, 0], [9, 9, 8]), "keep_out.lamp .* centimetres"),
        ({"workspace": {"low": [60, -260, 0], "high": [360, 260, 350]}}, "workspace .* millimetres"),
        ({"workspace": {"high": [36, 26, 35]}}, "workspace .* centimetres"),
        ({"table_height": -120}, "table_height .* millimetres"),
        ({"limits": {"tool_speed": 250}}, "tool_speed .* millimetres a second"),
        ({"limits": {"tool_speed": 25}}, "tool_speed .* centimetres a second"),
        ({"limits": {"state_timeout": 50}}, "state_timeout .* milliseconds"),
        ({"limits": {"command_timeout": 250}}, "command_timeout .* milliseconds"),
        ({"limits": {"camera_timeout": 240}}, "camera_timeout .* milliseconds"),
        ({"limits": {"load_time": 300}}, "load_time .* milliseconds"),
        ({"limits": {"policy_timeout": 2000}}, "policy_timeout .* milliseconds"),
        ({"limits": {"tracking_error": 2}}, "tracking_error .* degrees"),
        ({"limits": {"clearance": 5}}, "clearance .* millimetres"),
        ({"limits": {"slow_factor": 1}}, "slow_factor"),
        ({"cameras": {"wrist": {"position": [0, 38, -45]}}}, "wrist.position .*metres"),
    ],
)
def test_a_rig_in_other_units_is_refused_and_the_unit_is_named(tmp_path, robot, rig, message):
    with pytest.raises(InputError, match=message):
        arm_with(tmp_path, robot, rig, {})


@pytest.mark.parametrize(
    "joint", [{"range": [-166, 166]}, {"range": [-5, 5]}, {"velocity": 30}, {"acceleration": 860}]
)
def test_a_joint_in_degrees_is_refused(tmp_path, joint):
    with pytest.raises(InputError, match=r"joints\.joint1.* degrees"):
        arm_with(tmp_path, "panda", {}, {"joints": {"joint1": joint}})


def test_presets_released_rigs_and_a_long_wall_are_plausible(tmp_path):
    for name in [*presets("rigs"), *ROOT.glob("benchmarks/hostile-*.yaml"), SAMPLES / "v1/rig.yaml"]:
        assert GatedArm(None, None, load_rig(str(name))).stopped.reason == "not_armed"
    assert arm_with(tmp_path, "so101", zone([1.5, -10, -10], [10, 10, 10]), {}).rig.space.keep_out


def test_the_log_of_a_run_with_such_a_rig_still_opens():
    rig = with_limits(panda(), tool_speed=250)
    assert decode_rig(encode_run(rig, "", 1)).gate().limits.tool_speed == 250


def test_a_urdf_range_that_says_nothing_is_passed_over():
    urdf = panda().urdf.replace('lower="-1.7628"', 'lower="${low}"').replace('lower="-3.0718"', 'lower="0"')
    assert {"joint1", "joint2", "joint4"} & joint_ranges(urdf).keys() == {"joint1"}
    replace(panda(), urdf=urdf).check_plausible()
