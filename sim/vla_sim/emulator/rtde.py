"""One client of Universal Robots' Real-Time Data Exchange: big-endian packets of size, type and body."""

import struct
from collections.abc import Collection, Iterator, Mapping
from typing import Any

VERSION = (5, 11, 1, 0)  # of PolyScope

_FORMATS = {"UINT8": "B", "INT32": "i", "UINT32": "I", "UINT64": "Q", "DOUBLE": "d", "VECTOR6D": "6d"}
# A field's type, by the start of its name.
_TYPES = {
    ("timestamp", "input_double", "output_double", "speed_slider_fraction"): "DOUBLE",
    ("speed_scaling", "target_speed_fraction"): "DOUBLE",
    ("standard_analog_output_0", "standard_analog_output_1"): "DOUBLE",
    ("actual_q", "actual_TCP_pose", "target_q", "external_force_torque"): "VECTOR6D",
    ("robot_mode", "safety_mode", "input_int", "output_int"): "INT32",
    ("runtime_state", "robot_status_bits", "safety_status_bits", "speed_slider_mask"): "UINT32",
    ("actual_digital_output_bits",): "UINT64",
    ("standard_", "tool_digital_output", "configurable_digital_output"): "UINT8",
}


class RtdeClient:
    """One RTDE connection to the emulated controller. `outgoing` holds the bytes that are to be sent."""

    def __init__(self) -> None:
        self.outgoing, self._heard = bytearray(), bytearray()
        self._outputs: list[str] = []
        self._inputs: list[list[str]] = []
        self._period, self._due = 0.0, float("inf")

    @property
    def inputs(self) -> set[str]:
        """The fields that it writes, which no other client may while it is connected."""
        return {name for recipe in self._inputs for name in recipe}

    def hear(self, data: bytes, taken: Collection[str] = ()) -> Iterator[dict[str, Any]]:
        """Answers set-up requests, and yields the fields of each data packet. `taken` are others' inputs."""
        self._heard += data
        while len(self._heard) >= (size := max(int.from_bytes(self._heard[:2], "big"), 3)):
            kind, body = chr(self._heard[2]), bytes(self._heard[3:size])
            del self._heard[:size]
            if kind == "U":
                names = self._inputs[body[0] - 1]
                yield dict(zip(names, struct.unpack_from(_layout(names), body, 1), strict=False))
            else:
                self._send(kind, self._set_up(kind, body, taken))

    def stream(self, fields: Mapping[str, Any], now: float) -> None:
        if now >= self._due:
            self._due = max(self._due + self._period, now)
            rows = [fields.get(name, [0] * 6 if _type(name) == "VECTOR6D" else 0) for name in self._outputs]
            values = [value for row in rows for value in (row if isinstance(row, list) else [row])]
            self._send("U", b"\1" + struct.pack(_layout(self._outputs), *values))

    def _set_up(self, kind: str, body: bytes, taken: Collection[str]) -> bytes:
        if kind == "v":
            return struct.pack(">4I", *VERSION)
        if kind == "O":
            self._period, self._outputs = 1 / struct.unpack_from(">d", body)[0], _names(body[8:])
            return b"\1" + ",".join(map(_type, self._outputs)).encode()
        if kind == "I":
            types = ",".join("IN_USE" if name in taken else _type(name) for name in _names(body)).encode()
            if b"IN_USE" in types:
                return b"\0" + types
            self._inputs.append(_names(body))
            return bytes([len(self._inputs)]) + types
        if kind in "SP":
            self._due = 0.0 if kind == "S" and self._outputs else float("inf")
        return b"\1"

    def _send(self, kind: str, body: bytes) -> None:
        self.outgoing += struct.pack(">HB", len(body) + 3, ord(kind)) + body


def _names(text: bytes) -> list[str]:
    return [name for name in text.decode().split(",") if name]


def _type(name: str) -> str:
    return next((kind for starts, kind in _TYPES.items() if name.startswith(starts)), "NOT_FOUND")


def _layout(names: list[str]) -> str:
    return ">" + "".join(_FORMATS[_type(name)] for name in names)
