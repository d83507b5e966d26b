"""Takes a real arm to its park pose."""

from vla.hardware.prompts import Ask
from vla.station import open_station
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Setup
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Command

_OPENING = 1.0  # seconds


def park(rig: Rig, release: bool, let_go: bool, ask: Ask) -> str | None:
    """`let_go` first opens the gripper, and `release` cuts the power. Says why not, if it cannot park."""
    with open_station(rig, setup=Setup(cameras=())) as station:
        if release and not let_go and station.arm.measure().gripping:
            raise InputError("the gripper is closed on something, which would fall; add --open, and take it")
        with station.arm as arm:
            if let_go:
                _let_go(arm, ask)
            if not arm.park():
                return arm.why_not("park")
            if release:
                arm.release()
    return None


def _let_go(arm: GatedArm, ask: Ask) -> None:
    def hold() -> None:
        if arm.interrupted:
            raise KeyboardInterrupt
        arm.tick(None)

    ask("The gripper will open. Hold what is in it", hold)
    for _ in range(round(_OPENING / arm.rig.limits.tick)):
        arm.tick(Command(arm.decision.command.joints, 1.0))
    ask("The arm will move slowly. Take your hands away", hold)
