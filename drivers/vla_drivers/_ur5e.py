"""A Universal Robots e-Series arm through `ur-rtde`, with a gripper on a tool output."""

import socket
import time
from contextlib import suppress
from typing import Any

import numpy as np
from rtde_io import RTDEIOInterface
from rtde_receive import RTDEReceiveInterface

from vla_drivers._ur_geometry import check_model, check_tcp
from vla_drivers._ur_program import Program
from vla_drivers.protocols import Clock, RobotFault
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Command, JointState, Reason, Stop

_DASHBOARD_PORT, _RTDE_PORT, _RATE = 29999, 30004, 500.0
_OUTPUTS = [
    "timestamp",
    "actual_q",
    "actual_TCP_pose",
    "robot_mode",
    "safety_mode",
    "runtime_state",
    "actual_digital_output_bits",
]
_GREETING = b"\x00\x05V\x00\x02"  # asks for version 2 of the protocol
_FIRST_TOOL_BIT = 16
_RUNNING, _NORMAL_OR_REDUCED, _NO_PROGRAM = 7, (1, 2), 1
_SAFETY_MODES = {
    3: "a protective stop",
    5: "a safeguard stop",
    6: "an emergency stop",
    7: "an emergency stop",
}
_FASTEST, _JUMP = 4.0, 0.05  # radians a second that no joint passes, and radians beyond that which are a jump


class Ur5e:
    """A UR arm as a `Robot`. Connecting only listens, and checks the model. `engage` takes control.

    The controller lets one connection at a time write each of its inputs. Holding the tool's outputs is
    therefore a lock on the arm, which holds against any name, process or machine, and ends with its owner.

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
        self._io: Any = None
        self._program: Program | None = None
        self._ended = False  # whether that was seen to end, so that any that runs now is someone else's
        self._listen()

    def read(self) -> JointState:
        receiver, before, now = self._receiver, self._state, self._clock.now()
        # A frozen controller still looks connected, and goes on giving its last position.
        if (stamp := receiver.getTimestamp()) != self._stamp:
            self._stamp, self._state = stamp, self._measure(now)
        if self._program and receiver.getRuntimeState() == _NO_PROGRAM and not self._program.running:
            self._ended = True
        if fault := self._fault(before, now):
            if self._program:
                self._program.abandon()  # once the link is doubted, only engaging again restores it
            raise RobotFault(fault, self._state)
        return self._state

    def write(self, command: Command) -> None:
        if not (program := self._obeying()):
            return
        if (closing := command.gripper < 0.5) != self._closing:
            self._io.setToolDigitalOut(self._output, closing)
            self._closing = closing
        if not program.follow(command.joints):
            program.abandon()
            raise OSError("the robot's program has stopped; see the pendant")

    def engage(self) -> None:
        if self._obeying():
            return
        ours = self._program is not None and not self._ended
        self.release()
        try:
            self._take_control(ours)
        except BaseException:
            self.release()
            raise
        self._stamp, self._state = self._receiver.getTimestamp(), self._measure(self._clock.now())
        self._closing = self._state.gripping

    def release(self) -> None:
        """Ends the program, and lets others have the arm. The robot's own controller then holds it."""
        program, io, self._program, self._io = self._program, self._io, None, None
        if program:
            program.end()
        if io is not None:
            with suppress(RuntimeError):
                io.disconnect()

    def close(self) -> None:
        self.release()
        self._receiver.disconnect()

    def _obeying(self) -> Program | None:
        return self._program if self._program and self._program.obeys else None

    def _listen(self) -> None:
        try:
            # The library would wait for ever on a host that is not a robot, deaf to Ctrl+C.
            with socket.create_connection((self._host, _RTDE_PORT), timeout=3) as line:
                line.sendall(_GREETING)
                if line.recv(3)[2:] != b"V":
                    raise ConnectionError("it does not speak RTDE")
            self._flange = check_model(self._rig, _ask_dashboard(self._host, "get robot model"))
            self._receiver = RTDEReceiveInterface(self._host, _RATE, _OUTPUTS)
        except (OSError, RuntimeError, UnicodeError) as error:
            raise InputError(
                f"cannot reach a robot at {self._host} ({error}); check connection.host"
            ) from None
        self._stamp, self._state = self._receiver.getTimestamp(), self._measure(self._clock.now())

    def _take_control(self, ours: bool) -> None:
        """`ours` says that a program that still runs is one that we started."""
        receiver = self._receiver
        try:
            self._io = RTDEIOInterface(self._host)
            if not ours:
                self._wait_for_no_program()
            self._program, self._ended = Program(self._host, self._rig.limits, self._clock), False
            offset = self._program.tcp_offset()  # only a running program can tell
        except InputError:
            raise
        except (RuntimeError, ValueError) as error:
            if "already in use" in str(error):
                raise InputError(
                    f"another program controls the robot at {self._host}; end it first, "
                    "or turn off the robot's EtherNet/IP, PROFINET and MODBUS"
                ) from None
            raise InputError(
                f"cannot control {self._host} ({error}); set the pendant to remote control"
            ) from None
        check_tcp(
            self._rig, self._flange, np.array(receiver.getActualQ()), receiver.getActualTCPPose(), offset
        )

    def _wait_for_no_program(self) -> None:
        """The library would kill it. That of a run that has crashed ends by its watchdog."""
        deadline = time.monotonic() + self._rig.limits.command_timeout + 0.5
        while self._receiver.getRuntimeState() != _NO_PROGRAM:
            if time.monotonic() > deadline:
                raise InputError(f"another program is running on {self._host}; stop it on the pendant first")
            time.sleep(0.01)

    def _measure(self, now: float) -> JointState:
        closed = self._receiver.getActualDigitalOutputBits() >> (_FIRST_TOOL_BIT + self._output) & 1
        return JointState(now, np.array(self._receiver.getActualQ()), 1.0 - closed, np.zeros(6), bool(closed))

    def _fault(self, before: JointState, now: float) -> Stop | None:
        receiver, state, limits = self._receiver, self._state, self._rig.limits
        if now - state.time > limits.state_timeout - limits.tick / 2 or not receiver.isConnected():
            return Stop(Reason.STATE_TIMEOUT, "the robot has gone silent; check the cable and the pendant")
        if (mode := receiver.getSafetyMode()) not in _NORMAL_OR_REDUCED:
            what = _SAFETY_MODES.get(mode, f"safety mode {mode}")
            return Stop(Reason.STOP_REQUESTED, f"the robot is in {what}; clear it on the pendant")
        if receiver.getRobotMode() != _RUNNING:
            return Stop(Reason.STOP_REQUESTED, "the robot is not running; release its brakes on the pendant")
        if (program := self._obeying()) and not program.running:
            return Stop(Reason.STOP_REQUESTED, "the robot's program has stopped; see the pendant")
        change = np.abs(state.joints - before.joints)
        if (
            program
            and change.max() > _FASTEST * (state.time - before.time + limits.state_timeout / 2) + _JUMP
        ):
            return Stop(
                Reason.INVALID_STATE,
                f"{self._rig.chain.names[change.argmax()]} jumped by {change.max():.2f} rad",
            )
        return None


def _ask_dashboard(host: str, question: str) -> str:
    with socket.create_connection((host, _DASHBOARD_PORT), timeout=3) as line, line.makefile("rb") as answers:
        answers.readline(1000)  # its greeting
        line.sendall(f"{question}\n".encode())
        return answers.readline(1000).decode(errors="replace").strip()
