"""An SO-101 that runs into something gives way before the gate has to stop it."""

from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

from tests.expert.support import at_work
from tests.support import steps_chunk
from vla.evaluation.episode import Episode
from vla.runtime.bounds import Bounds
from vla.runtime.monitor import TOUCHED
from vla.runtime.skill import Skill
from vla_drivers.rig import load_rig
from vla_sim.scene import Scene
from vla_sim.suites import Trial


def presser(step):
    return SimpleNamespace(prepare=lambda _: None, decide=lambda seen: steps_chunk(seen, step))


def wall_in(world, offset):
    """Fixes an unseen block that far from the tool, and gives the tool's place."""
    bullet, tool = world.bullet, world.link_pose("tool")[:3, 3]
    block = bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=np.where(offset, 0.03, 0.07))
    bullet.createMultiBody(0, block, bullet.createVisualShape(bullet.GEOM_SPHERE, 1e-4), tool + offset)
    return tool


@pytest.mark.parametrize(
    ("step", "obstacle"),
    [((0, 0.004, 0), (0, 0.07, 0)), ((0, -0.004, 0), (0, -0.07, 0)), ((0.002, 0.002, -0.003), (0, 0, -0.08))],
    ids=["left", "right", "down"],
)
def test_it_gives_way_and_says_so(step, obstacle):
    with at_work(load_rig("sim-so101"), Scene(()), presser(step)) as (episode, executor):
        tool = wall_in(episode.world, obstacle)
        ending = executor.put(Skill("press", Bounds.round(tool[:2], 0.01, 0, 0.02), tool))
        arm = executor.station.arm
        assert ending.reason == TOUCHED and not arm.stopped and not episode.audit.violations()
        assert not arm.state.strains(0.6)


def test_a_policy_that_nobody_attends_goes_on_twice_and_is_then_stopped():
    with (
        Episode(load_rig("sim-so101"), Trial(Scene(()), "", None)) as episode,
        episode.station(presser((0, 0.004, 0))) as station,
    ):
        wall_in(episode.world, (0, 0.07, 0))
        loads = []
        station.arm.listeners.append(lambda tick: loads.append(np.abs(tick.state.load).max()))
        result = station.run("press", 15)
    pressing = [load > 0.9 for load in loads if not 0.5 < load <= 0.9]
    assert sum(pressed for pressed, _ in groupby(pressing)) == 3
    assert result.outcome == "stopped" and result.alarms[0].reason == TOUCHED
