"""`vla demo`, `vla run` and `vla imagine`."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from statistics import median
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
    say_understood,
    takes_any_text,
)
from vla.cli._common import (
    BundleOption,
    Device,
    DeviceOption,
    EyesOption,
    JsonOption,
    LogOption,
    Planner,
    PlannerOption,
    RigOption,
    SeedOption,
    mode_of,
    output,
)
from vla.cli._options import FullSpeedOption, SlowOption
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.evaluation.single import Run
    from vla.runtime.result import Result
    from vla.runtime.types import Policy
    from vla.station import Options
    from vla_drivers.protocols import Setup
    from vla_drivers.rig import Rig

_VIDEO_HELP = "Save a video: .mp4, .webm or .gif."
_AMONG_VASES = "carry the red ball to the green bowl"
# Each instruction, the scene if it is fixed, and the outcome that is right.
_DEMO = (
    ("put the red block in the blue bowl", None, "success"),
    ("grab the yellow ball and set it on the purple plate", None, "success"),
    ("stack the green cube on top of the orange cube", None, "success"),
    ("into the orange bowl goes the purple cylinder", None, "success"),
    (_AMONG_VASES, None, "success"),
    (
        "put the blue ball in the green bowl",
        "blue block, red ball, red block, green bowl, yellow plate",
        "refused",
    ),
)


def demo(
    video: Annotated[Path, typer.Option(help=_VIDEO_HELP)] = Path("outputs/demo.mp4"),
    bundle: BundleOption = None,
    seed: SeedOption = 0,
    log_dir: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run several instructions with the shipped weights, and save a video."""
    with output(as_json) as show:
        from vla.evaluation.single import run_trial
        from vla.evaluation.tables import trial_for
        from vla.evaluation.video import check_video_path, save_video
        from vla.runtime.planner import load_planner
        from vla.runtime.policy import LearnedPolicy
        from vla.runtime.result import Outcome
        from vla.station import Options
        from vla_drivers.protocols import Setup
        from vla_drivers.rig import load_rig

        rig, options = load_rig("sim-panda"), Options(log=log_dir or True)
        policy, results, frames = load_planner(bundle, rig), [], []
        check_video_path(video)
        for index, (instruction, scene, expected) in enumerate(_DEMO):
            clutter = instruction == _AMONG_VASES and not isinstance(
                policy, LearnedPolicy
            )  # it has a planner
            done = run_trial(
                rig,
                policy,
                trial_for(instruction, seed + index, scene, clutter=clutter),
                Setup(),
                options,
                True,
            )
            latency, result = 1e3 * median(done.decision_seconds), done.result
            results.append(
                {"instruction": instruction, **asdict(result), "expected": expected, "decision_ms": latency}
            )
            frames += done.frames
            if not as_json:
                show(
                    None,
                    f'"{instruction}"\n  {result.outcome.value}: {result.reason} '
                    f"({latency:.1f} ms a decision)",
                )
            if result.outcome is Outcome.STOPPED:
                break
        if frames:
            save_video(video, frames)
        show({"results": results, "video": str(video)}, f"video: {video}")
    raise typer.Exit(int(any(result["outcome"] != result["expected"] for result in results)))


