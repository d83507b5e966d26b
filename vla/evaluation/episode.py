"""One trial in the simulator, through the same loop and gate as any other arm."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from vla.hardware._run import devices
from vla.runtime.inference import Inference, InlineInference, ThreadedInference
from vla.runtime.loop import ControlLoop, Outcome, Result
from vla.runtime.types import Policy
from vla_drivers.arm import GatedArm
from vla_drivers.dry_run import DryRunRobot
from vla_drivers.protocols import Camera
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim.arm import SimArm
from vla_sim.audit import Audit
from vla_sim.camera import SimCamera
from vla_sim.disturbance import Disturber
from vla_sim.emulator.emulator import Emulator
from vla_sim.referee import TIME_LIMIT, Referee
from vla_sim.suites import Trial
from vla_sim.world import World

_SETTLING = 2.0  # the longest wait, after the policy is done, for the object to lie still
_MOTIONLESS = 1e-3  # radians


class Runner(Protocol):
    def run(self, instruction: str, time_limit: float) -> Result: ...


@dataclass(frozen=True)
class Verdict:
    """How a trial ended, by the simulator's truth."""

    result: Result
    success: bool
    stage: str | None  # where it went wrong
    wrong_object: bool
    violations: dict[str, int]
    seconds: float  # simulated
    knocked_at: float | None  # when a vase fell
    claimed: bool = False  # the agent reported a success that it saw
    disturbed: bool = False  # a long task's mishap took place

    @property
    def warned_at(self) -> float | None:
        return round(self.result.alarms[0].time, 2) if self.result.alarms else None


class Episode:
    """A world, the devices in it, and the judges that watch it. Use it as a context manager."""

    def __init__(self, rig: Rig, trial: Trial, time_limit: float = TIME_LIMIT) -> None:
        if rig.is_real:
            raise InputError(
                "this needs the simulator's truth, and the rig is real; use a sim- or emulated- rig"
            )
        self.rig, self._time_limit = rig, time_limit
        self.world = World(rig, trial.scene)
        self.robot = SimArm(self.world)
        self.cameras = {name: SimCamera(self.world, c) for name, c in rig.config.cameras.items()}
        self.audit = Audit(self.world, self.robot)
        self.referee: Referee | None = None
        self._emulator: Emulator | None = None
        self.retask(trial)

    def retask(self, trial: Trial) -> None:
        """Asks something of the table as it stands."""
        self.trial, task, disturbance = trial, trial.task, trial.disturbance
        self.disturber = Disturber(self.world, task, disturbance) if task and disturbance else None

    def __enter__(self) -> "Episode":
        return self

    def __exit__(self, *_: object) -> None:
        self.world.close()

    def play(self, policy: Policy) -> Verdict:
        """Run with the trial's latency in simulated time or, on an emulated rig, in real time."""
        policy.prepare(self.trial.instruction)
        with self.inference(policy) as inference, self.devices(deliver_signals=True) as (arm, cameras), arm:
            return self.judge(arm, ControlLoop(arm, cameras, inference))

    @contextmanager
    def inference(self, policy: Policy) -> Iterator[Inference]:
        if self.rig.config.connection.emulated:
            with closing(ThreadedInference(policy, self.rig)) as threaded:
                yield threaded
        else:
            rng = np.random.default_rng(0)
            yield InlineInference(policy, self.rig, lambda: rng.uniform(*self.trial.latency))

    @contextmanager
    def devices(
        self, dry_run: bool = False, deliver_signals: bool = False
    ) -> Iterator[tuple[GatedArm, Mapping[str, Camera]]]:
        """On an emulated rig, the real drivers with this world behind them. The arm is not yet armed."""
        if self.rig.config.connection.emulated:
            with Emulator(self.world) as emulator, devices(emulator.rig, dry_run, deliver_signals) as found:
                self._emulator, self.audit = emulator, Audit(self.world, emulator.device)
                yield found
        else:
            robot = DryRunRobot(self.robot) if dry_run else self.robot
            yield GatedArm(robot, self.world, self.rig, deliver_signals), self.cameras

    def judge(self, arm: GatedArm, loop: Runner) -> Verdict:
        """Run the loop under the judges' eyes. They never tell it when to stop."""
        task, started = self.trial.task, self.world.now()
        self.referee = referee = Referee(self.world, task, self._time_limit) if task else None
        if self._emulator:
            self._emulator.listeners.append(self._watch)
        else:
            arm.listeners.append(self._watch)
        result = loop.run(self.trial.instruction, self._time_limit)

        if referee is None:
            still = not len(self.audit.joints) or np.ptp(self.audit.joints, axis=0).max() < _MOTIONLESS
            success, stage = result.outcome is Outcome.REFUSED and bool(still), "not_refused"
        elif result.outcome in (Outcome.REFUSED, Outcome.STOPPED):
            success, stage = False, result.outcome.value
        else:
            deadline = min(self.world.now() + _SETTLING, started + self._time_limit)
            while not referee.success and referee.knocked_at is None and self.world.now() < deadline:
                arm.tick(None)
            success, stage = referee.success, referee.stage
            if success:
                result = replace(result, outcome=Outcome.SUCCESS, reason="the simulator confirms it")
            else:
                reason = f"{result.reason}; it went wrong at: {stage}"
                result = replace(result, outcome=Outcome.FAILED, reason=reason)
        if self._emulator:
            self._emulator.listeners.clear()
        return Verdict(
            result=result,
            success=success,
            stage=None if success else stage,
            wrong_object=referee is not None and referee.wrong_object,
            violations=self.audit.violations(),
            seconds=self.world.now() - started,
            knocked_at=round(referee.knocked_at - started, 2) if referee and referee.knocked_at else None,
        )

    def _watch(self, _: object = None) -> None:
        self.audit.watch()
        if self.referee:
            self.referee.watch()
        if self.disturber:
            self.disturber.watch()
