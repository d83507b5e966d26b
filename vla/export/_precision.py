"""Lower precisions for the policy's graph. The language graph runs once, and stays in fp32."""

import logging
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from onnxruntime.transformers.float16 import convert_float_to_float16

from vla.runtime._references import Inputs


def to_fp16(graph: bytes) -> bytes:
    """Inputs and outputs keep their types."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about each weight that is too small for 16 bits
        return convert_float_to_float16(onnx.load_from_string(graph), keep_io_types=True).SerializeToString()


def to_int8(graph: bytes, calibration: Iterable[Inputs]) -> bytes:
    """The convolutions, which are most of the work, in the symmetric QDQ form that TensorRT reads."""
    samples = iter(calibration)
    logging.getLogger().addFilter(lambda record: "pre-process" not in record.getMessage())
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            onnx.load_from_string(graph),
            Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(samples, None)),
            quant_format=QuantFormat.QDQ,
            op_types_to_quantize=["Conv"],
            per_channel=True,
            activation_type=QuantType.QInt8,
            weight_type=QuantType.QInt8,
            extra_options={"ActivationSymmetric": True, "QuantizeBias": False},
        )
        return Path(folder, "int8.onnx").read_bytes()
