"""`vla bench` and `vla doctor`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import (
    BundleOption,
    DeviceName,
    DeviceOption,
    EpisodesOption,
    JsonOption,
    RigOption,
    output,
)

if TYPE_CHECKING:
    from vla.runtime.doctor import Check
    from vla_drivers.rig import Rig


def bench(
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    device: DeviceOption = DeviceName.AUTO,
    episodes: EpisodesOption = 20,
    as_json: JsonOption = False,
) -> None:
    """Time the policy, the policy with its planner, and the gate."""
    with output(as_json) as show:
        from vla.evaluation.bench import bench as measure
        from vla_drivers.rig import load_rig

        report = measure(load_rig(rig), bundle, episodes, device.value)
        lines = [
            f"{name:17} p50 {value['p50_ms']:.3f} ms   p99 {value['p99_ms']:.3f} ms"
            if isinstance(value, dict)
            else f"{name:17} {value:.1f}"
            for name, value in report.items()
        ]
        show(report, "\n".join(lines))


def doctor(
    rig: RigOption = "sim-panda",
    bundle: BundleOption = None,
    device: Annotated[
        DeviceName | None,
        typer.Option(case_sensitive=False, help="Also check and time every graph on it, the backbone too."),
    ] = None,
    save_views: Annotated[
        bool, typer.Option("--save-views", help="Keep what the cameras see as their references.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the arm, the cameras, and that this machine runs the bundle well. Nothing moves."""
    with output(as_json) as show:
        from vla.agent.assembly import takes_skills
        from vla.runtime.bundle import open_bundle, shipped_for
        from vla.runtime.devices import choose_device
        from vla.runtime.doctor import examine, examine_graphs, examine_ticks, peak_memory_mb
        from vla.runtime.expert.bundle import SHIPPED_EXPERT
        from vla_drivers.rig import load_rig

        chosen, loaded = choose_device(device.value if device else "auto"), load_rig(rig)
        loaded.check_plausible()
        checks = [] if loaded.config.driver == "sim" else _examine_hardware(loaded, save_views)
        if takes_skills(bundle, loaded):  # as a run would
            folder, heading = bundle or SHIPPED_EXPERT, "the action expert"
            checks += [*examine_graphs(sorted(folder.glob("*.onnx")), chosen), *examine_ticks(loaded)]
        else:
            opened = open_bundle(folder := bundle or shipped_for(loaded.robot_name))
            heading = "; ".join(
                map(str, filter(None, [f"bundle {opened.manifest.hash}", opened.manifest.training]))
            )
            checks += examine(opened, loaded, chosen)
        memory = peak_memory_mb()  # of a run, so before the other graphs load
        if device:
            done = {check.name for check in checks}
            checks += [each for each in _examine_every_graph(folder, chosen) if each.name not in done]
        ok = all(check.ok or check.warning for check in checks)
        lines = [
            f"ok    {c.name}: {c.detail}"
            if c.ok
            else f"{'WARN' if c.warning else 'FAIL'}  {c.name}: {c.detail}\n      {c.fix}"
            for c in checks
        ]
        lines.insert(0, heading)
        report = {"ok": ok, "device": chosen, "peak_memory_mb": memory, "checks": [asdict(c) for c in checks]}
        show(report, "\n".join(lines + ([f"peak memory: {memory:.0f} MB"] if memory else [])))
    raise typer.Exit(int(not ok))


def _examine_every_graph(bundle: Path, device: str) -> "list[Check]":
    """Each where a run puts it. The policy's own graph has been checked against its references."""
    from vla.perception.doctor import examine_backbone
    from vla.runtime.bundle import LANGUAGE_GRAPH, SHIPPED, WORLD, open_bundle
    from vla.runtime.doctor import examine_graph, examine_graphs
    from vla.runtime.expert.bundle import SHIPPED_EXPERT

    on_cpu = sorted(bundle.glob(f"{WORLD}/*.onnx"))
    on_cpu += sorted([*SHIPPED.parent.glob("eyes-*/*.onnx"), *SHIPPED.parent.glob(f"{WORLD}/*.onnx")])
    on_device = examine_graphs(sorted(SHIPPED_EXPERT.glob("*.onnx")), device)
    language = [
        examine_graph(file, open_bundle(bundle).graph(LANGUAGE_GRAPH), "cpu")
        for file in bundle.glob(LANGUAGE_GRAPH)
    ]
    return [*language, *examine_graphs(on_cpu, "cpu"), *on_device, *examine_backbone(device)]


def _examine_hardware(rig: "Rig", save_views: bool) -> "list[Check]":
    from vla.hardware.checks import examine_hardware

    if not rig.config.connection.emulated:
        return list(examine_hardware(rig, save_views))
    from vla_sim.emulator.emulator import Emulator
    from vla_sim.scene import Scene
    from vla_sim.world import World

    with World(rig, Scene(())) as world, Emulator(world) as emulator:
        return list(examine_hardware(emulator.rig, save_views))
