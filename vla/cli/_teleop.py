"""`vla teleop`."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._agent import AgentOptions, MemoryOption
from vla.cli._common import (
    BundleOption,
    DeviceName,
    DeviceOption,
    EyesOption,
    JsonOption,
    LogOption,
    ObjectsOption,
    PlannerOption,
    RigOption,
    SeedOption,
    WorkersOption,
    mode_of,
    output,
    progress,
)
from vla.cli._evaluate import describe
from vla.cli._options import FullSpeedOption, SlowOption
from vla.cli._serve import PolicyConfigOption, PolicyOption
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.agent.assembly import AgentParts
    from vla.evaluation.suites import Evaluation
    from vla.runtime.planner import Mode
    from vla.runtime.types import Policy
    from vla_drivers.rig import Rig
    from vla_sim.scene import Scene

_Show = Callable[[object, str], None]


def teleop(
    instruction: Annotated[
        str | None, typer.Argument(help="The first task. It can be changed later.")
    ] = None,
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    device: DeviceOption = DeviceName.AUTO,
    source: PolicyOption = None,
    policy_config: PolicyConfigOption = None,
    planner: PlannerOption = None,
    record: Annotated[Path | None, typer.Option(help="A dataset's folder: new, or one to add to.")] = None,
    keys: Annotated[bool, typer.Option("--keys", help="Drive from this terminal.")] = False,
    leader: Annotated[bool, typer.Option("--leader", help="Use the rig's SO-101 leader arm.")] = False,
    slow: SlowOption = False,
    full_speed: FullSpeedOption = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The console's. 0 takes a free one.")] = 8765,
    scene: Annotated[str | None, typer.Option(help='Simulation: "red block, blue bowl", or a file.')] = None,
    objects: ObjectsOption = None,
    suite: Annotated[str | None, typer.Option(help="Simulation: take the scene from this suite.")] = None,
    seed: SeedOption = 2_000_000,
    scripted: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1_000_000,
            help="Episodes for a scripted operator. With --bundle it only helps.",
        ),
    ] = None,
    memory: MemoryOption = None,
    eyes: EyesOption = None,
    workers: WorkersOption = None,
    log_dir: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Drive the arm from a browser, hand it to the policy and back, and record."""
    with output(as_json) as show:
        from vla.runtime.preprocess import instruction_words
        from vla_drivers.rig import load_rig

        loaded = load_rig(rig, slow)
        if (source and (bundle or planner or objects or scripted)) or (policy_config and not source):
            raise InputError(
                "--policy-config goes with --policy, and that with no --bundle, --planner, --objects or "
                "--scripted; leave one out"
            )
        if scripted:
            from vla.evaluation.suites import Evaluation
            from vla_sim.suites import check_suite

            if instruction is not None or keys or leader or scene or objects or slow:
                raise InputError(
                    "a scripted operator needs no instruction, --keys, --leader, --scene, --objects or --slow"
                )
            name, folder = check_suite(suite or "standard"), bundle and bundle.absolute()
            job = Evaluation(loaded, name, folder, device=device.value, planner=mode_of(planner))
            return _scripted(job, range(seed, seed + scripted), record, workers, show)

        from vla.agent.assembly import takes_skills
        from vla.console.app import ConsoleOptions, operate
        from vla.serve.access import listen
        from vla.serve.client import RemotePolicy
        from vla.station import Options, open_station
        from vla_drivers.protocols import Setup

        for_agent = AgentOptions(
            memory, bundle, eyes, device=device.value, objects=objects, planner=mode_of(planner)
        )
        is_job = instruction is not None and not source and for_agent.takes(instruction, loaded)
        if instruction is not None and not is_job:
            instruction_words(instruction)
        if keys:
            from vla.console.terminal import check_terminal

            check_terminal()
        text = " ".join((instruction or "").split())
        if remote := RemotePolicy(source, loaded, policy_config, device.value) if source else None:
            loaded = remote.rig
        table, text = _table_for(loaded, text, scene, suite, seed, for_agent if is_job or objects else None)
        with listen("127.0.0.1", port) as listener, ExitStack() as stack:
            needed = is_job or bool(objects or eyes)
            parts = None if remote else _agent_parts(for_agent, loaded, stack, needed)
            all_jobs = parts is not None and (objects or takes_skills(bundle, loaded))
            if policy := remote or (
                None if all_jobs else _policy(loaded, bundle, device.value, mode_of(planner))
            ):
                policy.prepare("warm up")
            setup = Setup(scene=table, seed=seed, real_time=True, views=True)
            options = Options(text, log_dir or True, full_speed=full_speed)
            skills = parts.skills if parts else None
            station = stack.enter_context(open_station(loaded, policy, skills, setup, options))
            console = ConsoleOptions(listener, text, record, keys, leader, parts)
            is_whole = operate(station, console, lambda url: show({"url": url}, f"open {url}\nCtrl+C ends"))
    raise typer.Exit(int(not is_whole))


def _table_for(
    rig: "Rig", text: str, scene: str | None, suite: str | None, seed: int, job: AgentOptions | None
) -> "tuple[Scene | None, str]":
    if rig.is_real:
        if scene or suite:
            raise InputError("--scene and --suite need the simulator; leave them out")
        return None, text
    from vla.evaluation.tables import named_in
    from vla_sim.settings import setting_for
    from vla_sim.staging import stage_any

    if job and job.objects and suite:
        raise InputError("a suite sets its own table; give either --objects or --suite")
    if job and not suite:
        return job.scene_for(text, rig, scene, seed), text
    trial = stage_any(text, seed, scene, suite, setting_for(rig), named_in(text))
    return trial.scene, text or trial.instruction


def _policy(rig: "Rig", bundle: Path | None, device: str, mode: "Mode | None") -> "Policy | None":
    """A rig that no shipped policy fits can still be driven, and recorded for one."""
    from vla.runtime.bundle import open_bundle, shipped_for
    from vla.runtime.planner import load_planner

    if bundle is None:
        try:
            open_bundle(shipped_for(rig.robot_name)).manifest.spec.check_fits(rig)
        except InputError:
            return None
    return load_planner(bundle, rig, device, mode)


def _agent_parts(options: AgentOptions, rig: "Rig", stack: ExitStack, needed: bool) -> "AgentParts | None":
    """A rig on which no detector works can still be driven. The backbone is fetched only if `needed`."""
    from vla.runtime.published import at_hand

    try:
        return options.parts(rig, stack) if needed or not rig.is_real or at_hand() else None
    except InputError:
        if needed:
            raise
        return None


def _scripted(
    evaluation: "Evaluation", seeds: range, record: Path | None, workers: int | None, show: _Show
) -> None:
    from vla.collect.scripted import Assignment, run_scripted, summarise
    from vla.pool import all_cores

    job, shifts = Assignment(evaluation, evaluation.bundle is None, record is not None), []
    with progress() as update:
        for shift in run_scripted(job, seeds, record, workers or all_cores()):
            shifts.append(shift)
            update("episodes", shift.score.seed - seeds[0] + 1, len(seeds))
    if not shifts:
        return show({"episodes": 0}, f"{record} has those episodes already")
    report = summarise(evaluation.suite, shifts)
    lines = [describe(report), f"the scripted operator drove {report['operator_share']:.1%} of the steps"]
    show(
        report,
        "\n".join(lines + [f"  asked {count} times: {why}" for why, count in report["requests"].items()]),
    )
