"""Opens a rig's real devices. Nothing is powered or moved until a `GatedArm` arms."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from vla_drivers.protocols import Camera, Clock, Robot
from vla_drivers.rig import Rig
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla_drivers.so101.leader import Leader


@contextmanager
def open_robot(rig: Rig, clock: Clock) -> Iterator[Robot]:
    """Closing leaves an SO-101 holding its pose under power, and ends a UR5e's program."""
    connection = rig.config.connection
    if rig.config.driver == "so101":
        from vla_drivers.so101.bus import Bus, find_port
        from vla_drivers.so101.calibration import calibration_path, read_calibration
        from vla_drivers.so101.robot import So101

        calibration = read_calibration(calibration_path(connection.calibration))
        with closing(Bus(connection.port or find_port())) as bus:
            yield So101(bus, calibration, rig, clock)
    elif rig.config.driver == "ur5e":
        from vla_drivers._ur5e import Ur5e

        with closing(Ur5e(rig, clock)) as robot:
            yield robot
    else:
        raise InputError("this rig is simulated; name one with driver: so101 or ur5e")


@contextmanager
def open_leader(rig: Rig, clock: Clock) -> Iterator["Leader"]:
    from vla_drivers.so101.bus import Bus
    from vla_drivers.so101.calibration import calibration_path, read_calibration
    from vla_drivers.so101.leader import Leader, leader_port

    port, name = leader_port(rig), rig.config.connection.leader_calibration
    calibration = read_calibration(calibration_path(name, leader=True), leader=True)
    with closing(Bus(port)) as bus, closing(Leader(bus, calibration, clock)) as leader:
        yield leader


@contextmanager
def open_cameras(rig: Rig, clock: Clock) -> Iterator[dict[str, Camera]]:
    from vla_drivers.opencv import OpenCvCamera

    with ExitStack() as stack:
        yield {
            name: stack.enter_context(closing(OpenCvCamera(rig.camera_source(name), config, clock)))
            for name, config in rig.config.cameras.items()
        }
