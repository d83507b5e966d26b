"""A simulated camera, on PyBullet's CPU renderer."""

import numpy as np

from vla_drivers.camera_config import CameraConfig
from vla_drivers.protocols import Frame, Image
from vla_drivers.rig import Rig
from vla_safety.types import Array
from vla_sim.scene import Scene
from vla_sim.world import World

_NEAR, _FAR = 0.01, 4.0


def as_recorded(rig: Rig, scene: Scene) -> Rig:
    """With its cameras marked as calibrated, if the scene has them just where the rig says."""
    exact = scene.conditions.viewpoint is None and not any(scene.conditions.camera_offset)
    return rig.with_cameras(lambda camera: {"calibrated": exact or camera.calibrated})


class SimCamera:
    """A simulated camera. It renders when it is read, so it costs nothing between decisions."""

    def __init__(self, world: World, config: CameraConfig) -> None:
        if config.link is None and (viewpoint := world.scene.conditions.viewpoint):
            config = config.model_copy(update=vars(viewpoint) | {"up": (0.0, 0.0, 1.0)})
        self._world, self._config = world, config
        aspect = config.width / config.height
        self._lens = world.bullet.computeProjectionMatrixFOV(np.degrees(config.fov), aspect, _NEAR, _FAR)
        self._noise = np.random.default_rng(0)

    def newest_time(self) -> float:
        return self._world.now()

    def read(self) -> Frame:
        return Frame(self._world.now(), self._render())

    def sightings(self, vases: bool = False) -> Array:
        """Truth, for labels: each thing's (or vase's) centre in the last frame, and its count of pixels.

        Rows are u, v, pixels; u and v run from -1 at the left and top to 1.
        """
        world = self._world
        bodies = world.vases if vases else list(world.bodies.values())
        centres = np.reshape(
            [(*world.bullet.getBasePositionAndOrientation(b)[0], 1.0) for b in bodies], (-1, 4)
        )
        clip = centres @ np.reshape(self._view, (4, 4)) @ np.reshape(self._lens, (4, 4))
        places = clip[:, :2] / np.maximum(clip[:, 3:], _NEAR) * (1, -1)
        pixels = [np.count_nonzero(self._bodies_seen == body) for body in bodies]
        return np.column_stack([places.clip(-1, 1), pixels])

    def silhouette(self, body: int) -> Image:
        """Truth, for labels: 255 where the last frame shows that body."""
        return np.uint8(255) * (self._bodies_seen.reshape(self._config.height, -1) == body)

    def _render(self) -> Image:
        world, config, conditions = self._world, self._config, self._world.scene.conditions
        eye, aim, up = np.array([config.position, config.look_at, config.up])
        if config.link is None:
            eye, aim = np.array([eye, aim]) + world.setting.scale * np.array(conditions.camera_offset)
        else:
            frame = world.link_pose(config.link)
            eye, aim, up = np.array([eye, aim, up]) @ frame[:3, :3].T
            eye, aim = eye + frame[:3, 3], aim + frame[:3, 3]
        self._view = world.bullet.computeViewMatrix(eye.tolist(), aim.tolist(), up.tolist())
        _, _, rgba, _, bodies = world.bullet.getCameraImage(
            config.width,
            config.height,
            self._view,
            self._lens,
            lightDirection=conditions.light_direction,
            lightColor=conditions.light_colour,
            lightAmbientCoeff=conditions.ambient,
            lightDiffuseCoeff=conditions.diffuse,
            lightSpecularCoeff=0.05,
            renderer=world.bullet.ER_TINY_RENDERER,
        )
        # A PyBullet compiled without NumPy returns flat tuples.
        self._bodies_seen = np.asarray(bodies)
        image = np.asarray(rgba, np.uint8).reshape(config.height, config.width, 4)[..., :3]
        if conditions.noise:
            noise = conditions.noise * self._noise.standard_normal(image.shape, np.float32)
            image = (image + noise).round().clip(0, 255).astype(np.uint8)
        return np.ascontiguousarray(image)
