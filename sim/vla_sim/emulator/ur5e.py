"""A UR5e's joints and gripper, which follow its emulated controller."""

import multiprocessing
from collections.abc import Sequence

import cv2
import numpy as np

from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_safety.types import Array
from vla_sim.emulator.controller import Orders, Reading, serve
from vla_sim.emulator.device import Device
from vla_sim.emulator.robotiq import EmulatedRobotiq
from vla_sim.emulator.switches import Switches
from vla_sim.world import STEP, World

# The controller's own Denavit-Hartenberg table, whatever the rig's URDF says: a, d and alpha.
_A, _ALPHA = (0, -0.425, -0.3922, 0, 0, 0), np.radians([90, 0, 0, 90, -90, 0])
_D, _D_OF_CB3 = (0.1625, 0, 0, 0.1333, 0.0997, 0.0996), (0.089159, 0, 0, 0.10915, 0.09465, 0.0823)
_TOP_SPEED, _REDUCED_SPEED, _SLIDER = np.pi, 0.3, 0.1  # radians a second, and the slider's share when down
_RAMP = 6.0  # radians a second squared, at which a change of either takes hold
_LONG_TOOL = pose((0.01, 0, 0.25), (0, 0.3, 0))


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
        self._aim, self._speed, self._scaling = world.measure()[0], _TOP_SPEED, 1.0
        self._sense()
        if (host := self._pipe.recv()) is None:
            raise InputError("ports 29999, 30003 and 30004 are taken on loopback; close the other emulators")
        self.connection, self.gripper = {"host": host}, None
        if world.rig.config.connection.gripper == "robotiq":
            self.gripper = EmulatedRobotiq(switches, self._opening)
            self.connection["gripper_port"] = self.gripper.port

    def close(self) -> None:
        if self.gripper:
            self.gripper.close()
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
            targetPositions=[self._held.get(index, goal) for index, goal in enumerate(self._limited())],
            forces=world.efforts.tolist(),
            positionGains=[min(STEP / self.orders.lookahead, 1.0)] * len(names),
        )
        output = 0.0 if self.orders.tool_bits else 1.0
        world.drive_fingers(self.gripper.step(self._opening) if self.gripper else output)

    def _limited(self) -> Array:
        """The target, or as near to it as the slider and the safety limits let the joints go in this step."""
        reduced, offset = "reduced" in self._switches, np.array(self.orders.target) - self._aim
        allowed = min(_TOP_SPEED * self._slider, _REDUCED_SPEED if reduced else _TOP_SPEED)
        self._speed += min(max(allowed - self._speed, -_RAMP * STEP), _RAMP * STEP)
        behind = max(float(np.abs(offset).max()), 1e-9)
        self._scaling = min(self._speed * self.orders.lookahead / behind, 1.0) if reduced else 1.0
        is_free = self._speed >= _TOP_SPEED or not self.orders.playing
        share = 1.0 if is_free else self._speed * STEP / behind
        self._aim = np.array(self.orders.target) if share >= 1 else self._aim + share * offset
        return self._aim

    @property
    def _slider(self) -> float:
        return _SLIDER if "slider" in self._switches else 1.0

    def _sense(self) -> None:
        joints, self._opening, _ = self._world.measure()
        self._joints = joints
        errors = [0.5 * (f"jump={name}" in self._switches) for name in self._world.rig.chain.names]
        reported = joints + (np.nan if "nan" in self._switches else errors)
        offset = _LONG_TOOL if "long-tool" in self._switches else np.eye(4)
        tcp = _flange(np.nan_to_num(reported), _D_OF_CB3 if "cb3" in self._switches else _D) @ offset
        places = joints.tolist(), reported.tolist(), _six(tcp), _six(offset)
        self._pipe.send(Reading(self._world.now(), *places, self._slider, self._scaling))


def _flange(joints: Array, ds: Sequence[float]) -> Array:
    flange = np.eye(4)
    for q, a, d, alpha in zip(joints, _A, ds, _ALPHA, strict=True):
        flange = flange @ pose((a * np.cos(q), a * np.sin(q), d), (alpha, 0, q))
    return flange


def _six(transform: Array) -> list[float]:
    return [*transform[:3, 3].tolist(), *cv2.Rodrigues(transform[:3, :3])[0].ravel().tolist()]
