"""A folder of a user's objects: `objects.yaml`, and the URDFs and meshes that it lists."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated
from xml.etree.ElementTree import Element

import cv2
import numpy as np
import pybullet_data
import trimesh
from pydantic import BeforeValidator, Field, PositiveFloat, StringConstraints

from vla_configs import Config, load, locate, path_to, read_text
from vla_drivers.meshes import MissingMesh, find_mesh, mesh_of, read_mesh
from vla_drivers.protocols import Image
from vla_safety.errors import InputError
from vla_safety.types import Array
from vla_safety.urdf import number, parse_xml, vector
from vla_sim.props._simplify import convex_parts, simplified
from vla_sim.props.prop import Prop, Role

LISTING, PYBULLET = "objects.yaml", "pybullet"

_SMALLEST, _LARGEST = 0.008, 0.6  # metres, along an object's longest side
_WIDEST = 0.15  # and along its shortest
_MOST_FACES, _TEXTURE = 1_000_000, 512
_DENSITY = 400.0  # kg/m3 of its box, where no file gives a mass
_LOWER = BeforeValidator(lambda value: " ".join(value.lower().split()) if isinstance(value, str) else value)


class Entry(Config):
    """One object in an `objects.yaml`."""

    name: Annotated[str, _LOWER, StringConstraints(min_length=1, max_length=60)]
    file: str
    role: Annotated[Role, _LOWER] = "object"
    scale: PositiveFloat = 1.0  # 0.001 for a file in millimetres
    mass: float | None = Field(default=None, gt=0, le=20)


class ObjectsFile(Config):
    """What `objects.yaml` holds."""

    upgrades = ()
    version: int = 1
    objects: list[Entry] = Field(min_length=1, max_length=500)


@lru_cache(maxsize=2)
def read_objects(folder: Path) -> tuple[Prop, ...]:
    """Where there is no folder called `pybullet`, that name gives some of the objects that PyBullet ships."""
    listing = folder / LISTING
    if folder.name == PYBULLET and not folder.exists():
        listing, folder = locate("objects", PYBULLET), Path(pybullet_data.getDataPath())
    if not listing.is_file():
        raise InputError(f"{folder} has no {LISTING}; list each object's name and file there")
    props = []
    for entry in load(ObjectsFile, "objects", listing).objects:
        try:
            props.append(_prop(entry, path_to(entry.file, folder)))
        except InputError as error:
            fix = "; put it beside the URDF" if isinstance(error, MissingMesh) else ""
            raise InputError(f"{listing}: {entry.name}: {error}{fix}") from None
    return tuple(props)


def _prop(entry: Entry, path: Path) -> Prop:
    if not path.is_file():
        raise InputError(f"there is no {path}; give `file` relative to the folder")
    if path.suffix.lower() == ".urdf":
        mesh, mass = _read_urdf(path)
    else:
        _check_textures(path)
        mesh, mass = read_mesh(path), 0.0
    _check_size(mesh, entry)
    mesh.apply_translation(-mesh.apply_scale(entry.scale).centroid)
    hulls = () if entry.role == "container" else convex_parts(mesh)
    mass = entry.mass or mass or _DENSITY * float(np.prod(mesh.extents))
    return Prop(entry.name, entry.role, simplified(mesh, *_paint(mesh)), hulls, mass)


def _read_urdf(path: Path) -> tuple[trimesh.Trimesh, float]:
    """What it looks like, and its mass or else zero. The hand is to touch just what the camera sees."""
    robot, folders = parse_xml(read_text(path)), [path.parent, path.absolute().parent.parent]
    shaped = [link for link in robot.findall("link") if link.find("*/geometry") is not None]
    if len(shaped) != 1:
        raise InputError(f"{path} has {len(shaped)} links with a shape; give an object exactly one")
    visuals, collisions = shaped[0].findall("visual"), shaped[0].findall("collision")
    for each in shaped[0].findall("visual/geometry/mesh"):
        _check_textures(find_mesh(each.get("filename", ""), folders))
    looks = [_coloured(mesh_of(each, folders), each, robot) for each in visuals or collisions]
    weight = shaped[0].find("inertial/mass")
    mesh = looks[0] if len(looks) == 1 else trimesh.util.concatenate(looks)
    return mesh, 0.0 if weight is None else max(number(weight, "value", "0"), 0.0)


def _coloured(mesh: trimesh.Trimesh, visual: Element, robot: Element) -> trimesh.Trimesh:
    """A mesh with no texture takes its URDF's colour, which may be defined by name at the top."""
    material = visual.find("material")
    if material is None or getattr(getattr(mesh.visual, "material", None), "image", None) is not None:
        return mesh
    named = (each for each in robot.findall("material") if each.get("name") == material.get("name"))
    for colour in (each.find("color") for each in (material, *named)):
        if colour is not None:
            rgb = vector(Element("color", rgb=" ".join(colour.get("rgba", "").split()[:3])), "rgb", "")
            mesh.visual = trimesh.visual.ColorVisuals(
                mesh, vertex_colors=(255 * rgb.clip(0, 1)).astype(np.uint8)
            )
            break
    return mesh


def _check_textures(path: Path) -> None:
    """trimesh would leave such an object grey, and then no camera could tell what it is."""
    keyword = {".obj": rb"mtllib", ".mtl": rb"map_Kd"}.get(path.suffix.lower())
    for name in re.findall(rb"(?m)^\s*" + keyword + rb"[ \t]+(.*\S)", path.read_bytes()) if keyword else ():
        if not (named := path_to(name.decode(errors="replace"), path.parent)).is_file():
            raise InputError(f"{path.name} needs {named}, which is missing; copy it there")
        if named.suffix.lower() == ".mtl" != path.suffix.lower():
            _check_textures(named)


def _check_size(mesh: trimesh.Trimesh, entry: Entry) -> None:
    if not (0 < len(mesh.faces) <= _MOST_FACES and np.isfinite(mesh.vertices).all() and mesh.area > 0):
        raise InputError(f"its mesh must have 1 to {_MOST_FACES:,} sound triangles; export it again")
    size = entry.scale * mesh.extents.max()
    if size > _LARGEST and _SMALLEST <= size / 1000 <= _LARGEST:
        raise InputError(f"it is {size:.3g} m long, which looks like millimetres; add `scale: 0.001`")
    if not _SMALLEST <= size <= _LARGEST:
        raise InputError(
            f"it is {size:.3g} m long, and must be {_SMALLEST} to {_LARGEST} m; give it a `scale`"
        )
    if entry.role == "object" and (width := entry.scale * mesh.extents.min()) > _WIDEST:
        raise InputError(
            f"it is {width:.2f} m wide at least, so no gripper could hold it; give it `role: obstacle`"
        )


def _paint(mesh: trimesh.Trimesh) -> tuple[Array, Image]:
    """Each vertex's place in a texture, and that texture."""
    material, uvs = getattr(mesh.visual, "material", None), getattr(mesh.visual, "uv", None)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    if image is not None and uvs is not None:
        pixels = cv2.resize(np.asarray(image.convert("RGB")), (_TEXTURE,) * 2, interpolation=cv2.INTER_AREA)
        return np.asarray(uvs), np.asarray(pixels, np.uint8)
    colour = (material or mesh.visual).main_color[:3]
    return np.full((len(mesh.vertices), 2), 0.5), np.full((2, 2, 3), colour, np.uint8)
