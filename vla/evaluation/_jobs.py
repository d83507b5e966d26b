"""A long task in the simulator: the agent works from pixels, and the simulator's truth scores it."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from vla.agent.assembly import Parts, hands_on
from vla.agent.english import read
from vla.agent.executor import Executor, Interrupted, Manner
from vla.agent.goal import Refusal, ground
from vla.agent.job import Budget
from vla.agent.memory import Memory
from vla.agent.planning import plan
from vla.evaluation.episode import Episode, Verdict
from vla.perception.view import Eyes, View
from vla.runtime.loop import Outcome, Result
from vla.runtime.types import Policy
from vla_sim.long import TIME_LIMIT, Mishap, achieved


def play_long(episode: Episode, policy: Policy, eyes: Path | None, checked: bool = True) -> Verdict:
    world, task = episode.world, episode.trial.long
    assert task is not None
    mishap = Mishap(world, task, np.random.default_rng(0))
    with closing(Memory(None)) as memory, episode.devices(deliver_signals=True) as (arm, cameras):
        parts = Parts(policy, Eyes(episode.rig, eyes), memory, Budget(seconds=TIME_LIMIT))
        arm.listeners += [lambda _: episode.audit.watch(), lambda _: mishap.watch()]
        with hands_on(arm, cameras, parts) as executor:
            if checked:
                report = parts.agent(executor).run(task.request)
                result = Result(report.outcome, report.reason, report.steps)
            else:
                result = _unchecked(executor, task.request)
        seconds, true = world.now(), achieved(task, world)
    success = true and result.outcome in (Outcome.SUCCESS, Outcome.UNVERIFIED)
    stage = (
        "wrongly_done" if result.outcome in (Outcome.SUCCESS, Outcome.UNVERIFIED) else result.outcome.value
    )
    verdict = Verdict(
        result, success, None if success else stage, False, episode.audit.violations(), seconds, None
    )
    return replace(verdict, claimed=result.outcome is Outcome.SUCCESS, disturbed=mishap.happened)


def _unchecked(executor: Executor, request: str) -> Result:
    """A baseline: the first plan, with each skill run once and taken to have worked."""
    try:
        executor.take()
        executor.withdraw()
        view = executor.look()
        skills = plan(ground(read(request), view), view)
        for index, skill in enumerate(skills):
            spot = executor.spot_for(skills[index:], view)
            executor.put(skills[index:], view, Manner(), persist=True)
            executor.withdraw()
            place = spot.place if spot else view.places[skill.target or skill.thing]
            view = View({**view.places, skill.thing: place}, {**view.on, skill.thing: skill.target})
    except (Refusal, Interrupted) as why:
        return Result(
            Outcome.REFUSED if isinstance(why, Refusal) else Outcome.STOPPED, str(why), executor.decisions
        )
    return Result(Outcome.UNVERIFIED, "every skill has been run", executor.decisions)
