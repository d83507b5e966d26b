"""The agent's shipped policy: one graph, and the rest borrowed from the bundle that it started from."""

import json
import shutil

import pytest

from vla.runtime import bundle
from vla.runtime.bundle import MANIFEST, POLICY_GRAPH, SHIPPED, open_skills
from vla_safety.errors import InputError


@pytest.fixture
def skills(tmp_path, monkeypatch):
    """The SO-101's graph stands in for a fine-tuned one."""
    shutil.copytree(SHIPPED, tmp_path / "nano")
    monkeypatch.setattr(bundle, "SHIPPED", tmp_path / "nano")
    (folder := tmp_path / "skills-panda").mkdir()
    for name in (MANIFEST, POLICY_GRAPH):
        shutil.copy(SHIPPED.with_name("nano-so101") / name, folder)
    return folder


def test_the_shipped_weights_stay_under_30_mb():
    assert sum(path.stat().st_size for path in SHIPPED.parent.rglob("*") if path.is_file()) < 30e6


def test_it_runs_its_own_graph_and_without_one_the_plain_policy(skills):
    assert open_skills("panda").read(POLICY_GRAPH) == (skills / POLICY_GRAPH).read_bytes()
    shutil.rmtree(skills)
    assert open_skills("panda").read(POLICY_GRAPH) == (SHIPPED / POLICY_GRAPH).read_bytes()


@pytest.mark.parametrize("name", [POLICY_GRAPH, "language.onnx", "tokenizer.json"])
def test_a_file_that_it_was_not_exported_with_is_refused(skills, name):
    manifest = json.loads((skills / MANIFEST).read_text())
    manifest["sha256"][name] = "0" * 64
    (skills / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=f"{name} is cut short or damaged"):
        open_skills("panda")
