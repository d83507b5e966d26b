"""The camera's verdict on one sentence that a policy carries out by itself, with no agent."""

from dataclasses import replace

from vla.agent.choosing import NotSeen
from vla.agent.grounding import Grounding
from vla.agent.planning import Placement
from vla.agent.plans import Plan, meanings_of
from vla.agent.targets import describe, is_at
from vla.agent.viewpoint import Viewpoint
from vla.language import Question, Refusal, Request, pick_and_place, read
from vla.perception.table import Eyes, Table
from vla.runtime.result import Outcome, Result
from vla.runtime.types import Policy
from vla.station import Station

_SETTLING = 0.4  # seconds before each look


class Witness:
    """A camera's check on a run.

    It looks as it is made, to settle what the sentence's names mean, and again after the run. With no `eyes`
    it only reads. A policy that takes any text is never refused on its behalf.
    """

    def __init__(self, station: Station, policy: Policy, eyes: Eyes | None, text: str) -> None:
        self._station, self._eyes, self._text = station, eyes, text
        self._wanted: Placement | None = None
        self.plan = Plan()
        try:
            if isinstance(request := read(text), Request):
                self._settle(request)
        except Refusal as why:
            self.plan = replace(self.plan, refusal=str(why), question=isinstance(why, Question))
        if getattr(policy, "takes", "text") == "text":
            lines = (" ".join(text.split()),)
            self.plan = Plan(lines, note="the policy gets the sentence whole", understood=lines)

    def run(self, time_limit: float | None = None) -> Result:
        """`success` only if the camera shows it."""
        if self.plan.refusal:
            return Result(Outcome.REFUSED, self.plan.refusal, 0)
        station, wanted = self._station, self._wanted
        result = station.run(self._text, time_limit)
        ended = result.outcome in (Outcome.FAILED, Outcome.UNVERIFIED)
        if not (wanted and ended) or station.arm.is_dry_run or station.arm.holding:
            return result
        stays = all(self._shows(wanted) for _ in range(2))
        if not stays and station.loop.call(station.arm.home):
            self._shows(wanted)  # the hand may have hidden it
        if stop := station.stopped:
            return replace(result, outcome=Outcome.STOPPED, reason=str(stop))
        table, thing = self._table, wanted.thing
        seen = describe(table, thing, wanted.target)
        if thing not in table.bounds or thing in table.doubtful:
            return replace(result, reason=f"{result.reason}; {seen}")
        if is_at(table, thing, wanted.target):
            return replace(result, outcome=Outcome.SUCCESS, reason=seen, blocked_by=())
        return replace(result, outcome=Outcome.FAILED, reason=f"{result.reason}; {seen}")

    def _settle(self, request: Request) -> None:
        self.plan = Plan(request.understood, note="; ".join(request.notes), understood=request.understood)
        if not (self._eyes and (plain := pick_and_place(request))):
            return
        self._eyes.check(plain.step)
        self._names, self._table = request.goal.names(), Table()
        grounding = Grounding(self._look(), Viewpoint.of(self._station.rig, self._eyes.camera))
        try:
            (stage,) = grounding.stages(request.goal)
        except NotSeen as why:
            raise why.among(self._table) from None
        self._wanted = next((Placement(*each) for each in stage.items()), None)
        self.plan = replace(self.plan, meanings=meanings_of(grounding))

    def _shows(self, wanted: Placement) -> bool:
        station, until = self._station, self._station.arm.clock.now() + _SETTLING
        station.loop.wait(lambda: station.arm.clock.now() >= until)
        return is_at(self._look(), wanted.thing, wanted.target) and wanted.thing not in self._table.doubtful

    def _look(self) -> Table:
        assert self._eyes
        station, eyes = self._station, self._eyes
        joints = station.measure().joints
        self._table = eyes.look(
            station.camera(eyes.camera, eyes.rows).read().image, joints, self._names, self._table
        )
        return self._table
