"""Score a policy on a suite."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from vla.evaluation.episode import Episode, Verdict
from vla.evaluation.expert import ScriptedExpert
from vla.pool import Workers, ordered_map
from vla.rates import wilson_interval
from vla.runtime.planner import Mode, load_planner
from vla.runtime.policy import load_skills
from vla.runtime.result import Outcome
from vla.runtime.types import ActionChunk, Observation, Policy
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_sim.settings import setting_for
from vla_sim.suites import Trial, draw_trials


@dataclass(frozen=True)
class Evaluation:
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
    unchecked: bool = False  # a baseline for long tasks: no checks, and no retries

    def trials(self, seed: int, layout: int = 0) -> list[Trial]:
        return draw_trials(self.suite, seed, self.wordings, setting_for(self.rig), layout)

    def load(self) -> Policy:
        if self.suite == "long" and self.planner is None:  # the monitor has not learnt its tables
            return load_skills(self.bundle, self.rig, self.device)
        return load_planner(
            self.bundle, self.rig, self.device, self.planner, self.rig.config.connection.emulated
        )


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
    if evaluation.expert and evaluation.planner not in (None, "off"):
        raise InputError("the scripted expert has no planner; leave out --expert or --planner")
    if evaluation.suite == "long":
        from vla.perception.view import Eyes

        if evaluation.expert or evaluation.blank_images or evaluation.rig.config.driver != "sim":
            raise InputError("long is for the agent on a sim- rig; leave out --expert and --blank-images")
        Eyes(evaluation.rig, evaluation.eyes)
    elif evaluation.unchecked or evaluation.eyes:
        raise InputError("--unchecked and --eyes go with --suite long only")
    evaluation.trials(seeds[0])
    if load:
        policy = evaluation.load()
        for seed in seeds if evaluation.wordings else ():
            for trial in evaluation.trials(seed):
                policy.prepare(trial.instruction)
    return workers


def _score_layout(evaluation: Evaluation, which: tuple[int, int]) -> Score:
    return score(evaluation, *which)


def score(evaluation: Evaluation, seed: int, layout: int = 0) -> Score:
    trials, verdicts = evaluation.trials(seed, layout), []
    for trial in trials:
        with Episode(evaluation.rig, trial) as episode:
            policy: Policy = ScriptedExpert(episode) if evaluation.expert else evaluation.load()
            if trial.long:
                from vla.evaluation.jobs import play_long

                verdicts.append(play_long(episode, policy, evaluation.eyes, not evaluation.unchecked))
            else:
                verdicts.append(episode.play(_Blindfolded(policy) if evaluation.blank_images else policy))
    return Score(seed, tuple(trial.instruction for trial in trials), tuple(verdicts))


def report(suite: str, scores: Sequence[Score]) -> dict[str, Any]:
    """The document that `vla eval --json` prints."""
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
        **(jobs if suite == "long" else {}),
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
