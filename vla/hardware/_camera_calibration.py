"""Calibrates a fixed camera: the arm shows it a printed marker, which then lies on the table."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

import numpy as np

from vla.hardware._camera_fit import CameraFit, Views, fit_camera
from vla.hardware.prompts import Ask
from vla_drivers import marker
from vla_drivers.arm import GatedArm
from vla_drivers.camera_config import CameraConfig
from vla_drivers.landmarks import steady_view
from vla_drivers.lens import straighten
from vla_drivers.protocols import Camera, Image
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import follow_steps
from vla_safety.types import Array, Command

_POSES, _FEWEST = 36, 10
_SPREAD = np.array([0.3, 0.65, 0.2])  # of the home pose's distance from the base
_TILTS = np.array([0.2, 0.55, 0.5])  # radians
_LEAN = -0.5  # radians, which turns the card up to a camera in front
_HEADROOM = 0.11  # metres from the table to the tool, for the card that hangs from it
_SETTLING, _NO_FRAME = 0.5, 5.0  # seconds
_LANDMARK_FRAMES, _TRIES = 7, 3
_WORST_ERROR = 0.02  # metres on a full-sized table
_WORST_SCALE_ERROR = 0.005  # 3 mm of the table's height, from 60 cm above it
_MISPRINT = 0.12  # no printer's margins shrink a page by more

Result = TypeVar("Result")


class CalibrationStopped(RuntimeError):
    """The arm stopped, or was blocked."""


@dataclass(frozen=True)
class CameraCalibration:
    """What was found, and how well."""

    camera: CameraConfig
    table_height: float
    zeros: Array  # radians to add to each joint's reading
    error: float  # metres by which the tool will miss what the camera sees on the table, root mean square
    error_pixels: float
    views: int
    landmarks: Image | None  # none if the camera sees too little that stays put

    def describe(self, rig: Rig) -> str:
        """For the owner."""
        moved = zip(rig.chain.names, np.degrees(self.zeros), strict=True)
        zeros = ", ".join(f"{name} {degrees:+.1f}" for name, degrees in moved if degrees)
        lines = [
            f"by {self.views} views, the hand will be within about {1e3 * self.error:.1f} mm on the table"
        ]
        lines += [f"the joints' zeros were off, in degrees: {zeros}"] * bool(zeros)
        if self.landmarks is None:
            lines.append(
                "the view is too plain to notice a knock to the camera by; "
                "for that, tape something with print on it to the table, and calibrate again"
            )
        return "\n".join(lines)


@dataclass(frozen=True)
class _Shown:
    joints: Array  # as measured
    pixels: Array  # of the marker's corners
    image: Image


def calibrate_camera(
    arm: GatedArm, camera: Camera, like: CameraConfig, side: float, ask: Ask, fit_zeros: bool = False
) -> CameraCalibration:
    """`side` is roughly the black square's, in metres. `camera` gives all its pixels, not straightened."""
    rig, corners = arm.rig, marker.corners(side)
    _go_home(arm)
    ask("The gripper will close. Hold the marker's tab in it, facing the camera", lambda: _wait(arm, 1.0))
    ask("Take your hands away", lambda: _wait(arm, 0.0))
    shown = [view for joints in _tour(rig, _facing(arm, camera)) if (view := _show(arm, camera, joints))]
    if len(shown) < _FEWEST:
        raise InputError(
            f"the camera saw the marker in {len(shown)} of {_POSES} poses; aim it at the arm's home pose"
        )
    rows = len(shown[0].image)
    views = Views(np.array([s.joints for s in shown]), np.array([s.pixels for s in shown]), corners, rows)
    fit = _meanwhile(arm, fit_camera, rig, views, fit_zeros)
    error = _meanwhile(arm, fit.table_error, rig, rig.space.table_height)
    _check(fit, error, side, rig)
    config, stride = fit.model.config(like, rows), len(shown) // _LANDMARK_FRAMES
    landmarks = _meanwhile(arm, lambda: steady_view([straighten(s.image, config) for s in shown[::stride]]))

    _go_home(arm)
    table, zeros = _find_table(arm, camera, fit, corners, ask), fit.model.zeros(len(rig.home))
    return CameraCalibration(config, table, zeros, error, round(fit.error_pixels, 2), len(shown), landmarks)


