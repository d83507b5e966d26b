"""A run log's own messages, which are JSON. Encoders and decoders come in pairs."""

import hashlib
import json
import math
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import vla_safety
from vla.runtime._log_schemas import Message
from vla.runtime._log_upgrades import VERSION
from vla.runtime.bundle import short_hash
from vla.runtime.inference import Answer
from vla.runtime.result import Result
from vla.runtime.types import Policy
from vla_configs import validate
from vla_drivers.arm import Arming, Tick
from vla_drivers.rig import Rig, RigConfig, RobotConfig
from vla_safety.limits import Held
from vla_safety.types import Array, Command, Decision, JointState, Reason, Stop

MARKS_OF_A_STOP = b'"stopped": true', b'"outcome": "stopped"'  # in `/end`; and in `/result`, as in version 1
NOT_A_NUMBER = 1e308  # stands for NaN, infinity and junk, which JSON has no number for


@cache
def gate_version() -> str:
    """A digest of the safety core's source, so that no change to the gate goes unnoticed."""
    sources = sorted(Path(vla_safety.__file__).parent.glob("*.py"))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()[:12]


def encode_run(rig: Rig, instruction: str, part: int, policies: Iterable[Policy] = ()) -> Message:
    # Only a fingerprint that is at hand: to learn a server's, the server must be asked.
    fingerprints = dict.fromkeys(getattr(policy, "__dict__", {}).get("fingerprint") for policy in policies)
    return {
        "version": VERSION,
        "part": part,
        "instruction": instruction,
        "release": version("vla-controller"),
        "gate": gate_version(),
        "bundles": [{"hash": short_hash(f), "fingerprint": f} for f in fingerprints if isinstance(f, str)],
        "rig": json.dumps(rig.config.model_dump(mode="json", exclude={"connection"})),  # URLs hold passwords
        "robot": json.dumps(rig.robot.model_dump(mode="json")),
        "urdf": rig.urdf,
        "slow": rig.slow,
    }


def decode_rig(run: Message) -> Rig:
    config = validate(RigConfig, json.loads(run["rig"]), "the log")
    return Rig(config, validate(RobotConfig, json.loads(run["robot"]), "the log"), run["urdf"], run["slow"])


def encode_end(continued: bool, stopped: bool) -> Message:
    """Whether another part follows, and whether the arm has been stopped in this run."""
    return {"continued": continued, "stopped": stopped}


def encode_result(result: Result) -> Message:
    return {
        "outcome": result.outcome.value,
        "reason": result.reason,
        "steps": result.steps,
        "alarms": [vars(alarm) | {"risk": _number(alarm.risk)} for alarm in result.alarms],
        "blocked_by": list(result.blocked_by),
    }


def encode_tick(tick: Tick, wall_time: float, latched: Stop | None) -> Message:
    """`latched` is the stop that the arm is under, whether it was asked for or is the gate's own."""
    return {
        "time": tick.time,
        "wall_time": wall_time,
        "armed_at": tick.armed_at,
        "armings": [{"time": each.time, "state": _encode_state(each.state)} for each in tick.armings] or None,
        "lateness": tick.lateness,
        "state": _encode_state(tick.state),
        "frame_time": None if tick.frame_time is None else _number(tick.frame_time),
        "request": tick.request and _encode_command(tick.request),
        "stop": tick.stop and _encode_stop(tick.stop),
        "slow": tick.slow,
        "held": tick.held and {name: _rows(table) for name, table in vars(tick.held).items()},
        "sent": _encode_command(tick.decision.command),
        "reasons": [reason.value for reason in tick.decision.reasons],
        "blocks": list(tick.decision.blocks) or None,
        "latched": latched and _encode_stop(latched),
    }


def decode_tick(message: Message) -> Tick:
    request, stop, held, frame_time = (message[key] for key in ("request", "stop", "held", "frame_time"))
    reasons, blocks = tuple(map(Reason, message["reasons"])), tuple(message["blocks"] or ())
    return Tick(
        time=float(message["time"]),
        armed_at=float(message["armed_at"]),
        lateness=message["lateness"],
        state=JointState(**_decode(message["state"])),
        frame_time=None if frame_time is None else float(frame_time),
        request=request and Command(**_decode(request)),
        stop=stop and Stop(Reason(stop["reason"]), stop["detail"]),
        decision=Decision(Command(**_decode(message["sent"])), reasons, blocks),
        slow=message["slow"],
        held=held and Held(_table(held["spheres"], 4), _table(held["corners"], 3)),
        armings=tuple(
            Arming(float(each["time"]), JointState(**_decode(each["state"])))
            for each in message["armings"] or ()
        ),
    )


def encode_chunk(answer: Answer, rejection: str | None) -> Message:
    message: Message = {
        "observed_at": answer.observation.time,
        "instruction": answer.observation.instruction,
        "seconds": answer.seconds,
        "rejection": rejection,
    }
    if not isinstance(answer.plan, Exception):
        chunk = answer.plan.chunk
        message |= {
            "anchor": _encode_command(chunk.anchor),
            "space": chunk.space.value,
            "period": _number(chunk.period),
            "actions": _rows(chunk.actions),
            "done": bool(chunk.done),
            "refusal": chunk.refusal,
            "points": [{"camera": camera, "rows": _rows(points)} for camera, points in chunk.points.items()],
        }
        if ahead := chunk.foresight:
            message["foresight"] = {
                "risk": _number(ahead.risk),
                "warning": ahead.warning,
                "choice": ahead.choice,
                "places": _rows(ahead.places),
            }
    return message


def _encode_state(state: JointState) -> Message:
    return {
        "time": _number(state.time),
        "joints": _numbers(state.joints),
        "gripper": _number(state.gripper),
        "load": _numbers(state.load),
        "gripping": bool(state.gripping),
        "goal": None if state.goal is None else _numbers(state.goal),
        "pace": _number(state.pace),
    }


def _encode_command(command: Command) -> Message:
    return {"joints": _numbers(command.joints), "gripper": _number(command.gripper)}


def _encode_stop(stop: Stop) -> Message:
    return {"reason": stop.reason.value, "detail": stop.detail}


def _decode(message: Message) -> dict[str, Any]:
    return {name: floats(value)[()] for name, value in message.items() if value is not None}


def floats(stored: object) -> Array:
    """Stored numbers, with NaN where there was none."""
    values = np.array(stored, float)
    values[values == NOT_A_NUMBER] = np.nan
    return values


def _rows(table: Array) -> list[Message]:
    return [{"values": _numbers(row)} for row in np.atleast_2d(table)]


def _table(rows: list[Message], width: int) -> Array:
    return floats([row["values"] for row in rows]).reshape(-1, width)


def _numbers(value: object) -> list[float]:
    if not (isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "fiu"):
        return [NOT_A_NUMBER]
    return [number if math.isfinite(number) else NOT_A_NUMBER for number in value.tolist()]


def _number(value: object) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < NOT_A_NUMBER:
        return value
    return NOT_A_NUMBER
