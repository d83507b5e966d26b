"""`vla serve`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import BundleOption, DeviceName, DeviceOption, JsonOption, RigOption, output
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.serve.served import ServedPolicy

PolicyOption = Annotated[
    str | None, typer.Option("--policy", help="A server's URL, or a LeRobot checkpoint's folder or Hub id.")
]
PolicyConfigOption = Annotated[
    str | None, typer.Option("--policy-config", help="Its cameras and units: a preset's name or a YAML file.")
]


def serve(
    bundle: BundleOption = None,
    lerobot: Annotated[str | None, typer.Option(help="A LeRobot checkpoint's folder or Hub id.")] = None,
    rig: RigOption = "sim-panda",
    device: DeviceOption = DeviceName.AUTO,
    host: Annotated[str, typer.Option(help="Any but loopback needs VLA_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    key: Annotated[
        list[str] | None, typer.Option(help="NAME=KEY: where a camera, state or prompt is.")
    ] = None,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Answer with one image alone.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Answer OpenVLA's /act and openpi's websocket. It moves no arm."""
    with output(as_json) as show:
        from vla.serve.server import serve as listen

        if bundle and lerobot:
            raise InputError("give --bundle or --lerobot, not both")
        served = _checkpoint(lerobot, device) if lerobot else _bundle(bundle, rig, device)
        keys = dict(pair.partition("=")[::2] for pair in key or ())
        names = [*served.cameras, "state", "commanded", "prompt"]
        if not all(name in names and value for name, value in keys.items()):
            raise InputError(f"write --key NAME=KEY, where NAME is one of {', '.join(names)}")

        def ready(port: int) -> None:
            show({"host": host, "port": port}, f"serving http://{host}:{port}/act and ws://{host}:{port}")

        listen(replace(served, keys=keys, allow_missing=allow_missing), host, port, ready)


def _bundle(folder: Path | None, rig: str, device: DeviceName) -> "ServedPolicy":
    import numpy as np

    from vla.runtime.bundle import open_bundle, shipped_for
    from vla.runtime.policy import policy_of
    from vla.serve.served import RiglessPolicy, ServedPolicy
    from vla_drivers.rig import load_rig

    loaded = load_rig(rig)
    bundle = open_bundle(folder or shipped_for(loaded.robot_name))
    spec = bundle.manifest.spec
    policy = policy_of(bundle, loaded, device.value) if spec.joints else RiglessPolicy(bundle, device.value)
    policy.prepare("warm up")
    rest = np.append(loaded.home, 1.0) if spec.joints else np.mean([spec.state.q01, spec.state.q99], axis=0)
    cameras = {name: camera.fixed for name, camera in spec.cameras.items()}
    return ServedPolicy(policy, cameras, rest, spec.model_dump(mode="json"))


def _checkpoint(name: str, device: DeviceName) -> "ServedPolicy":
    import numpy as np

    from vla.serve.lerobot.checkpoint import open_checkpoint
    from vla.serve.lerobot.matching import ON_THE_ARM
    from vla.serve.lerobot.process import LeRobotPolicy
    from vla.serve.served import ServedPolicy

    checkpoint = open_checkpoint(name)
    policy = LeRobotPolicy(checkpoint, device.value)
    policy.prepare("warm up")
    cameras = {camera: not ON_THE_ARM.search(camera) for camera in checkpoint.cameras}
    return ServedPolicy(policy, cameras, np.zeros(checkpoint.state_size), {"cameras": list(cameras)})
