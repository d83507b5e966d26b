"""Random shapes with random textures: all that the action expert is trained on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from vla_drivers.protocols import Image
from vla_safety.poses import pose
from vla_safety.types import Array
from vla_sim.props.prop import Prop, Role, Skin

_SIDES, _RINGS, _TEXTURE = 16, 9, 64
_ANGLES = np.linspace(0, 2 * np.pi, _SIDES + 1)


@dataclass(frozen=True)
class _Part:
    """A surface swept about z, as a grid of points (rings, sides + 1, 3)."""

    grid: Array

    def moved(self, frame: Array) -> "_Part":
        return _Part(self.grid @ frame[:3, :3].T + frame[:3, 3])


def draw_object(rng: Generator, scale: float = 1.0) -> Prop:
    """Most are narrow enough somewhere for a gripper that opens `scale` times 8 cm."""
    kinds: Sequence[Callable[[Generator, float], list[_Part]]] = _solid, _lump, _rod, _tool, _fork, _cup
    kind = kinds[rng.choice(len(kinds), p=[0.2, 0.32, 0.14, 0.17, 0.09, 0.08])]
    parts = kind(rng, scale)
    prop = _prop("object", parts, rng, plain=rng.random() < (0.8 if kind is _solid else 0.25))
    return replace(prop, mass=rng.uniform(0.02, 0.3) * scale**2)


def draw_container(rng: Generator, scale: float = 1.0) -> Prop:
    """A bowl, a plate, a tray or an open box."""
    radius = scale * rng.uniform(0.06, rng.choice([0.075, 0.1, 0.14]))
    height = min(radius * rng.choice([rng.uniform(0.08, 0.25), rng.uniform(0.4, 0.9)]), 0.08)
    squareness, aspect = (1.0, 1.0) if rng.random() < 0.7 else (rng.uniform(0.1, 0.6), rng.uniform(0.6, 1))
    wall = _hollow(
        radius, height, rng.uniform(0.45, 0.97), rng.uniform(0.6, 1.0), scale * rng.uniform(0.003, 0.006)
    )
    return _prop("container", [_swept(wall, squareness, aspect)], rng, plain=rng.random() < 0.55)


def draw_texture(rng: Generator, size: int = _TEXTURE, contrast: float = 1.0) -> Image:
    """Blotches or stripes, with lines, discs and boxes on them as on a label."""
    base, cells = _colour(rng), rng.choice([2, 4, 8, 16, 32], 2)
    pattern = cv2.resize(rng.random(cells), (size, size), interpolation=rng.choice([0, 1]))[..., None]
    texture = np.ascontiguousarray(base + contrast * rng.random() ** 2 * pattern * (_colour(rng) - base))
    for _ in range(rng.choice([0, 0, 2, 6, 16])):
        a, b = (tuple(each.tolist()) for each in rng.integers(size, size=(2, 2)))
        ink, kind = (base + contrast * (_colour(rng) - base)).tolist(), rng.integers(3)
        if kind == 0:
            cv2.line(texture, a, b, ink, int(rng.integers(1, 4)))
        elif kind == 1:
            cv2.circle(texture, a, int(rng.integers(2, size // 5)), ink, -1)
        else:
            cv2.rectangle(texture, a, ((a[0] + b[0]) // 2, (a[1] + b[1]) // 2), ink, -1)
    return texture.clip(0, 255).astype(np.uint8)


def _solid(rng: Generator, scale: float) -> list[_Part]:
    """A cube, a cylinder or a ball."""
    radius, kind = scale * rng.uniform(0.013, rng.choice([0.025, 0.037])), rng.integers(3)
    height = radius * (rng.uniform(0.7, 1.9) if kind == 1 else 1.0)
    return [_superquadric((radius, radius, height), 1.0 if kind == 2 else 0.03, 1.0 if kind else 0.03)]


def _lump(rng: Generator, scale: float) -> list[_Part]:
    """From a fruit to a carton."""
    width = scale * rng.uniform(0.012, 0.038)
    radii = rng.permutation([width, width * rng.uniform(0.25, 1.3), min(width * rng.uniform(0.9, 2.2), 0.06)])
    upward, around = rng.choice([0.05, 0.3, 0.7, 1.0, 1.1], 2)
    part = _superquadric(
        np.maximum(radii, 0.007), upward, around, taper=rng.uniform(0, 0.5) * (rng.random() < 0.4)
    )
    return [part]


def _rod(rng: Generator, scale: float) -> list[_Part]:
    """Straight or bent, in three pieces."""
    radius, length = rng.uniform(0.007, 0.021), rng.uniform(0.08, 0.21) * np.sqrt(scale)
    along = np.linspace(-1, 1, 10)
    girth = radius * (1 - rng.uniform(0, 0.7) * along**4) * (1 + rng.uniform(-0.3, 0.3) * along)
    outline = np.column_stack([[0, *girth, 0], length / 2 * np.array([-1, *along, 1])])
    grid = _swept(outline, rng.choice([0.2, 1.0, 1.0]), rng.uniform(0.7, 1.0)).grid
    grid[..., 0] += rng.uniform(0, 0.28) * (rng.random() < 0.6) * length * (2 * grid[..., 2] / length) ** 2
    return [
        _Part(piece).moved(pose((0, 0, 0), (np.pi / 2, 0, 0))) for piece in (grid[:5], grid[4:8], grid[7:])
    ]


def _tool(rng: Generator, scale: float) -> list[_Part]:
    """A shaft, with a handle or a head at either end."""
    length, thickness = rng.uniform(0.06, 0.21) * np.sqrt(scale), rng.uniform(0.003, 0.008, 2)
    parts = [_superquadric((length / 2, *thickness), 0.3, 0.4)]
    for end in (-1, 1)[: rng.integers(1, 3)]:
        radii = length * rng.uniform(0.08, 0.3), rng.uniform(0.008, 0.026), rng.uniform(0.006, 0.018)
        head = _superquadric(radii, *rng.choice([0.2, 0.6, 1.0], 2))
        parts.append(head.moved(pose((end * (length / 2 - radii[0]), 0, 0))))
    return parts


def _fork(rng: Generator, scale: float) -> list[_Part]:
    """Two flat arms that meet or cross, perhaps with loops at their ends."""
    length, angle = rng.uniform(0.06, 0.2) * np.sqrt(scale), rng.uniform(0.1, 0.55)
    radii, pivot = (length / 2, rng.uniform(0.004, 0.011), rng.uniform(0.005, 0.014)), rng.uniform(0, 0.45)
    arm = [_superquadric(radii, 0.3, 0.5).moved(pose((pivot * length, 0, 0)))]
    if rng.random() < 0.5:
        circle, angle = np.linspace(0, 2 * np.pi, 7), angle / 2.5
        ring = np.column_stack([0.019 + 0.005 * np.cos(circle), radii[2] * np.sin(circle)])
        arm.append(_swept(ring, 1.0, rng.uniform(0.6, 0.9)).moved(pose(((pivot + 0.5) * length, 0, 0))))
    return [part.moved(pose((0, 0, 0), (0, 0, side * angle))) for side in (-1, 1) for part in arm]


def _cup(rng: Generator, scale: float) -> list[_Part]:
    radius = scale * rng.uniform(0.02, 0.036)
    return [_swept(_hollow(radius, radius * rng.uniform(1.2, 2.8), rng.uniform(0.65, 1), 1.0, 0.003))]


def _hollow(radius: float, height: float, foot: float, curve: float, wall: float) -> Array:
    """The outline of a vessel, as rows of radius and height."""
    rise = np.linspace(0, 1, 4)
    outside = np.column_stack([radius * (foot + (1 - foot) * rise**curve), height * rise])
    inside = np.column_stack([outside[:, 0] - wall, wall + (height - wall) * rise])
    return np.concatenate([[(0, 0)], outside, inside[::-1], [(0, wall)]])


def _superquadric(radii: Sequence[float], upward: float, around: float, taper: float = 0.0) -> _Part:
    """Each of the two exponents runs from near 0, for square, to 1, for round."""
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, _RINGS)
    across, up = _power(np.cos(latitudes), upward), _power(np.sin(latitudes), upward)
    outline = np.column_stack([radii[0] * across * (1 - taper * (up + 1) / 2), radii[2] * up])
    return _swept(outline, around, radii[1] / radii[0])


def _swept(outline: Array, roundness: float = 1.0, aspect: float = 1.0) -> _Part:
    radius, height = outline.T[..., None]
    x, y = radius * _power(np.cos(_ANGLES), roundness), aspect * radius * _power(np.sin(_ANGLES), roundness)
    return _Part(np.stack([x, y, height + 0 * x], axis=-1))


def _power(values: Array, exponent: float) -> Array:
    return np.sign(values.round(9)) * np.abs(values) ** exponent


def _prop(role: Role, parts: Sequence[_Part], rng: Generator, plain: bool) -> Prop:
    """Each part has a strip of one texture. Every quad is flat, or else smoothed with its neighbours."""
    vertices, uvs, faces, count = [], [], [], 0
    for number, part in enumerate(parts):
        rows, columns = np.indices(part.grid.shape[:2])
        index = count + np.arange(rows.size).reshape(rows.shape)
        a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
        faces.append(np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))
        strip = (number + 0.02 + 0.96 * rows / rows.max()) / len(parts)
        uvs.append(np.stack([0.01 + 0.98 * columns / _SIDES, strip], axis=-1).reshape(-1, 2))
        vertices.append(part.grid.reshape(-1, 3))
        count += rows.size
    points, corners = np.concatenate(vertices), np.concatenate(faces)
    areas = np.cross(*(points[corners[:, 1:]] - points[corners[:, :1]]).swapaxes(0, 1))
    normals = np.zeros_like(points)
    np.add.at(normals, corners, areas[:, None])
    sizes = np.linalg.norm(areas, axis=1)
    centre = sizes @ points[corners].mean(axis=1) / sizes.sum()

    one = np.full((2, 2, 3), _colour(rng), np.uint8)
    strips = [draw_texture(rng) for _ in range(len(parts) if rng.random() < 0.5 else 1)]
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    skin = Skin(
        points - centre,
        normals,
        np.concatenate(uvs),
        corners[sizes > 1e-12],
        one if plain else np.vstack(strips),
    )
    hulls = () if role == "container" else tuple(each - centre for each in vertices)
    return Prop("shape", role, skin, hulls, 0.0)


def _colour(rng: Generator) -> Array:
    """Vivid, dull or grey."""
    hsv = (
        rng.uniform(0, 360),
        rng.choice([rng.uniform(0.6, 1), rng.uniform(0, 0.6), 0.05], p=[0.5, 0.3, 0.2]),
        rng.random() ** 0.5,
    )
    return 255.0 * cv2.cvtColor(np.array([[hsv]], np.float32), cv2.COLOR_HSV2RGB)[0, 0].astype(float)
