"""`vla doctor`'s checks of an arm and its cameras. They only read."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

from vla.runtime.doctor import Check
from vla_drivers.clock import RealClock
from vla_drivers.hardware import open_robot
from vla_drivers.opencv import OpenCvCamera, describe, is_stable
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_drivers.views import (
    ALIKE,
    SAVE_AGAIN,
    check_unmoved,
    check_unswapped,
    likeness,
    save_views,
    saved_views,
)
from vla_safety.errors import InputError

_USUAL_LATENCY = 0.015  # seconds


def examine_hardware(rig: Rig, save: bool) -> Iterator[Check]:
    """With `save`, what the cameras see now replaces the rig's saved views."""
    try:
        rig.check_plausible()
    except InputError as error:
        yield _failed("rig", error)
    try:
        yield from _servos(rig) if rig.config.driver == "so101" else _controller(rig)
    except (InputError, OSError) as error:
        yield _failed("arm", error)
    images: dict[str, Image] = {}
    for name in rig.config.cameras:
        try:
            yield from _camera(rig, name, images)
        except InputError as error:
            yield _failed(f"camera {name}", error)
    if save:
        save_views(rig, images)
    yield from examine_views(rig, images)


def examine_views(rig: Rig, images: dict[str, Image]) -> Iterator[Check]:
    """A swap or a knock fails, as before a run. Any other change may be the arm's pose, so it only warns."""
    try:
        check_unswapped(rig, images)
    except InputError as error:
        yield from (_failed(f"view {name}", error) for name in images)
        return
    saved = saved_views(rig)
    for name, image in images.items():
        if name in saved:
            score = likeness(image, saved[name])
            detail, fix = f"its likeness to the saved view is {score:.2f}", "put the camera or the arm back"
            yield Check(f"view {name}", score > ALIKE, detail, f"{fix}; {SAVE_AGAIN}", warning=True)
        else:
            yield Check(f"view {name}", False, "none is saved to compare with", SAVE_AGAIN, warning=True)
        if rig.is_real and rig.config.cameras[name].calibrated:
            yield _aim(rig, name, image)


def _aim(rig: Rig, name: str, image: Image) -> Check:
    try:
        shift = check_unmoved(rig, name, image)
    except InputError as error:
        return _failed(f"aim {name}", error)
    if shift is None:
        fix = "tape something with print on it to the table, and run `vla calibrate camera`"
        return Check(f"aim {name}", False, "no landmark shows whether it has moved", fix, warning=True)
    return Check(f"aim {name}", True, f"within {1e3 * shift:.1f} mm of where it was calibrated", "")


def _failed(name: str, error: Exception) -> Check:
    cause, _, fix = str(error).partition("; ")
    return Check(name, False, cause, fix or "check the connection")


def _servos(rig: Rig) -> Iterator[Check]:
    from vla_drivers.so101 import protocol as sts
    from vla_drivers.so101.bus import Bus, find_port
    from vla_drivers.so101.calibration import Calibration, calibration_path, read_calibration
    from vla_drivers.so101.joints import narrow_sweeps, shrunk_to
    from vla_drivers.so101.robot import SLOW_ADAPTER, mismatch, too_slow
    from vla_drivers.so101.setup import IDS

    calibration: Calibration = {}
    try:
        calibration = read_calibration(path := calibration_path(rig.config.connection.calibration))
        shrunk_to(calibration, rig)
        yield Check("calibration", True, str(path), "")
        for name, narrow in narrow_sweeps(calibration).items():
            guess = "" if name in rig.config.connection.zeros else ", and its zero is a guess"
            yield Check(
                f"{name} range", False, narrow + guess, "run `vla calibrate`, and go from end to end", True
            )
    except InputError as error:
        yield _failed("calibration", error)
    with closing(Bus(rig.config.connection.port or find_port())) as bus:
        yield Check("port", True, bus.port, "")
        for name in sts.MOTORS:
            motor = calibration.get(name)
            number = motor.id if motor else IDS[name]
            if not bus.ping(number):
                yield Check(
                    name, False, f"servo {number} does not answer", "check its cable, or `vla calibrate ids`"
                )
                continue
            registers = sts.VOLTAGE, sts.TEMPERATURE, sts.STATUS, sts.TORQUE_ON
            volts, degrees, status, torque = (bus.get(number, register) for register in registers)
            alarms = sts.ServoAlarm(status & sum(sts.ServoAlarm)).describe()
            problem = mismatch(bus, motor) if motor else "has no calibration"
            facts = (
                f"{volts / 10:.1f} V, {degrees} C, torque {'on' if torque else 'off'}, {alarms or 'no'} alarm"
            )
            cause, _, fix = (problem or "matches its calibration").partition("; ")
            fix = "check the power supply, and let it cool" if alarms else fix or "run `vla calibrate`"
            yield Check(name, not (alarms or problem), f"{facts}; {cause}", fix)
        if problem := too_slow(bus, rig):
            yield _failed("link", InputError(problem))
        elif bus.latency:
            detail = f"the adapter's latency is {bus.latency * 1e3:.1f} ms"
            yield Check("link", bus.latency < _USUAL_LATENCY, detail, SLOW_ADAPTER, warning=True)


def _controller(rig: Rig) -> Iterator[Check]:
    with open_robot(rig, RealClock()) as robot:
        joints = ", ".join(f"{joint:.2f}" for joint in robot.read().joints)
        place = f" at {host}" if (host := rig.config.connection.host) else ""
        yield Check("arm", True, f"running{place}, with its joints at {joints}", "")


def _camera(rig: Rig, name: str, images: dict[str, Image]) -> Iterator[Check]:
    source, clock, times = rig.camera_source(name), RealClock(), set()
    with closing(OpenCvCamera(source, rig.config.cameras[name], clock, full=True)) as camera:
        end = clock.now() + 1
        while clock.now() < end:
            times.add(camera.newest_time())
            time.sleep(0.002)
        images[name] = camera.read().image
    moments = [*sorted(times), end]
    gap, limit = max(b - a for a, b in pairwise(moments)), rig.limits.camera_timeout
    detail = f"{describe(source)} gave {len(times) - 1} frames in a second, up to {gap * 1e3:.0f} ms apart"
    yield Check(f"camera {name}", gap < limit, detail, "use another USB port, more light, or a faster stream")
    if sys.platform == "linux" and not is_stable(source):  # elsewhere there are only numbers
        fix = "use its path in /dev/v4l/by-id or by-path"
        yield Check(
            f"camera {name}", False, f"{source} may be another camera after a restart", fix, warning=True
        )
