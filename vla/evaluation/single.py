"""One instruction on a simulated rig, as `vla run` does it: logged, judged, and perhaps filmed."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from vla.evaluation.episode import Episode
from vla.evaluation.tables import Position, positions
from vla.evaluation.video import Footage
from vla.runtime.result import Result
from vla.runtime.types import Policy
from vla.station import Options
from vla_drivers.protocols import Image, Setup
from vla_drivers.rig import Rig
from vla_sim.referee import TIME_LIMIT
from vla_sim.suites import Trial


@dataclass(frozen=True)
class Run:
    result: Result
    log: Path | None
    decision_seconds: list[float]
    frames: list[Image] = field(repr=False)
    things: list[Position]  # at the end


def run_trial(rig: Rig, policy: Policy, trial: Trial, setup: Setup, options: Options, film: bool) -> Run:
    policy.prepare(trial.instruction)
    seconds: list[float] = []
    with Episode(
        rig, replace(trial, task=None) if options.dry_run else trial, TIME_LIMIT / rig.pace
    ) as episode:
        footage = Footage(episode.world)
        with episode.station(policy, None, setup, replace(options, instruction=trial.instruction)) as station:
            station.loop.listeners.append(lambda answer, _: seconds.append(answer.seconds))
            station.loop.listeners += [footage.answer] * film
            station.record(result := episode.judge(station).result)
        things = positions(episode.world)
        # Drawing moves the world, so nothing may still be running in it.
        frames = list(footage.frames(f"{result.outcome.value}: {result.reason}"))
    return Run(result, station.log_path, seconds, frames, things)
