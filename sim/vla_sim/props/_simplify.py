"""Makes a scanned mesh cheap to draw and to collide."""

import numpy as np
import trimesh

from vla_drivers.protocols import Image
from vla_safety.types import Array
from vla_sim.props.prop import Skin, merge_vertices

_CELLS = 1500  # over a mesh's surface, which leaves it about three times as many triangles
_COARSEST = 0.004  # metres, across a cell
_SMOOTH = 0.7  # the cosine below which two faces meet at an edge
_SLAB, _MOST_SLABS = 0.038, 5  # metres; a count
_DIRECTIONS = trimesh.creation.icosphere(2).vertices


def simplified(mesh: trimesh.Trimesh, uvs: Array, texture: Image) -> Skin:
    """With fewer triangles, if it has many, and its texture where it was."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    side = min(np.sqrt(mesh.area / _CELLS), _COARSEST) if len(faces) > 3 * _CELLS else 1e-6
    merged, kept = merge_vertices(vertices, faces, side)

    # Across a seam, the vertex that remains lies in another part of the texture.
    stretch = np.ptp(uvs[faces], axis=1).mean() / np.ptp(vertices[faces], axis=1).mean()
    own, theirs = uvs[faces[kept]], uvs[merged[kept]]
    places = np.where(np.abs(own - theirs).max(axis=2, keepdims=True) < stretch * side, theirs, own)
    flat, smooth = mesh.face_normals[kept][:, None], mesh.vertex_normals[faces[kept]]
    normals = np.where((flat * smooth).sum(axis=2, keepdims=True) > _SMOOTH, smooth, flat)
    corners = vertices[merged[kept]].reshape(-1, 3)
    return Skin(
        corners,
        normals.reshape(-1, 3),
        places.reshape(-1, 2),
        np.arange(len(corners)).reshape(-1, 3),
        texture,
    )


def convex_parts(mesh: trimesh.Trimesh) -> tuple[Array, ...]:
    """Hulls of slabs across its longest axis, which follow a bend or a waist."""
    points = np.concatenate([mesh.vertices, trimesh.sample.sample_surface(mesh, 3000, seed=0)[0]])
    along = points @ np.linalg.eigh(np.cov(points.T))[1][:, -1]
    count = int(np.clip(np.ptp(along) // _SLAB, 1, _MOST_SLABS))
    middles = along.min() + (np.arange(count) + 0.5) * np.ptp(along) / count
    slabs = (points[np.abs(along - middle) < 0.55 * np.ptp(along) / count] for middle in middles)
    return tuple(_outermost(slab) for slab in slabs if len(slab))


def _outermost(points: Array) -> Array:
    """At most 162 of them, whose hull is nearly that of all."""
    return points[np.unique((points @ _DIRECTIONS.T).argmax(axis=0))]
