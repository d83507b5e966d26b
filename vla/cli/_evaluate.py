"""`vla eval`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vla.cli import _meta_world
from vla.cli._common import (
    DeviceName,
    DeviceOption,
    EyesOption,
    JsonOption,
    LogOption,
    ObjectsOption,
    PlannerOption,
    SchedulerOption,
    SeedOption,
    WorkersOption,
    mode_of,
    output,
    progress,
    shipped,
)
from vla.cli._entrants import Entrant, entrants_of, judged_on_an_arm
from vla.cli._hints import (
    CameraOption,
    DropCameraOption,
    GripperOption,
    JointZerosOption,
    SkipBadOption,
    UnitsOption,
    hints_of,
)
from vla.cli._meta_world import EnvOption
from vla.cli._options import FullSpeedOption, SlowOption, refuse
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.data.source import Hints
    from vla.evaluation import Report
    from vla.evaluation.suites import Evaluation
    from vla.pool import Workers

# The options that go with only some of the ways to score.
_ON_OUR_TABLES = "suite objects wordings expert blank_images layouts eyes unchecked"
_ON_A_SUITE = f"{_ON_OUR_TABLES} env seed workers scheduler"
_WITH_MOTORS = "slow full_speed log_dir"
_ON_AN_ARM = f"{_WITH_MOTORS} task"
_ON_DATA = "plot units gripper joint_zeros camera drop_camera skip_bad"
_IN_MOTION = "policy policy_config planner"


def evaluate(
    context: typer.Context,
    suite: Annotated[
        str,
        typer.Option(help="Such as standard, shifted or clutter; see docs/simulation.md."),
    ] = "standard",
    episodes: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="Default: 200, or 10 on a real arm or with --env."),
    ] = None,
    seed: SeedOption = 0,
    env: EnvOption = None,
    rig: Annotated[str | None, typer.Option(help="A preset or a YAML file. Default: sim-panda.")] = None,
    objects: ObjectsOption = None,
    bundle: Annotated[
        list[Path] | None,
        typer.Option(
            callback=lambda paths: [*map(shipped, paths or ())],
            help="A bundle's folder, or `base`; two are compared. Default: the shipped one.",
        ),
    ] = None,
    policy: Annotated[
        list[str] | None, typer.Option(help="A server's URL or a LeRobot checkpoint; may be repeated.")
    ] = None,
    policy_config: Annotated[str | None, typer.Option(help="The server's keys and units.")] = None,
    device: DeviceOption = DeviceName.AUTO,
    planner: PlannerOption = None,
    wordings: Annotated[
        Path | None, typer.Option(help="Sentences with {object} and {target}, one a line.")
    ] = None,
    expert: Annotated[bool, typer.Option("--expert", help="Score the scripted expert instead.")] = False,
    blank_images: Annotated[
        bool, typer.Option("--blank-images", help="Give the policy black frames.")
    ] = False,
    layouts: Annotated[
        int, typer.Option(min=1, max=100, help="Try each request on k layouts, for pass^k.")
    ] = 1,
    eyes: EyesOption = None,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Jobs: no checks and no retries.")] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    task: Annotated[
        list[str] | None,
        typer.Option(help="What to ask a real arm, or a task of --env; may be repeated. Default: all."),
    ] = None,
    slow: SlowOption = False,
    full_speed: FullSpeedOption = False,
    log_dir: LogOption = None,
    data: Annotated[Path | None, typer.Option(help="Score on this dataset's held-out episodes.")] = None,
    plot: Annotated[Path, typer.Option(help="With --data: predicted against recorded actions.")] = Path(
        "outputs/held-out.png"
    ),
    units: UnitsOption = None,
    gripper: GripperOption = None,
    joint_zeros: JointZerosOption = None,
    camera: CameraOption = None,
    drop_camera: DropCameraOption = None,
    skip_bad: SkipBadOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a policy, or compare two: on a suite, an outside benchmark, a real arm or recorded data."""
    with output(as_json) as show:
        entrants = entrants_of(bundle or [], policy or [], policy_config)
        if data:
            refuse(context, "does not go with --data", _ON_A_SUITE, _ON_AN_ARM, _IN_MOTION)
            hints = hints_of(rig, units, camera, drop_camera, skip_bad, gripper, joint_zeros)
            return show(*_on_data(entrants, data, hints, episodes or 200, plot, device.value))
        refuse(context, "goes with --data", _ON_DATA)
        if env:
            refuse(context, "does not go with --env", _ON_OUR_TABLES, _WITH_MOTORS, _IN_MOTION, "rig")
            seeds = range(seed, seed + (episodes or 10))
            return show(*_on_meta_world(entrants, task or [], seeds, device.value, scheduler or workers))
        if policy:
            refuse(context, "does not go with --policy", "workers scheduler expert eyes unchecked")

        from vla.evaluation import compare
        from vla_drivers.rig import load_rig

        loaded, mode = load_rig(rig or "sim-panda", slow), mode_of(planner)
        if policy and not bundle and mode not in (None, "off"):
            raise InputError(
                "a server's policy does not say where it is going, so it is only watched; use --planner off"
            )
        if loaded.is_real:
            from vla.station import Options

            refuse(context, "needs the simulator, and the rig is real", _ON_A_SUITE)
            options = Options(log=log_dir or True, full_speed=full_speed)
            reports = judged_on_an_arm(
                entrants, loaded, task or [], episodes or 10, device.value, mode, options
            )
        else:
            from vla.pool import all_cores
            from vla_sim.suites import check_suite
            from vla_sim.wordings import read_wordings

            refuse(context, "is for a real arm", _ON_AN_ARM)
            if bundle:
                refuse(context, "does not go with --bundle", "expert")
            suite, patterns = check_suite(suite), read_wordings(wordings) if wordings else ()

            from vla.evaluation.suites import Evaluation

            job = Evaluation(
                loaded,
                suite,
                wordings=patterns,
                expert=expert,
                blank_images=blank_images,
                device=device.value,
                planner=mode,
                layouts=layouts,
                eyes=eyes and eyes.absolute(),  # a worker may have another working folder
                unchecked=unchecked,
                objects=objects and objects.absolute(),
            )
            seeds = range(seed, seed + (episodes or 200))
            reports = _on_a_suite(entrants, job, seeds, scheduler or workers or all_cores())
        reports = [report | entrant.identity() for report, entrant in zip(reports, entrants, strict=True)]
        lines = [line for pair in zip(entrants, reports, strict=True) for line in _section(*pair)]
        if len(reports) == 1:
            return show(reports[0], "\n".join(lines))
        comparison = compare(*reports)
        show(comparison, "\n".join([*lines, _verdict(comparison["gain"], *entrants)]))


