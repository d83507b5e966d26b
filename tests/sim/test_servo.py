"""The servo model against a real SO-101's recording of its goals and positions."""

from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support import SHARED
from vla_drivers.rig import load_rig
from vla_safety.trail import Trail
from vla_safety.types import JointState
from vla_sim.scene import Scene
from vla_sim.servo import ServoMotor
from vla_sim.world import World

RECORDING = SHARED / "lerobot" / "v3_real_so101" / "data" / "chunk-000" / "file-000.parquet"
pytestmark = pytest.mark.skipif(not RECORDING.is_file(), reason="the recording is not beside this checkout")
FRAME, ELBOW = 1 / 30, 2
FASTEST = 4.6  # radians a second; LeRobot sets no goal speed


@cache
def episodes():
    """For each: goals, real positions and simulated ones, in radians, while the arm is off its stops."""
    table, found = pq.read_table(RECORDING).to_pydict(), []
    goals, positions = (np.array(table[key])[:, :5] for key in ("action", "observation.state"))
    for episode in set(table["episode_index"]):
        free = (np.abs(positions).max(axis=1) < 95) & (np.array(table["frame_index"]) > 20)
        rows = np.flatnonzero(free & (np.array(table["episode_index"]) == episode))
        rows = max(np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1), key=len)
        found.append(replayed(goals[rows], positions[rows]))
    return found


def replayed(goals, positions):
    """The recording is in percent of each joint's range. Its table is not known, so nothing collides."""
    with World(load_rig("sim-so101"), Scene(())) as world:
        unit = np.array([world.bullet.getJointInfo(world.arm, joint)[9] for joint in world.joints]) / 100
        for link in world.links.values():
            world.bullet.setCollisionFilterGroupMask(world.arm, link, 0, 0)
        world.place_arm(positions[0] * unit)
        motors, simulated = [ServoMotor(world, joint) for joint in world.joints], []

        def drive():
            for motor, goal, effort in zip(motors, goals[frame] * unit, world.efforts, strict=True):
                motor.drive(goal, effort, FASTEST)

        world.before_step = drive
        for frame in range(len(goals)):
            simulated.append(world.measure()[0])
            world.sleep_until((frame + 1) * FRAME)
    return goals * unit, positions * unit, np.array(simulated)


def joined():
    """Leaving out each episode's first frames, in which the model starts from rest."""
    return (np.concatenate([each[10:] for each in kind]) for kind in zip(*episodes(), strict=True))


def lag(kind):
    """The shift that best lays each joint's goals on its positions, less the recording's own frame."""
    shifts, errors = np.arange(0, 8, 0.05), np.zeros((160, 5))
    for episode in episodes():
        frames = np.arange(10, len(episode[0]))
        for joint, (goal, position) in enumerate(zip(episode[0].T, episode[kind].T, strict=True)):
            shifted = np.interp(frames - shifts[:, None], np.arange(len(goal)), goal)
            errors[:, joint] += len(frames) * np.var(shifted - position[frames], axis=1)
    return (shifts[errors.argmin(axis=0)] - 1) * FRAME


def test_the_joints_follow_the_real_ones_within_a_degree():
    goals, real, simulated = joined()
    error, ideal = (np.degrees(np.sqrt(np.mean((each - real) ** 2, axis=0))) for each in (simulated, goals))
    assert (error < 1).all() and (error < ideal / 4).all()


def test_they_lag_as_the_real_ones_do():
    real, simulated = lag(1), lag(2)
    assert simulated == pytest.approx(real, abs=0.015) and 0.1 <= np.median(simulated) <= 0.125


def test_the_elbow_sags_as_the_real_one_does():
    goals, real, simulated = (each[:, ELBOW] for each in joined())
    slow = np.abs(goals - np.roll(goals, 5)) < 0.01
    sag, real_sag = (np.degrees(np.mean((each - goals)[slow])) for each in (simulated, real))
    assert real_sag > 1.5 and sag == pytest.approx(real_sag, abs=0.75)


def test_the_real_arm_would_never_have_broken_the_tracking_limit():
    limits = load_rig("so101").limits
    for goals, real, _ in episodes():
        trail = Trail(goals[0], JointState(0.0, real[0], 1.0, 0 * real[0]), limits)
        for frame, (goal, position) in enumerate(zip(goals, real, strict=True)):
            trail.measure(JointState(frame * FRAME, position, 1.0, 0 * position))
            trail.send(goal, frame * FRAME)
            error = np.abs(position - trail.expected)
            assert frame < 10 or (error < np.maximum(limits.tracking_error, limits.sag)).all()
