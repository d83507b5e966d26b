"""`vla run` and `vla imagine`."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._agent import (
    AgentOptions,
    LlmModelOption,
    LlmOption,
    MaxSecondsOption,
    MaxSkillsOption,
    MemoryOption,
    run_job,
    say_plan,
)
from vla.cli._common import (
    BundleOption,
    DeviceName,
    DeviceOption,
    EyesOption,
    JsonOption,
    LogOption,
    ObjectsOption,
    PlannerMode,
    PlannerOption,
    RigOption,
    SeedOption,
    mode_of,
    output,
)
from vla.cli._options import FullSpeedOption, SlowOption
from vla.cli._serve import PolicyConfigOption, PolicyOption
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.agent.plans import Plan
    from vla.evaluation.single import Run
    from vla.runtime.result import Outcome, Result
    from vla.runtime.types import Policy
    from vla.station import Options
    from vla_drivers.protocols import Setup
    from vla_drivers.rig import Rig


def run(
    instruction: Annotated[str, typer.Argument(help='Such as "put the red block in the blue bowl".')],
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    device: DeviceOption = DeviceName.AUTO,
    policy: PolicyOption = None,
    policy_config: PolicyConfigOption = None,
    seed: SeedOption = 0,
    scene: Annotated[
        str | None, typer.Option(help='Fix the scene: "red block, blue bowl" or a YAML file.')
    ] = None,
    objects: ObjectsOption = None,
    clutter: Annotated[bool, typer.Option("--clutter", help="Stand vases near the way.")] = False,
    planner: PlannerOption = None,
    video: Annotated[Path | None, typer.Option(help="Save a video: .mp4, .webm or .gif.")] = None,
    gui: Annotated[bool, typer.Option("--gui", help="Show the run in a window.")] = False,
    real_time: Annotated[
        bool, typer.Option("--real-time", help="Run on the real clock, as on an arm.")
    ] = False,
    slow: SlowOption = False,
    full_speed: FullSpeedOption = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Do everything but move.")] = False,
    memory: MemoryOption = None,
    eyes: EyesOption = None,
    llm: LlmOption = None,
    llm_model: LlmModelOption = None,
    max_skills: MaxSkillsOption = 20,
    max_seconds: MaxSecondsOption = 300,
    log_dir: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one instruction, or a whole job."""
    with output(as_json) as show:
        from vla.runtime.preprocess import instruction_words
        from vla_drivers.rig import load_rig

        for_agent = AgentOptions(
            memory,
            bundle,
            eyes,
            llm,
            llm_model,
            max_skills,
            max_seconds,
            device.value,
            objects,
            mode_of(planner),
        )
        loaded = load_rig(rig, slow)
        if not (is_job := policy is None and for_agent.takes(instruction, loaded, not clutter)):
            instruction_words(instruction)
        if loaded.is_real and (scene or clutter or video or gui):
            raise InputError("--scene, --clutter, --video and --gui need the simulator; leave them out")
        if (is_job and clutter) or (objects and not is_job):
            raise InputError(
                "--clutter, --policy and a taught --bundle go with one instruction "
                "and no --objects; leave one out"
            )

        from vla.station import Options
        from vla_drivers.protocols import Setup

        options = Options(instruction, log_dir or True, dry_run, full_speed)
        if is_job:
            setup = Setup(scene=scene, seed=seed, real_time=real_time, window=gui)
            outcome = _run_job(loaded, setup, options, for_agent, video, show)
            raise typer.Exit(_status(outcome))

        # A server's delays are real, as are those of a driver.
        real_time = real_time or policy is not None or loaded.config.driver != "sim"
        chosen, loaded = _choose_policy(loaded, bundle, device, planner, policy, policy_config)
        truth: dict[str, object] = {}
        if not loaded.is_real:
            setup = Setup(scene=scene, seed=seed, real_time=real_time, window=gui)
            done = _run_simulated(loaded, chosen, setup, options, clutter, video)
            result, plan, log = done.result, done.plan, done.log
            truth = {"things": list(map(asdict, done.things))}
        else:
            result, plan, log = _run_real(loaded, chosen, options, device)
        lines = [f"{number}. {skill}" for number, skill in enumerate(plan.skills, 1)] * dry_run
        lines += [f"warning at {alarm.time:.1f} s: {alarm.reason}" for alarm in result.alarms]
        lines += [f"{result.outcome.value}: {result.reason}", f"{result.steps} decisions; log: {log}"]
        told = {
            "understood": plan.understood,
            "plan": plan.skills,
            "meanings": list(map(asdict, plan.meanings)),
        }
        show({**asdict(result), **told, **truth, "log": str(log)}, "\n".join(lines))
    raise typer.Exit(_status(result.outcome))


