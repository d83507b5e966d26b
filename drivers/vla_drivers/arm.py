"""The gated arm: the only object that writes to a robot."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from vla_drivers._signals import SignalGuard
from vla_drivers.clock import Ticker
from vla_drivers.protocols import Clock, Robot, RobotFault
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array, Command, Decision, JointState, Reason, Stop

_PARKED = 0.05  # radians from the park pose
_LONGEST_MOVE = 30.0  # seconds


@dataclass(frozen=True)
class Tick:
    """All that the gate was given in one tick, and what it decided."""

    time: float
    armed_at: float
    lateness: float
    state: JointState
    frame_time: float | None
    request: Command | None
    stop: Stop | None  # asked for from outside the gate
    decision: Decision
    slow: bool = False


class GatedArm:
    """Sends one gated command each tick. As a context manager, it arms and later holds.

    Three ways to be still are kept apart: `hold` brakes and keeps power, `park` moves to the
    robot's park pose, and `release` cuts power. Leaving the context, for any reason, only holds.
    Inside it, Ctrl+C and SIGTERM latch a stop, and take their usual effect once the arm rests.
    A caller that ends on a stop anyway, and has a result to report, can turn `deliver_signals` off.
    """

    def __init__(self, robot: Robot, clock: Clock, rig: Rig, deliver_signals: bool = True) -> None:
        rig.check_plausible()
        self.clock, self.rig, self._deliver_signals = clock, rig, deliver_signals
        self.listeners: list[Callable[[Tick], None]] = []
        self._robot, self._gate = robot, rig.gate()
        self._requested_stop: Stop | None = None
        self._interruption: BaseException | None = None  # such as Ctrl+C, held back until the arm rests
        self._powered = False

    def __enter__(self) -> "GatedArm":
        self._signals = SignalGuard(lambda name: self.stop(f"interrupted by {name}"))
        try:
            self.arm()
        except BaseException:
            self._signals.close(self._deliver_signals)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is not None:
                self.stop(f"interrupted by {kind.__name__}")
            self.hold()
        finally:
            self._signals.close(self._deliver_signals)

    @property
    def stopped(self) -> Stop | None:
        return self._gate.stopped or self._requested_stop

    @property
    def resting(self) -> bool:
        return self._gate.resting

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl+C or SIGTERM has come, inside the context."""
        return self._signals.caught is not None

    def arm(self) -> None:
        """Clear the stop that is latched now, and start from the measured pose. Only a person should.

        A stop that comes after this call has begun, even while the arm is still braking, stays latched.
        """
        earlier, latched = self._requested_stop, self._gate.stopped
        self._requested_stop = None
        try:
            self.hold()
            if latched is None and (fault := self._gate.stopped):
                self.stop(fault.detail, fault.reason)
            self._start()  # a faulty arm is refused before it gets power
            self._robot.engage()
            self._powered = True
            self._start()  # engaging takes longer than a measurement stays fresh
        except BaseException as error:
            self._requested_stop = earlier or self._requested_stop or Stop(Reason.NOT_ARMED, str(error))
            raise
        self._ticker = Ticker(self.clock, self.rig.limits.tick)

    def measure(self) -> JointState:
        """The state of an arm that is not running. Raises `InputError` if the arm reports a fault."""
        try:
            return self._robot.read()
        except OSError as error:
            self.stop(str(error), Reason.NOT_ARMED)
            raise InputError(f"cannot arm: {error}") from None

    def stop(self, detail: str, reason: Reason = Reason.STOP_REQUESTED) -> None:
        """Latch a stop, from any thread or signal handler. The next tick brakes."""
        self._requested_stop = self._requested_stop or Stop(reason, detail)

    def tick(self, request: Command | None, frame_time: float | None = None) -> Decision:
        """Send what the gate makes of `request`, wait out the tick, and measure again."""
        if not self._powered:
            raise InputError("the arm has no power; call arm() first")
        decision = self._tick(request, frame_time)
        if self._interruption:
            self.hold()
        return decision

    def hold(self) -> None:
        """Brake to rest and stay there, under power. Nothing that a driver or a listener raises ends that."""
        while not self.resting:
            self._tick(None, None)
        interruption, self._interruption = self._interruption, None
        if interruption:
            raise interruption

    def move_to(self, joints: Array) -> bool:
        """Move in a straight line in joint space. False if the gate would not let it arrive."""
        request = Command(joints, self.decision.command.gripper)
        for _ in range(round(_LONGEST_MOVE / self.rig.limits.tick)):
            decision = self.tick(request)
            if self.resting and (decision.blocked or not decision.reasons):
                return not decision.reasons
        self.hold()
        return False

    def park(self) -> bool:
        """Move to the pose in which the arm may lose power, and hold there."""
        return self._follow(self._way_to(np.array(self.rig.robot.park)))

    def home(self) -> bool:
        """Move to the pose that tasks start from."""
        return self._follow(self._way_to(self.rig.home))

    def release(self, anywhere: bool = False) -> None:
        """Cut the motors' power. Away from the park pose, someone must be supporting the arm."""
        self.hold()
        self._read()
        if not (anywhere or np.abs(self.state.joints - self.rig.robot.park).max() < _PARKED):
            raise InputError("the arm would fall; park it first, or support it and pass anywhere=True")
        self.stop("the arm was released", Reason.NOT_ARMED)
        self._powered = False
        self._robot.release()

    def _way_to(self, joints: Array) -> list[Array]:
        """An arm that lies folded past its limits unfolds first."""
        if not (self._gate.outside and (unfold := self.rig.robot.unfold)):
            return [joints]
        here = zip(self.rig.chain.names, self.decision.command.joints, strict=True)
        return [np.array([unfold.get(name, position) for name, position in here]), joints]

    def _follow(self, way: list[Array]) -> bool:
        arrivals = [not self.stopped and self.move_to(joints) for joints in way]
        return arrivals[-1]

    def _start(self) -> None:
        self.state = self.measure()
        self._armed_at = self.clock.now()
        self.decision = Decision(self._gate.arm(self.state, self._armed_at), ())

    def _tick(self, request: Command | None, frame_time: float | None) -> Decision:
        now, state, stop = self.clock.now(), self.state, self._requested_stop
        if stop:
            self._gate.stop(stop)
        self.decision = decision = self._gate.step(request, state, now, frame_time)
        with self._stopping_on_error("cannot write to the arm", Reason.STATE_TIMEOUT):
            self._robot.write(decision.command)
        self._tell(
            Tick(now, self._armed_at, self._ticker.lateness, state, frame_time, request, stop, decision)
        )
        with self._stopping_on_error("the clock failed"):
            self._ticker.wait()
        self._read()
        return decision

    def _read(self) -> None:
        with self._stopping_on_error("cannot read the arm", Reason.INVALID_STATE):
            try:
                state = self._robot.read()
            except RobotFault as fault:
                state = fault.state
                self.stop(fault.stop.detail, fault.stop.reason)
            self.state = replace(state, time=float(state.time))  # anything else fails here, not in the gate

    def _tell(self, tick: Tick) -> None:
        for listener in list(self.listeners):
            with self._stopping_on_error("a listener failed"):
                try:
                    listener(tick)
                except Exception:
                    self.listeners.remove(listener)
                    raise

    @contextmanager
    def _stopping_on_error(self, what: str, reason: Reason = Reason.STOP_REQUESTED) -> Iterator[None]:
        """Round code that is not ours: whatever it raises, the arm must still be braked."""
        try:
            yield
        except Exception as error:
            self.stop(f"{what}: {error if isinstance(error, OSError) else repr(error)}", reason)
        except BaseException as interruption:
            self.stop(f"interrupted by {type(interruption).__name__}")
            self._interruption = self._interruption or interruption
