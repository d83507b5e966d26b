"""Score a policy on a suite."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from vla.agent.assembly import Planning, load_eyes, load_skills, takes_skills
from vla.evaluation.episode import Episode, Verdict
from vla.evaluation.expert import ScriptedExpert
from vla.evaluation.jobs import play_errand, play_long, play_task
from vla.perception.table import Eyes
from vla.pool import Workers, ordered_map
from vla.rates import wilson_interval
from vla.runtime.own import OwnPolicy
from vla.runtime.planner import Mode, load_planner
from vla.runtime.result import Outcome
from vla.runtime.types import ActionChunk, Observation, Policy, Wrapper
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim.props import errands
from vla_sim.settings import setting_for
from vla_sim.suites import Trial, draw_errand, draw_trials

_TRIES = 3


@dataclass(frozen=True)
class Evaluation:
    """What is to be scored, on which suite and rig."""

    rig: Rig
    suite: str
    bundle: Path | None = None
    wordings: tuple[str, ...] = ()
    expert: bool = False  # score the scripted expert, as a baseline
    blank_images: bool = False  # a control: without sight the policy must fail
    device: str = "auto"
    planner: Mode | None = None
    layouts: int = 1  # on which each request is tried
    eyes: Path | None = None
    unchecked: bool = False  # a baseline for jobs: no checks, and no retries
    objects: Path | None = None
    policy: Policy | None = None  # in place of a bundle; it gets each request whole, in this process

    @property
    def for_agent(self) -> bool:
        """Whether its requests are jobs. On an arm with no `nano` of its own, single instructions are too."""
        if self.policy:
            return False
        if self.suite in ("long", *errands.SUITES):
            return True
        return not self.expert and takes_skills(self.bundle, self.rig)

    @property
    def planning(self) -> Planning:
        return Planning(self.planner, self.bundle)

    def trials(self, seed: int, layout: int = 0) -> list[Trial]:
        if self.objects:
            return [draw_errand(self.suite, seed, errands.Stock(self.objects, self.rig))]
        return draw_trials(self.suite, seed, self.wordings, setting_for(self.rig), layout)

    def load(self) -> Policy:
        if self.policy:
            return self.policy
        if self.for_agent:
            return load_skills(self.bundle, self.rig, self.device)
        return load_planner(self.bundle, self.rig, self.device, self.planner)

    def load_eyes(self, rig: Rig) -> Eyes:
        return load_eyes(rig, self.eyes, self.objects is not None, self.device)


@dataclass(frozen=True)
class Score:
    """One episode. It succeeds when all its trials do."""

    seed: int
    instructions: tuple[str, ...]
    verdicts: tuple[Verdict, ...]

    @property
    def success(self) -> bool:
        return all(verdict.success for verdict in self.verdicts)

    @property
    def failure(self) -> Verdict | None:
        return next((verdict for verdict in self.verdicts if not verdict.success), None)


def evaluate(evaluation: Evaluation, seeds: Sequence[int], workers: Workers) -> Iterator[Score]:
    workers = check_evaluation(evaluation, seeds, workers, load=not evaluation.expert)
    return ordered_map(_score_layout, evaluation, list(product(seeds, range(evaluation.layouts))), workers)


def check_evaluation(evaluation: Evaluation, seeds: Sequence[int], workers: Workers, load: bool) -> Workers:
    """Refuses bad input before any worker starts, and says which workers may be used."""
    if evaluation.rig.is_real:
        raise InputError(
            "scoring needs the simulator's truth, and the rig is real; use a sim- or emulated- rig"
        )
    evaluation.rig.check_plausible()
    if evaluation.rig.config.connection.emulated:
        if evaluation.suite == "delayed":
            raise InputError("an emulated rig has real delays, and none can be added; use --suite standard")
        workers = 1  # an episode in real time needs the machine to itself
    if evaluation.policy:
        workers = 1  # it may keep state, and cannot be copied
    if evaluation.expert and evaluation.planner not in (None, "off"):
        raise InputError("the scripted expert has no planner; leave out --expert or --planner")
    if evaluation.objects and (
        evaluation.suite not in errands.SUITES or evaluation.wordings or evaluation.layouts > 1
    ):
        raise InputError(
            f"--objects goes with --suite {', '.join(errands.SUITES)}, and no --wordings or --layouts"
        )
    if evaluation.for_agent and (evaluation.expert or evaluation.blank_images):
        raise InputError(f"{evaluation.suite} is for the agent here; leave out --expert and --blank-images")
    if not evaluation.for_agent and (evaluation.unchecked or evaluation.eyes):
        raise InputError("--unchecked and --eyes go with the agent's suites only: long, and those of objects")
    evaluation.trials(seeds[0])
    if evaluation.for_agent:
        evaluation.load_eyes(evaluation.rig)
    if load:
        policy = evaluation.load()
        for seed in seeds if evaluation.wordings else ():
            for trial in evaluation.trials(seed):
                policy.prepare(trial.instruction)
    return workers


def _score_layout(evaluation: Evaluation, which: tuple[int, int]) -> Score:
    return score(evaluation, *which)


def score(evaluation: Evaluation, seed: int, layout: int = 0) -> Score:
    trials = evaluation.trials(seed, layout)
    verdicts = tuple(_play(evaluation, trial) for trial in trials)
    return Score(seed, tuple(trial.instruction for trial in trials), verdicts)


def _play(evaluation: Evaluation, trial: Trial) -> Verdict:
    if trial.errand:
        rig, scene = errands.recalibrated(evaluation.rig, trial.scene)
        evaluation, trial = replace(evaluation, rig=rig), replace(trial, scene=scene)
    with Episode(evaluation.rig, trial) as episode:
        policy: Policy = ScriptedExpert(episode) if evaluation.expert else evaluation.load()
        if evaluation.blank_images:
            policy = OwnPolicy(_Blindfolded(policy)) if evaluation.policy else _Blindfolded(policy)
        eyes = evaluation.load_eyes(evaluation.rig) if evaluation.for_agent else None
        if not (eyes or trial.long or trial.errand):
            return episode.play(policy)
        play = play_long if trial.long else play_errand if trial.errand else play_task
        return play(episode, policy, eyes, not evaluation.unchecked, evaluation.planning)


def full_report(evaluation: Evaluation, scores: Sequence[Score]) -> dict[str, Any]:
    """The document that `vla eval --json` prints."""
    document = report(evaluation.suite, scores)
    if evaluation.objects:
        reasons = errands.Stock(evaluation.objects, evaluation.rig).left_out
        document |= {"left_out": list(reasons), "left_out_because": reasons}
    return document


def report(suite: str, scores: Sequence[Score]) -> dict[str, Any]:
    successes = sum(score.success for score in scores)
    verdicts = [verdict for score in scores for verdict in score.verdicts]
    requests = [[each.success for each in same] for _, same in groupby(scores, lambda each: each.seed)]
    passed = sum(map(all, requests))
    jobs = {
        "reported_successes": sum(verdict.claimed for verdict in verdicts),
        "false_successes": sum(verdict.claimed and not verdict.success for verdict in verdicts),
        "mishaps": sum(verdict.disturbed for verdict in verdicts),
    }
    return {
        "suite": suite,
        "episodes": len(scores),
        "successes": successes,
        "success_rate": successes / len(scores),
        "ci95": list(wilson_interval(successes, len(scores))),
        "pass_k": {
            "k": len(requests[0]),
            "requests": len(requests),
            "passed": passed,
            "rate": passed / len(requests),
            "ci95": list(wilson_interval(passed, len(requests))),
        },
        **(jobs if suite in ("long", *errands.SUITES) else {}),
        "wrong_object": sum(verdict.wrong_object for verdict in verdicts),
        "safety_violations": sum(sum(verdict.violations.values()) for verdict in verdicts),
        "refusals": sum(verdict.result.outcome is Outcome.REFUSED for verdict in verdicts),
        "failures": dict(Counter(score.failure.stage for score in scores if score.failure)),
        "simulated_seconds": round(sum(verdict.seconds for verdict in verdicts), 2),
        "results": [
            {
                "seed": score.seed,
                "instruction": " | ".join(score.instructions),
                "success": score.success,
                "steps": sum(verdict.result.steps for verdict in score.verdicts),
                "failed_at": score.failure.stage if score.failure else None,
                "warned_at": next((v.warned_at for v in score.verdicts if v.warned_at is not None), None),
                "violations": dict(sum((Counter(v.violations) for v in score.verdicts), Counter[str]())),
                "knocked_at": score.verdicts[-1].knocked_at,
                "seconds": round(sum(verdict.seconds for verdict in score.verdicts), 2),
                "reason": (score.failure or score.verdicts[-1]).result.reason,
            }
            for score in scores
        ],
    }


@dataclass(frozen=True)
class _Blindfolded:
    """Gives the policy black frames, and makes it try even though it then finds nothing."""

    policy: Policy

    def prepare(self, instruction: str) -> None:
        self.policy.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        blank = {name: np.zeros_like(image) for name, image in observation.images.items()}
        return replace(self.policy.decide(replace(observation, images=blank)), refusal=None)


class Served(Wrapper[Policy]):
    """A server's policy under evaluation. Simulated time waits for it, so a lost request is sent again.

    A server that stays away ends the evaluation, since its outage would otherwise be scored as failures.
    """

    def prepare(self, instruction: str) -> None:
        self._inner.prepare(instruction)

    def decide(self, observation: Observation) -> ActionChunk:
        for _ in range(_TRIES):
            try:
                return self._inner.decide(observation)
            except OSError as error:
                failure = error
        raise InputError(
            f"the server failed {_TRIES} times in a row ({failure}), so there is no score; check it"
        )
