"""The messages of a run log, as JSON that Foxglove can plot. Encoders and decoders come in pairs."""

import base64
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vla.runtime.inference import Answer
from vla_configs import validate, versions
from vla_drivers.arm import Tick
from vla_drivers.rig import Rig, RigConfig, RobotConfig
from vla_safety.types import Command, Decision, JointState, Reason, Stop

RUN, TICK, CHUNK, RESULT, END, CAMERA = "/run", "/tick", "/chunk", "/result", "/end", "/camera/"
MARKS_OF_A_STOP = b'"stopped": true', b'"outcome": "stopped"'  # in `/end`; and in `/result`, as in version 1

Message = dict[str, Any]


def _from_version_1(record: versions.Record) -> versions.Record:
    """It was one file with no `/end`. Its ticks knew neither of slow requests nor of a grip."""
    message = record["message"]
    if record["topic"] == RUN:
        message = {"part": 1} | message
    elif record["topic"] == TICK:
        message = {"slow": False} | message | {"state": {"gripping": False} | message["state"]}
    return record | {"message": message}


_UPGRADES = (_from_version_1,)
VERSION = versions.current(_UPGRADES)


def upgrade(topic: str, message: Message, version: int, log: Path) -> Message:
    """A message as today's decoders take it, from a log of any version. The rig has a version of its own."""
    return versions.upgraded({"version": version, "topic": topic, "message": message}, _UPGRADES, log)[
        "message"
    ]


def encode_run(rig: Rig, instruction: str, part: int) -> Message:
    return {
        "version": VERSION,
        "part": part,
        "instruction": instruction,
        "rig": rig.config.model_dump(mode="json", exclude={"connection"}),  # a URL may hold a password
        "robot": rig.robot.model_dump(mode="json"),
        "urdf": rig.urdf,
        "slow": rig.slow,
    }


def decode_rig(run: Message) -> Rig:
    config, robot = (
        validate(RigConfig, run["rig"], "the log"),
        validate(RobotConfig, run["robot"], "the log"),
    )
    return Rig(config, robot, run["urdf"], run["slow"])


def encode_end(continued: bool, stopped: bool) -> Message:
    """Whether another part follows, and whether the arm has been stopped in this run."""
    return {"continued": continued, "stopped": stopped}


def encode_tick(tick: Tick) -> Message:
    return {
        "time": tick.time,
        "armed_at": tick.armed_at,
        "lateness": tick.lateness,
        "state": _encode(tick.state),
        "frame_time": tick.frame_time if tick.frame_time is None else _numbers(tick.frame_time),
        "request": tick.request and _encode(tick.request),
        "stop": tick.stop and {"reason": tick.stop.reason.value, "detail": tick.stop.detail},
        "slow": tick.slow,
        "sent": _encode(tick.decision.command),
        "reasons": [reason.value for reason in tick.decision.reasons],
    }


def decode_tick(message: Message) -> Tick:
    request, stop, frame_time = message["request"], message["stop"], message["frame_time"]
    return Tick(
        time=float(message["time"]),
        armed_at=float(message["armed_at"]),
        lateness=message["lateness"],
        state=JointState(**_decode(message["state"])),
        frame_time=None if frame_time is None else float(frame_time),
        request=request and Command(**_decode(request)),
        stop=stop and Stop(Reason(stop["reason"]), stop["detail"]),
        decision=Decision(Command(**_decode(message["sent"])), tuple(map(Reason, message["reasons"]))),
        slow=message["slow"],
    )


def encode_chunk(answer: Answer, rejection: str | None) -> Message:
    message: Message = {
        "observed_at": answer.observation.time,
        "seconds": answer.seconds,
        "rejection": rejection,
    }
    if not isinstance(answer.plan, Exception):
        chunk = answer.plan.chunk
        message |= {
            "anchor": _encode(chunk.anchor),
            "space": chunk.space.value,
            "period": chunk.period,
            "actions": _numbers(chunk.actions),
            "done": bool(chunk.done),
            "refusal": chunk.refusal,
            "points": {camera: _numbers(points) for camera, points in chunk.points.items()},
        }
        if ahead := chunk.foresight:
            message["foresight"] = vars(ahead) | {
                "risk": _numbers(ahead.risk),
                "places": _numbers(ahead.places),
            }
    return message


def encode_images(answer: Answer) -> Iterator[tuple[str, Message]]:
    """Each camera's frame as a `foxglove.CompressedImage`."""
    seconds, nanoseconds = divmod(round(answer.observation.time * 1e9), 10**9)
    for camera, image in answer.observation.images.items():
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1]
        timestamp, data = ({"sec": seconds, "nsec": nanoseconds}, base64.b64encode(jpeg.tobytes()).decode())
        yield (CAMERA + camera, {"timestamp": timestamp, "frame_id": camera, "format": "jpeg", "data": data})


def schema_of(value: object, key: str = "") -> Message:
    """A JSON schema with the shape of one message, from which Foxglove offers its fields."""
    if isinstance(value, dict):
        return {
            "type": "object",
            "properties": {k: schema_of(v, k) for k, v in value.items() if v is not None},
        }
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0] if value else "")}
    if isinstance(value, str):
        return {"type": "string", "contentEncoding": "base64"} if key == "data" else {"type": "string"}
    return {"type": "boolean" if isinstance(value, bool) else "number"}


def _encode(record: Command | JointState) -> Message:
    return {name: _numbers(value) for name, value in vars(record).items()}


def _decode(message: Message) -> dict[str, Any]:
    return {name: np.array(value, float)[()] for name, value in message.items()}


def _numbers(value: object) -> Any:
    """JSON has no NaN or infinity, so those become text. What is no number at all becomes "nan"."""
    if isinstance(value, np.ndarray | np.generic):
        return _numbers(value.tolist()) if value.ndim == 0 or value.dtype.kind in "fiu" else "nan"
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if isinstance(value, int | float):
        return value if math.isfinite(value) else str(value)
    return "nan"
