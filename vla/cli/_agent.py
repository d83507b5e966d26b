"""The part of `vla run` that takes whole jobs."""

import os
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import (
    confirm,
    say,
)
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.agent.assembly import AgentParts
    from vla.agent.job import Step
    from vla.agent.memory import Memory
    from vla.agent.plans import Plan
    from vla.agent.reports import Report
    from vla.runtime.planner import Mode
    from vla.station import Options, Station
    from vla_drivers.protocols import Image, Setup
    from vla_drivers.rig import Rig
    from vla_sim.scene import Scene
    from vla_sim.world import World

MemoryOption = Annotated[
    Path | None, typer.Option("--memory", help="The agent's. Default: ~/.local/state/vla/memory.sqlite.")
]
LlmOption = Annotated[
    str | None, typer.Option("--llm", help="Reads free text: a model's name or folder, or an API's URL.")
]
LlmModelOption = Annotated[str | None, typer.Option("--llm-model", help="Which of that API's models.")]
MaxSkillsOption = Annotated[int, typer.Option("--max-skills", min=1, max=10_000, help="For one job.")]
MaxSecondsOption = Annotated[int, typer.Option("--max-seconds", min=1, max=86_400, help="For one job.")]


@dataclass(frozen=True)
class AgentOptions:
    """The command line's choices for a job."""

    memory: Path | None = None
    bundle: Path | None = None
    eyes: Path | None = None
    llm: str | None = None
    llm_model: str | None = None
    max_skills: int = 20
    max_seconds: int = 300
    device: str = "auto"
    objects: Path | None = None
    planner: "Mode | None" = None

    def open_memory(self) -> "Memory":
        from vla.agent.memory import Memory, default_memory

        return Memory(self.memory or default_memory())

    def takes(self, request: str, rig: "Rig", plain_too: bool = True) -> bool:
        """With a language model, every sentence is the agent's. With a bundle that takes any text, none.

        With `plain_too`, it also has one pick and place of solids where the action expert is the default.
        """
        from vla.agent.assembly import takes_any_text, takes_skills
        from vla.agent.routing import is_job

        if self.llm is not None or takes_any_text(self.bundle):
            return self.llm is not None
        if self.objects or (plain_too and takes_skills(self.bundle, rig)):
            return True
        with self._memory_if_any() as memory:
            return is_job(request, memory, everyday=rig.is_real)

    def scene_for(self, request: str, rig: "Rig", scene: str | None, seed: int) -> "Scene":
        """A simulated table for a job, with the things that its names and routines stand for."""
        from vla.evaluation.tables import scene_for
        from vla.language import Refusal

        meant = None
        with self._memory_if_any() as memory, suppress(Refusal):
            meant = memory.read(request) if request else None  # a console may start with none
        return scene_for(meant, seed, scene, rig, self.objects)

    def _memory_if_any(self) -> "closing[Memory]":
        """A memory that does not exist is not made."""
        from vla.agent.memory import Memory, default_memory

        return closing(self.open_memory() if (self.memory or default_memory()).exists() else Memory(None))

    def parts(self, rig: "Rig", stack: ExitStack) -> "AgentParts":
        from vla.agent.assembly import AgentParts, Planning, load_eyes, load_skills, spare_cores
        from vla.agent.job import Budget
        from vla.agent.language_model import rewriter_for

        if self.objects and rig.is_real:
            raise InputError("--objects is for a simulated table; on a real one, just name what is there")
        policy = load_skills(self.bundle, rig, self.device)
        eyes = load_eyes(rig, self.eyes, self.objects is not None, self.device, spare_cores(rig))
        memory = stack.enter_context(closing(self.open_memory()))
        rewriter = rewriter_for(self.llm, self.llm_model) if self.llm else None
        budget = Budget(self.max_skills, self.max_seconds)
        return AgentParts(
            rig, policy, eyes, memory, budget, rewriter, planning=Planning(self.planner, self.bundle)
        )


def say_plan(plan: "Plan") -> None:
    lines = [*filter(None, [plan.note]), *(f"understood: {step}" for step in plan.understood)]
    for line in [*lines, *(f"  {meaning}" for meaning in plan.meanings)]:
        say(line)


@dataclass(frozen=True)
class JobRun:
    """A finished job, with what the command prints of it."""

    report: "Report"
    plan: "Plan"
    log: Path | None
    truth: dict[str, object]  # in simulation, where the things ended
    decision_seconds: list[float]
    frames: "list[Image]"


def run_job(
    rig: "Rig", setup: "Setup", options: "Options", for_agent: AgentOptions, film: bool = False
) -> JobRun:
    """Carries out `options.instruction`, and tells each step as it goes."""
    from vla.station import open_station

    request, seconds = options.instruction, list[float]()
    with ExitStack() as stack:
        world = None
        if not rig.is_real:
            world, setup = _simulate(rig, setup, for_agent, request, stack)
        parts = for_agent.parts(rig, stack)
        with open_station(rig, None, parts.skills, setup, options) as station:
            station.loop.listeners.append(lambda answer, _: seconds.append(answer.seconds))
            if world and film:
                from vla.evaluation.video import Footage

                station.loop.listeners.append((footage := Footage(world)).answer)
            report, plan = _carry_out(parts, station, request, options.dry_run)
        # Only now, since nothing may still be moving the world.
        truth = _truth(world) if world else {}
        frames = list(footage.frames(f"{report.outcome.value}: {report.reason}")) if world and film else []
    return JobRun(report, plan, station.log_path, truth, seconds, frames)


def _carry_out(parts: "AgentParts", station: "Station", request: str, dry_run: bool) -> "tuple[Report, Plan]":
    from vla.agent.reports import Report
    from vla.runtime.result import Outcome, Result

    agent = parts.agent(station, lambda text: os.isatty(0) and not station.stopped and confirm(text))
    agent.listeners.append(_print_step)
    plans: list[Plan] = []
    agent.plan_listeners += [say_plan, plans.append]
    if not dry_run:
        return agent.run_approved(request), plans[0]
    say_plan(plan := agent.plan(request))
    reason = plan.refusal or plan.answer or "; ".join(filter(None, ["dry run: nothing moved", plan.note]))
    outcome = Outcome.REFUSED if plan.refusal else Outcome.ANSWERED if plan.answer else Outcome.UNVERIFIED
    station.record(Result(outcome, reason, 0))
    return Report(outcome, reason, plan.skills, understood=plan.understood), plan


def _simulate(
    rig: "Rig", setup: "Setup", for_agent: AgentOptions, request: str, stack: ExitStack
) -> "tuple[World, Setup]":
    from vla_sim.driver import Simulation
    from vla_sim.world import World

    fixed = None if setup.scene is None else str(setup.scene)
    world = stack.enter_context(World(rig, for_agent.scene_for(request, rig, fixed, setup.seed)))
    return world, replace(setup, scene=Simulation(world))


def _truth(world: "World") -> dict[str, object]:
    from vla.evaluation.tables import positions

    return {"things": list(map(asdict, positions(world)))}


def _print_step(step: "Step") -> None:
    say(f"{step.intent}\n  did: {step.action}\n  saw: {step.observation}")
