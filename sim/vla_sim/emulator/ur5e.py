"""A UR5e's joints and gripper, which follow its emulated controller."""

import multiprocessing

import numpy as np

from vla_safety.errors import InputError
from vla_sim.emulator.controller import Orders, Reading, serve
from vla_sim.emulator.device import Device
from vla_sim.emulator.switches import Switches
from vla_sim.world import STEP, World


class Ur5eArm(Device):
    """The controller has a process of its own, because `ur-rtde` holds Python's lock while it connects."""

    def __init__(self, world: World, switches: Switches) -> None:
        super().__init__(world, switches)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._held: dict[int, float] = {}
        self._sense()
        if (host := self._pipe.recv()) is None:
            raise InputError("ports 29999, 30003 and 30004 are taken on loopback; close the other emulators")
        self.connection = {"host": host}

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _act(self) -> None:
        world, names = self._world, self._world.rig.chain.names
        self._pipe.send(self._switches.on)
        self.orders: Orders = self._pipe.recv()
        self.goals += [(world.now(), np.array(goal)) for goal in self.orders.goals]
        blocked = [index for index, name in enumerate(names) if f"blocked={name}" in self._switches]
        self._held = {index: self._held.get(index, self._joints[index]) for index in blocked}
        world.bullet.setJointMotorControlArray(
            world.arm,
            world.joints,
            world.bullet.POSITION_CONTROL,
            targetPositions=[self._held.get(index, goal) for index, goal in enumerate(self.orders.target)],
            forces=world.efforts.tolist(),
            positionGains=[min(STEP / self.orders.lookahead, 1.0)] * len(names),
        )
        world.drive_fingers(0.0 if self.orders.tool_bits else 1.0)

    def _sense(self) -> None:
        self._joints = joints = self._world.measure()[0]
        errors = [0.5 * (f"jump={name}" in self._switches) for name in self._world.rig.chain.names]
        reported = joints + (np.nan if "nan" in self._switches else errors)
        self._pipe.send(Reading(self._world.now(), joints.tolist(), reported.tolist()))
