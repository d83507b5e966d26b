"""Checks that a rig, its limits file and its URDF describe the same arm."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from vla_configs import suggest
from vla_safety.errors import InputError
from vla_safety.urdf import parse_xml

if TYPE_CHECKING:
    from vla_drivers.rig import Rig


def check_consistent(rig: "Rig") -> None:
    """Raises `InputError` for the first thing that does not fit."""
    _check_cameras(rig)
    rig.gate()
    _check_poses(rig)
    _check_covered(rig)
    if rig.config.connection.emulated and rig.config.driver == "sim":
        raise InputError("an emulated rig needs driver: so101 or ur5e")


def _check_cameras(rig: "Rig") -> None:
    cameras = rig.config.cameras
    _check_names("connection.cameras", rig.config.connection.cameras, cameras)
    _check_names("housings", rig.config.housings, cameras)
    for name, camera in cameras.items():
        if camera.link is not None and camera.link not in rig.chain.links:
            raise InputError(f"camera {name} needs a link from: {', '.join(rig.chain.links)}")
        if camera.link is None and name in rig.config.housings:
            raise InputError(f"housings has {name!r}, which rides on no link; put a keep_out zone round it")


def _check_poses(rig: "Rig") -> None:
    lower, upper = rig.limits.lower, rig.limits.upper
    for name, joints in (("home", rig.robot.home), ("park", rig.robot.park)):
        if len(joints) != len(lower) or (joints < lower).any() or (joints > upper).any():
            raise InputError(f"{name} must be {len(lower)} joint positions, each within its range")
    _check_names("unfold", rig.robot.unfold, rig.chain.names)


def _check_covered(rig: "Rig") -> None:
    """The gate sees only spheres, so a link without any could be driven into anything."""
    for link in parse_xml(rig.urdf).findall("link"):
        name = link.get("name", "")
        has_shape = link.find("collision") is not None or link.find("visual") is not None
        if has_shape and rig.chain.links[name].frame > 0 and name not in rig.robot.spheres:
            raise InputError(
                f"spheres leaves out the link {name!r}, which moves and has a shape; "
                "add what `vla spheres` prints for it to the limits file"
            )


def _check_names(key: str, given: Iterable[str], known: Collection[str]) -> None:
    if unknown := set(given).difference(known):
        raise InputError(f"{key} has {min(unknown)!r}; {suggest(min(unknown), known)}")
