"""Calibrates the simulator's fixed camera with the marker, and compares with its known values.

    python benchmarks/camera_calibration.py

The arm is exact and the lens has no distortion, so a real rig will do worse.
"""

import json
from types import SimpleNamespace

import numpy as np

from vla.hardware._camera_calibration import calibrate_camera
from vla_drivers import marker
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Frame
from vla_drivers.rig import load_rig
from vla_sim.arm import SimArm
from vla_sim.camera import SimCamera
from vla_sim.scene import Scene
from vla_sim.world import World


def errors(name: str, side: float = marker.SIDE, lay_down: bool = True) -> dict[str, float]:
    """With a scripted operator, who lays the marker on the table when asked."""
    rig, requests = load_rig(name), [""]
    truth = rig.zoomed(5).config.cameras["front"]
    with World(rig, Scene((), marker=True)) as world, GatedArm(SimArm(world), world, rig) as arm:
        eye = SimCamera(world, truth)

        def read() -> Frame:
            world.marker.show(on_table=lay_down and "lay it" in requests[-1])
            return eye.read()

        unknown = truth.model_copy(update={"fov": 1.0, "position": (1.0, 1.0, 1.0)})
        camera = SimpleNamespace(newest_time=world.now, read=read)
        found = calibrate_camera(arm, camera, unknown, side, lambda request, _: requests.append(request))
    one, other = (np.subtract(each.look_at, each.position) for each in (truth, found.camera))
    return {
        "position_mm": 1e3 * np.linalg.norm(np.subtract(found.camera.position, truth.position)),
        "aim_degrees": np.degrees(np.arctan2(np.linalg.norm(np.cross(one, other)), one @ other)),
        "fov_percent": 100 * abs(found.camera.fov / truth.fov - 1),
        "table_mm": 1e3 * abs(found.table_height),
    }


if __name__ == "__main__":
    print(json.dumps({name: errors(name) for name in ("sim-so101", "sim-ur5e")}, indent=2))
