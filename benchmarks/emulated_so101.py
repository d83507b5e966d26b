"""The suite `standard` through the emulated SO-101, in real time, with its lag, sag and 8 ms adapter.

    python benchmarks/emulated_so101.py outputs/arms --arms 10 --episodes 50    # zeros off, then calibrated
    python benchmarks/emulated_so101.py outputs/arms --zeros off                # the control
    python benchmarks/emulated_so101.py outputs/arms --zeros true --minutes 30  # false stops

Each arm has every zero off by up to 3 degrees. Its camera and zeros are calibrated with the marker, in
simulated time, into a rig file that a later run reuses. An episode then runs as `vla run` does on a real arm,
under the stock limits, with the shipped `nano`. The controller has a process of its own, since real servos do
not wait for its interpreter. It needs the machine to itself.
"""

import argparse
import json
import multiprocessing
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from camera_calibration import ROWS, calibrate

from vla.evaluation.episode import Episode, Verdict
from vla.hardware.camera import rig_changes, write_rig
from vla.rates import wilson_interval
from vla.runtime.planner import load_planner
from vla.runtime.result import Outcome
from vla.station import Options, open_station
from vla_drivers.rig import Rig, load_rig
from vla_sim.audit import Audit
from vla_sim.emulator.emulator import Emulator, switches_for
from vla_sim.emulator.so101 import So101Bus
from vla_sim.emulator.switches import Switches
from vla_sim.referee import TIME_LIMIT
from vla_sim.scene import Scene
from vla_sim.settings import setting_for
from vla_sim.suites import Trial, draw_trials
from vla_sim.world import World

TRUTH = load_rig("emulated-so101")


def calibrated(folder: Path, switches: Switches) -> Rig:
    """The rig that `vla calibrate camera` gives that arm's owner."""
    if not (path := folder / f"arm-{switches.seed}.yaml").exists():
        with World(TRUTH, Scene(())) as world, closing(So101Bus(world, switches)) as bus:
            zeros = np.array([servo.angle(round(servo.motor.middle)) for servo in bus.servos[:-1]])
            shutil.copy(bus.connection["calibration"], file := path.with_suffix(".json"))
        rig = load_rig("so101")
        rig = rig.connected(rig.config.connection.model_copy(update={"calibration": str(file)}))
        found = calibrate(load_rig("sim-so101"), rig.config.cameras["front"].at_height(ROWS), zeros)
        changes = rig_changes(rig, "front", found)
        changes["connection"]["calibration"] = file.name
        write_rig(path, {"extends": "so101", **changes}, f"# Off by {np.degrees(zeros).round(1)} degrees\n")
    return load_rig(str(path))


def control(owner: Connection) -> None:
    """The controller's process. It answers each step of an episode, and then waits for the next."""
    for name, connection, instruction in iter(owner.recv, None):
        rig = replace(load_rig(name).connected(connection), path=None)  # so that it keeps no views
        policy = load_planner(None, rig)
        policy.prepare(instruction)
        with open_station(rig, policy, options=Options(log=False, full_speed=True)) as station:
            station.power()
            owner.send("powered")
            owner.recv()
            owner.send(station.run(instruction, TIME_LIMIT))
            station.loop.wait(owner.poll)
            owner.recv()
        owner.send("closed")


def play(controller: Connection, rig: Rig, switches: Switches, trial: Trial) -> Verdict:
    """The emulator is the arm as it is, and `rig` is what its owner knows of it."""

    def ask(what: object) -> Any:
        controller.send(what)
        return controller.recv()

    def wait(until: Callable[[], object]) -> None:
        while not until():
            time.sleep(TRUTH.limits.tick)

    with Episode(TRUTH, trial) as episode, Emulator(episode.world, switches) as emulator:
        places = emulator.rig.config.connection.model_copy(update={"zeros": rig.config.connection.zeros})
        ask((str(rig.path), places, trial.instruction))
        episode.audit = Audit(episode.world, emulator.device)
        episode.simulation.listeners += [
            episode.audit.watch,
            lambda: episode.referee and episode.referee.watch(),
        ]
        emulator.listeners.append(episode.simulation.tell)
        verdict = episode.judge_run(lambda: ask("run"), wait, lambda act: act())
        ask("close")
        return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description="`standard`, through the emulated SO-101.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--zeros", choices=("calibrated", "off", "true"), default="calibrated")
    parser.add_argument("--arms", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=200, help="The first; faults were found below 200.")
    parser.add_argument("--minutes", type=float, default=0, help="Go on until the arm has run so long.")
    options, verdicts = parser.parse_args(), list[Verdict]()
    options.folder.mkdir(parents=True, exist_ok=True)
    arms = [
        switches_for(TRUTH, ["zeros-off"] * (options.zeros != "true"), 100 + n) for n in range(options.arms)
    ]
    rigs = [
        calibrated(options.folder, arm) if options.zeros == "calibrated" else load_rig("so101")
        for arm in arms
    ]
    controller, owner = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=control, args=(owner,), daemon=True).start()
    owner.close()
    while len(verdicts) < options.episodes or sum(v.seconds for v in verdicts) < 60 * options.minutes:
        seed, arm = options.seed + len(verdicts), len(verdicts) % options.arms
        (trial,) = draw_trials("standard", seed, setting=setting_for(TRUTH))
        verdicts.append(last := play(controller, rigs[arm], arms[arm], trial))
        print(
            f"seed {seed}, {last.seconds:.1f} s: {last.result.reason} {last.violations or ''}",
            file=sys.stderr,
        )
    controller.send(None)
    successes = sum(verdict.success for verdict in verdicts)
    report = {
        "episodes": len(verdicts),
        "successes": successes,
        "ci95": wilson_interval(successes, len(verdicts)) if verdicts else None,
        "failures": Counter(verdict.stage for verdict in verdicts if not verdict.success),
        "minutes": round(sum(verdict.seconds for verdict in verdicts) / 60, 1),
        "stops": [v.result.reason for v in verdicts if v.result.outcome is Outcome.STOPPED],
        "violations": sum((Counter(verdict.violations) for verdict in verdicts), Counter()),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
