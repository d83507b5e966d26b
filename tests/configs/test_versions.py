"""Stored records are upgraded on reading, and a record that cannot be is refused by name."""

import pytest

from vla_configs.versions import read_record, upgraded
from vla_safety.errors import InputError

STEPS = (
    lambda old: {"metres": old["millimetres"] / 1000},
    lambda old: old | {"checked": False},
)


@pytest.mark.parametrize(
    "stored",
    [
        {"version": 1, "millimetres": 250},
        {"version": 2, "metres": 0.25},
        {"version": 3, "metres": 0.25, "checked": False},
    ],
)
def test_every_version_is_read_as_the_current_one(stored):
    assert upgraded(stored, STEPS, "a.json") == {"version": 3, "metres": 0.25, "checked": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 4}', "a.json has format version 4.*upgrade vla-controller"),
        ('{"version": 1}', "a.json is damaged: it does not follow format version 1"),
        ('{"version": "3"}', "states no format version"),
        ('{"version": 0}', "states no format version"),
        ("[1]", "states no format version"),
        ('{"version": 3, "met', "cut short"),
    ],
)
def test_a_newer_or_damaged_record_is_refused(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_record(tmp_path / "a.json", STEPS)
