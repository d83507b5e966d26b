"""`vla serve`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import BundleOption, Device, DeviceOption, JsonOption, RigOption, output
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.serve.served import ServedPolicy


def serve(
    bundle: BundleOption = None,
    lerobot: Annotated[Path | None, typer.Option(help="Serve this LeRobot checkpoint instead.")] = None,
    rig: RigOption = "sim-panda",
    device: DeviceOption = Device.AUTO,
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
        served = _checkpoint(lerobot) if lerobot else _bundle(bundle, rig, device)
        keys = dict(pair.partition("=")[::2] for pair in key or ())
        names = [*served.cameras, "state", "commanded", "prompt"]
        if not all(name in names and value for name, value in keys.items()):
            raise InputError(f"write --key NAME=KEY, where NAME is one of {', '.join(names)}")

        def ready(port: int) -> None:
            show({"host": host, "port": port}, f"serving http://{host}:{port}/act and ws://{host}:{port}")

        listen(replace(served, keys=keys, allow_missing=allow_missing), host, port, ready)


def _bundle(folder: Path | None, rig: str, device: Device) -> "ServedPolicy":
    import numpy as np

    from vla.runtime.policy import load_policy
    from vla.serve.served import ServedPolicy
    from vla_drivers.rig import load_rig

    loaded = load_rig(rig)
    policy = load_policy(folder, loaded, device.value)
    policy.prepare("warm up")
    cameras = {name: camera.fixed for name, camera in policy.spec.cameras.items()}
    return ServedPolicy(policy, cameras, np.append(loaded.home, 1.0), policy.spec.model_dump(mode="json"))


def _checkpoint(folder: Path) -> "ServedPolicy":
    import numpy as np

    from vla.serve.lerobot import LeRobotPolicy
    from vla.serve.served import ServedPolicy

    policy = LeRobotPolicy(folder)
    return ServedPolicy(
        policy, policy.cameras, np.zeros(policy.state_size), {"cameras": list(policy.cameras)}
    )
