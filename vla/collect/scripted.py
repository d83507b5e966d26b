"""Episodes with a scripted operator, through the session and the recorder that a person would use."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vla.collect.operator import ScriptedOperator
from vla.data.recording import FPS, Take, features, provenance
from vla.data.schema import EpisodeData
from vla.data.writer import DatasetWriter
from vla.evaluation.episode import Episode
from vla.evaluation.suites import Evaluation, Score, check_evaluation, report
from vla.pool import Workers, ordered_map
from vla.runtime._session import Session
from vla.runtime.handoff import Control
from vla.runtime.loop import Outcome, Result
from vla.runtime.monitor import usual_seconds
from vla_drivers.jog import Jog
from vla_safety.errors import InputError
from vla_sim.camera import as_recorded


@dataclass(frozen=True)
class Job:
    evaluation: Evaluation
    demonstrate: bool  # the operator does each task alone; otherwise it helps the policy when asked
    record: bool


@dataclass(frozen=True)
class Shift:
    """One episode's score, and who did the work."""

    score: Score
    ticks: Counter[Control]
    requests: Counter[str]
    frames: EpisodeData | None


def run_scripted(job: Job, seeds: range, root: Path | None, workers: Workers) -> Iterator[Shift]:
    """With `root`, episode i of the dataset has the i-th seed, and those that it has are not run again."""
    evaluation = job.evaluation
    if evaluation.suite in ("swap", "absent", "delayed", "long"):
        raise InputError(f"the scripted operator cannot work in {evaluation.suite}; name another --suite")
    workers = check_evaluation(evaluation, seeds, workers, load=not job.demonstrate)
    if root is None:
        yield from ordered_map(_work, job, seeds, workers)
        return
    rig = as_recorded(evaluation.rig, evaluation.trials(seeds[0])[0].scene)
    with DatasetWriter(root, FPS, features(rig), provenance(rig, seeds[0])) as writer:
        for shift in ordered_map(_work, job, seeds[writer.episodes :], workers):
            if shift.frames is None:
                raise InputError(f"seed {shift.score.seed} ended before its first frame; run it again")
            writer.add(shift.frames)
            yield Shift(shift.score, shift.ticks, shift.requests, None)


def summarise(suite: str, shifts: Sequence[Shift]) -> dict[str, Any]:
    """What `vla eval` reports, and the operator's part in it."""
    ticks = sum((shift.ticks for shift in shifts), Counter[Control]())
    requests = sum((shift.requests for shift in shifts), Counter[str]())
    return report(suite, [shift.score for shift in shifts]) | {
        "helped": sum(bool(shift.requests) for shift in shifts),
        "requests": dict(requests.most_common()),
        "operator_share": ticks[Control.TELEOP] / max(ticks[Control.TELEOP] + ticks[Control.AUTONOMY], 1),
    }


def _work(job: Job, seed: int) -> Shift:
    (trial,) = job.evaluation.trials(seed)
    rig = as_recorded(job.evaluation.rig, trial.scene)
    assert trial.task is not None
    with Episode(rig, trial) as episode, ExitStack() as stack:
        if policy := None if job.demonstrate else job.evaluation.load():
            policy.prepare(trial.instruction)
        inference = stack.enter_context(episode.inference(policy)) if policy else None
        arm, cameras = stack.enter_context(episode.devices(deliver_signals=True))
        with arm:
            session = Session(arm, cameras, inference, usual_seconds(policy))
            session.teleops.append(jog := Jog(rig))
            session.instruct(trial.instruction)
            take = Take(session)
            operator = ScriptedOperator(session, jog, episode.world, trial.task, np.random.default_rng(seed))
            session.listeners += [take.watch] * job.record
            verdict = episode.judge(arm, attended := _Attended(session, operator))
    frames = take.encode(verdict.success) if take.frames else None
    return Shift(Score(seed, (trial.instruction,), (verdict,)), attended.ticks, operator.requests, frames)


class _Attended:
    """In `ControlLoop`'s place."""

    def __init__(self, session: Session, operator: ScriptedOperator) -> None:
        self.ticks: Counter[Control] = Counter()
        self._session, self._operator = session, operator

    def run(self, instruction: str, time_limit: float) -> Result:
        session, arm = self._session, self._session.arm
        end = arm.clock.now() + time_limit
        while arm.clock.now() < end and not (self._operator.finished or arm.interrupted):
            self._operator.act()
            session.tick()
            self.ticks[session.handoff.control] += 1
        arm.hold()
        steps = round((self.ticks[Control.TELEOP] + self.ticks[Control.AUTONOMY]) * arm.rig.limits.tick * FPS)
        if self._operator.finished:
            return Result(Outcome.UNVERIFIED, session.handoff.reason or "the operator is done", steps)
        return Result(Outcome.FAILED, f"not done after {time_limit:g} s", steps)
