"""`vla look`, as a user runs it."""

import json
import os
from pathlib import Path

import PIL.Image
import pytest

from tests.support import vla, vla_json
from vla.perception.boxes import overlap

PHOTOS = Path(__file__).parents[2] / "../shared/data/photos"


@pytest.mark.skipif(not PHOTOS.is_dir(), reason="no labelled photographs beside the checkout")
def test_a_real_photograph(published):
    labels = json.loads((PHOTOS / "labels.json").read_text())[-1]
    (name, box), absent = next(iter(labels["present"].items())), labels["absent"][0]
    result = vla_json("look", PHOTOS / labels["file"], "--find", name, "--find", absent)
    assert overlap(result["found"][name][0]["box"], box) > 0.5 and result["found"][absent] == []
    assert any(overlap(each["box"], box) > 0.5 for each in result["seen"])
    assert PIL.Image.open(result["picture"]).width == 1024


def test_a_rigs_camera_gives_places_and_says_what_is_there_instead(published):
    done = vla("look", "--rig", "sim-panda", "--scene", "blue ball", "--find", "ball", "--find", "banana\x07")
    ball, banana, instead, _ = done.stdout.splitlines()
    assert done.returncode == 0 and ball.startswith("ball: ") and ", at x 0." in ball
    assert banana == r"banana\x07: not there" and instead == "I see: blue ball"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a photograph or --rig"),
        (["a.png", "--find", " "], "a name is empty"),
        (["a.png", "--find", "mug" * 40], "at most 100"),
        (["notes.png"], "not a whole picture"),
        (["lost.png"], "lost.png"),
        (["a.png", "--out", "a.png"], "--overwrite"),
        (["--rig", "sim-panda", "--camera", "top"], "it has front, wrist"),
        (["a.png"], "(2,150 MB), and the Hugging Face hub is out of reach"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, arguments, message):
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "notes.png").write_text("not a picture")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = vla("look", *arguments, cwd=tmp_path, env=offline)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and line.startswith("error: ") and message in line
