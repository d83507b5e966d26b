"""Calibrates one of a real rig's cameras, and writes a rig file with what was found."""

from pathlib import Path

import yaml

from vla.hardware._camera_calibration import CameraCalibration, Interrupted, calibrate_camera
from vla.hardware.prompts import Ask
from vla.station import open_station
from vla_configs.storage import write_atomically
from vla_drivers.protocols import Setup
from vla_drivers.rig import Rig
from vla_safety.errors import InputError

__all__ = ["Interrupted", "calibrate_into"]


def calibrate_into(
    out: Path, rig: Rig, camera: str, side: float, ask: Ask
) -> tuple[dict[str, object], CameraCalibration]:
    """`out` extends the rig's own file. Gives the keys that it changes, and the whole calibration."""
    assert rig.path is not None
    fixed = {name: config for name, config in rig.config.cameras.items() if config.link is None}
    if camera not in fixed:
        raise InputError(f"{camera!r} is not one of the rig's fixed cameras: {', '.join(fixed)}")
    with open_station(rig, setup=Setup(cameras=[camera])) as station:
        ask("The arm will move slowly about its home pose. Clear the table", None)
        if station.arm.measure().gripping:
            raise InputError("the gripper is closed on something; take it with `vla park --open`")
        with station.arm as arm:
            found = calibrate_camera(arm, station.views[camera], fixed[camera], side, ask)
    pose = found.camera.model_dump(mode="json", include={"fov", "position", "look_at", "up", "calibrated"})
    extends = rig.path.name if rig.path.parent == out.absolute().parent else str(rig.path)
    changes: dict[str, object] = {"cameras": {camera: pose}, "table_height": found.table_height}
    text = yaml.safe_dump({"extends": extends, **changes}, sort_keys=False, default_flow_style=None)
    write_atomically(out, text.encode())
    return changes, found
