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

from vla.runtime.devices import Arrays


def to_fp16(graph: bytes) -> bytes:
    """Inputs and outputs keep their types."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about each weight that is too small for 16 bits
        return convert_float_to_float16(onnx.load_from_string(graph), keep_io_types=True).SerializeToString()


def to_int8(graph: bytes, calibration: Iterable[Arrays], pretrained: bool) -> bytes:
    """The vision towers, which are most of the work, in the symmetric QDQ form that TensorRT reads.

    That means convolutions or, with pretrained towers, each layer's widest product. The others' inputs
    have outliers that 8 bits cannot hold.
    """
    samples, model = iter(calibration), onnx.load_from_string(graph)
    shapes = {weight.name: weight.dims for weight in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in shapes]
    widening = [node.name for node in products if shapes[node.input[1]][0] < shapes[node.input[1]][-1]]
    logging.getLogger().addFilter(lambda record: "pre-process" not in record.getMessage())
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            model,
            Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(samples, None)),
            quant_format=QuantFormat.QDQ,
            op_types_to_quantize=["MatMul" if pretrained else "Conv"],
            nodes_to_quantize=widening if pretrained else None,
            per_channel=True,
            activation_type=QuantType.QInt8,
            weight_type=QuantType.QInt8,
            extra_options={"ActivationSymmetric": True, "QuantizeBias": False},
        )
        return Path(folder, "int8.onnx").read_bytes()
