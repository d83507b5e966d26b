"""The steps that bring rigs and limits files of earlier releases up to date, in files and in logs."""

from pathlib import Path

from vla_configs.versions import Record, Step

_SO101_JOINTS = {"shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"}
_SO101_TABLETOP = {
    "scale": 0.5,
    "area": [[0.14, -0.175], [0.295, 0.175]],
    "reach": [0.178, 0.298],
    "opening": 0.051,
    "closes_along": 0,
    "fixed_finger": 0.0204,
}


def _add_tabletop(limits: Record) -> Record:
    """Version 1 had no `tabletop`: the SO-101's was built in, and all other arms were full-sized."""
    joints, given = limits.get("joints"), limits.get("tabletop", {})
    is_so101 = Path(str(limits.get("urdf"))).stem == "so101" or (
        isinstance(joints, dict) and joints.keys() == _SO101_JOINTS
    )
    return limits | {"tabletop": _SO101_TABLETOP | given} if is_so101 and isinstance(given, dict) else limits


RIG_STEPS: tuple[Step, ...] = ()
LIMITS_STEPS: tuple[Step, ...] = (_add_tabletop,)
