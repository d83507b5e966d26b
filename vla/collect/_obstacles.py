"""Panoramas of tables with tall and wide things on them: what the finder of obstacles learns from."""

import numpy as np
from numpy.random import Generator

from vla.data.schema import EpisodeData, Feature, encode_episode, image_key
from vla.runtime.bounds import Bounds
from vla.runtime.world.panorama import CELLS, SIZE, Panorama
from vla_drivers.camera_config import CameraConfig
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_sim.camera import SimCamera
from vla_sim.props.jumble import Shuffler
from vla_sim.world import POINTING_DOWN, World

_PICTURES, _MOST = 16, Shuffler.BULKY  # of each set of things
_FEATURES = {
    image_key("panorama"): Feature.image(SIZE, SIZE),
    "observation.slants": Feature("float32", (CELLS * 2,)),
    "labels.owners": Feature.image(
        CELLS, CELLS
    ),  # which bulky thing fills most of a cell, and how much of it
    "labels.codes": Feature("float32", (_MOST * 6,)),  # of each, as `Panorama.encode` gives them
}


def features(rig: Rig) -> dict[str, Feature]:
    if rig.robot.tabletop.scale != 1:
        raise InputError("obstacles are learnt on a full-sized table, which serves all; use --rig sim-panda")
    return _FEATURES


def photograph(rig: Rig, seed: int) -> EpisodeData:
    rng = np.random.default_rng([seed, 5])
    with (shuffler := Shuffler(rig, rng)).world as world:
        rows = [_picture(world, shuffler.shuffle(), rng) for _ in range(_PICTURES)]
    columns = {key: np.array(column) for key, column in zip(_FEATURES, zip(*rows, strict=True), strict=True)}
    return encode_episode("look", columns, _FEATURES)


def _picture(world: World, bulky: list[int], rng: Generator) -> tuple[np.ndarray, ...]:
    rig = world.rig
    hand = pose(
        rng.uniform((0.3, -0.3, 0.1), (0.65, 0.3, 0.4)), np.add(POINTING_DOWN, (0, 0, rng.normal() / 2))
    )
    world.place_arm(rig.joints_for(hand[None], rig.home, 3)[0])
    while not (view := Panorama.of(rig, _camera(rig, rng))).shows_heights:
        pass
    camera, codes = SimCamera(world, view.camera), np.zeros((_MOST, 6))
    frame = camera.read().image
    owners = sum((camera.silhouette(world.props[index]) & (index + 1) for index in bulky), 0 * frame[..., 0])
    shares = (view.cut_labels(owners.astype(np.uint8))[..., None] == 1 + np.arange(_MOST)).mean(axis=2)
    for index in bulky:
        codes[index] = view.encode(Bounds.of(world.prop_points(index)))
    cells = np.dstack([shares.argmax(axis=2), 255 * shares.max(axis=2), np.zeros((CELLS, CELLS))])
    return view.cut(frame), view.slants().ravel(), cells.astype(np.uint8), codes.ravel()


def _camera(rig: Rig, rng: Generator) -> CameraConfig:
    """Most face the arm from about 50 degrees up."""
    azimuth = rng.normal() * 0.3 if rng.random() < 0.7 else rng.uniform(-2, 2)
    elevation = rng.normal(0.89, 0.06) if rng.random() < 0.6 else rng.uniform(0.45, 1.15)
    distance, rows = rng.triangular(0.8, 1.3, 1.6), int(rng.choice([96, 112, 112, 144, 240]))
    toward = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    middle = np.append(np.mean(rig.robot.tabletop.area, axis=0) + 0.025 * rng.normal(size=2), 0.02)
    return CameraConfig(
        width=round(1.43 * rows),
        height=rows,
        fov=2 * np.arctan(rng.uniform(0.25, 0.32) / distance),
        position=tuple(middle + distance * toward),
        look_at=tuple(middle),
    )
