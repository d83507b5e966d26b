"""A file is read as its writer meant it, or refused quickly."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vla_drivers.rig import load_rig
from vla_safety.errors import InputError

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


def read(folder, text, base="extends: so101\n"):
    (folder / "rig.yaml").write_text(base + text, encoding="utf-8")
    return load_rig(str(folder / "rig.yaml")).config


def bomb(level):
    """Nine to the ninth values, in a few hundred bytes."""
    lines = [f"a{n}: &a{n} {level.format(', '.join([f'*a{n - 1}'] * 9))}\n" for n in range(1, 10)]
    return "a0: &a0 {x: 1}\n" + "".join(lines)


@pytest.mark.parametrize("width", ["0160", "+160", "160.0", "'160'", "!!int 0160", "!!float 160"])
def test_a_number_is_decimal(tmp_path, width):
    assert read(tmp_path, f"cameras: {{front: {{width: {width}}}}}").cameras["front"].width == 160


@pytest.mark.parametrize(
    "name", ["007", "no", "On", "true", "1:30", "0x10", "1_000", "1e3", "2024-01-05", "="]
)
def test_a_name_stays_as_it_was_typed(tmp_path, name):
    zone = "{low: [1, 1, 1], high: [2, 2, 2]}"
    config = read(tmp_path, f"connection:\n  calibration: {name}\nkeep_out:\n  {name}: {zone}")
    assert config.connection.calibration == name and list(config.keep_out) == [name]


@pytest.mark.parametrize(("word", "meant"), [("yes", True), ("On", True), ("false", False), ("NO", False)])
def test_a_switch_takes_any_usual_word(tmp_path, word, meant):
    assert read(tmp_path, f"connection: {{emulated: {word}}}").connection.emulated is meant


def test_aliases_and_merges_still_serve(tmp_path):
    text = "keep_out:\n  a: &a {low: [1, 1, 1], high: [2, 2, 2]}\n  b: *a\n  c: {<<: *a, high: [3, 3, 3]}"
    zones = read(tmp_path, text).keep_out
    assert zones["a"] == zones["b"] and (zones["c"].low, zones["c"].high) == ((1, 1, 1), (3, 3, 3))


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limits: {policy_timeout: 1:30}", "policy_timeout.*not '1:30'"),
        ("limits: {tool_speed: 0_3}", "line 2: 0_3 needs quotes"),
        ("cameras: {front: {width: 0x40}}", "width.*not '0x40'"),
        ("workspace: {low: [0, no, 0]}", "workspace.low.1: it is not a switch"),
        ("connection: {emulated: !!bool maybe}", "emulated.*not 'maybe'"),
        ("table_height: !!float low", "table_height"),
        ("table_height: !!int [1]", "line 2"),
        ("table_height: !!map 1", "line 2"),
        ("table_height: !!timestamp soon", "the tag !!timestamp"),
        ("table_height: " + "9" * 5000, "table_height"),
        ('robot: "\\UFFFFFFFF"', "correct the YAML"),
        ('robot: "a\\0"', "no file can be reached"),
        ("robot: " + "a" * 5000, "no file can be reached"),
        ("robot: ~no-such-user/arm.yaml", "no file can be reached"),
        ("? [a]\n: 1", "a key must be a name"),
        ("keep_out: &me {a: *me}", "inside itself"),
        ("keep_out: " + "[" * 100_000, "over 20 deep"),
        (bomb("[{}]"), "over 50,000 values"),
        (bomb("{{<<: [{}]}}"), "over 50,000 values"),
    ],
    ids=lambda value: value[:30],
)
def test_what_has_no_one_meaning_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_extends_takes_one_name(tmp_path):
    with pytest.raises(InputError, match="extends must name one"):
        read(tmp_path, "extends: [so101, ur5e]", base="")


@in_one_folder
@given(st.text("0123456789._:+-exob", min_size=1, max_size=7))
def test_whatever_is_taken_for_a_number_is_that_number_in_decimal(tmp_path, text):
    try:
        height = read(tmp_path, f"table_height: {text}").table_height
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert height == float(text)


@in_one_folder
@given(st.floats(-1e20, 1e20), st.text(min_size=1, max_size=20).filter(lambda name: name.isascii()))
def test_a_rig_that_a_program_wrote_as_json_reads_back(tmp_path, height, name):
    zones = {name: {"low": [1, 1, 1], "high": [2, 2, 2]}}
    config = read(tmp_path, json.dumps({"extends": "so101", "table_height": height, "keep_out": zones}), "")
    assert config.table_height == height and list(config.keep_out) == [name]