def run(
    instruction: Annotated[str, typer.Argument(help='Such as "put the red block in the blue bowl".')],
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    device: DeviceOption = Device.AUTO,
    policy: Annotated[str | None, typer.Option(help="A server's URL, in place of a bundle.")] = None,
    policy_config: Annotated[str | None, typer.Option(help="The server's keys and units.")] = None,
    seed: SeedOption = 0,
    scene: Annotated[
        str | None, typer.Option(help='Fix the scene: "red block, blue bowl" or a YAML file.')
    ] = None,
    clutter: Annotated[bool, typer.Option("--clutter", help="Stand vases near the way.")] = False,
    planner: PlannerOption = None,
    video: Annotated[Path | None, typer.Option(help=_VIDEO_HELP)] = None,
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

        for_agent = AgentOptions(memory, bundle, eyes, llm, llm_model, max_skills, max_seconds, device.value)
        if not (is_job := policy is None and for_agent.takes(instruction)):
            instruction_words(instruction)
        loaded = load_rig(rig, slow)

        from vla.runtime.result import Outcome
        from vla.station import Options
        from vla_drivers.protocols import Setup

        options = Options(instruction, log_dir or True, dry_run, full_speed)
        if is_job:
            if clutter or video or gui or real_time or planner not in (None, Planner.OFF):
                raise InputError(
                    "a job takes no --clutter, --video, --gui, --real-time or --planner; see `vla teleop`"
                )
            raise typer.Exit(
                int(not run_job(loaded, Setup(scene=scene, seed=seed), options, for_agent, show))
            )

        # A server's delays are real, as are those of a driver.
        real_time = real_time or policy is not None or loaded.config.driver != "sim"
        chosen = _choose_policy(loaded, bundle, device, planner, real_time, policy, policy_config)
        understood, truth = _understood(instruction, whole=policy is not None or takes_any_text(bundle)), {}
        if not loaded.is_real:
            setup = Setup(scene=scene, seed=seed, real_time=real_time, window=gui)
            done = _run_simulated(loaded, chosen, setup, options, clutter, video)
            result, log, truth = done.result, done.log, {"things": list(map(asdict, done.things))}
        elif scene or clutter or video or gui:
            raise InputError("--scene, --clutter, --video and --gui need the simulator; leave them out")
        else:
            result, log = _run_real(loaded, chosen, options)
        lines = [f"warning at {alarm.time:.1f} s: {alarm.reason}" for alarm in result.alarms]
        lines += [f"{result.outcome.value}: {result.reason}", f"{result.steps} decisions; log: {log}"]
        show({**asdict(result), "understood": understood, **truth, "log": str(log)}, "\n".join(lines))
    raise typer.Exit(int(result.outcome not in (Outcome.SUCCESS, Outcome.UNVERIFIED)))


def _understood(instruction: str, whole: bool) -> list[str]:
    """Says it too. It is empty if the sentence cannot be read, and the policy then refuses."""
    from vla.language import Refusal, Request, read

    steps, note = [" ".join(instruction.split())] * whole, "the policy gets the sentence whole" * whole
    with suppress(Refusal):
        if not whole and isinstance(meant := read(instruction), Request):
            steps, note = list(meant.understood), "; ".join(meant.notes)
    say_understood(steps, note)
    return steps


def _run_real(rig: "Rig", policy: "Policy", options: "Options") -> "tuple[Result, Path | None]":
    from vla.station import open_station

    policy.prepare(options.instruction)
    with open_station(rig, policy, options=options) as station:
        station.record(result := station.run(options.instruction))
    return result, station.log_path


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
    done = run_trial(rig, policy, trial, setup, options, film=video is not None)
    if video and done.frames:
        save_video(video, done.frames)
    return done


def _choose_policy(
    rig: "Rig",
    bundle: Path | None,
    device: Device,
    planner: Planner | None,
    real_time: bool,
    url: str | None,
    config: str | None,
) -> "Policy":
    if (url is not None and bundle) or (config and url is None):
        raise InputError("give either --bundle, or --policy with its --policy-config")
    if url is None:
        from vla.runtime.planner import load_planner

        return load_planner(bundle, rig, device.value, mode_of(planner), real_time)
    if planner not in (None, Planner.OFF):
        raise InputError("a server's policy has no world model to plan with; use --planner off")
    from vla.serve.client import RemotePolicy

    return RemotePolicy(url, rig, config)


def imagine(
    out: Annotated[Path, typer.Option(help="A .png of one decision, or a video of all.")] = Path(
        "outputs/imagine.png"
    ),
    suite: Annotated[str, typer.Option(help="Where the episode comes from.")] = "clutter",
    seed: SeedOption = 0,
    step: Annotated[int | None, typer.Option(min=0, help="The decision. Default: the best detour.")] = None,
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the world model's imagined futures, with their scores, beside what really happened."""
    with output(as_json) as show:
        from vla.evaluation.imagine import imagine as draw
        from vla_drivers.rig import load_rig
        from vla_sim.settings import setting_for
        from vla_sim.suites import check_suite, draw_trials

        loaded = load_rig(rig)
        trial = draw_trials(check_suite(suite), seed, setting=setting_for(loaded))[0]
        result, step, futures = draw(loaded, bundle, trial, out, step)
        lines = [f'"{trial.instruction}": {result.outcome.value}', f"at decision {step}:"]
        lines += [f"  {f.score:5.2f}  {f.name}{' (chosen)' * f.chosen}" for f in futures]
        report = {
            "path": str(out),
            "outcome": result.outcome,
            "step": step,
            "futures": [asdict(f) for f in futures],
        }
        show(report, "\n".join([*lines, f"saved {out}"]))
