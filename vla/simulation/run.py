"""One instruction on the simulated rig, as `vla run` does it: logged, and perhaps live or filmed."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from vla.runtime.inference import Inference, InlineInference, ThreadedInference
from vla.runtime.log import RunLog, new_log_file
from vla.runtime.loop import ControlLoop, Outcome, Result
from vla.runtime.types import Policy
from vla.simulation.episode import Episode
from vla.simulation.video import Footage
from vla_drivers.arm import GatedArm
from vla_drivers.clock import prompt_threads
from vla_drivers.dry_run import DryRunRobot
from vla_drivers.protocols import Camera, Clock, Image
from vla_drivers.rig import Rig
from vla_sim.live import LiveClock, Mirror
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
    time_limit = TIME_LIMIT / (rig.limits.slow_factor if rig.slow else 1.0)
    scored = replace(trial, task=None) if options.dry_run else trial
    with Episode(rig, scored, time_limit) as episode, ExitStack() as stack:
        world, footage = episode.world, Footage(episode.world)
        mirrors = [stack.enter_context(closing(Mirror(world, gui=True)))] if options.gui else []
        cameras: Mapping[str, Camera] = episode.cameras
        inference: Inference = InlineInference(policy, rig)
        if options.real_time:
            mirrors.append(stack.enter_context(closing(Mirror(world))))
            cameras, inference = (
                mirrors[-1].cameras,
                stack.enter_context(closing(ThreadedInference(policy, rig))),
            )
            stack.enter_context(prompt_threads())
        clock: Clock = LiveClock(world) if options.real_time else world

        arm = GatedArm(DryRunRobot(episode.robot) if options.dry_run else episode.robot, clock, rig)
        log = stack.enter_context(closing(RunLog(path.open("xb"), arm, trial.instruction)))
        loop = ControlLoop(arm, cameras, inference)
        arm.listeners += [log.tick, lambda tick: lateness.append(tick.lateness), *(m.update for m in mirrors)]
        loop.listeners += [log.answer, footage.answer, lambda answer, _: seconds.append(answer.seconds)]
        if options.gui and not options.real_time:  # the same run as without a window, at a pace to watch
            began = time.monotonic()
            arm.listeners.append(lambda tick: time.sleep(max(began + tick.time - time.monotonic(), 0.0)))
        with arm:
            result = episode.judge(arm, loop).result
        if options.dry_run and result.outcome in (Outcome.FAILED, Outcome.UNVERIFIED):
            result = Result(
                Outcome.UNVERIFIED, "dry run: nothing moved; the log shows what would have", result.steps
            )
        log.result(result)
        frames = list(footage.frames(f"{result.outcome.value}: {result.reason}")) if options.film else []
    return Run(result, path, seconds, lateness, frames)
