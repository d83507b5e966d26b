"""Where a bundle's graphs run. A device that was asked for is used, or it is an error."""

import hashlib
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnxruntime

from vla_safety.errors import InputError

Arrays = dict[str, np.ndarray]
# Named inputs to named outputs: an ONNX session, or the torch model that it came from.
Graph = Callable[[Mapping[str, np.ndarray]], Arrays]

# In the order that `auto` prefers.
_PROVIDERS = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}


def choose_device(name: str) -> str:
    """`auto` becomes the best device that this ONNX Runtime was built for."""
    built_for = [
        device for device, each in _PROVIDERS.items() if each in onnxruntime.get_available_providers()
    ]
    if name != "auto" and name not in built_for:
        raise InputError(
            f"this ONNX Runtime cannot use {name!r}; install onnxruntime-gpu in place of onnxruntime "
            f"(see docs/devices.md), or choose from: {', '.join(built_for)}"
        )
    return built_for[0] if name == "auto" else name


def onnx_graph(
    model: bytes,
    device: str = "cpu",
    precision: str = "fp32",
    weights: Mapping[str, np.ndarray] | None = None,
    threads: int = 1,
) -> Graph:
    """`weights` fill a graph that was stored without them. One thread leaves the rest to the control loop."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores are shared
    options.log_severity_level = 3
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in (weights or {}).values()]
    if weights:
        options.add_external_initializers(list(weights), values)
    provider = _PROVIDERS[device], _tensorrt_options(model, precision) if device == "tensorrt" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        session = onnxruntime.InferenceSession(model, options, providers=[provider])
    # ONNX Runtime goes on with the CPU when a GPU's libraries do not load, now or in a later call.
    if session.get_providers()[0] != _PROVIDERS[device]:
        raise InputError(f"{device} did not start; check its driver and libraries, or use --device cpu")
    session.disable_fallback()
    wanted, given = ([each.name for each in side] for side in (session.get_inputs(), session.get_outputs()))
    return lambda inputs: dict(zip(given, session.run(given, {n: inputs[n] for n in wanted}), strict=True))


def _tensorrt_options(model: bytes, precision: str) -> dict[str, object]:
    """Building an engine takes minutes, so each is kept, under the graph's hash."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vla" / "tensorrt"
    folder = cache / f"{onnxruntime.__version__}-{hashlib.sha256(model).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_fp16_enable": precision == "fp16",
        "trt_int8_enable": precision == "int8",
    }
