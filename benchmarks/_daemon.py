"""For the daemon's benchmarks: an emulated SO-101 in this process, and `vla daemon` in another."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from vla_drivers.rig import load_rig
from vla_sim.emulator.emulator import Emulator
from vla_sim.settings import setting_for
from vla_sim.staging import stage_any
from vla_sim.world import World


@contextmanager
def emulated(folder: Path, things: str, seed: int) -> Iterator[tuple[World, Emulator]]:
    """It writes `folder`/rig.yaml: the stock SO-101 and its stock limits, with calibrated cameras."""
    rig = load_rig("so101")
    scene = stage_any("", seed, things, None, setting_for(rig)).scene
    with World(rig, scene) as world, Emulator(world) as emulator:
        connection = emulator.rig.config.connection.model_dump(exclude_defaults=True)
        cameras = {name: {"calibrated": True} for name in rig.config.cameras}
        (folder / "rig.yaml").write_text(
            json.dumps({"extends": "so101", "connection": connection, "cameras": cameras})
        )
        yield world, emulator


class Daemon:
    """The process, and a plain HTTP client of it."""

    def __init__(self, folder: Path, *flags: object) -> None:
        places = "--state-dir", folder / "daemon", "--memory", folder / "memory", "--log-dir", folder / "logs"
        arguments = (
            "daemon",
            "--rig",
            folder / "rig.yaml",
            "--port",
            0,
            "--json",
            "--full-speed",
            *places,
            *flags,
        )
        self.process = subprocess.Popen(
            [sys.executable, "-m", "vla", *map(str, arguments)], stdout=subprocess.PIPE
        )
        told = json.loads(self.process.stdout.readline())
        self.url, self.token = told["url"], Path(told["token_file"]).read_text()
        self.http = self.client()

    def client(self) -> httpx2.Client:
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)

    def arm(self) -> None:
        """As a scripted person, once the rig is there."""
        until(lambda: self.http.get("/healthz").is_success and self.http.post("/arm").is_success)

    def ended(self, name: str) -> dict:
        while (record := self.http.get(f"/requests/{name}?wait=30").json())["state"] != "ended":
            pass
        return record

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()


def until(condition: Callable[[], object], seconds: float = 60) -> float:
    """Gives the seconds that it took."""
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > seconds:
            raise TimeoutError
        time.sleep(0.02)
    return time.monotonic() - began
