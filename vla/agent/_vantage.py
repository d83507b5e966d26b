"""Where the arm waits while a camera counts what is on the table."""

import numpy as np

from vla.agent._spots import grid
from vla.agent.viewpoint import Viewpoint
from vla.perception.sightlines import arm_mask
from vla_drivers.rig import Rig
from vla_safety.types import Array

_RISES = 0.05, 0.1, 0.15, 0.2  # metres over home, on a full-sized table


def vantage(rig: Rig, camera: str) -> Array:
    """Home, or the lowest pose above it in which the arm hides the least of the table from that camera."""
    config, spots = rig.config.cameras[camera], grid(rig, 25)
    spots = np.column_stack([spots, np.full(len(spots), rig.config.table_height)])
    pictured = Viewpoint.of(rig, camera).pictured(spots)
    in_view = pictured[((pictured >= 0) & (pictured < 1)).all(axis=1)]
    columns, rows = (in_view * (config.width, config.height)).astype(int).T

    def hidden(joints: Array) -> int:
        return int(arm_mask(rig, camera, joints, (config.height, config.width))[rows, columns].sum())

    tools = np.tile(rig.chain.tool_pose(rig.home), (len(_RISES), 1, 1))
    tools[:, 2, 3] += rig.robot.tabletop.scale * np.array(_RISES)
    gate, raised = rig.gate(), rig.joints_for(tools, rig.home, rounds=20)
    return min([rig.home, *(joints for joints in raised if not gate.obstacles(joints[None]))], key=hidden)
