"""`vla calibrate`, `vla park` and `vla emulate`."""

import json
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import JsonOption, SeedOption, ask, output, say
from vla_configs.storage import write_atomically
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla_drivers.rig import Rig

MarkerSizeOption = Annotated[
    float, typer.Option(min=0.02, max=0.3, help="The black square's side, in metres.")
]
_RealRig = Annotated[str, typer.Option("--rig", help="A real arm's YAML file, or a preset.")]
_THINGS = "red block, green ball, blue bowl, blue plate"
_ROWS = 448  # of a fixed camera that shows a marker: what is left of 640 x 480 in the rigs' shape


class _What(str, Enum):
    ARM = "arm"
    LEADER = "leader"
    IDS = "ids"
    MARKER = "marker"
    CAMERA = "camera"


class _Arm(str, Enum):
    SO101 = "so101"
    UR5E = "ur5e"
    ROBOTIQ = "ur5e-robotiq"


def calibrate(
    what: Annotated[_What, typer.Argument(case_sensitive=False)] = _What.ARM,
    rig: _RealRig = "so101",
    motor: Annotated[str | None, typer.Option(help="ids: only this motor.")] = None,
    restore: Annotated[
        bool, typer.Option("--restore", help="arm and leader: write the saved file to the servos.")
    ] = False,
    camera: Annotated[str, typer.Option(help="camera: which one.")] = "front",
    marker_size: MarkerSizeOption = 0.05,
    out: Annotated[Path | None, typer.Option(help="marker and camera: the new file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Set an SO-101's servo ids or record its ranges; print a marker, or calibrate a camera with it."""
    with output(as_json) as show:
        if what is _What.MARKER:
            from vla_drivers.marker import svg

            write_atomically(_new_file(out := out or Path("marker.svg")), svg().encode())
            show(
                {"path": str(out)},
                f"print {out} at full size, on card; its black square should be 50 mm wide",
            )
        elif what is _What.CAMERA:
            show(*_calibrate_camera(_real(rig), camera, marker_size, out))
        else:
            from vla.hardware.arm_calibration import calibrate_arm, set_ids
            from vla_drivers.so101.calibration import read_calibration
            from vla_drivers.so101.joints import narrow_sweeps

            loaded = _real(rig)
            if loaded.config.driver != "so101":
                raise InputError(
                    "only an SO-101 is calibrated here; for a camera, run `vla calibrate camera`"
                )
            if what is _What.IDS:
                show({"ids": set_ids(loaded, motor, ask)}, "the ids are set; next: vla calibrate")
            else:
                path = calibrate_arm(loaded, restore, ask, what is _What.LEADER)
                narrow = narrow_sweeps(read_calibration(path))
                lines = [*narrow.values(), f"the servos now match {path}; next: vla doctor"]
                show({"path": str(path), "narrow": list(narrow)}, "\n".join(lines))


def _calibrate_camera(rig: "Rig", camera: str, side: float, out: Path | None) -> tuple[object, str]:
    from vla.hardware.camera import CalibrationStopped, calibrate_into

    assert rig.path is not None
    out = _new_file(out or Path(f"{rig.path.stem}-calibrated.yaml"))
    try:
        changes, found = calibrate_into(out, rig, camera, side, ask)
    except CalibrationStopped as error:
        say(f"stopped: {error}")
        raise typer.Exit(1) from None
    errors = {"error_mm": round(1e3 * found.error, 1), "error_pixels": found.error_pixels}
    return {"path": str(out), **changes, **errors}, f"{found.describe(rig)}\nfrom now on use --rig {out}"


def park(
    rig: _RealRig,
    release: Annotated[bool, typer.Option("--release", help="Then cut the motors' power.")] = False,
    let_go: Annotated[bool, typer.Option("--open", help="First open the gripper, into your hand.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Move a real arm slowly to its park pose."""
    with output(as_json) as show:
        from vla.hardware.parking import park as go

        problem = go(_real(rig, slow=True), release, let_go, ask)
        show({"parked": not problem, "reason": problem}, problem or ("released" if release else "parked"))
    raise typer.Exit(int(bool(problem)))


def emulate(
    arm: Annotated[_Arm, typer.Argument(case_sensitive=False)],
    out: Annotated[
        Path | None, typer.Option(help="The rig file to write. Default: outputs/ARM.yaml.")
    ] = None,
    scene: Annotated[str | None, typer.Option(help=f"Things, or a YAML file. Default: {_THINGS}.")] = None,
    suite: Annotated[str | None, typer.Option(help="Take the table from this suite instead.")] = None,
    seed: SeedOption = 0,
    fault: Annotated[list[str] | None, typer.Option(help="A switch to start with; may be repeated.")] = None,
    marker: Annotated[
        bool,
        typer.Option(
            "--marker", help="Hold the calibration marker. The table is empty until `on table-set`."
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Emulate an arm and its cameras until Ctrl+C. Type "on SWITCH" or "off SWITCH" to cause faults."""
    with output(as_json) as show:
        from vla_drivers.rig import load_rig
        from vla_sim.emulator.emulator import Emulator, switches_for
        from vla_sim.settings import setting_for
        from vla_sim.staging import stage_any
        from vla_sim.world import World

        rig = load_rig(arm.value)
        out = out or Path(f"outputs/{arm.value}.yaml")
        banner = "# Written by vla emulate\n"
        if out.exists() and not (out.is_file() and out.read_bytes().startswith(banner.encode())):
            raise InputError(f"{out} is not an emulator's rig file; name a new one with --out")
        trial = stage_any("", seed, scene if suite else scene or _THINGS, suite, setting_for(rig))
        switches, table = switches_for(rig, fault or (), seed), trial.scene
        if marker:
            rig = rig.with_cameras(lambda camera: {} if camera.link else dict(camera.at_height(_ROWS)))
            grained = replace(table.conditions, table_texture=table.conditions.table_texture or 0)
            table = replace(table, marker=True, conditions=grained)  # a plain one shows no knock
        ended = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: ended.set())
        with World(rig, table) as world, Emulator(world, switches) as emulator:
            connection = emulator.rig.config.connection.model_dump(exclude_defaults=True)
            write_atomically(
                out,
                (banner + json.dumps({"extends": arm.value, "connection": connection}, indent=2)).encode(),
            )
            text = f"emulating; in another terminal use --rig {out}\nswitches:\n{switches.describe()}"
            show({"rig": str(out), **connection}, text)
            threading.Thread(target=_take_orders, args=(switches.turn,), daemon=True).start()
            ended.wait()


def _take_orders(turn: Callable[[str, bool], None]) -> None:
    # Unbuffered, or the interpreter would find this thread holding the buffer's lock when it exits.
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            order, _, switch = line.decode(errors="replace").strip().lower().partition(" ")
            try:
                if order not in ("on", "off"):
                    raise InputError('type "on SWITCH" or "off SWITCH"')
                turn(switch, order == "on")
            except InputError as error:
                say(str(error))


def _real(name: str, slow: bool = False) -> "Rig":
    from vla_drivers.rig import load_rig

    if not (rig := load_rig(name, slow)).is_real:
        raise InputError(
            f"{name} is not a real arm; to try this, run `vla emulate` and use the rig that it writes"
        )
    return rig


def _new_file(path: Path) -> Path:
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"{path} exists already, or its folder does not; name a new file with --out")
    return path
