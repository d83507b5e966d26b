"""Calibrates one of a real rig's cameras, and says what that changes in the rig."""

from dataclasses import replace
from pathlib import Path

import yaml

from vla.hardware._camera_calibration import CalibrationStopped, CameraCalibration, calibrate_camera
from vla.hardware.prompts import Ask
from vla.station import open_station
from vla_configs.storage import write_atomically
from vla_configs.versions import Record
from vla_drivers.protocols import Setup
from vla_drivers.rig import Rig
from vla_drivers.views import save_landmarks
from vla_safety.errors import InputError

__all__ = [
    "MEASURED",
    "CalibrationStopped",
    "calibrate_fixed",
    "calibrate_into",
    "rig_changes",
    "uncalibrated",
    "write_rig",
]

MEASURED = {"fov", "position", "look_at", "up", "distortion", "centre", "calibrated"}


def calibrate_into(
    out: Path, rig: Rig, camera: str, side: float, ask: Ask
) -> tuple[Record, CameraCalibration]:
    """`out` extends the rig's own file. Gives the keys that it changes, and the whole calibration."""
    assert rig.path is not None
    found = calibrate_fixed(rig, camera, side, ask)
    changes = rig_changes(rig, camera, found)
    save_landmarks(out, camera, found.camera, found.landmarks)
    write_rig(
        out,
        {"extends": rig.path.name if rig.path.parent == out.absolute().parent else str(rig.path)} | changes,
    )
    return changes, found


def calibrate_fixed(rig: Rig, camera: str, side: float, ask: Ask) -> CameraCalibration:
    """An SO-101's zeros are fitted too, unless another camera's calibration rests on them as they are."""
    fixed = {name: config for name, config in rig.config.cameras.items() if config.link is None}
    if camera not in fixed:
        raise InputError(f"{camera!r} is not one of the rig's fixed cameras: {', '.join(fixed)}")
    is_first = not any(config.calibrated for name, config in fixed.items() if name != camera)
    with open_station(replace(uncalibrated(rig), slow=True), setup=Setup(cameras=[camera])) as station:
        ask("The arm will move slowly about its home pose. Clear the table", None)
        if station.arm.measure().gripping:
            raise InputError("the gripper is closed on something; take it with `vla park --open`")
        with station.arm as arm:
            fit_zeros = is_first and rig.config.driver == "so101"
            return calibrate_camera(arm, station.views[camera], fixed[camera], side, ask, fit_zeros)


def uncalibrated(rig: Rig) -> Rig:
    """With its cameras' frames as their lenses make them, and no claim to know where they are."""
    return rig.with_cameras(lambda _: {"calibrated": False, "distortion": (0.0, 0.0), "centre": (0.0, 0.0)})


def rig_changes(rig: Rig, camera: str, found: CameraCalibration) -> Record:
    """The keys of a rig's file that hold a calibration."""
    changes = {
        "cameras": {camera: found.camera.model_dump(mode="json", include=MEASURED)},
        "table_height": found.table_height,
    }
    if not found.zeros.any():
        return changes
    from vla_drivers.so101.joints import moved_zeros

    return changes | {"connection": {"zeros": moved_zeros(rig, found.zeros)}}


def write_rig(path: Path, keys: Record, heading: str = "") -> None:
    text = yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True)
    write_atomically(path, (heading + text).encode())
