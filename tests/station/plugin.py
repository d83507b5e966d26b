"""A driver from outside the project. To the station its arm is real, though a world stands behind it."""

from contextlib import contextmanager

from vla_drivers.protocols import Devices
from vla_sim.driver import Simulation
from vla_sim.scene import Placed, Scene
from vla_sim.things import Thing
from vla_sim.world import World

SCENE = Scene((Placed(Thing("red", "block"), 0.45, -0.15), Placed(Thing("blue", "bowl"), 0.5, 0.15)))
tables = []  # the simulation behind the arm, which outlasts each station


@contextmanager
def open_arm(rig, clock, setup):
    if not tables:
        tables.append(Simulation(World(rig, SCENE)))
    (table,) = tables
    yield Devices(rig, table.arm, table.world, real_time=False, cameras=table.cameras)
