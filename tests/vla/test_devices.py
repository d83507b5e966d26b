import json
import shutil
import subprocess
import sys

import onnxruntime
import pytest

from tests.support import panda
from vla.runtime import devices
from vla.runtime.bundle import POLICY_GRAPH, SHIPPED, open_bundle
from vla.runtime.doctor import examine
from vla.runtime.policy import load_policy
from vla_safety.errors import InputError

only_cpu = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has a GPU build"
)


@only_cpu
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_missing_device_is_an_error_and_never_the_cpu(monkeypatch, tmp_path, device):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert devices.choose_device("auto") == "cpu"
    with pytest.raises(InputError, match="install onnxruntime-gpu"):
        load_policy(None, panda(), device)
    # As when a GPU build's libraries do not load: ONNX Runtime itself would go on with the CPU.
    with pytest.raises(InputError, match="did not start"):
        open_bundle().graphs(device)
    assert len(list(tmp_path.glob("vla/tensorrt/*"))) == (device == "tensorrt")


def test_doctor_runs_without_torch_or_the_simulator_and_in_little_memory():
    script = "import sys; sys.modules.update(torch=None, pybullet=None); from vla.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "doctor", "--device", "CPU", "--json"], capture_output=True
    )
    report = json.loads(done.stdout)
    assert done.returncode == (not report["ok"]) and report["device"] == "cpu"
    assert {check["name"]: check["ok"] for check in report["checks"]}["references"]
    assert report["peak_memory_mb"] < 250


def test_doctor_notices_a_device_that_computes_something_else(tmp_path):
    bundle = open_bundle(shutil.copytree(SHIPPED, tmp_path / "bundle"))
    onnx = pytest.importorskip("onnx")
    model = onnx.load(bundle.folder / POLICY_GRAPH)
    next(node for node in model.graph.node if node.op_type == "Cos").op_type = "Sin"
    onnx.save(model, bundle.folder / POLICY_GRAPH)
    references = examine(bundle, panda(), "cpu")[0]
    assert not references.ok and "another --device" in references.fix
