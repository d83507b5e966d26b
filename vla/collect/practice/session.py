"""Practice on a bench, group after group; and the paired trials that follow it on an arm."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from vla.agent.executor import Interrupted
from vla.collect.practice.benches import Bench
from vla.collect.practice.journal import PracticeAttempt, PracticeJournal
from vla.collect.practice.tasks import PracticeTask
from vla.runtime.habits import cues_of
from vla.runtime.style import Style
from vla.train.habits import Group, draw_noise, follow_advantages
from vla_drivers.rig import Rig
from vla_safety.types import Array

_FRUITLESS = 8  # tasks in a row that come to nothing
_NOTHING_TO_DO = (
    "I find nothing to practise on; put a few things that I can grasp, and a bowl, in the camera's view"
)


@dataclass(frozen=True)
class Learner:
    """The policy for styles as practice began, and the method by which it learns."""

    rig: Rig
    start: Array  # (traits, cues)
    sees_skills: bool
    method: Callable[[Array, Sequence[Group]], Array] = follow_advantages

    def after(self, attempts: Sequence[PracticeAttempt]) -> Array:
        """Its weights. They depend on nothing else, so a resumed run is the same as an unbroken one."""
        groups = [list(same) for _, same in groupby(attempts, lambda each: (each.group, each.cues))]
        return self.method(self.start, list(map(_group, groups)))

    def cues(self, task: PracticeTask) -> Array:
        return cues_of(task.skill if self.sees_skills else None, self.rig).round(4)

    def style(self, traits: Array) -> Style:
        return Style.of(traits, self.rig.robot.tabletop.scale)


def practise(
    bench: Bench, learner: Learner, journal: PracticeJournal, seconds: float, most: int, seed: int
) -> Iterator[PracticeAttempt]:
    """Goes on from the journal until it has `most` attempts, or `seconds` have passed over all runs.

    No attempt but the first begins after that, and none is cut short.
    Raises `Interrupted` if it cannot go on.
    """
    began = time.monotonic() - journal.record.seconds

    def may_go_on() -> bool:
        made = len(journal.record.attempts)
        return not made or (made < most and time.monotonic() - began < seconds)

    group = fruitful = max((each.group for each in journal.record.attempts), default=0)
    while may_go_on():
        earlier = [each for each in journal.record.attempts if each.group < group]
        left = draw_noise(seed + group)[len(journal.record.attempts) - len(earlier) :]
        if len(left) and (task := bench.set_task(seed + group)):
            cues, weights = learner.cues(task), learner.after(earlier)
            for noise in left:
                if not (may_go_on() and (check := bench.attempt(learner.style(weights @ cues + noise)))):
                    break
                made = PracticeAttempt(
                    group=group,
                    task=task.skill.words,
                    cues=cues.tolist(),
                    noise=noise.tolist(),
                    success=check.success,
                    reward=round(check.reward, 4),
                    seen=check.seen,
                )
                journal.add(made, time.monotonic() - began)
                fruitful = group
                yield made
        if (group := group + 1) - fruitful > _FRUITLESS:
            raise Interrupted(_NOTHING_TO_DO)


def take_turns(
    bench: Bench, learner: Learner, weights: Array, journal: PracticeJournal, pairs: int, seed: int
) -> Iterator[tuple[bool, bool]]:
    """Has the old habits and the new `weights` each try new tasks, in either order, up to `pairs` in all."""
    fruitless = 0
    while (done := len(journal.record.trials)) < pairs:
        number, successes = seed + _FRUITLESS * done + fruitless, {}
        if task := bench.set_task(number):
            for is_new in np.random.default_rng([number, 1]).permutation(2):
                if check := bench.attempt(
                    learner.style((learner.start, weights)[is_new] @ learner.cues(task))
                ):
                    successes[is_new] = check.success
        if len(successes) == 2:
            journal.add_trials(successes[0], successes[1])
            fruitless = 0
            yield successes[0], successes[1]
        elif (fruitless := fruitless + 1) == _FRUITLESS:
            raise Interrupted(_NOTHING_TO_DO)


def _group(attempts: Sequence[PracticeAttempt]) -> Group:
    noise, rewards = zip(*((each.noise, each.reward) for each in attempts), strict=True)
    return Group(np.array(attempts[0].cues), np.array(noise), np.array(rewards))
