"""`vla mcp`, and the part of `vla run` that takes whole jobs."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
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
)

if TYPE_CHECKING:
    from vla.agent.assembly import Parts
    from vla.agent.job import Step
    from vla.agent.memory import Memory
    from vla.runtime.log import RunLog
    from vla_drivers.arm import GatedArm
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

    def parts(self, rig: "Rig", stack: ExitStack) -> "Parts":
        from vla.agent.assembly import Parts
        from vla.agent.job import Budget
        from vla.agent.language_model import rewriter_for
        from vla.perception.view import Eyes
        from vla.runtime.policy import load_skills

        policy, eyes = load_skills(self.bundle, rig, self.device), Eyes(rig, self.eyes)
        memory = stack.enter_context(closing(self.open_memory()))
        rewriter = rewriter_for(self.llm, self.llm_model) if self.llm else None
        return Parts(policy, eyes, memory, Budget(self.max_skills, self.max_seconds), rewriter)


def run_job(
    request: str,
    rig: "Rig",
    options: AgentOptions,
    seed: int,
    scene: str | None,
    dry_run: bool,
    logs: Path,
    show: Callable[[object, str], None],
) -> bool:
    """Whether it ended well."""
    from vla.agent.agent import Report
    from vla.agent.assembly import hands_on, open_rig
    from vla.runtime.loop import Outcome, Result

    with ExitStack() as stack:
        parts = options.parts(rig, stack)
        arm, cameras = open_rig(
            rig, stack, _spelt_out(request, parts.memory), seed, scene, deliver_signals=False
        )
        path, log = _open_log(logs, arm, request, stack)
        executor = stack.enter_context(hands_on(arm, cameras, parts, log))
        agent = parts.agent(executor, lambda text: os.isatty(0) and not arm.stopped and confirm(text))
        agent.listeners.append(_print_step)
        if dry_run:
            plan = agent.plan(request)
            outcome = Outcome.REFUSED if plan.refusal else Outcome.UNVERIFIED
            report = Report(
                outcome,
                plan.refusal or "; ".join(filter(None, ["dry run: nothing moved", plan.note])),
                plan.skills,
            )
        else:
            report = agent._run(request, approved=True)  # the operator has typed it
        log.result(Result(report.outcome, report.reason, report.steps))
    lines = [f"{number}. {skill}" for number, skill in enumerate(report.plan, 1)] * dry_run
    show(
        {**asdict(report), "log": str(path)}, "\n".join([*lines, f"{report.outcome.value}: {report.reason}"])
    )
    return report.outcome in (Outcome.SUCCESS, Outcome.UNVERIFIED)


def _open_log(folder: Path, arm: "GatedArm", request: str, stack: ExitStack) -> "tuple[Path, RunLog]":
    from vla.runtime.log import RunLog, new_log_file

    path = new_log_file(folder)
    return path, stack.enter_context(closing(RunLog(path.open("xb"), arm, request)))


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
    print(f"{step.intent}\n  did: {step.action}\n  saw: {step.observation}", file=sys.stderr, flush=True)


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
    log_dir: LogOption = None,
) -> None:
    """Serve look, plan, run, status and stop to another agent, on standard input and output."""
    from vla.agent.assembly import hands_on, open_rig
    from vla.agent.mcp import make_server
    from vla.runtime.log import default_log_folder
    from vla_drivers.rig import load_rig

    loaded, options = load_rig(rig), AgentOptions(memory, bundle, eyes, None, None, max_skills, max_seconds)
    logs = log_dir or default_log_folder()
    with ExitStack() as stack:
        parts = options.parts(loaded, stack)
        if loaded.config.driver == "sim":
            arm, cameras = open_rig(loaded, stack, "", seed, scene)
            executor = stack.enter_context(hands_on(arm, cameras, parts, _open_log(logs, arm, "", stack)[1]))
            agent = parts.agent(executor)
            stack.callback(agent._end)
            return make_server(agent).run()

        from vla.cli._teleop import table_for
        from vla.console.app import Options, operate
        from vla.serve.access import listen

        table, _ = table_for(loaded, "", scene, None, seed)
        listener = stack.enter_context(listen("127.0.0.1", port))
        settings = Options(
            "",
            listener,
            logs,
            scene=table,
            seed=seed,
            parts=parts,
            client=lambda agent: make_server(agent).run(),
        )
        operate(
            loaded,
            parts.policy,
            settings,
            lambda url: print(f"approve requests at {url}", file=sys.stderr, flush=True),
        )
