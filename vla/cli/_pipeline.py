"""`vla collect`, `vla train`, `vla export` and `vla spheres`."""

from collections.abc import Callable
from dataclasses import asdict
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from vla.cli import _meta_world
from vla.cli._common import (
    JsonOption,
    PlannerOption,
    RigOption,
    SchedulerOption,
    SeedOption,
    WorkersOption,
    mode_of,
    output,
    progress,
    say,
    shipped,
)
from vla.cli._hints import (
    CameraOption,
    DropCameraOption,
    GripperOption,
    JointZerosOption,
    Notes,
    SkipBadOption,
    StepsOption,
    UnitsOption,
    hints_of,
)
from vla.cli._meta_world import EnvOption
from vla.cli._options import refuse
from vla.runtime.types import ActionSpace
from vla_configs import Config, load, locate
from vla_safety.errors import InputError

_DATA, _RUN, _BUNDLE = Path("outputs/data"), Path("outputs/run"), Path("outputs/bundle")
_Settings = TypeVar("_Settings", bound=Config)


class _Precision(str, Enum):
    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"


class _Trained(str, Enum):
    POLICY = "policy"
    WORLD_MODEL = "world-model"
    EYES = "eyes"
    EXPERT = "expert"


class _Experience(str, Enum):
    OPENINGS = "openings"
    PLAY = "play"
    OBSTACLES = "obstacles"
    ROLLOUTS = "rollouts"
    TABLES = "tables"
    SHAPES = "shapes"


def collect(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The dataset's folder. The same command resumes it.")] = _DATA,
    episodes: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="Default: 2000, or 50 with --env.")
    ] = None,
    env: EnvOption = None,
    task: Annotated[list[str] | None, typer.Option(help="Of --env; may be repeated. Default: all.")] = None,
    seed: SeedOption = 2_000_000,
    rig: RigOption = "sim-panda",
    actions: Annotated[ActionSpace, typer.Option(case_sensitive=False)] = ActionSpace.TOOL_STEPS,
    bundle: Annotated[
        Path | None, typer.Option(callback=shipped, help="Let this policy drive, while the expert labels.")
    ] = None,
    experience: Annotated[
        _Experience | None, typer.Option(case_sensitive=False, help="In place of whole demonstrations.")
    ] = None,
    planner: PlannerOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record simulated episodes, by default the scripted expert's, as a LeRobot v3.0 dataset."""
    with output(as_json) as show, progress() as update:
        from vla.pool import all_cores

        pool = scheduler or workers or all_cores()
        if env:
            refuse(context, "does not go with --env", "rig actions bundle experience planner")
            episodes, sizes = _meta_world.collect(out, task or [], episodes or 50, seed, pool)
        else:
            refuse(context, "goes with --env", "task")

            from vla.collect.episodes import Collection, Experience
            from vla.collect.episodes import collect as record
            from vla_drivers.rig import load_rig

            kind: Experience | None = experience.value if experience else None
            job = Collection(load_rig(rig), actions, bundle and bundle.absolute(), kind, mode_of(planner))
            sizes = record(job, out, episodes := episodes or 2000, seed, pool)
        for done in sizes:
            update("episodes", done, episodes)
        show({"path": str(out), "episodes": episodes}, f"{episodes} episodes in {out}")


