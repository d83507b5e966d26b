"""One trial in the simulator, through the same loop and gate as any other arm."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from vla.hardware._run import connected
from vla.runtime.inference import InlineInference
from vla.runtime.loop import ControlLoop, Outcome, Result
from vla.runtime.types import Policy
from vla_drivers.arm import GatedArm
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim._audit import Audit
from vla_sim._disturbance import Disturber
from vla_sim._emulator.emulator import Emulator
from vla_sim._referee import TIME_LIMIT, Referee
from vla_sim._suites import Trial
from vla_sim.arm import SimArm
from vla_sim.camera import SimCamera
from vla_sim.world import World

_SETTLING = 2.0  # the longest wait, after the policy is done, for the object to lie still
_MOTIONLESS = 1e-3  # radians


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
        self.rig, self.trial, self._time_limit = rig, trial, time_limit
        self.world = World(rig, trial.scene)
        self.robot = SimArm(self.world)
        self.cameras = {name: SimCamera(self.world, c) for name, c in rig.config.cameras.items()}
        self.audit = Audit(self.world, self.robot)
        self.referee: Referee | None = None
        self._emulator: Emulator | None = None
        task, disturbance = trial.task, trial.disturbance
        self.disturber = Disturber(self.world, task, disturbance) if task and disturbance else None

    def __enter__(self) -> "Episode":
        return self

    def __exit__(self, *_: object) -> None:
        self.world.close()

    def play(self, policy: Policy) -> Verdict:
        """Run with the trial's latency in simulated time or, on an emulated rig, in real time."""
        policy.prepare(self.trial.instruction)
        if self.rig.config.connection.emulated:
            with self.emulated(policy, deliver_signals=True) as (arm, loop), arm:
                return self.judge(arm, loop)
        rng = np.random.default_rng(0)
        inference = InlineInference(policy, self.rig, lambda: rng.uniform(*self.trial.latency))
        with GatedArm(self.robot, self.world, self.rig) as arm:
            return self.judge(arm, ControlLoop(arm, self.cameras, inference))

    @contextmanager
    def emulated(self, policy: Policy, **options: bool) -> Iterator[tuple[GatedArm, ControlLoop]]:
        """The real drivers, with this world behind an emulator. `options` are those of `connected`."""
        with Emulator(self.world) as emulator, connected(emulator.rig, policy, **options) as (arm, loop, _):
            self._emulator, self.audit = emulator, Audit(self.world, emulator.device)
            yield arm, loop

    def judge(self, arm: GatedArm, loop: ControlLoop) -> Verdict:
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
