"""A job in the simulator: the agent works from pixels, and the simulator's truth scores it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from vla.agent import Budget
from vla.agent.assembly import AgentParts, Planning
from vla.agent.executor import Executor, Interrupted
from vla.agent.grounding import ground
from vla.agent.memory import Memory
from vla.agent.planning import plan
from vla.evaluation.episode import Episode, Verdict
from vla.language import Refusal, Request, read
from vla.perception.table import Eyes
from vla.runtime.result import Alarm, Outcome, Result
from vla.runtime.types import Policy
from vla.station import Options, Station
from vla_sim import long
from vla_sim.props import judge

_SAYS_DONE = Outcome.SUCCESS, Outcome.UNVERIFIED
_AS_SHIPPED = Planning()
_UNWATCHED = Options(log=False, deliver_signals=True, frugal=True)


def play_long(
    episode: Episode,
    policy: Policy,
    eyes: Eyes | None,
    checked: bool = True,
    planning: Planning = _AS_SHIPPED,
) -> Verdict:
    world, task = episode.world, episode.trial.long
    assert task is not None
    mishap = long.Mishap(world, task, episode.trial.mishaps())
    result = _work(episode, policy, eyes, long.TIME_LIMIT, mishap.watch, checked, planning)
    seconds, wrong_object, true = world.now(), long.misplaced(task, world), long.achieved(task, world)
    stage = result.outcome.value if result.outcome not in _SAYS_DONE else None if true else "wrongly_done"
    return _verdict(episode, result, stage, wrong_object, seconds, mishap.happened)


def play_errand(
    episode: Episode,
    policy: Policy,
    eyes: Eyes | None,
    checked: bool = True,
    planning: Planning = _AS_SHIPPED,
) -> Verdict:
    """A thing that is missing must be refused, before the arm has moved."""
    world, errand = episode.world, episode.trial.errand
    assert errand is not None
    referee = judge.Judge(world, errand)
    result = _work(
        episode, policy, eyes, judge.TIME_LIMIT * len(errand.steps), referee.watch, checked, planning
    )
    seconds, refused = world.now(), result.outcome is Outcome.REFUSED
    if errand.thing is None:
        stage = None if refused and episode.motionless else "not_refused"
    elif refused or result.outcome is Outcome.STOPPED:
        stage = "not_seen" if refused else "stopped"
    else:
        stage = referee.stage() or (None if result.outcome in _SAYS_DONE else "unconfirmed")
    verdict = _verdict(episode, result, stage, referee.wrong_object, seconds)
    return replace(verdict, knocked_at=referee.knocked_at)


def play_task(
    episode: Episode,
    policy: Policy,
    eyes: Eyes | None,
    checked: bool = True,
    planning: Planning = _AS_SHIPPED,
) -> Verdict:
    """One instruction of a suite for policies, under that suite's own referee and time limit."""
    with _agent_at(episode, policy, eyes, episode.time_limit, checked, planning) as (station, run):
        return episode.judge(station, run)


def _work(
    episode: Episode,
    policy: Policy,
    eyes: Eyes | None,
    seconds: float,
    watch: Callable[[], None],
    checked: bool,
    planning: Planning,
) -> Result:
    with _agent_at(episode, policy, eyes, seconds, checked, planning) as (_, run):
        episode.simulation.listeners.append(watch)
        return run()


@contextmanager
def _agent_at(
    episode: Episode, policy: Policy, eyes: Eyes | None, seconds: float, checked: bool, planning: Planning
) -> Iterator[tuple[Station, Callable[[], Result]]]:
    """A station on the episode's world, and the call that has the agent do its trial.

    With no `eyes` there is no agent, and the policy gets the request whole.
    """
    if eyes is None:
        policy.prepare(episode.trial.instruction)
        with episode.station(policy) as station:
            yield station, lambda: _whole(station, episode.trial.instruction, seconds)
        return

    def run() -> Result:
        if not checked:
            return _unchecked(parts.executor(station), episode.trial.instruction)
        alarms, now = list[Alarm](), episode.world.now
        station.loop.alarm_listeners.append(lambda alarm: alarms.append(replace(alarm, time=now())))
        report = parts.agent(station).run_approved(episode.trial.instruction)
        return Result(report.outcome, report.reason, report.steps, tuple(alarms))

    with closing(Memory(None)) as memory:
        parts = AgentParts(episode.rig, policy, eyes, memory, Budget(seconds=seconds), planning=planning)
        with episode.station(skills=parts.skills, options=_UNWATCHED) as station:
            yield station, run


def _whole(station: Station, text: str, seconds: float) -> Result:
    """Many policies never say that they are done. As in the other suites, the table alone then decides."""
    result = station.run(text, seconds)
    return replace(result, outcome=Outcome.UNVERIFIED) if result.outcome is Outcome.FAILED else result


def _verdict(
    episode: Episode,
    result: Result,
    stage: str | None,
    wrong_object: bool,
    seconds: float,
    disturbed: bool = False,
) -> Verdict:
    violations, claimed = episode.audit.violations(), result.outcome is Outcome.SUCCESS
    return Verdict(result, stage is None, stage, wrong_object, violations, seconds, None, claimed, disturbed)


def _unchecked(executor: Executor, text: str) -> Result:
    """A baseline: the first plan, with each skill run once and taken to have worked."""
    try:
        request = read(text)
        assert isinstance(request, Request)
        executor.take()
        executor.withdraw()
        table = executor.look_for(request.goal)
        for skill in executor.rehearse(plan(ground(request.goal, table, executor.view), table), table):
            executor.put(skill, persist=True)
            executor.withdraw()
    except (Refusal, Interrupted) as why:
        outcome = Outcome.REFUSED if isinstance(why, Refusal) else Outcome.STOPPED
        return Result(outcome, str(why), executor.decisions)
    return Result(Outcome.UNVERIFIED, "every skill has been run", executor.decisions)
