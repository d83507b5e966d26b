"""`vla mcp`, and the part of `vla run` that takes whole jobs."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import (
    BundleOption,
    EyesOption,
    LogOption,
    RigOption,
    SeedOption,
    confirm,
    say,
)
from vla.cli._options import FullSpeedOption, SlowOption

if TYPE_CHECKING:
    from vla.agent.assembly import AgentParts
    from vla.agent.job import Step
    from vla.agent.memory import Memory
    from vla.station import Options, Station
    from vla_drivers.protocols import Setup
    from vla_drivers.rig import Rig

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
    memory: Path | None = None
    bundle: Path | None = None
    eyes: Path | None = None
    llm: str | None = None
    llm_model: str | None = None
    max_skills: int = 20
    max_seconds: int = 300
    device: str = "auto"

    def open_memory(self) -> "Memory":
        from vla.agent.memory import Memory, default_memory

        return Memory(self.memory or default_memory())

    def takes(self, request: str) -> bool:
        """With a language model, every sentence is the agent's. A memory that does not exist is not made."""
        from vla.agent.memory import Memory, default_memory
        from vla.agent.request import is_job

        with closing(
            self.open_memory() if (self.memory or default_memory()).exists() else Memory(None)
        ) as memory:
            return is_job(request, memory) or self.llm is not None

    def parts(self, rig: "Rig", stack: ExitStack) -> "AgentParts":
        from vla.agent.assembly import AgentParts
        from vla.agent.job import Budget
        from vla.agent.language_model import rewriter_for
        from vla.perception.view import Eyes
        from vla.runtime.policy import load_skills

        policy, eyes = load_skills(self.bundle, rig, self.device), Eyes(rig, self.eyes)
        memory = stack.enter_context(closing(self.open_memory()))
        rewriter = rewriter_for(self.llm, self.llm_model) if self.llm else None
        return AgentParts(rig, policy, eyes, memory, Budget(self.max_skills, self.max_seconds), rewriter)


def run_job(
    rig: "Rig",
    setup: "Setup",
    options: "Options",
    for_agent: AgentOptions,
    show: Callable[[object, str], None],
) -> bool:
    """Carries out `options.instruction`, and says whether that ended well."""
    from vla.agent.agent import Report
    from vla.runtime.result import Outcome, Result
    from vla.station import open_station

    request = options.instruction
    with ExitStack() as stack:
        parts = for_agent.parts(rig, stack)
        setup = replace(setup, request=_spelt_out(request, parts.memory))
        station = stack.enter_context(open_station(rig, None, parts.skills, setup, options))
        agent = parts.agent(station, lambda text: os.isatty(0) and not station.stopped and confirm(text))
        agent.listeners.append(_print_step)
        if options.dry_run:
            plan = agent.plan(request)
            reason = plan.refusal or "; ".join(filter(None, ["dry run: nothing moved", plan.note]))
            report = Report(Outcome.REFUSED if plan.refusal else Outcome.UNVERIFIED, reason, plan.skills)
            station.record(Result(report.outcome, report.reason, 0))
        else:
            report = agent.run_approved(request)
    lines = [f"{number}. {skill}" for number, skill in enumerate(report.plan, 1)] * options.dry_run
    lines.append(f"{report.outcome.value}: {report.reason}")
    show({**asdict(report), "log": str(station.log_path)}, "\n".join(lines))
    return report.outcome in (Outcome.SUCCESS, Outcome.UNVERIFIED)


def _spelt_out(request: str, memory: "Memory") -> str:
    """With the things that its names and routines stand for, so that a simulated table can have them."""
    from vla.agent.english import words_of

    text = f" {' '.join(words_of(request))} "
    return " ".join(
        [
            request,
            *(str(meant) for name, meant in (memory.names | memory.routines).items() if f" {name} " in text),
        ]
    )


def _print_step(step: "Step") -> None:
    say(f"{step.intent}\n  did: {step.action}\n  saw: {step.observation}")


def mcp(
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    eyes: EyesOption = None,
    memory: MemoryOption = None,
    scene: Annotated[str | None, typer.Option(help='Simulation: "red block, blue bowl", or a file.')] = None,
    seed: SeedOption = 0,
    max_skills: MaxSkillsOption = 20,
    max_seconds: MaxSecondsOption = 300,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Hardware: the console's.")] = 8765,
    slow: SlowOption = False,
    full_speed: FullSpeedOption = False,
    log_dir: LogOption = None,
) -> None:
    """Serve look, plan, run, status and stop to another agent, on standard input and output.

    On hardware a person approves each request in the console. Its address, which that agent must not get, is
    in the file console-PORT.url in ~/.local/state/vla.
    """
    from vla.agent.mcp import make_server
    from vla.station import Options, open_station
    from vla_drivers.protocols import Setup
    from vla_drivers.rig import load_rig

    loaded = load_rig(rig, slow)
    simulated = loaded.config.driver == "sim"
    options = Options(log=log_dir or True, full_speed=full_speed, deliver_signals=simulated)
    with ExitStack() as stack:
        parts = AgentOptions(memory, bundle, eyes, None, None, max_skills, max_seconds).parts(loaded, stack)
        setup = Setup(scene=scene, seed=seed)
        station = stack.enter_context(open_station(loaded, None, parts.skills, setup, options))
        if simulated:
            make_server(stack.enter_context(closing(parts.agent(station)))).run()
        else:
            _serve_supervised(station, parts, port, stack)


def _serve_supervised(station: "Station", parts: "AgentParts", port: int, stack: ExitStack) -> None:
    """The client reads standard error too, so the console's token goes to a private file."""
    from vla.agent.mcp import make_server
    from vla.console.app import ConsoleOptions, operate
    from vla.serve.access import listen
    from vla_configs.storage import state_folder, write_atomically

    listener = stack.enter_context(listen("127.0.0.1", port))
    file = state_folder() / f"console-{listener.getsockname()[1]}.url"
    stack.callback(file.unlink, missing_ok=True)

    def ready(url: str) -> None:
        write_atomically(file, f"{url}\n".encode())
        say("each request waits for a person's approval in the console")

    operate(station, ConsoleOptions(listener, parts=parts, client=lambda a: make_server(a).run()), ready)
