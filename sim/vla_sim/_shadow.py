"""Judges a motion by the maker's own meshes, which are too heavy to simulate with."""

from collections import Counter
from pathlib import Path

import numpy as np

from vla_safety.limits import Space
from vla_safety.types import Array
from vla_sim._bullet import Bullet


def mesh_contacts(urdf: Path, poses: Array, space: Space) -> Counter[str]:
    """In how many of the poses, each with every moving joint's angle, the arm touches what it must not.

    PyBullet takes each mesh as its convex hull, which can only add contacts.
    """
    bullet = Bullet(False)
    flags = bullet.URDF_USE_SELF_COLLISION | bullet.URDF_IGNORE_VISUAL_SHAPES
    arm = bullet.loadURDF(str(urdf), useFixedBase=True, flags=flags)
    joints = [
        j for j in range(bullet.getNumJoints(arm)) if bullet.getJointInfo(arm, j)[2] != bullet.JOINT_FIXED
    ]
    boxes = [("table", np.array([0, 0, space.table_height - 0.5]), np.array([2, 2, 0.5]))]
    boxes += [("keep_out", (zone.high + zone.low) / 2, (zone.high - zone.low) / 2) for zone in space.keep_out]
    names = {arm: "self_collision"}
    for name, centre, half in boxes:
        names[
            bullet.createMultiBody(
                0, bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=half), -1, centre
            )
        ] = name
    touched, found, last = Counter[str](), set(), None
    for angles in poses.round(6).tolist():
        if angles != last:
            bullet.resetJointStatesMultiDof(arm, joints, [[angle] for angle in angles])
            bullet.performCollisionDetection()
            found = {
                names[point[2]]
                for point in bullet.getContactPoints(arm)
                if point[8] < 0 and (point[3] != -1 or point[2] == arm)
            }
        touched.update(found)
        last = angles
    bullet.disconnect()
    return touched