def _on_a_suite(
    entrants: list[Entrant], job: "Evaluation", seeds: range, workers: "Workers"
) -> "list[Report]":
    from vla.evaluation import suites
    from vla.runtime.own import OwnPolicy

    def job_for(entrant: Entrant) -> "Evaluation":
        if entrant.url is None:
            return replace(job, bundle=entrant.bundle and entrant.bundle.absolute())
        server = entrant.server(job.rig, job.device)
        return replace(job, rig=server.rig, policy=OwnPolicy(suites.Served(server)), planner=None)

    jobs = list(map(job_for, entrants))
    runs, reports = [suites.evaluate(each, seeds, workers) for each in jobs], []  # each is checked first
    with progress() as update:
        for each, run in zip(jobs, runs, strict=True):
            scores = []
            for score in run:
                scores.append(score)
                update(job.suite, len(scores), len(seeds) * job.layouts)
            reports.append(suites.full_report(each, scores))
    return reports


def _on_meta_world(
    entrants: list[Entrant], names: list[str], seeds: range, device: str, workers: "Workers | None"
) -> "tuple[Report, str]":
    from vla.pool import all_cores

    (entrant, *others) = entrants
    if others or not entrant.bundle:
        raise InputError("--env scores one bundle; name it, as in --bundle benchmarks/metaworld/bundle")
    report = _meta_world.evaluate(entrant.bundle, names, seeds, device, workers or all_cores())
    lines = [
        *entrant.heading(),
        *(f"  {name}: {rate:.0%}" for name, rate in report["tasks"].items() if rate < 1),
        *(_rate(name.replace("_", " "), tier) for name, tier in report["tiers"].items()),
        f"mean of the tiers: {report['tier_mean']:.1%}",
    ]
    return report | entrant.identity(), "\n".join(lines)


def _on_data(
    entrants: list[Entrant], data: Path, hints: "Hints", most: int, plot: Path, device: str
) -> "tuple[Report, str]":
    from vla.evaluation.recorded import score_recorded
    from vla.runtime.bundle import open_bundle, shipped_for

    if len(entrants) > 1:
        raise InputError("--data scores one bundle; run it once for each")
    bundle = open_bundle(entrants[0].bundle or (shipped_for(hints.rig.robot_name) if hints.rig else None))
    with progress() as update:
        report = score_recorded(bundle, data, hints, most, plot, device, update)
    error, baselines = report["error"], report["baselines"]
    lines = [
        *entrants[0].heading(),
        *(f"note: {note}" for note in report["notes"]),
        f"{report['episodes']} {'held-out ' * bool(report['held_out'])}episodes, {report['frames']} frames; "
        f"the mean miss over a chunk of {report['chunk']}, as a share of each action's range:",
        f"  policy       {error:.1%}",
        *(f"  {name.replace('_', ' '):12} {each:.1%}" for name, each in baselines.items()),
        "it beats both baselines" if error < min(baselines.values()) else "it does not beat both baselines",
        f"saved {plot}",
    ]
    return report | entrants[0].identity(), "\n".join(lines)


def _section(entrant: Entrant, report: "Report") -> list[str]:
    return [
        *entrant.heading(),
        describe(report) if "suite" in report else _rate("judged by a person", report),
    ]


def _verdict(gain: dict[str, Any], first: Entrant, second: Entrant) -> str:
    low, high = gain["ci95"]
    verdict = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    points = f"{gain['points']:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
    return f"{second} is {verdict} {first}: {points}"


def _rate(name: str, report: "Report") -> str:
    (low, high), count = report["ci95"], f"{report['successes']}/{report['episodes']}"
    return f"{name}: {count} = {report['success_rate']:.1%} (95% interval {low:.1%} to {high:.1%})"


def describe(report: dict[str, Any]) -> str:
    lines = [
        f'  seed {row["seed"]}, at {row["failed_at"]}: "{row["instruction"]}" ({row["reason"]})'
        for row in report["results"]
        if not row["success"]
    ]
    passes, extra = report["pass_k"], []
    if passes["k"] > 1:
        interval = " to ".join(f"{end:.1%}" for end in passes["ci95"])
        extra.append(f"pass^{passes['k']}: {passes['passed']}/{passes['requests']} (95% interval {interval})")
    if "false_successes" in report:
        extra.append(
            f"false successes: {report['false_successes']} of {report['reported_successes']} reported"
        )
    extra += [f"left out: {name}, as {why}" for name, why in report.get("left_out_because", {}).items()]
    return "\n".join(
        [
            *lines,
            _rate(report["suite"], report),
            f"wrong object: {report['wrong_object']}, refusals: {report['refusals']},"
            f" safety violations: {report['safety_violations']}",
            *extra,
        ]
    )
