"""Cover a URDF's shapes with spheres, for the gate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import trimesh

from vla_configs import read_text
from vla_drivers._travel import Travel
from vla_drivers.meshes import MissingMesh, mesh_of
from vla_safety.errors import InputError
from vla_safety.types import Array
from vla_safety.urdf import parse_chain, parse_xml

_SURFACE_POINTS, _CANDIDATES = 6000, 3000
_BETWEEN_SAMPLES = 0.1  # the share of the tolerance kept for surface that no sample hit
_TIP_TOLERANCE = 0.002  # metres past the fingertips, so that they can come down beside flat things
_LARGEST = 5.0  # metres across one link


def fit_spheres(
    urdf: Path, tool: str, tolerance: float, finger_tolerance: float, mesh_folders: Sequence[Path]
) -> dict[str, Array]:
    """Rows of x, y, z, radius for each link, that stand out from its hull by at most `tolerance`.

    A link with no collision shape gets its visual one. A finger, which is any link that a joint outside the
    chain moves, is covered over its whole travel. It gets `finger_tolerance`, and so does a link with "jaw"
    in its name. Along the tool's z axis, neither stands out by more than 2 mm.
    """
    text = read_text(urdf)
    chain = parse_chain(text, tool)
    travel, spheres = Travel(text, chain.names), {}
    folders = [urdf.parent, *mesh_folders, urdf.absolute().parent.parent]  # the last is its ROS package
    for link in parse_xml(text).findall("link"):
        name, shapes = link.get("name", ""), link.findall("collision") or link.findall("visual")
        if not shapes:
            continue
        is_finger = travel.moves(name) or "jaw" in name
        slack = finger_tolerance if is_finger else tolerance
        try:
            points = _plausible(np.concatenate([mesh_of(shape, folders).vertices for shape in shapes]))
            if travel.moves(name):
                points = _plausible(travel.swept(name, points, grain=slack / 20))
        except MissingMesh as error:
            raise InputError(f"link {name!r}: {error}; give its folder with --meshes") from None
        except InputError as error:
            raise InputError(f"link {name!r}: {error}") from None
        on_hand = is_finger and chain.links[name].frame == chain.links[tool].frame
        ahead = chain.links[name].offset[:3, :3].T @ chain.links[tool].offset[:3, 2] if on_hand else None
        spheres[name] = _cover(points, slack, ahead)
    if not spheres:
        raise InputError(f"{urdf} has no <collision> or <visual> shapes; add them, or list spheres by hand")
    return spheres


def _plausible(points: Array) -> Array:
    if len(points) < 4 or not np.isfinite(points).all() or np.linalg.matrix_rank(points - points[0]) < 2:
        raise InputError("its shape is empty or damaged; export it again")
    if (size := np.ptp(points, axis=0).max()) > _LARGEST:
        raise InputError(f"it spans {size:.0f} m, which looks like millimetres; scale it to metres")
    return points


def _cover(points: Array, tolerance: float, ahead: Array | None) -> Array:
    """Greedy set cover of the hull's surface by spheres centred inside it."""
    hull, rng = trimesh.convex.convex_hull(points), np.random.default_rng(0)
    samples = trimesh.sample.sample_surface(hull, _SURFACE_POINTS, seed=0)[0]
    edges = trimesh.remesh.subdivide_to_size(hull.vertices, hull.faces, 2 * tolerance)[0]
    surface = np.concatenate([samples, edges])
    mixes = rng.dirichlet(np.ones(3), _CANDIDATES)[..., None]
    centres = (mixes * samples[rng.integers(len(samples), size=(_CANDIDATES, 3))]).sum(1).round(4)
    walls = np.einsum("fi,fi->f", hull.face_normals, hull.triangles[:, 0])

    def short_of_the_tip(centres: Array) -> Array | float:
        return np.inf if ahead is None else (points @ ahead).max() + _TIP_TOLERANCE - centres @ ahead

    radii = (walls - centres @ hull.face_normals.T).min(axis=1) + tolerance
    radii = np.minimum(radii, short_of_the_tip(centres)).round(4)
    reach = radii - _BETWEEN_SAMPLES * tolerance
    covers = np.stack([np.linalg.norm(surface - c, axis=1) for c in centres]) <= reach[:, None]

    chosen = []
    while covers.any():
        best = covers.sum(axis=1).argmax()
        chosen.append([*centres[best], radii[best]])
        surface, covers = surface[~covers[best]], covers[:, ~covers[best]]
    while len(surface):  # sharp corners that no candidate reached
        centre = (
            surface[0]
            if ahead is None
            else surface[0] + min(short_of_the_tip(surface[0]) - tolerance, 0) * ahead
        )
        chosen.append([*centre.round(4), tolerance])
        far = np.linalg.norm(surface - centre, axis=1) > (1 - _BETWEEN_SAMPLES) * tolerance
        far[0] = False
        surface = surface[far]
    return np.array(chosen)
