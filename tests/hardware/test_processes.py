"""The commands, against emulators on the real clock. Limits are lenient, for the sake of busy machines."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.hardware.support import LENIENT, emulating
from tests.support import ROOT, VLA, vla, vla_json, with_limits
from vla.evaluation.suites import Evaluation, score
from vla.runtime.replay import replay
from vla_drivers.rig import load_rig
from vla_sim.emulator.emulator import Emulator
from vla_sim.scene import Scene
from vla_sim.suites import TUNING_SEEDS
from vla_sim.world import World

SENTENCE = "put the red block in the blue bowl"
# Turns the last joint, and signals itself at full speed. Says how many goals it had sent by then.
MOVER = """
import os, sys, numpy as np
from vla_drivers.arm import GatedArm
from vla_drivers.clock import RealClock
from vla_drivers.hardware import open_robot
from vla_drivers.rig import load_rig
from vla_safety.types import Command
rig = load_rig(sys.argv[1])
with open_robot(rig, RealClock()) as robot, GatedArm(robot, RealClock(), rig) as arm:
    target = arm.state.joints + 2.5 * np.eye(len(rig.home))[-1]
    for tick in range(1, 200):
        arm.tick(Command(target, 1.0))
        if tick == 40:
            os.kill(os.getpid(), int(sys.argv[2]))
        if arm.stopped:
            break
"""


def run_mover(kind, folder, number):
    """Returns the emulator's device, the last joint's steps on the wire, and where the joints ended."""
    with World(load_rig(kind), Scene(())) as world, Emulator(world) as emulator:
        connection = emulator.rig.config.connection.model_dump(exclude_defaults=True)
        limits = LENIENT | {"command_timeout": 1.0}
        (folder / "rig.yaml").write_text(
            json.dumps({"extends": kind, "connection": connection, "limits": limits})
        )
        done = subprocess.run(
            [sys.executable, "-c", MOVER, folder / "rig.yaml", str(number.value)],
            cwd=ROOT,
            capture_output=True,
        )
        assert done.returncode == -number, done.stderr
        end = world.now() + 1.5
        while world.now() < end:
            time.sleep(0.05)
        goals = np.array([goal for _, goal in emulator.device.goals])
        off = np.abs(world.measure()[0] - goals[-1])
        assert (off < np.maximum(0.02, world.rig.limits.sag)).all()  # it has not fallen, or run on
        return emulator.device, np.diff(goals[:, -1])


def test_the_world_runs_on_for_a_judge_after_its_emulator_has_closed(kind):
    with World(load_rig(kind), Scene(())) as world:
        with Emulator(world):
            pass
        joints = world.joint_positions()
        world.sleep_until(world.now() + 1)
        assert world.joint_positions() == pytest.approx(joints, abs=0.03)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_fault_11_a_signal_brakes_and_the_arm_holds(kind, tmp_path, number):
    device, steps = run_mover(kind, tmp_path, number)
    assert steps[38] > 0 and steps[-1] < 0.002 and len(steps) < 39 + 25
    assert steps[39:].sum() < 0.27  # the stopping distance from full speed, and two ticks
    if kind == "ur5e":  # SIGTERM ends the process as soon as the arm rests, before it can end the program
        assert not device.orders.playing and device.orders.watchdog_tripped == (number == signal.SIGTERM)


def test_fault_12_a_killed_process_leaves_the_arm_at_its_last_goal(kind, tmp_path):
    device, steps = run_mover(kind, tmp_path, signal.SIGKILL)
    assert len(steps) == 39 and steps[-1] > 0
    assert kind == "so101" or (device.orders.watchdog_tripped and not device.orders.playing)


def test_the_expert_finishes_a_task_through_the_drivers(kind):
    rig = with_limits(load_rig(f"emulated-{kind}"), **LENIENT)
    assert score(Evaluation(rig, "standard", expert=True), TUNING_SEEDS).success


def test_an_so101_owners_first_hour(tmp_path):
    with emulating("so101", tmp_path) as (emulator, rig):

        def doctor(*options):
            checks = json.loads(vla("doctor", "--rig", rig, "--json", *options).stdout)["checks"]
            return {check["name"]: check for check in checks}

        checks = doctor("--save-views")
        assert checks["elbow_flex"]["detail"] == "7.4 V, 32 C, torque on, no alarm; matches its calibration"
        assert all(checks[name]["ok"] for name in ("port", "gripper", "camera wrist", "view front"))

        logs = ["--rig", rig, "--log-dir", tmp_path / "logs"]
        assert vla_json("run", "make me a coffee", *logs, status=1)["outcome"] == "refused"
        result = vla_json("run", SENTENCE, *logs)
        assert result["outcome"] == "unverified" and replay(tmp_path / result["log"]).differences == 0
        assert vla_json("park", "--rig", rig, "--release")["parked"]

        print("on heat=elbow_flex\non silent=wrist_roll", file=emulator.stdin)
        checks = doctor()
        assert "75 C, torque off, heat alarm" in checks["elbow_flex"]["detail"]
        assert not (checks["elbow_flex"]["ok"] or checks["wrist_roll"]["ok"])
        refused = vla("run", SENTENCE, *logs)
        assert refused.returncode == 2 and "servo 5 does not answer" in refused.stderr


def test_fault_10_and_ctrl_c_end_a_real_run_cleanly(tmp_path):
    with emulating("so101", tmp_path, camera_timeout=1.5) as (emulator, rig):
        for index, reason in enumerate(("SIGINT", "camera_timeout")):
            logs = tmp_path / f"logs{index}"
            command = [*VLA, "run", SENTENCE, "--rig", rig, "--slow", "--json", "--log-dir", logs]
            run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            while not any(path.stat().st_size > 100_000 for path in logs.glob("*.mcap")):
                assert run.poll() is None
                time.sleep(0.05)
            os.kill(run.pid, signal.SIGINT) if index == 0 else print("on camera-frozen", file=emulator.stdin)
            out, errors = run.communicate(timeout=60)
            assert run.returncode == 1 and reason in json.loads(out)["reason"] and "Traceback" not in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["emulate", "so101", "--fault", "silnt=gripper"], "did you mean 'silent='"),
        (["emulate", "ur5e", "--fault", "jump=knee"], "no joint 'knee'"),
        (["eval", "--rig", "so101"], "the rig is real"),
        (["collect", "--rig", "emulated-so101"], "use a sim- rig"),
        (["calibrate", "--rig", "sim-so101"], "not a real arm"),
        (["calibrate", "--rig", "ur5e"], "only an SO-101"),
        (["calibrate", "camera", "--camera", "wrist"], "fixed cameras"),
        (["run", SENTENCE, "--rig", "so101"], "write a rig file"),
        (["park", "--rig", "so101"], "write a rig file"),
        (["park"], "--rig"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, arguments, message):
    done = vla(*arguments, forked=True, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.rglob("*.*"))