def _facing(arm: GatedArm, camera: Camera) -> Array:
    """A pose of the tool over the table's middle in which the camera sees the marker."""
    rig = arm.rig
    centre = rig.chain.tool_pose(rig.home)
    centre[2, 3] = rig.space.table_height + _HEADROOM + _SPREAD[2] * np.hypot(*centre[:2, 3])
    for lean, turn in product((_LEAN, 0.0), (0.0, np.pi / 2, -np.pi / 2)):
        facing = follow_steps(centre, np.array([[0, 0, 0, 0, 0, turn], [0, 0, 0, 0, lean, 0]]))[-1]
        if _show(arm, camera, rig.joints_for(facing[None], rig.home, rounds=20)[0]):
            return facing
    raise InputError("the camera does not see the marker; turn it to face the camera, and add light")


def _tour(rig: Rig, middle: Array) -> list[Array]:
    """Joints for poses all round `middle`, each the nearest to the last."""
    sizes = np.concatenate([_SPREAD * np.hypot(*middle[:2, 3]), _TILTS])
    steps = np.random.default_rng(0).uniform(-sizes, sizes, (_POSES, 1, 6))
    poses = np.array([middle, *(follow_steps(middle, step)[0] for step in steps)])
    last, *left = rig.joints_for(poses, rig.home, rounds=20)
    tour = []
    while left:
        tour.append(last := left.pop(int(np.abs(left - last).max(axis=1).argmin())))
    return tour


def _check(fit: CameraFit, error: float, side: float, rig: Rig) -> None:
    worst = _WORST_ERROR * rig.robot.tabletop.scale
    if fit.scatter < worst and not fit.scale_error < _WORST_SCALE_ERROR:
        raise InputError(
            f"those views leave the marker's size open by {fit.scale_error:.1%}, and the table's height too; "
            "check that the marker did not slip, give the arm more room, or use a camera with more pixels"
        )
    if not error < worst:
        raise InputError(
            f"by those views the hand would miss things by {1e3 * error:.0f} mm; "
            "check that the marker is flat and did not slip, and the arm's own calibration"
        )
    if abs(fit.model.scale - 1) > _MISPRINT:
        raise InputError(
            f"by the arm's motion the marker's square is {1e3 * side * fit.model.scale:.1f} mm wide, "
            f"not {1e3 * side:.1f}; check --marker-size, and the arm's own calibration"
        )


def _find_table(arm: GatedArm, camera: Camera, fit: CameraFit, corners: Array, ask: Ask) -> float:
    """Its height. The gate rests on that, so the rig's own stands unless the marker clearly disagrees."""
    request = "Take the marker, and lay it flat on the table where the camera sees it"
    stated = arm.rig.space.table_height
    for _ in range(_TRIES):
        ask(request, lambda: _wait(arm, 1.0))
        if (lying := _meanwhile(arm, marker.find, _look(arm, camera, gripper=1.0))) is None:
            problem = "the camera does not see the marker on the table; lay it clear of the arm"
        else:
            height, doubt = _meanwhile(arm, fit.table_height, corners, lying)
            if abs(height - stated) < _HEADROOM / 4:
                return round(height, 4) if abs(height - stated) > 3 * doubt else stated
            problem = (
                f"the marker is at a height of {height:.3f} m; lay it on the table, or correct table_height"
            )
        request = problem.capitalize()
    raise InputError(problem)


def _go_home(arm: GatedArm) -> None:
    if not arm.home():
        raise CalibrationStopped(arm.why_not("home"))


def _show(arm: GatedArm, camera: Camera, joints: Array) -> _Shown | None:
    """Wherever the gate lets the arm get to will do."""
    arm.move_to(joints)
    image = _look(arm, camera)
    measured, seen = arm.state.joints, _meanwhile(arm, marker.find, image)
    return None if seen is None else _Shown(measured, seen, image)


def _look(arm: GatedArm, camera: Camera, gripper: float = 0.0) -> Image:
    """A frame taken after the arm has settled."""
    settled = arm.clock.now() + _SETTLING
    while camera.newest_time() < settled:
        if arm.clock.now() > settled + _NO_FRAME:
            raise CalibrationStopped("the camera has stopped giving frames")
        _wait(arm, gripper)
    return camera.read().image


def _meanwhile(arm: GatedArm, work: Callable[..., Result], *arguments: object) -> Result:
    """Work on a thread. An arm that got no commands for that long would stop."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(work, *arguments)
        while not wait([future], timeout=0.002).done:
            _wait(arm, arm.decision.command.gripper)
        return future.result()


def _wait(arm: GatedArm, gripper: float) -> None:
    arm.tick(Command(arm.decision.command.joints, gripper))
    if arm.stopped:
        raise CalibrationStopped(arm.why_not("next"))
