"""A new owner's day on an emulated SO-101, by the commands of docs/own-data.md, with each step timed.

    python benchmarks/owners_day.py outputs/owner

It stands in for the person: it presses Enter, and has the emulator sweep the joints and lay the marker down.
A step that has ended is not run again. Most steps run in real time, so use an idle machine.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

VLA = [sys.executable, "-m", "vla"]
RIGS = {
    "my-arm.yaml": """extends: emulator.yaml
cameras: {wrist: null}
connection:
  cameras: {wrist: null}
limits: {state_timeout: 0.15}  # emulated servos wait for a core, as real ones do not
""",
    "rehearsal.yaml": "extends: my-arm-calibrated.yaml\nconnection: {emulated: true}\n",
}
SWEEP = 5.0  # seconds for which the scripted hand moves the joints


@contextmanager
def emulator(folder: Path, options: str) -> Iterator[Callable[[str], None]]:
    command = [*VLA, "emulate", "so101", "--out", "emulator.yaml", "--json", *options.split()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            process.stdout.readline()
            yield lambda order: print(order, file=process.stdin)
        finally:
            process.terminate()


def vla(folder: Path, command: str, on_request: Callable[[str], None] = lambda _: None) -> dict:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*VLA, *command.split(), "--json"], cwd=folder, text=True, bufsize=1, **pipes
    ) as process:
        for line in process.stderr:
            print(line, end="", file=sys.stderr)
            if "press Enter" in line:
                on_request(line)
                print(file=process.stdin)
        printed = process.stdout.read()
    if process.returncode:
        sys.exit(f"vla {command} failed: {printed}")
    return json.loads(printed)


def calibrate_arm(folder: Path) -> dict:
    with emulator(folder, "--fault uncalibrated --fault by-hand"):
        return vla(folder, "calibrate --rig my-arm.yaml", lambda line: time.sleep(SWEEP * ("Move" in line)))


def calibrate_camera(folder: Path) -> dict:
    with emulator(folder, "--suite workshop --marker") as turn:
        command = "calibrate camera --rig my-arm.yaml"
        return vla(folder, command, lambda line: turn("on marker-on-table") if "lay it" in line else None)


STEPS: dict[str, Callable[[Path], dict] | str] = {
    "calibrate the arm": calibrate_arm,
    "calibrate the camera": calibrate_camera,
    "record": "teleop --rig rehearsal.yaml --suite workshop --scripted 150 --record demos",
    "inspect": "data inspect demos --sheet demos.png",
    "train": "train --data demos --init nano-so101 --config nano-own --out run",
    "export": "export --run run --out bundle",
    "run": "eval --rig rehearsal.yaml --suite workshop --bundle bundle --episodes 50",
}


def main() -> None:
    parser = argparse.ArgumentParser(description="A new owner's day, on an emulated SO-101.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--until", choices=STEPS, default="run")
    options = parser.parse_args()
    folder, record = options.folder, options.folder / "day.json"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in RIGS.items():
        (folder / name).write_text(text)
    done = json.loads(record.read_text()) if record.exists() else {}
    for name, step in STEPS.items():
        if name not in done:
            began = time.monotonic()
            result = vla(folder, step) if isinstance(step, str) else step(folder)
            done[name] = {"minutes": round((time.monotonic() - began) / 60, 1), **result}
            record.write_text(json.dumps(done, indent=2))
        print(
            name,
            {
                key: done[name][key]
                for key in ("minutes", "successes", "episodes", "ci95")
                if key in done[name]
            },
        )
        if name == options.until:
            break


if __name__ == "__main__":
    main()
