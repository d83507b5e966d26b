"""Cover a URDF's collision shapes with spheres, for the gate."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import trimesh

from vla_configs import read_text
from vla_safety.errors import InputError
from vla_safety.types import Array
from vla_safety.urdf import origin, parse_chain, parse_xml, vector

_SURFACE_POINTS, _CANDIDATES = 6000, 3000
_BETWEEN_SAMPLES = 0.1  # the share of the tolerance kept for surface that no sample hit


def fit_spheres(
    urdf: Path, tool: str, tolerance: float, finger_tolerance: float, mesh_folders: Sequence[Path]
) -> dict[str, Array]:
    """Rows of x, y, z, radius for each link, that stand out from its hull by at most `tolerance`.

    A finger, which is any link on a joint outside the chain, is covered over its whole travel. It gets
    `finger_tolerance`, and so does a link with "jaw" in its name.
    """
    text = read_text(urdf)
    robot, chain = parse_xml(text), parse_chain(text, tool)
    fingers = {
        joint.findall("child")[0].get("link"): joint
        for joint in robot.findall("joint")
        if joint.get("type") != "fixed" and joint.get("name") not in chain.names
    }
    spheres = {}
    for link in robot.findall("link"):
        name, shapes = link.attrib["name"], link.findall("collision")
        if shapes:
            points = np.concatenate([_vertices(s, [urdf.parent, *mesh_folders]) for s in shapes])
            if name in fingers:
                spheres[name] = _cover(_swept(points, fingers[name]), finger_tolerance)
            else:
                spheres[name] = _cover(points, finger_tolerance if "jaw" in name else tolerance)
    if not spheres:
        raise InputError(f"{urdf} has no <collision> shapes; add them, or list spheres by hand")
    return spheres


def _vertices(collision: Element, folders: Sequence[Path]) -> Array:
    shape = collision.findall("geometry/*")[0]
    if shape.tag == "box":
        points = trimesh.creation.box(vector(shape, "size", "")).vertices
    elif shape.tag == "cylinder":
        radius, length = float(shape.attrib["radius"]), float(shape.attrib["length"])
        points = trimesh.creation.cylinder(radius, length).vertices
    elif shape.tag == "sphere":
        points = trimesh.creation.icosphere(radius=float(shape.attrib["radius"])).vertices
    else:
        name = shape.get("filename", "").removeprefix("package://")
        found = [folder / name for folder in folders if (folder / name).is_file()]
        if not found:
            raise InputError(f"cannot find the mesh {name!r}; give its folder with --meshes")
        points = trimesh.load_mesh(found[0]).vertices * vector(shape, "scale", "1 1 1")
    return np.asarray(trimesh.transform_points(points, origin(collision)))


def _swept(points: Array, joint: Element) -> Array:
    axis, limit = vector(joint.find("axis"), "xyz", "1 0 0"), joint.find("limit")
    ends = {} if limit is None else limit.attrib
    travel = np.linspace(float(ends.get("lower", -np.pi)), float(ends.get("upper", np.pi)), 24)
    if joint.get("type") == "prismatic":
        return np.concatenate([points + distance * axis for distance in travel])
    turns = [trimesh.transformations.rotation_matrix(angle, axis) for angle in travel]
    return np.concatenate([trimesh.transform_points(points, turn) for turn in turns])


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
