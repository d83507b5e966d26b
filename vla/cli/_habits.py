"""The part of `vla improve` that learns habits: from practice, or from preferences."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from vla.agent.assembly import load_skills
from vla.agent.executor import Interrupted
from vla.cli._common import confirm, progress, say
from vla.cli._learnt import Learnt
from vla.collect.practice.benches import Attempter, Bench, SimulatedTables, own_table
from vla.collect.practice.journal import BUNDLE, PracticeJournal
from vla.collect.practice.session import Learner, practise, take_turns
from vla.collect.practice.tasks import attempt
from vla.rates import wilson_interval
from vla.runtime.expert.bundle import SHIPPED_EXPERT, is_expert
from vla.runtime.habits import CUES, Habits, open_habits
from vla.runtime.style import OPENING, PACE, TRAITS, TURN, spreads
from vla.runtime.types import ActionSpace
from vla.station import Options
from vla_drivers.protocols import Setup
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Array

_OWN_SEEDS = 2_000_000  # past those of the comparison, so that it is never on a table that was practised
_NOTICEABLE = 0.25  # spreads


class HabitRun:
    """One bundle, rig and folder. Whatever can be refused is, before anything moves."""

    def __init__(
        self,
        rig: Rig,
        bundle: Path | None,
        out: Path,
        suite: str,
        objects: Path | None,
        seed: int,
        options: Options,
    ) -> None:
        self.old, self.on_arm = (bundle or SHIPPED_EXPERT).resolve(), rig.config.driver != "sim"
        if self.old in (out.resolve(), out.resolve() / BUNDLE) or self.old in out.resolve().parents:
            raise InputError(f"{out} would change the old bundle, which is to be kept; name another --out")
        policy = load_skills(self.old, rig)
        if not is_expert(self.old) and vars(policy)["spec"].action_space is not ActionSpace.TOOL_STEPS:
            raise InputError(f"{bundle} gives joint positions, which habits cannot change; use --corrections")
        habits = open_habits(self.old, rig)
        start = habits.matrix if habits else np.zeros((len(TRAITS), len(CUES)))
        self._learner, self._rig, self._seed = Learner(rig, start, is_expert(self.old)), rig, seed
        self._suite, self._objects, self._options = suite, objects, options
        self._open_journal = partial(PracticeJournal, out, rig, bundle=vars(policy)["fingerprint"])

    def practise(self, minutes: float, most: int, record: Path | None, pairs: int) -> Learnt:
        journal = self._open_journal(suite=self._suite, objects=self._objects, seed=self._seed)
        trouble = None
        with ExitStack() as stack:
            attempter: Attempter = attempt
            if record:
                from vla.collect.practice.recording import recording

                attempter = stack.enter_context(recording(record, self._rig))
            bench = self._bench(stack, f"practise for up to {minutes:g} minutes, and then ", pairs, attempter)
            try:
                with progress() as update:
                    seconds, seed = 60 * minutes, self._seed + _OWN_SEEDS
                    for made in practise(bench, self._learner, journal, seconds, most, seed):
                        count = len(journal.record.attempts)
                        if self.on_arm:
                            say(f"attempt {count}: {made.task}\n  saw: {made.seen}")
                        update(f"attempt {count}; seconds", int(journal.record.seconds), int(seconds))
            except Interrupted as why:
                trouble = str(why)
            attempts = journal.record.attempts
            if not attempts:
                raise InputError(str(trouble))
            successes, spent = sum(each.success for each in attempts), journal.record.seconds
            learnt = Learnt(
                {"attempts": len(attempts), "practice": {"successes": successes, "seconds": round(spent, 1)}},
                [f"{len(attempts)} attempts in {spent / 60:.1f} minutes; the camera saw {successes} succeed"],
                trouble=trouble,
            )
            return self._finish(journal, learnt, self._learner.after(attempts), lambda: bench, pairs)

    def prefer(self, recordings: Sequence[Path], pairs: int) -> Learnt:
        from vla.train.habits import follow_preferences, foretold
        from vla.train.preferences import pairs_in

        journal = self._open_journal()
        if not (found := [pair for root in dict.fromkeys(recordings) for pair in pairs_in(root, self._rig)]):
            raise InputError(
                "there is no choice between two attempts, and no takeover at a grasp or a release; "
                f"compare some in `vla teleop --record {recordings[0]}`"
            )
        right, takeovers = foretold(found), sum(pair.is_takeover for pair in found)
        low, high = wilson_interval(right, len(found))
        learnt = Learnt(
            {
                "preferences": {
                    "pairs": len(found),
                    "takeovers": takeovers,
                    "foretold": right,
                    "ci95": [low, high],
                }
            },
            [
                f"{len(found)} pairs, of which {takeovers} are takeovers",
                f"from the others it foretells {right} of them (95% interval {low:.1%} to {high:.1%})",
            ],
            is_preferred=low > 0.5,
        )
        with ExitStack() as stack:
            weights = follow_preferences(self._learner.start, found)
            return self._finish(
                journal, learnt, weights, lambda: self._bench(stack, "", pairs, attempt), pairs
            )

    def _finish(
        self, journal: PracticeJournal, learnt: Learnt, weights: Array, bench: Callable[[], Bench], pairs: int
    ) -> Learnt:
        """Saves the bundle, and on an arm tries it."""
        habits = Habits.of(weights, self._rig)
        journal.save_bundle(self.old, habits)
        learnt.report["changes"], words = self._changes(habits.matrix)
        learnt.lines.append(f"for a usual thing it changes {words or 'next to nothing'}")
        if self.on_arm and pairs and not learnt.trouble:
            try:
                for _ in take_turns(bench(), self._learner, habits.matrix, journal, pairs, self._seed):
                    say(f"pair {len(journal.record.trials)} of {pairs} is done")
            except Interrupted as why:
                learnt.trouble = str(why)
            else:
                old, new = map(list, zip(*journal.record.trials[:pairs], strict=True))
                learnt.scores = {"old": old, "new": new}
        return learnt

    def _bench(self, stack: ExitStack, first: str, pairs: int, attempter: Attempter) -> Bench:
        if not self.on_arm:
            from vla.evaluation.suites import Evaluation

            return SimulatedTables(
                Evaluation(self._rig, self._suite, self.old, objects=self._objects), attempter
            )
        if not confirm(
            f"The arm is to {first}make {pairs} pairs of trials, all by itself. It will move anything on its "
            "table, and will miss and drop things. Take away what may break, and keep a physical stop within "
            "reach. May it start?"
        ):
            raise InputError("the operator has not approved it, so nothing moved; answer y to start")
        setup = Setup(objects=self._objects, seed=self._seed)
        return stack.enter_context(own_table(self._rig, self.old, setup, self._options, attempter))

    def _changes(self, weights: Array) -> tuple[dict[str, float], str]:
        """For a thing of usual size in the middle of the table, in SI units and in words."""
        before, after = (each[:, 0].copy() for each in (self._learner.start, weights))
        before[PACE], after[PACE] = min(before[PACE], 0), min(after[PACE], 0)
        change = after - before
        if not self._learner.sees_skills:
            change[OPENING] = change[TURN] = 0
        amounts = change * spreads(self._rig.robot.tabletop.scale)
        units = {TURN: (180 / np.pi, " degrees"), PACE: (100, "%")}
        words = [
            f"{TRAITS[index]} by {factor * amounts[index]:+.0f}{unit}"
            for index in np.flatnonzero(np.abs(change) > _NOTICEABLE).tolist()
            for factor, unit in [units.get(index, (1e3, " mm"))]
        ]
        return dict(zip(TRAITS, (amounts.round(4) + 0.0).tolist(), strict=True)), ", ".join(words)
