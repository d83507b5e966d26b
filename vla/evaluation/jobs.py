"""A long task in the simulator: the agent works from pixels, and the simulator's truth scores it."""

from contextlib import closing
from pathlib import Path

from vla.agent import Budget
from vla.agent.assembly import AgentParts
from vla.agent.executor import Executor, Interrupted, Manner
from vla.agent.grounding import ground
from vla.agent.memory import Memory
from vla.agent.planning import plan
from vla.evaluation.episode import Episode, Verdict
from vla.language import Refusal, Request, read
from vla.perception.view import Eyes, View
from vla.runtime.result import Outcome, Result
from vla.runtime.skill import Spot
from vla.runtime.types import Policy
from vla_sim.long import TIME_LIMIT, Mishap, achieved, misplaced


def play_long(episode: Episode, policy: Policy, eyes: Path | None, checked: bool = True) -> Verdict:
    rig, world, task = episode.rig, episode.world, episode.trial.long
    assert task is not None
    mishap = Mishap(world, task, episode.trial.mishaps())
    with closing(Memory(None)) as memory:
        parts = AgentParts(rig, policy, Eyes(rig, eyes), memory, Budget(seconds=TIME_LIMIT))
        with episode.station(skills=parts.skills) as station:
            episode.simulation.listeners.append(mishap.watch)
            if checked:
                report = parts.agent(station).run(task.request)
                result = Result(report.outcome, report.reason, report.steps)
            else:
                result = _unchecked(parts.executor(station), task.request)
    seconds, wrong_object, true = world.now(), misplaced(task, world), achieved(task, world)
    says_done = result.outcome in (Outcome.SUCCESS, Outcome.UNVERIFIED)
    return Verdict(
        result=result,
        success=true and says_done,
        stage=result.outcome.value if not says_done else None if true else "wrongly_done",
        wrong_object=wrong_object,
        violations=episode.audit.violations(),
        seconds=seconds,
        knocked_at=None,
        claimed=result.outcome is Outcome.SUCCESS,
        disturbed=mishap.happened,
    )


def _unchecked(executor: Executor, request: str) -> Result:
    """A baseline: the first plan, with each skill run once and taken to have worked."""
    try:
        executor.take()
        executor.withdraw()
        view = executor.look()
        meant = read(request)
        assert isinstance(meant, Request)
        placements = plan(ground(meant.goal, view), view)
        for index, each in enumerate(placements):
            target = executor.target_for(placements[index:], view)
            executor.put(placements[index:], view, Manner(), persist=True)
            executor.withdraw()
            place = target.place if isinstance(target, Spot) else view.places[target]
            view = View({**view.places, each.thing: place}, {**view.on, each.thing: each.target})
    except (Refusal, Interrupted) as why:
        outcome = Outcome.REFUSED if isinstance(why, Refusal) else Outcome.STOPPED
        return Result(outcome, str(why), executor.decisions)
    return Result(Outcome.UNVERIFIED, "every skill has been run", executor.decisions)