def train(
    what: Annotated[_Trained, typer.Argument(case_sensitive=False)] = _Trained.POLICY,
    data: Annotated[list[Path] | None, typer.Option(help="A folder or a Hub id; may be repeated.")] = None,
    out: Annotated[
        Path,
        typer.Option(help="The run's folder. The same command resumes it; more --steps extend a policy's."),
    ] = _RUN,
    config: Annotated[
        str | None, typer.Option(help="A preset or a YAML file. For a policy, any-task or nano by default.")
    ] = None,
    init: Annotated[
        Path | None,
        typer.Option(
            callback=shipped, help="Policy: start from this bundle, or from nano, nano-so101 or base."
        ),
    ] = None,
    bundle: Annotated[
        Path | None,
        typer.Option(callback=shipped, help="World model: the policy that an export to a new folder copies."),
    ] = None,
    held_out: Annotated[
        list[Path] | None,
        typer.Option(help="World model: rollouts to fit the monitor to; may be repeated."),
    ] = None,
    steps: StepsOption = None,
    rig: Annotated[
        str | None, typer.Option(help="Policy: the rig that another program's data is from.")
    ] = None,
    units: UnitsOption = None,
    gripper: GripperOption = None,
    joint_zeros: JointZerosOption = None,
    camera: CameraOption = None,
    drop_camera: DropCameraOption = None,
    skip_bad: SkipBadOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a policy, the world model, the small detector or the action expert, in the run's folder."""
    with output(as_json) as show, progress() as update:

        def report(stage: str, step: int, total: int, loss: float | None) -> None:
            update(stage if loss is None else f"{stage}, loss {loss:.3f}", step, total)

        for_policy = any([init, rig, units, gripper, joint_zeros, camera, drop_camera])
        for_world = any([bundle, held_out])
        if (for_policy and what is not _Trained.POLICY) or (for_world and what is not _Trained.WORLD_MODEL):
            raise InputError(
                "--bundle and --held-out are for a world model; --init, --rig, --units, --gripper, "
                "--joint-zeros, --camera and --drop-camera are for a policy; leave one out"
            )
        changes, notes = {"steps": steps} if steps else {}, Notes()

        def configured(kind: type[_Settings]) -> _Settings:
            return load(kind, "training", locate("training", config or what.value)).model_copy(update=changes)

        if what is _Trained.POLICY:
            from vla.train.config import load_training

            named = load_training(config) if config else None
            hints = hints_of(rig, units, camera, drop_camera, skip_bad, gripper, joint_zeros)

            from vla.train.reports import TrainingReport
            from vla.train.runs import Data, usual_preset
            from vla.train.runs import train as fit

            datasets = Data(data or [_DATA], hints=hints)
            settings, shape = named or load_training(usual_preset(datasets, out, init))
            settings = settings.model_copy(update=changes)
            done: dict[str, object] = {"steps": settings.steps}

            def tell(news: TrainingReport) -> None:
                say(str(news))
                done["loss"], errors = news.loss, news.held_out
                done["held_out"] = errors and {"error": errors.error, "baselines": errors.baselines}

            fit(datasets, out, settings, shape, init, report, notes.add, tell, extend=True)
        elif what is _Trained.EYES:
            from vla.train.config import Optimisation
            from vla.train.eyes import train_eyes

            eyes = configured(Optimisation)
            train_eyes(data or [_DATA], out, eyes, report, skip_bad=skip_bad, note=notes.add)
            done = {"steps": eyes.steps}
        elif what is _Trained.EXPERT:
            from vla.train.expert.training import ExpertConfig, train_expert

            expert = configured(ExpertConfig)
            train_expert(data or [_DATA], out, expert, report, skip_bad, notes.add)
            done = {"steps": expert.steps}
        else:
            from vla.runtime.bundle import open_bundle
            from vla.train.world.training import WorldConfig, train_world

            world, policy = configured(WorldConfig), bundle and open_bundle(bundle).folder
            thresholds = train_world(
                data or [_DATA], held_out or [], policy, out, world, report, skip_bad, notes.add
            )
            done = {"steps": world.steps, "thresholds": thresholds and thresholds.model_dump()}
        show({"path": str(out), **done, "notes": notes.texts}, f"trained; next: vla export --run {out}")


def export(
    context: typer.Context,
    run: Annotated[Path, typer.Option(help="A training run's folder.")] = _RUN,
    out: Annotated[Path, typer.Option(help="The bundle's folder.")] = _BUNDLE,
    precision: Annotated[_Precision, typer.Option(case_sensitive=False)] = _Precision.FP32,
    data: Annotated[Path | None, typer.Option(help="Frames to check on; needed below fp32.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other trained weights.")] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Take the last checkpoint of a run that stopped early.")
    ] = False,
    keep_frames: Annotated[
        bool, typer.Option("--keep-frames", help="Put 16 of the data's frames in the bundle, as references.")
    ] = False,
    lean: Annotated[
        bool,
        typer.Option("--lean", help="Store only what was learnt. Pretrained parts are fetched to run it."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a finished run as an ONNX bundle, if it gives what torch gives."""
    with output(as_json) as show:
        from vla.export.expert import export_expert
        from vla.export.eyes import export_eyes
        from vla.export.policy import export as write
        from vla.export.world import export_landmarks, export_world
        from vla.train.expert.training import RECORD as EXPERT_RECORD
        from vla.train.eyes import RECORD as EYES_RECORD
        from vla.train.world.landmarks import RECORD as LANDMARKS_RECORD
        from vla.train.world.training import RECORD

        exporters: dict[str, Callable[..., float]] = {
            EYES_RECORD: export_eyes,
            EXPERT_RECORD: export_expert,
            RECORD: partial(export_world, keep_frames=keep_frames),
            LANDMARKS_RECORD: partial(export_landmarks, keep_frames=keep_frames),
        }
        if exporter := next((exporters[record] for record in exporters if (run / record).exists()), None):
            if precision is not _Precision.FP32:
                raise InputError("only a policy is exported below fp32; leave out --precision")
            refuse(context, "is for a policy", "lean")
            gap = exporter(run, out, overwrite=overwrite, unfinished=unfinished)
            return show(
                {"path": str(out), "largest_difference": gap}, f"wrote {out}; within {gap:.2g} of torch"
            )
        parity = write(
            run,
            out,
            precision.value,
            data,
            overwrite=overwrite,
            unfinished=unfinished,
            keep_frames=keep_frames,
            lean=lean,
        )
        text = f"wrote {out}; within {parity} of torch"
        show({"path": str(out), "parity": asdict(parity)}, text)


def spheres(
    urdf: Path,
    tool: Annotated[str, typer.Option(help="The link at the end of the arm.")],
    meshes: Annotated[list[Path] | None, typer.Option(help="A folder that holds the meshes.")] = None,
    tolerance: Annotated[float, typer.Option(help="Metres that a sphere may stand out.")] = 0.025,
    finger_tolerance: Annotated[float, typer.Option(help="The same, for fingers.")] = 0.009,
) -> None:
    """Print the `spheres` of a limits file, fitted to a URDF's collision shapes."""
    from vla_drivers.spheres import always_overlapping, fit_spheres

    if not all(0.002 <= value <= 0.5 for value in (tolerance, finger_tolerance)):
        raise InputError("a tolerance is in metres, from 0.002 to 0.5")
    fitted = fit_spheres(urdf, tool, tolerance, finger_tolerance, meshes or [])
    print("spheres:")
    for link, rows in fitted.items():
        print(f"  {link}:", *(f"    - {row}" for row in rows.tolist()), sep="\n")
    if overlapping := always_overlapping(urdf, tool, fitted):
        print("# Their spheres overlap in most poses. Check that the joints' ranges keep the links apart.")
        print("never_touch:", *(f"  {a}: [{', '.join(b)}]" for a, b in overlapping.items()), sep="\n")
