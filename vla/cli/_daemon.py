"""`vla daemon`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from vla.cli._agent import MaxSecondsOption, MaxSkillsOption, MemoryOption
from vla.cli._common import (
    BundleOption,
    DeviceName,
    DeviceOption,
    EyesOption,
    JsonOption,
    LogOption,
    ObjectsOption,
    RigOption,
    SeedOption,
    output,
)
from vla.cli._options import FullSpeedOption, SlowOption
from vla.cli._serve import PolicyConfigOption, PolicyOption
from vla_safety.errors import InputError


def daemon(
    rig: RigOption = "sim-panda",
    port: Annotated[int, typer.Option(min=0, max=65535, help="On loopback. 0 takes a free one.")] = 8765,
    state_dir: Annotated[
        Path | None,
        typer.Option(help="For the token and the requests. Default: ~/.local/state/vla/daemon/RIG."),
    ] = None,
    bundle: BundleOption = None,
    policy: PolicyOption = None,
    policy_config: PolicyConfigOption = None,
    device: DeviceOption = DeviceName.AUTO,
    eyes: EyesOption = None,
    memory: MemoryOption = None,
    scene: Annotated[str | None, typer.Option(help='Simulation: "red block, blue bowl", or a file.')] = None,
    objects: ObjectsOption = None,
    seed: SeedOption = 0,
    max_skills: MaxSkillsOption = 20,
    max_seconds: MaxSecondsOption = 300,
    slow: SlowOption = False,
    full_speed: FullSpeedOption = False,
    log_dir: LogOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep the rig open as a service: the console, and the agent's calls over HTTP. It starts unarmed."""
    with output(as_json) as show, ExitStack() as stack:
        from vla.agent import Budget
        from vla.agent.connection import Choices, load_controller
        from vla.agent.memory import default_memory
        from vla.console.daemon import run_daemon
        from vla.serve.access import listen
        from vla.station import Options
        from vla_configs.storage import claimed, state_folder
        from vla_drivers.protocols import Setup
        from vla_drivers.rig import load_rig

        loaded = load_rig(rig, slow)
        loaded.check_plausible()
        if loaded.is_real and (scene or objects):
            raise InputError("--scene and --objects need the simulator; leave them out")
        listener = stack.enter_context(listen("127.0.0.1", port))
        folder = (state_dir or state_folder() / "daemon" / (loaded.path or Path(rig)).stem).absolute()
        try:
            stack.enter_context(claimed(folder))
        except InputError as error:
            raise InputError(f"{error} with --state-dir") from None
        budget, remembered = Budget(max_skills, max_seconds), memory or default_memory()
        choices = Choices(
            bundle, policy, policy_config, eyes, bool(objects), remembered, budget, device.value
        )
        controller = stack.enter_context(load_controller(loaded, choices))
        if controller.policy and not policy:
            controller.policy.prepare("warm up")

        def ready(url: str, token_file: Path) -> None:
            text = f"serving {url}, with its calls at {url}/docs\n"
            text += f"to arm it, open {url}/#TOKEN, with the token from {token_file}"
            show({"url": url, "token_file": str(token_file)}, text)

        setup = Setup(scene=scene, objects=objects, seed=seed, real_time=True, views=not loaded.is_real)
        run_daemon(
            controller, setup, Options(log=log_dir or True, full_speed=full_speed), listener, folder, ready
        )
