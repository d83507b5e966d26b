"""Messages with arrays in them: JSON as `json-numpy` writes it, and msgpack as openpi does.

Only arrays of plain numbers are decoded, so nothing that arrives can become an object.
"""

import base64
import json
import re
from typing import Any

import msgpack
import numpy as np

MAX_MESSAGE_BYTES = 16_000_000


class WireError(ValueError):
    """A message that cannot be read, or does not hold what it must."""


def dump_json(message: object) -> bytes:
    def encode(array: np.ndarray) -> dict[str, Any]:
        data = base64.b64encode(array.tobytes()).decode()
        return {"__numpy__": data, "dtype": array.dtype.str, "shape": array.shape}

    return json.dumps(message, default=encode).encode()


def load_json(data: bytes | str) -> Any:
    def decode(item: dict[str, Any]) -> Any:
        if "__numpy__" not in item:
            return item
        return _array(base64.b64decode(item["__numpy__"], validate=True), item["dtype"], item["shape"])

    try:
        return json.loads(data, object_hook=decode)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise WireError(f"the message is not JSON with json-numpy arrays: {error}") from None


def dump_msgpack(message: object) -> bytes:
    def encode(array: np.ndarray) -> dict[bytes, Any]:
        return {
            b"__ndarray__": True,
            b"data": array.tobytes(),
            b"dtype": array.dtype.str,
            b"shape": array.shape,
        }

    return bytes(msgpack.packb(message, default=encode))


def load_msgpack(data: bytes) -> Any:
    def decode(item: dict[Any, Any]) -> Any:
        if b"__ndarray__" in item:
            return _array(item[b"data"], item[b"dtype"], item[b"shape"])
        return item[b"data"] if b"__npgeneric__" in item else item

    try:
        return msgpack.unpackb(data, object_hook=decode)
    except (ValueError, KeyError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise WireError(f"the message is not msgpack with openpi arrays: {error}") from None


def numbers(value: object, what: str) -> np.ndarray:
    """An array, or nested lists of them, as finite floats."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise WireError(f"{what} must be an array of finite numbers")
    return array.astype(float)


def _array(data: bytes, dtype: str, shape: list[int]) -> np.ndarray:
    if not re.fullmatch(r"[<>|=]?(f[248]|[iu][1248]|b1)", dtype):
        raise ValueError(f"arrays of type {dtype!r:.20} are not accepted")
    return np.frombuffer(data, dtype).reshape(shape)
