"""Where a bundle's graphs run. A device that was asked for is used, or it is an error."""

import hashlib
import io
import json
import logging
import os
import re
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from vla_safety.errors import InputError

Arrays = dict[str, np.ndarray]
# Named inputs to named outputs: an ONNX session, or the torch model that it came from.
Graph = Callable[[Mapping[str, np.ndarray]], Arrays]

# In the order that `auto` prefers: each one's provider, and the package that has it.
_DEVICES = {
    "tensorrt": ("TensorrtExecutionProvider", "onnxruntime-gpu"),
    "cuda": ("CUDAExecutionProvider", "onnxruntime-gpu"),
    "openvino": ("OpenVINOExecutionProvider", "onnxruntime-openvino"),
    "cpu": ("CPUExecutionProvider", "onnxruntime"),
}
_MEMORY = {"tensorrt": "cuda", "cuda": "cuda"}  # of the devices that have their own
_PROBE = Path(__file__).with_name("probe.onnx")  # a convolution and a product, which need cuDNN and cuBLAS
_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}  # the other names are NumPy's
_WARNINGS, _FATAL = 2, 4  # ONNX Runtime's levels of logging
_LOG = logging.getLogger(__name__)


class OnnxGraph:
    """A `Graph` in an ONNX Runtime session.

    An input that is read-only is taken to be constant: a GPU keeps its copy while the same array is given.
    """

    def __init__(self, session: onnxruntime.InferenceSession, memory: str | None) -> None:
        self._session, self._memory = session, memory
        self._inputs = [each.name for each in session.get_inputs()]
        self._outputs = [each.name for each in session.get_outputs()]
        self._resident: dict[str, tuple[np.ndarray, onnxruntime.OrtValue]] = {}

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        feed = {name: inputs[name] for name in self._inputs}
        if self._memory:
            feed = {name: self._placed(name, array) for name, array in feed.items()}
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))

    def example(self) -> Arrays:
        """Inputs of the right shapes and types, the same each time: noise, or zeros for indices."""
        rng, inputs = np.random.default_rng(0), {}
        for each in self._session.get_inputs():
            kind = np.dtype(_TYPES.get(each.type, each.type[len("tensor(") : -1]))
            shape = [side if isinstance(side, int) else 1 for side in each.shape]
            inputs[each.name] = (rng.random(shape) * (256 if kind == np.uint8 else 1)).astype(kind)
        return inputs

    def _placed(self, name: str, array: np.ndarray) -> Any:
        if array.flags.writeable or array.base is not None:
            return array
        kept = self._resident.get(name)
        if kept is None or kept[0] is not array:
            kept = self._resident[name] = array, onnxruntime.OrtValue.ortvalue_from_numpy(array, self._memory)
        return kept[1]


def choose_device(name: str) -> str:
    """`auto` becomes the best device that really runs a graph. ONNX Runtime lists some that it lacks."""
    listed = [
        device for device, (each, _) in _DEVICES.items() if each in onnxruntime.get_available_providers()
    ]
    if name == "auto":
        return _best(tuple(listed))
    if name not in listed:
        fix = (
            f"install {_DEVICES[name][1]} in its place (see docs/devices.md), or " if name in _DEVICES else ""
        )
        raise InputError(f"this ONNX Runtime cannot use {name!r}; {fix}choose from: {', '.join(listed)}")
    if name != "cpu":
        _probe(name)
    return name


@cache
def _best(listed: tuple[str, ...]) -> str:
    onnxruntime.set_default_logger_severity(_FATAL)  # a missing library would print a page
    best = next(device for device in listed if device == "cpu" or _starts(device))
    onnxruntime.set_default_logger_severity(_WARNINGS)
    if failed := listed[: listed.index(best)]:
        why = f"`vla doctor --device {failed[-1]}` says why"
        _LOG.warning("running on %s, since %s did not start; %s", best, " and ".join(failed), why)
    elif best != "cpu":
        _LOG.warning("running on %s", best)
    return best


def _starts(device: str) -> bool:
    try:
        _probe(device)
    except InputError:
        return False
    return True


def _probe(device: str) -> None:
    graph = onnx_graph(_PROBE.read_bytes(), device)
    try:
        graph(graph.example())
    except Exception as error:  # as in `onnx_graph`
        raise _not_started(device, error) from None


def onnx_graph(
    model: bytes,
    device: str = "cpu",
    precision: str = "fp32",
    weights: Mapping[str, np.ndarray] | None = None,
    threads: int = 1,
) -> OnnxGraph:
    """`weights` fill a graph that was stored without them. One thread leaves the rest to the control loop."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores are shared
    options.log_severity_level = 3
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in (weights or {}).values()]
    if weights:
        options.add_external_initializers(list(weights), values)
    providers = _providers(device, model, weights or {}, precision, threads)
    if device in _MEMORY:
        _load_cuda()
    try:
        session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors have no base of their own
        if device == "cpu":
            raise
        raise _not_started(device, error) from None
    # ONNX Runtime goes on with the CPU when a GPU's libraries do not load, now or in a later call.
    if session.get_providers()[0] != _DEVICES[device][0]:
        raise _not_started(device, "a library did not load")
    session.disable_fallback()
    return OnnxGraph(session, _MEMORY.get(device))


@cache
def _load_cuda() -> None:
    """Where pip puts CUDA and cuDNN, the system's loader does not look."""
    with redirect_stdout(io.StringIO()):  # whatever is missing, the session names too
        onnxruntime.preload_dlls()


def _not_started(device: str, why: object) -> InputError:
    cause = re.sub(r"^.*&\) ", "", " ".join(str(why).split()))[:300]  # without the C++ function's signature
    return InputError(
        f"{device} did not start ({cause}); check its driver and libraries, or use --device cpu"
    )


def _providers(
    device: str, model: bytes, weights: Mapping[str, np.ndarray], precision: str, threads: int
) -> list[tuple[str, dict[str, object]]]:
    """Left alone, CUDA and OpenVINO would compute an fp32 graph with fewer bits."""
    settings: dict[str, dict[str, object]] = {device: {}}
    if device == "tensorrt":
        settings[device] = _tensorrt_options(model, weights, precision)
    if device in ("tensorrt", "cuda"):  # CUDA takes whatever TensorRT leaves
        settings["cuda"] = {"use_tf32": 0}
    if device == "openvino":
        cpu = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": str(threads),
            "ENABLE_CPU_PINNING": "NO",
        }
        settings[device] = {"device_type": "CPU", "load_config": json.dumps({"CPU": cpu})}
    return [(_DEVICES[name][0], each) for name, each in settings.items()]


def _tensorrt_options(model: bytes, weights: Mapping[str, np.ndarray], precision: str) -> dict[str, object]:
    """Building an engine takes minutes, so each is kept, under the hash of the graph and its weights."""
    digest = hashlib.sha256(model)
    for name in sorted(weights):
        digest.update(weights[name].tobytes())
    engines = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vla" / "tensorrt"
    folder = engines / f"{onnxruntime.__version__}-{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_fp16_enable": precision == "fp16",
        "trt_int8_enable": precision == "int8",
    }
