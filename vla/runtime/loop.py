"""The control loop. Simulation, evaluation and hardware differ only in driver and clock."""

from collections.abc import Callable, Mapping

from vla.runtime._pilot import Alarm, AnswerListener, Outcome, Pilot, Result, await_frames, frame_time
from vla.runtime.inference import Inference
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Camera

__all__ = ["Alarm", "AnswerListener", "ControlLoop", "Outcome", "Result"]


class ControlLoop:
    """Runs one instruction on an armed arm, and leaves it at rest under power."""

    def __init__(self, arm: GatedArm, cameras: Mapping[str, Camera], inference: Inference) -> None:
        self.listeners: list[AnswerListener] = []
        self.alarm_listeners: list[Callable[[Alarm], None]] = []  # the run goes on unless one stops it
        self._arm, self._cameras, self._inference = arm, cameras, inference

    def run(self, instruction: str, time_limit: float) -> Result:
        arm = self._arm
        await_frames(arm, self._cameras)
        pilot = Pilot(arm, self._cameras, self._inference, instruction, self.listeners)
        try:
            while not arm.stopped:
                now, told = arm.clock.now(), len(pilot.alarms)
                if now - pilot.started >= time_limit:
                    return pilot.result(Outcome.FAILED, f"not done after {time_limit:g} s")
                result = pilot.think(now)
                for alarm in pilot.alarms[told:]:
                    for listener in self.alarm_listeners:
                        listener(alarm)
                if result:
                    return result
                arm.tick(pilot.follower.advance(now), frame_time(self._cameras))
            return pilot.result(Outcome.STOPPED, f"{arm.stopped.reason.value}: {arm.stopped.detail}")
        except BaseException as error:
            arm.stop(f"interrupted by {type(error).__name__}")
            raise
        finally:
            arm.hold()
