"""What each release has stored still opens. The samples are never made again."""

import json
import shutil
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from tests.support import SAMPLES
from tests.vla.support import V1, edit
from vla.console.daemon._journal import RequestJournal
from vla.data.reader import Dataset
from vla.data.recipe import Recipe
from vla.data.schema import Provenance
from vla.perception import eyes_bundle
from vla.runtime import bundle
from vla.runtime.bundle import read_manifest
from vla.runtime.world import bundle as world_bundle
from vla.serve.lerobot.matching import CheckpointConfig
from vla.train.config import load_training
from vla.train.eyes import EyesRecord
from vla.train.runs import PolicyRecord
from vla.train.world.landmarks import LandmarkRecord
from vla.train.world.training import WorldRecord
from vla_configs import load
from vla_drivers.camera_config import CameraConfig
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_sim.props.folder import read_objects

RECORDS = [
    (bundle.Manifest, "v1/world-bundle/bundle.json"),
    (world_bundle.WorldManifest, "v1/world-bundle/world/world.json"),
    (world_bundle.WorldManifest, "v2/world.json"),
    (WorldRecord, "v2/play-run.json"),
    (eyes_bundle.EyesManifest, "v1/eyes/eyes.json"),
    (Provenance, "v1/recording/meta/vla.json"),
    *(
        (kind, path)
        for kind, name in ((PolicyRecord, "run"), (LandmarkRecord, "world-run"), (EyesRecord, "eyes-run"))
        for path in (f"v1/{name}/{name}.json", f"v2/{name}.json")
    ),
]


@pytest.mark.parametrize(("kind", "name"), RECORDS)
def test_each_stored_record_is_upgraded_and_a_newer_one_is_refused(tmp_path, kind, name):
    today = len(kind.upgrades) + 1
    assert read_manifest(kind, SAMPLES / name).version == today
    edit(
        path := shutil.copy(SAMPLES / name, tmp_path / "a.json"), lambda r: r.update(version=today + 1, new=0)
    )
    with pytest.raises(InputError, match="upgrade vla-controller"):
        read_manifest(kind, path)


def test_a_dataset_stores_the_same_of_a_camera_whatever_else_a_rig_says_of_it():
    class Later(CameraConfig):
        exposure: float

    known = Dataset(V1 / "recording").provenance
    cameras = {name: Later(**dict(camera), exposure=0.1) for name, camera in known.cameras.items()}
    again = Provenance(**dict(known) | {"cameras": cameras})
    stored = (V1 / "recording/meta/vla.json").read_text()
    assert again == known and again.model_dump(mode="json")["cameras"] == json.loads(stored)["cameras"]


def test_the_daemons_requests_open_as_a_kill_left_them(tmp_path):
    with closing(RequestJournal(shutil.copy(V1 / "requests.sqlite", tmp_path / "r"))) as journal:
        kinds = [each.request.kind for each in journal.latest(9)]
        assert kinds == ["run", "home", "grip", "move_to", "run"]
        assert [each.id for each in journal.unfinished()] == ["back", "next"]
        (attempt,) = journal.find("order-17").attempts
        assert attempt.success and attempt.observation == "the red ball is in the blue bowl"


def test_an_episodes_recipe_opens():
    recipe = Recipe.stored_in(pq.read_table(path := V1 / "recipe.parquet"), path)
    assert recipe == Recipe(
        {"experience": "none", "planner": "none", "rig": "3b3e0d2eec8f", "bundle": "none"}
    )


def test_a_list_of_objects_opens():
    eraser, crate = read_objects(V1 / "objects")
    assert (eraser.name, eraser.role, eraser.mass, crate.role) == ("eraser", "object", 0.02, "obstacle")


def test_both_versions_of_a_limits_file_open():
    first, second = (load_rig(str(SAMPLES / f"v{version}/rig.yaml")) for version in (1, 2))
    assert (first.robot.tabletop.scale, first.limits.lag) == (1, 0)
    assert (second.robot.tabletop.scale, second.limits.lag, *second.limits.sag) == (0.5, 0.05, 0, 0.02)


def test_training_model_and_checkpoint_files_open():
    training, model = load_training(str(V1 / "training.yaml"))
    assert (training.steps, model.chunk, list(model.cameras)) == (1100, 16, ["front"])
    assert load(CheckpointConfig, "checkpoints", V1 / "checkpoint.yaml").cameras == {"front": "top"}
