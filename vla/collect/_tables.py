"""Still pictures of jumbled tables, with what is in or on what: what the agent's eyes learn from."""

from dataclasses import replace

import numpy as np

from vla.data.schema import MOST_THINGS, EpisodeData, Feature, encode_episode, image_key
from vla.perception.eyes_bundle import SUPPORTS
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_sim.camera import SimCamera
from vla_sim.settings import setting_for
from vla_sim.suites import draw_demonstration
from vla_sim.supports import jumble, supports
from vla_sim.things import THINGS
from vla_sim.world import POINTING_DOWN, World

_PICTURES = 12  # of each table


def overview(rig: Rig) -> str:
    fixed = [name for name, camera in rig.config.cameras.items() if camera.link is None]
    if not fixed:
        raise InputError("the agent looks through a fixed camera, and the rig has none; add one")
    return fixed[0]


def features(rig: Rig) -> dict[str, Feature]:
    camera = rig.config.cameras[overview(rig)]
    return {
        image_key(overview(rig)): Feature.image(camera.height, camera.width),
        "labels.things": Feature("float32", (MOST_THINGS * 5,)),
    }


def photograph(rig: Rig, seed: int) -> EpisodeData:
    """`labels.things` has rows of kind, support, u, v and pixels. An unknown kind or support is -1."""
    setting, rng, name = setting_for(rig), np.random.default_rng([seed, 1]), overview(rig)
    images, labels = [], np.full((_PICTURES, MOST_THINGS, 5), -1.0)
    with World(rig, replace(draw_demonstration(seed, setting, "long").scene, tool_position=None)) as world:
        camera = SimCamera(world, rig.config.cameras[name])
        for rows in labels:
            world.place_arm(rig.home)
            jumble(world, rng)
            on = supports(world)
            if rng.random() < 0.2:
                hand = pose(
                    rng.uniform(*setting.starts), np.add(POINTING_DOWN, (0, 0, rng.uniform(-0.6, 0.6)))
                )
                world.place_arm(rig.joints_for(hand[None], rig.home)[0])
            images.append(camera.read().image)
            for row, thing, sighting in zip(rows, world.bodies, camera.sightings(), strict=False):
                support = SUPPORTS.index(getattr(on[thing], "shape", "table")) if thing in on else -1
                row[:] = THINGS.index(thing), support, *sighting
    return encode_episode("look", {image_key(name): np.array(images), "labels.things": labels}, features(rig))
