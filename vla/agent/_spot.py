"""Setting down on the table: the agent picks a free spot, and draws a plate there for the policy to see."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from vla.agent._goal import Refusal
from vla.agent._view import View
from vla.runtime.types import Observation
from vla_drivers._lens import project
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_safety.types import Array
from vla_sim._settings import setting_for
from vla_sim.things import COLOURS, RADIUS, Thing

_ENOUGH, _LEAST = 0.09, 0.045  # metres from a spot to the edge of another thing
_RINGS = ((1.0, 200), (0.83, 228))  # shares of a plate's radius, and how bright each is drawn
_TINT, _DARKEST, _BRIGHTEST = 14, 0.6, 1.3  # how far a pixel of table may differ from the usual one


@dataclass(frozen=True)
class Spot:
    place: Array  # x and y, in metres of a full-sized table
    plate: Thing  # of a colour that no real one has

    @staticmethod
    def free(thing: Thing, view: View, rig: Rig) -> "Spot":
        """The nearest one with enough room, or else the roomiest."""
        setting = setting_for(rig)
        spots = np.stack(np.meshgrid(*np.linspace(*setting.area, 25).T), axis=-1).reshape(-1, 2)
        spots = spots[setting.holds(spots)] / setting.scale
        room = np.min(
            [np.linalg.norm(spots - at, axis=1) - each.radius for each, at in view.places.items()], axis=0
        )
        if room.max() < _LEAST:
            raise Refusal(f"I see no room on the table for the {thing}")
        best = (
            np.minimum(room, _ENOUGH) - 0.01 * np.linalg.norm(spots - view.places[thing], axis=1)
        ).argmax()
        colour = min(
            COLOURS, key=lambda colour: sum(1 + 9 * t.is_dish for t in view.places if t.colour == colour)
        )
        return Spot(spots[best], Thing(colour, "plate"))

    def drawn(self, seen: Observation, rig: Rig, overview: str) -> Observation:
        """Only over what looks like table, so that the hand and its load stay in front."""
        table, scale = np.median(seen.images[overview][::4, ::4], axis=(0, 1)), setting_for(rig).scale
        angles, images = np.linspace(0, 2 * np.pi, 14, endpoint=False), {}
        for name, image in seen.images.items():
            canvas, size = image.copy(), np.array(image.shape[1::-1])
            for share, brightness in _RINGS:
                ring = scale * (
                    self.place + share * RADIUS["plate"] * np.column_stack([np.cos(angles), np.sin(angles)])
                )
                points = np.column_stack([ring, np.full(len(ring), rig.config.table_height)])
                corners = project(rig.config.cameras[name], rig.chain, seen.state.joints, points)
                if np.isfinite(corners).all():
                    pixels = (16 * ((corners.clip(-50, 50) + 1) / 2 * size - 0.5)).round().astype(np.int32)
                    cv2.fillConvexPoly(
                        canvas, pixels, [brightness * c for c in COLOURS[self.plate.colour]], shift=4
                    )
            images[name] = np.where(_looks_like(image, table)[..., None], canvas, image)
        return replace(seen, images=images)


def _looks_like(image: Image, colour: Array) -> np.ndarray:
    brightness = image.sum(axis=2) / max(colour.sum(), 1)
    tint = np.abs(image - brightness[..., None] * colour).max(axis=2)
    return (tint < _TINT) & (brightness > _DARKEST) & (brightness < _BRIGHTEST)
