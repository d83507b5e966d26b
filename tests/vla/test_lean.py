"""Bundles that hold only what was learnt, and the shipped `base`, which is one."""

import json
import shutil

import pytest

from tests.support import vla, vla_json
from vla.runtime.bundle import POLICY_GRAPH, SHIPPED, WEIGHTS, open_bundle
from vla.runtime.published import DINO, SIGLIP, SMOL, obtainable
from vla.train.runs import Data, usual_preset
from vla_safety.errors import InputError

BASE = SHIPPED.with_name("base")


@pytest.fixture
def towers():
    if not obtainable([DINO, SIGLIP, SMOL]):
        pytest.skip("the pretrained parts are not at hand, and the hub is out of reach")


def test_base_ships_no_pretrained_tensor_and_none_twice():
    bundle = open_bundle(BASE)
    assert bundle.manifest.borrowed[POLICY_GRAPH].keys() == {WEIGHTS, *map(str, (DINO, SIGLIP, SMOL))}
    assert sum(path.stat().st_size for path in BASE.glob("*.onnx")) < 1.5e6


def test_base_runs_by_its_name(towers, tmp_path):
    report = vla_json("run", "put the red ball in the blue bowl", "--bundle", "base", cwd=tmp_path)
    assert report["outcome"] == "success"


def test_offline_base_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    done = vla("run", "put the red block in the blue bowl", "--bundle", "base")
    assert done.returncode == 2 and "go online once" in done.stderr and "Traceback" not in done.stderr


def test_weights_of_an_unknown_publisher_are_never_fetched(tmp_path):
    path = shutil.copytree(BASE, tmp_path / "bundle") / "bundle.json"
    manifest = json.loads(path.read_text())
    manifest["borrowed"][POLICY_GRAPH]["acme/tiny@main"] = ["weight"]
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="acme/tiny@main, which is not known"):
        open_bundle(path.parent).graph(POLICY_GRAPH)


def test_a_vocabulary_is_taken_from_nano_only_if_it_is_the_same(tmp_path):
    assert not (SHIPPED.with_name("nano-so101") / "embeddings.npy").exists()
    assert open_bundle(SHIPPED.with_name("nano-so101")).vocabulary().files == open_bundle().vocabulary().files
    (shutil.copytree(BASE, tmp_path / "bundle") / "embeddings.npy").unlink()
    with pytest.raises(InputError, match=r"bundle.embeddings\.npy is missing"):
        open_bundle(tmp_path / "bundle")


def test_base_is_fine_tuned_by_its_own_recipe(tmp_path):
    assert usual_preset(Data([]), tmp_path, BASE) == "base-mini"


@pytest.mark.slow
def test_base_is_fine_tuned_and_exported_lean_again(towers, tmp_path, demonstrations):
    vla_json("train", "--data", demonstrations, "--init", "base", "--steps", 2, "--out", tmp_path / "run")
    report = vla_json("export", "--run", tmp_path / "run", "--out", tmp_path / "bundle", "--lean")
    assert report["parity"]["millimetres"] < 0.05
    assert open_bundle(tmp_path / "bundle").manifest.training.init == open_bundle(BASE).manifest.hash
