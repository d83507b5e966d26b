"""Between a calibrated camera's full frame and the base frame: where the arm appears, and where a box is."""

from dataclasses import replace

import cv2
import numpy as np

from vla.perception.detector import Box, Mask
from vla.runtime.bounds import Bounds
from vla.runtime.expert.patch import raised
from vla_drivers.lens import on_level, projection_at
from vla_drivers.rig import Rig
from vla_safety.types import Array

_NEAREST = 0.005  # metres in front of the lens
_HEIGHTS = np.linspace(0.02, 0.4, 39)  # metres that are tried
_RISEN = 1.35  # times its height, from which a thing has been mistaken
_USUAL_HEIGHT = 0.04  # metres, of a thing on a table


def arm_mask(rig: Rig, camera: str, joints: Array, shape: tuple[int, ...]) -> Mask:
    """The pixels that the arm's collision spheres cover, in a frame of that shape."""
    lens, frames = _to_pixels(rig, camera, joints, shape), rig.chain.frames(joints[None])[0]
    focal, mask = _focal_length(rig, camera, shape), np.zeros(shape[:2], np.uint8)
    housings = [(each.link, each.spheres) for each in rig.body.attachments]
    for link, spheres in (*rig.body.spheres.items(), *housings):
        mount = rig.chain.links[link]
        matrix = lens @ frames[mount.frame] @ mount.offset
        seen = spheres[:, :3] @ matrix[:, :3].T + matrix[:, 3]
        for (x, y, depth), radius in zip(seen, spheres[:, 3], strict=True):
            if depth > radius + _NEAREST:  # or it is behind the lens, or holds it
                reach = focal * radius / np.sqrt(depth**2 - radius**2)
                cv2.circle(mask, (round(x / depth), round(y / depth)), int(np.ceil(reach)), (1,), cv2.FILLED)
    return mask.astype(bool)


def position(rig: Rig, camera: str, joints: Array, shape: tuple[int, ...], box: Box) -> Array | None:
    """x, y, z of the box's middle, taking it for a low thing on the table. None above the horizon."""
    height = rig.config.table_height + _USUAL_HEIGHT / 2
    lens = _to_pixels(rig, camera, joints, shape)
    pixel = np.reshape(box, (2, 2)).mean(axis=0) * shape[1::-1]
    try:
        place = np.append(on_level(lens, pixel[None], height), height)
    except np.linalg.LinAlgError:  # the camera is at that very height
        return None
    return place if lens[2] @ [*place, 1] > 0 else None


def box_of(lens: Array, bounds: Bounds) -> Box:
    """Where bounds appear to a camera with that projection."""
    seen = np.array([(*at, z, 1.0) for at in bounds.outline() for z in (bounds.bottom, bounds.top)]) @ lens.T
    corners = (seen[:, :2] / seen[:, 2:] / 2 + 0.5).clip(0, 1)
    x0, y0, x1, y1 = np.append(corners.min(axis=0), corners.max(axis=0)).tolist()
    return x0, y0, x1, y1


def up_to(lens: Array, bounds: Bounds, box: Box) -> Bounds:
    """As tall as it must be to fill a detector's box, which takes in a thin neck or a handle too."""
    tops = bounds.bottom + _HEIGHTS
    edges = [box_of(lens, replace(bounds, axes=bounds.axes / 3, top=top))[1] for top in tops]
    return replace(bounds, top=float(tops[np.abs(np.subtract(edges, box[1])).argmin()]))


def laid_down(lens: Array, seen: Bounds, was: Bounds) -> Bounds:
    """A thing that has turned to point at the camera looks as if it stood. It is still as high as it was."""
    if seen.height < _RISEN * was.height:
        return seen
    place = raised(lens, seen.centre, was.centre[2] - seen.centre[2])
    x, y = (seen.place - place) / np.linalg.norm(seen.place - place)
    turn = np.array([[y, x], [-x, y]])
    return replace(was, place=place, axes=turn * was.radii @ turn.T)


def _to_pixels(rig: Rig, camera: str, joints: Array, shape: tuple[int, ...]) -> Array:
    """P (3, 4), with P [x y z 1]' = depth [column row 1]'."""
    config = rig.config.cameras[camera]
    half = _focal_length(rig, camera, shape) * np.tan(config.fov / 2)
    scale = [[half * config.width / config.height, 0, shape[1] / 2], [0, half, shape[0] / 2], [0, 0, 1]]
    return np.array(scale) @ projection_at(config, rig.chain, joints)


def _focal_length(rig: Rig, camera: str, shape: tuple[int, ...]) -> float:
    """In pixels. A rig's camera is the middle part of a full frame that has other proportions."""
    config = rig.config.cameras[camera]
    return min(shape[0], shape[1] * config.height / config.width) / 2 / np.tan(config.fov / 2)
