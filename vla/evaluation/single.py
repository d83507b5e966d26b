"""One instruction on the simulated rig, as `vla run` does it: logged, and perhaps live or filmed."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from vla.evaluation.episode import Episode
from vla.evaluation.video import Footage
from vla.runtime.inference import InlineInference, ThreadedInference
from vla.runtime.log import RunLog, new_log_file
from vla.runtime.loop import ControlLoop, Outcome, Result
from vla.runtime.types import Policy
from vla_drivers.arm import GatedArm
from vla_drivers.clock import RealClock, prompt_threads
from vla_drivers.dry_run import DryRunRobot
from vla_drivers.protocols import Image
from vla_drivers.rig import Rig
from vla_sim._live import LiveClock, Mirror
from vla_sim.referee import TIME_LIMIT
from vla_sim.suites import Trial


@dataclass(frozen=True)
class RunOptions:
    log_folder: Path
    real_time: bool = False
    gui: bool = False
    dry_run: bool = False
    film: bool = False


@dataclass(frozen=True)
class Run:
    result: Result
    log: Path
    decision_seconds: list[float]
    lateness: list[float]  # of each tick
    frames: list[Image] = field(repr=False)


def run_trial(rig: Rig, policy: Policy, trial: Trial, options: RunOptions) -> Run:
    policy.prepare(trial.instruction)
    path, seconds, lateness = new_log_file(options.log_folder), [], []
    time_limit = TIME_LIMIT / rig.pace
    scored = replace(trial, task=None) if options.dry_run else trial
    with Episode(rig, scored, time_limit) as episode, ExitStack() as stack:
        arm, loop = _connect(episode, policy, options, stack)
        log = stack.enter_context(closing(RunLog(path.open("xb"), arm, trial.instruction)))
        footage = Footage(episode.world)
        arm.listeners += [log.tick, lambda tick: lateness.append(tick.lateness)]
        loop.listeners += [log.answer, lambda answer, _: seconds.append(answer.seconds)]
        if options.film:
            loop.listeners.append(footage.answer)
        with arm:
            result = episode.judge(arm, loop).result
        if options.dry_run and result.outcome in (Outcome.FAILED, Outcome.UNVERIFIED):
            result = Result(Outcome.UNVERIFIED, "dry run: nothing moved; see the log", result.steps)
        log.result(result)
        stack.close()  # drawing moves the world, so nothing may still be running in it
        frames = list(footage.frames(f"{result.outcome.value}: {result.reason}"))
    return Run(result, path, seconds, lateness, frames)


def _connect(
    episode: Episode, policy: Policy, options: RunOptions, stack: ExitStack
) -> tuple[GatedArm, ControlLoop]:
    """The arm and the loop, on the clock and with the mirrors that the options ask for."""
    world, rig = episode.world, episode.rig
    robot = DryRunRobot(episode.robot) if options.dry_run else episode.robot
    window = [stack.enter_context(closing(Mirror(world, gui=True))).update] if options.gui else []
    if rig.config.connection.emulated:
        inference = stack.enter_context(closing(ThreadedInference(policy, rig)))
        arm, cameras = stack.enter_context(episode.devices(dry_run=options.dry_run))
        arm.listeners += window
        return arm, ControlLoop(arm, cameras, inference)
    if options.real_time:
        mirror = stack.enter_context(closing(Mirror(world)))
        inference = stack.enter_context(closing(ThreadedInference(policy, rig)))
        stack.enter_context(prompt_threads())
        arm = GatedArm(robot, LiveClock(world), rig, deliver_signals=False)
        arm.listeners += [mirror.update, *window]
        return arm, ControlLoop(arm, mirror.cameras, inference)

    arm, began = GatedArm(robot, world, rig, deliver_signals=False), time.monotonic()
    if window:  # the same run as without one, at a pace to watch
        arm.listeners += [*window, lambda tick: RealClock().sleep_until(began + tick.time)]
    return arm, ControlLoop(arm, episode.cameras, InlineInference(policy, rig))
