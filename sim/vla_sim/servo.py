"""How a hobby servo follows its goal: late, pulled aside by its load, and with play."""

from collections import deque

from vla_sim.world import STEP, World

_ITERATIONS = 150  # with fewer, the solver lets these light links miss their speeds by a tenth


class ServoMotor:
    """One joint's servo, for the simulator and the emulator alike. Call `drive` before each physics step.

    A goal takes effect after a delay. The motor makes torque only in proportion to its error, so under a
    gravity torque t the joint balances at `goal - compliance * t`. It stays where it is while it is within
    `backlash / 2 + friction * compliance * |t|` of that, and otherwise closes in at the setting's `gain`.
    """

    def __init__(self, world: World, joint: int) -> None:
        assert world.setting.servo is not None
        self._world, self._joint, self._model = world, joint, world.setting.servo
        world.bullet.setPhysicsEngineParameter(numSolverIterations=_ITERATIONS)
        self._index = (world.joints + world.fingers).index(joint)
        self._coming: deque[float] = deque(maxlen=round(self._model.delay / STEP) + 1)
        self._aim = 0.0
        self._sent: tuple[float, float, float] | None = None

    def holding_goal(self) -> float:
        """The goal at which the joint balances where it is now."""
        return self._angle() + self._model.compliance * self._torque()

    def drive(self, goal: float, force: float, speed: float) -> None:
        model, torque = self._model, self._torque()
        if not self._coming:
            self._aim = self._angle()
        self._coming.append(goal)
        balance = self._coming[0] - model.compliance * torque
        play = model.backlash / 2 + model.friction * model.compliance * abs(torque)
        self._aim = min(max(self._aim, balance - play), balance + play)
        self._send(self._aim, force, speed)

    def resist(self, force: float) -> None:
        """With no goal: the joint only opposes motion, with up to this force."""
        self._coming.clear()
        self._send(0.0, force, 0.0)

    def _send(self, target: float, force: float, speed: float) -> None:
        if (target, force, speed) == self._sent:
            return
        self._sent, world, bullet = (target, force, speed), self._world, self._world.bullet
        mode = bullet.POSITION_CONTROL if speed else bullet.VELOCITY_CONTROL
        options = {"targetPosition": target, "positionGain": world.setting.gain, "maxVelocity": speed}
        bullet.setJointMotorControl2(world.arm, self._joint, mode, force=force, **options if speed else {})

    def _angle(self) -> float:
        return float(self._world.bullet.getJointState(self._world.arm, self._joint)[0])

    def _torque(self) -> float:
        return self._world.gravity_torques()[self._index]
