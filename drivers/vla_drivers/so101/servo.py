"""What is known of one servo, and whether to believe it."""

from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.calibration import Motor
from vla_drivers.so101.protocol import Packet, ServoAlarm
from vla_safety.types import Reason, Stop

FIRST, LAST = sts.TORQUE_ON, sts.TEMPERATURE  # the span that each tick reads

_FASTEST, _JUMP = 5000, 40  # ticks a second that no joint passes, and ticks beyond that which are a jump
_UNSEEN = 10  # ticks that a joint's own speed says it moved, while its position stayed the same


class Servo:
    """The driver's view of one servo.

    It gets goals only while `obeys`. Once it is doubted, only engaging the arm again restores that.
    """

    def __init__(self, name: str, motor: Motor, position: int, now: float) -> None:
        self.name, self.motor, self.position, self.heard = name, motor, position % sts.TURN, now
        self.load, self.alarms, self.obeys = 0.0, ServoAlarm(0), False
        self.goal: int | None = None  # as it reports it, while its torque is on
        self.goal_speed = 0  # as we set it; a restart clears it
        self._moved, self._speed = now, 0

    def miss(self, now: float, timeout: float) -> Stop | None:
        return self._doubt(Reason.STATE_TIMEOUT, "does not answer") if now - self.heard > timeout else None

    def update(self, reply: Packet, now: float) -> Stop | None:
        registers = sts.POSITION, sts.SPEED, sts.LOAD, sts.TORQUE_ON, sts.GOAL_SPEED
        position, speed, load, torque_on, goal_speed = (
            r.decode(reply.data, FIRST.address) for r in registers
        )
        position %= sts.TURN  # until it is configured, a servo may count on past a turn
        change, elapsed = abs(position - self.position), max(now - self.heard, 0.0)
        self.position, self.heard, self.load = position, now, load / 1000
        self.goal = sts.GOAL.decode(reply.data, FIRST.address) if torque_on else None
        self.alarms = ServoAlarm(reply.code & sum(ServoAlarm))
        if change or speed != self._speed:  # a joint that only vibrates gives one position, but many speeds
            self._moved, self._speed = now, speed

        if ServoAlarm.SENSOR in self.alarms:
            return self._doubt(Reason.INVALID_STATE, "reports a faulty sensor")
        if not self.obeys:
            return None
        if not torque_on or goal_speed != self.goal_speed:
            return self._doubt(Reason.INVALID_STATE, "has restarted or gone limp; check the power supply")
        if change > _FASTEST * elapsed + _JUMP:
            return self._doubt(Reason.INVALID_STATE, f"jumped by {change} ticks")
        if (
            self.name != "gripper"
            and now - self._moved > 0.025
            and abs(speed) * (now - self._moved) > _UNSEEN
        ):
            return self._doubt(Reason.INVALID_STATE, "repeats one position while it moves")
        return None

    def stop(self, reason: Reason, what: str) -> Stop:
        return Stop(reason, f"{self.name} (servo {self.motor.id}) {what}")

    def _doubt(self, reason: Reason, what: str) -> Stop:
        self.obeys = False
        return self.stop(reason, what)
