"""An arm and its cameras, in real time, for drivers that do not know that they are emulated."""

import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing

from vla_drivers.clock import RealClock, ask_for_priority, prompt_threads
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim._live import Mirror
from vla_sim.arm import SimArm
from vla_sim.emulator import switches as known
from vla_sim.emulator.device import Device
from vla_sim.emulator.streams import Streams
from vla_sim.emulator.switches import Switches
from vla_sim.world import STEP, World


def switches_for(rig: Rig, turned_on: Iterable[str] = (), seed: int = 0) -> Switches:
    if rig.config.driver == "so101":
        switches = Switches(known.COMMON | known.SO101, [*rig.chain.names, "gripper"], seed)
    else:
        switches = Switches(known.COMMON | known.UR5E, rig.chain.names, seed)
    for switch in turned_on:
        switches.turn(switch)
    return switches


def device_for(world: World, switches: Switches) -> Device:
    if not world.rig.robot_name.startswith(world.rig.config.driver):
        raise InputError(
            f"there is no emulator for a {world.rig.robot_name} with the {world.rig.config.driver} driver"
        )
    if world.rig.config.driver == "so101":
        from vla_sim.emulator.so101 import So101Bus

        return So101Bus(world, switches)
    from vla_sim.emulator.ur5e import Ur5eArm

    return Ur5eArm(world, switches)


class Emulator:
    """An emulated arm and its cameras. As a context manager it runs them, and `rig` says how to connect."""

    def __init__(self, world: World, switches: Switches | None = None) -> None:
        self.listeners: list[Callable[[], None]] = []  # called each tick, on the world's thread
        self.switches, self._world = switches or switches_for(world.rig), world
        self._closing = threading.Event()

    def __enter__(self) -> "Emulator":
        rig = self._world.rig
        with ExitStack() as stack:
            stack.callback(self._hand_back)
            self.device = stack.enter_context(closing(device_for(self._world, self.switches)))
            self._mirror = stack.enter_context(closing(Mirror(self._world)))
            streams = stack.enter_context(
                closing(Streams(self._mirror.cameras, self.switches, rig.config.cameras))
            )
            places = {"emulated": False, "zeros": {}, "cameras": streams.urls, **self.device.connection}
            self.rig = rig.connected(rig.config.connection.model_copy(update=places))
            stack.enter_context(prompt_threads())  # real servos wait for no interpreter
            thread = threading.Thread(target=self._run, name="physics", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._closing.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _hand_back(self) -> None:
        """The simulator's own motors hold the arm, so that a judge can let the world run on."""
        self._world.after_step = lambda: None
        SimArm(self._world)

    def _run(self) -> None:
        ask_for_priority()  # or on a busy machine the joints would fall behind, as no real ones do
        world, clock, steps_in_tick = self._world, RealClock(), round(self._world.rig.limits.tick / STEP)
        origin = clock.now() - world.now()
        while not self._closing.is_set():
            for _ in range(steps_in_tick):
                clock.sleep_until(origin + world.now() + STEP)
                world.sleep_until(world.now() + STEP)
            if world.marker:
                world.marker.show("marker-on-table" in self.switches, "table-set" in self.switches)
            self._mirror.update()
            for listener in list(self.listeners):
                listener()
