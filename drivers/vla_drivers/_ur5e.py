"""A Universal Robots e-Series arm through `ur-rtde`, with a gripper on a tool output."""

import socket
from contextlib import suppress
from typing import Any

import numpy as np
from rtde_control import RTDEControlInterface
from rtde_io import RTDEIOInterface
from rtde_receive import RTDEReceiveInterface

from vla_drivers.protocols import Clock, RobotFault
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Command, JointState, Reason, Stop

_RTDE_PORT, _RATE = 30004, 500.0
_OUTPUTS = ["timestamp", "actual_q", "robot_mode", "safety_mode", "actual_digital_output_bits"]
_GREETING = b"\x00\x05V\x00\x02"  # asks for version 2 of the protocol
_FIRST_TOOL_BIT = 16
_RUNNING, _NORMAL_OR_REDUCED = 7, (1, 2)
_SAFETY_MODES = {
    3: "a protective stop",
    5: "a safeguard stop",
    6: "an emergency stop",
    7: "an emergency stop",
}
_LOOKAHEAD, _GAIN = 0.03, 600  # servoJ's shortest smoothing; the gate has done the rest
_FASTEST, _JUMP = 4.0, 0.05  # radians a second that no joint passes, and radians beyond that which are a jump


class Ur5e:
    """Connecting only listens. `engage` starts the library's program on the robot, with its watchdog.

    The robot's own safety system judges load, so ours reads zero. The gripper reports its output.
    """

    _state: JointState
    _stamp: float  # the robot's own time in that state
    _closing: bool

    def __init__(self, rig: Rig, clock: Clock) -> None:
        connection = rig.config.connection
        if connection.host is None or len(rig.home) != 6:
            raise InputError("the ur5e driver needs a six-joint robot, and its address as connection.host")
        self._rig, self._clock, self._host, self._output = rig, clock, connection.host, connection.tool_output
        self._control: Any = None
        self._obeys = False  # once the link is doubted, only engaging again restores this
        self._listen()

    def read(self) -> JointState:
        receiver, before, now = self._receiver, self._state, self._clock.now()
        # A frozen controller still looks connected, and goes on giving its last position.
        if (stamp := receiver.getTimestamp()) != self._stamp:
            self._stamp, self._state = stamp, self._measure(now)
        if fault := self._fault(before, now):
            self._obeys = False
            raise RobotFault(fault, self._state)
        return self._state

    def write(self, command: Command) -> None:
        if not self._obeys:
            return
        if (closing := command.gripper < 0.5) != self._closing:
            self._io.setToolDigitalOut(self._output, closing)
            self._closing = closing
        # servoJ ignores its speed and acceleration, and would pass NaN on.
        if not self._control.servoJ(command.joints.tolist(), 0, 0, self._rig.limits.tick, _LOOKAHEAD, _GAIN):
            self._obeys = False
            raise OSError("the robot's program has stopped; see the pendant")

    def engage(self) -> None:
        if self._obeys:
            return
        self.release()
        try:
            self._io, self._control = RTDEIOInterface(self._host), RTDEControlInterface(self._host, _RATE / 2)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"cannot control {self._host} ({error}); set the pendant to remote control"
            ) from None
        # It is off by default, and again after each stop of the program.
        if not self._control.setWatchdog(1 / self._rig.limits.command_timeout):
            raise InputError("the robot did not arm its watchdog; see the pendant")
        self._stamp, self._state = self._receiver.getTimestamp(), self._measure(self._clock.now())
        self._obeys, self._closing = True, self._state.gripper < 0.5

    def release(self) -> None:
        """Ends the program. The robot's own controller then holds the arm."""
        control, self._control = self._control, None
        if control is not None:
            with suppress(RuntimeError):
                if self._obeys:
                    control.servoStop()
                    control.stopScript()
                control.disconnect()
                self._io.disconnect()
        self._obeys = False

    def close(self) -> None:
        self.release()
        self._receiver.disconnect()

    def _listen(self) -> None:
        try:
            # The library would wait for ever on a host that is not a robot, deaf to Ctrl+C.
            with socket.create_connection((self._host, _RTDE_PORT), timeout=3) as line:
                line.sendall(_GREETING)
                if line.recv(3)[2:] != b"V":
                    raise ConnectionError("it does not speak RTDE")
            self._receiver = RTDEReceiveInterface(self._host, _RATE, _OUTPUTS)
        except (OSError, RuntimeError, UnicodeError) as error:
            raise InputError(
                f"cannot reach a robot at {self._host} ({error}); check connection.host"
            ) from None
        self._stamp, self._state = self._receiver.getTimestamp(), self._measure(self._clock.now())

    def _measure(self, now: float) -> JointState:
        closed = self._receiver.getActualDigitalOutputBits() >> (_FIRST_TOOL_BIT + self._output) & 1
        return JointState(now, np.array(self._receiver.getActualQ()), 1.0 - closed, np.zeros(6))

    def _fault(self, before: JointState, now: float) -> Stop | None:
        receiver, state, limits = self._receiver, self._state, self._rig.limits
        if now - state.time > limits.state_timeout - limits.tick / 2 or not receiver.isConnected():
            return Stop(Reason.STATE_TIMEOUT, "the robot has gone silent; check the cable and the pendant")
        if (mode := receiver.getSafetyMode()) not in _NORMAL_OR_REDUCED:
            what = _SAFETY_MODES.get(mode, f"safety mode {mode}")
            return Stop(Reason.STOP_REQUESTED, f"the robot is in {what}; clear it on the pendant")
        if receiver.getRobotMode() != _RUNNING:
            return Stop(Reason.STOP_REQUESTED, "the robot is not running; release its brakes on the pendant")
        if self._obeys and not self._control.isProgramRunning():
            return Stop(Reason.STOP_REQUESTED, "the robot's program has stopped; see the pendant")
        change = np.abs(state.joints - before.joints)
        if (
            self._obeys
            and change.max() > _FASTEST * (state.time - before.time + limits.state_timeout / 2) + _JUMP
        ):
            return Stop(
                Reason.INVALID_STATE,
                f"{self._rig.chain.names[change.argmax()]} jumped by {change.max():.2f} rad",
            )
        return None