def _run_job(
    rig: "Rig",
    setup: "Setup",
    options: "Options",
    for_agent: AgentOptions,
    video: Path | None,
    show: Callable[[object, str], None],
) -> "Outcome":
    if video:
        from vla.evaluation.video import check_video_path, save_video

        check_video_path(video)
    done = run_job(rig, setup, options, for_agent, film=video is not None)
    if video and done.frames:
        save_video(video, done.frames)
    report, meanings = done.report, list(map(asdict, done.plan.meanings))
    lines = [f"{number}. {skill}" for number, skill in enumerate(report.plan, 1)] * options.dry_run
    lines.append(f"{report.outcome.value}: {report.reason}")
    show({**asdict(report), "meanings": meanings, **done.truth, "log": str(done.log)}, "\n".join(lines))
    return report.outcome


def _status(outcome: "Outcome") -> int:
    return int(outcome not in ("success", "unverified", "answered"))


def _run_real(
    rig: "Rig", policy: "Policy", options: "Options", device: DeviceName
) -> "tuple[Result, Plan, Path | None]":
    """A sentence that the policy takes whole is not read, so no camera can judge it."""
    from vla.agent.assembly import load_eyes
    from vla.agent.witness import Witness
    from vla.station import open_station

    calibrated = any(camera.calibrated and not camera.link for camera in rig.config.cameras.values())
    is_read = getattr(policy, "takes", "text") != "text"
    eyes = load_eyes(rig, None, everyday=True, device=device.value) if calibrated and is_read else None
    policy.prepare(options.instruction)
    with open_station(rig, policy, options=options) as station:
        say_plan((witness := Witness(station, policy, eyes, options.instruction)).plan)
        station.record(result := witness.run())
    return result, witness.plan, station.log_path


def _run_simulated(
    rig: "Rig", policy: "Policy", setup: "Setup", options: "Options", clutter: bool, video: Path | None
) -> "Run":
    from vla.evaluation.single import run_trial
    from vla.evaluation.tables import trial_for
    from vla.evaluation.video import check_video_path, save_video
    from vla_sim.settings import setting_for

    if video:
        check_video_path(video)
    things = None if setup.scene is None else str(setup.scene)
    trial = trial_for(options.instruction, setup.seed, things, setting_for(rig), clutter)
    done = run_trial(rig, policy, trial, setup, options, video is not None, say_plan)
    if video and done.frames:
        save_video(video, done.frames)
    return done


def _choose_policy(
    rig: "Rig",
    bundle: Path | None,
    device: DeviceName,
    planner: PlannerMode | None,
    url: str | None,
    config: str | None,
) -> "tuple[Policy, Rig]":
    """With the rig to run it on, since another program's policy needs other frames."""
    if (url is not None and bundle) or (config and url is None):
        raise InputError("give either --bundle, or --policy with its --policy-config")
    if url is None:
        from vla.runtime.planner import load_planner

        return load_planner(bundle, rig, device.value, mode_of(planner)), rig
    if planner not in (None, PlannerMode.OFF):
        raise InputError(
            "a server's policy does not say where it is going, so it is only watched; use --planner off"
        )
    from vla.serve.client import RemotePolicy

    remote = RemotePolicy(url, rig, config, device.value)
    return remote, remote.rig


def imagine(
    out: Annotated[Path, typer.Option(help="A .png of one decision, or a video of all.")] = Path(
        "outputs/imagine.png"
    ),
    suite: Annotated[str, typer.Option(help="Where the episode comes from.")] = "clutter",
    seed: SeedOption = 0,
    step: Annotated[int | None, typer.Option(min=0, help="The decision. Default: the most telling.")] = None,
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    objects: ObjectsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the world model's imagined futures, with their scores, beside what really happened."""
    with output(as_json) as show:
        from vla.evaluation.imagine import imagine as draw
        from vla.evaluation.suites import Evaluation, check_evaluation
        from vla_drivers.rig import load_rig
        from vla_sim.suites import check_suite

        episode = Evaluation(load_rig(rig), check_suite(suite), bundle, planner="on", objects=objects)
        check_evaluation(episode, [seed], 1, load=False)
        instruction, outcome, step, futures = draw(episode, seed, out, step)
        lines = [f'"{instruction}": {outcome.value}', f"at decision {step}:"]
        lines += [f"  {f.score:5.2f}  {f.name}{' (chosen)' * f.chosen}" for f in futures]
        report = {
            "path": str(out),
            "outcome": outcome,
            "step": step,
            "futures": [asdict(f) for f in futures],
        }
        show(report, "\n".join([*lines, f"saved {out}"]))
