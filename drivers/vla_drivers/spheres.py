"""Cover a URDF's shapes with spheres, for the gate."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import trimesh

from vla_configs import read_text
from vla_drivers._travel import Travel
from vla_safety.errors import InputError
from vla_safety.types import Array
from vla_safety.urdf import number, origin, parse_chain, parse_xml, vector

_SURFACE_POINTS, _CANDIDATES = 6000, 3000
_BETWEEN_SAMPLES = 0.1  # the share of the tolerance kept for surface that no sample hit
_LARGEST = 5.0  # metres across one link


def fit_spheres(
    urdf: Path, tool: str, tolerance: float, finger_tolerance: float, mesh_folders: Sequence[Path]
) -> dict[str, Array]:
    """Rows of x, y, z, radius for each link, that stand out from its hull by at most `tolerance`.

    A link with no collision shape gets its visual one. A finger, which is any link that a joint outside the
    chain moves, is covered over its whole travel. It gets `finger_tolerance`, and so does a link with "jaw"
    in its name.
    """
    text = read_text(urdf)
    travel, spheres = Travel(text, parse_chain(text, tool).names), {}
    folders = [urdf.parent, *mesh_folders, urdf.absolute().parent.parent]  # the last is its ROS package
    for link in parse_xml(text).findall("link"):
        name, shapes = link.get("name", ""), link.findall("collision") or link.findall("visual")
        if not shapes:
            continue
        slack = finger_tolerance if travel.moves(name) or "jaw" in name else tolerance
        try:
            points = _plausible(np.concatenate([_vertices(shape, folders) for shape in shapes]))
            if travel.moves(name):
                points = _plausible(travel.swept(name, points, grain=slack / 20))
        except InputError as error:
            raise InputError(f"link {name!r}: {error}") from None
        spheres[name] = _cover(points, slack)
    if not spheres:
        raise InputError(f"{urdf} has no <collision> or <visual> shapes; add them, or list spheres by hand")
    return spheres


def _vertices(element: Element, folders: Sequence[Path]) -> Array:
    """Of a <collision> or a <visual>, in its link's frame."""
    shape = element.find("geometry/*")
    if shape is None or shape.tag not in ("box", "cylinder", "sphere", "mesh"):
        raise InputError("it has a <geometry> that is no box, cylinder, sphere or mesh; make it one")
    if shape.tag == "box":
        points = trimesh.creation.box(vector(shape, "size", "")).vertices
    elif shape.tag == "cylinder":
        points = trimesh.creation.cylinder(number(shape, "radius", ""), number(shape, "length", "")).vertices
    elif shape.tag == "sphere":
        points = trimesh.creation.icosphere(radius=number(shape, "radius", "")).vertices
    else:
        points = _mesh(_find(shape.get("filename", ""), folders)) * vector(shape, "scale", "1 1 1")
    return np.asarray(trimesh.transform_points(points, origin(element)))


def _find(address: str, folders: Sequence[Path]) -> Path:
    """A package may be anywhere, so the longest end of the mesh's path that some folder has will do."""
    parts = Path(address.removeprefix("package://").removeprefix("file://")).parts
    for start, folder in product(range(len(parts)), folders):
        if (path := folder.joinpath(*parts[start:])).is_file():
            return path
    raise InputError(f"cannot find the mesh {address!r}; give its folder with --meshes")


def _mesh(path: Path) -> Array:
    fix = "export it as STL or OBJ, in metres"
    if path.suffix.lower() == ".dae":  # it has a unit and an up axis of its own
        raise InputError(f"{path} is COLLADA, which is not read; {fix}")
    try:
        return np.asarray(trimesh.load_mesh(path).vertices)
    except Exception as error:  # each format's loader fails in its own way
        raise InputError(f"cannot read {path} ({error}); {fix}") from None


def _plausible(points: Array) -> Array:
    if len(points) < 4 or not np.isfinite(points).all() or np.linalg.matrix_rank(points - points[0]) < 2:
        raise InputError("its shape is empty or damaged; export it again")
    if (size := np.ptp(points, axis=0).max()) > _LARGEST:
        raise InputError(f"it spans {size:.0f} m, which looks like millimetres; scale it to metres")
    return points


def _cover(points: Array, tolerance: float) -> Array:
    """Greedy set cover of the hull's surface by spheres centred inside it."""
    hull, rng = trimesh.convex.convex_hull(points), np.random.default_rng(0)
    samples = trimesh.sample.sample_surface(hull, _SURFACE_POINTS, seed=0)[0]
    edges = trimesh.remesh.subdivide_to_size(hull.vertices, hull.faces, 2 * tolerance)[0]
    surface = np.concatenate([samples, edges])
    mixes = rng.dirichlet(np.ones(3), _CANDIDATES)[..., None]
    centres = (mixes * samples[rng.integers(len(samples), size=(_CANDIDATES, 3))]).sum(1).round(4)
    walls = np.einsum("fi,fi->f", hull.face_normals, hull.triangles[:, 0])
    radii = ((walls - centres @ hull.face_normals.T).min(axis=1) + tolerance).round(4)
    reach = radii - _BETWEEN_SAMPLES * tolerance
    covers = np.stack([np.linalg.norm(surface - c, axis=1) for c in centres]) <= reach[:, None]

    chosen = []
    while covers.any():
        best = covers.sum(axis=1).argmax()
        chosen.append([*centres[best], radii[best]])
        surface, covers = surface[~covers[best]], covers[:, ~covers[best]]
    while len(surface):  # sharp corners that no candidate reached
        chosen.append([*surface[0].round(4), tolerance])
        far = np.linalg.norm(surface - surface[0], axis=1) > (1 - _BETWEEN_SAMPLES) * tolerance
        surface = surface[far]
    return np.array(chosen)
