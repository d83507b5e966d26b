"""The Robotiq 2F-85: its emulator against the maker's example frames, and its driver against that."""

import socket
import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_drivers._robotiq import GripperStatus, Robotiq
from vla_drivers.clock import RealClock
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_safety.types import Reason
from vla_sim.emulator import robotiq as emulated
from vla_sim.scene import Placed, Scene
from vla_sim.things import Thing
from vla_sim.world import POINTING_DOWN

# The Modbus RTU example in the gripper's instruction manual.
RESET = "09 10 03 E8 00 03 06 00 00 00 00 00 00 73 30"
ACTIVATE = "09 10 03 E8 00 03 06 01 00 00 00 00 00 72 E1"
CLOSE = "09 10 03 E8 00 03 06 09 00 00 FF FF FF 42 29"
OPEN = "09 10 03 E8 00 03 06 09 00 00 00 FF FF 72 19"
WRITTEN, ASK_ONE, ASK_ALL = "09 10 03 E8 00 03 01 30", "09 03 07 D0 00 01 85 CF", "09 03 07 D0 00 03 04 0E"
STARTING, STARTED = "09 03 02 11 00 55 D5", "09 03 02 31 00 4C 15"
CLOSING, HOLDING = "09 03 06 39 00 00 FF 0E 0A F7 8B", "09 03 06 B9 00 00 FF BD 00 1D 7C"
BLOCK = Thing("red", "block")


@cache
def rig():
    return load_rig("ur5e-robotiq")


@pytest.fixture(scope="module")
def bare():
    with closing(emulated.EmulatedRobotiq(frozenset(), 1.0)) as gripper:
        yield gripper


def test_the_emulator_answers_the_manuals_example_byte_for_byte(bare):
    def ask(frame):
        return bare.answer(bytes.fromhex(frame)).hex(" ").upper()

    def run(width=0.0):
        opening = 1.0
        for _ in range(600):
            opening = max(bare.step(opening), width)

    assert [ask(RESET), ask(ACTIVATE), ask(ASK_ONE)] == [WRITTEN, WRITTEN, STARTING]
    run()
    assert [ask(ASK_ONE), ask(CLOSE)] == [STARTED, WRITTEN]
    run(width=(230 - 0xBD) / 227)
    assert [ask(ASK_ALL), ask(OPEN)] == [HOLDING, WRITTEN]


@given(st.integers(0, 14), st.integers(1, 255), st.binary(max_size=20))
def test_a_damaged_frame_gets_no_answer_and_moves_nothing(bare, index, flip, noise):
    frame, before = bytearray.fromhex(CLOSE), len(bare.commands)
    frame[index] ^= flip
    assert bare.answer(bytes(frame)) == bare.answer(noise) == b"" and len(bare.commands) == before


def test_the_driver_reads_the_manuals_answers():
    def status(frame):
        data = bytes.fromhex(frame)[3:9]
        return GripperStatus.of([int.from_bytes(data[at : at + 2], "big") for at in (0, 2, 4)])

    assert status(CLOSING) == GripperStatus(active=True, holding=False, fault=0, position=0x0E)
    assert status(HOLDING) == GripperStatus(active=True, holding=True, fault=0, position=0xBD)


def test_it_is_reached_over_tcp_too_and_connecting_writes_nothing(bare):
    def serve():
        with listener.accept()[0] as line:
            while frame := line.recv(256):
                line.sendall(bare.answer(frame))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        before = len(bare.commands)
        with closing(Robotiq(f"socket://127.0.0.1:{listener.getsockname()[1]}", 0.2, RealClock())) as gripper:
            assert gripper.fault() is None and len(bare.commands) == before


def until(bench, condition, gripper):
    """The gripper's line runs on real time, and the world on the test's."""
    deadline, joints = time.monotonic() + 20, bench.arm.decision.command.joints
    while not condition():
        assert time.monotonic() < deadline
        bench.drive(joints, 1, gripper)


def at_the_block(wired):
    bench = wired("ur5e", rig=rig(), scene=Scene((Placed(BLOCK, 0.5, 0.0),)))
    above, at = rig().joints_for(
        np.array([pose((0.5, 0, z), POINTING_DOWN) for z in (0.12, 0.02)]), rig().home, 40
    )
    assert bench.arm.move_to(above) and bench.arm.move_to(at)
    until(bench, lambda: bench.arm.state.gripping, 0.0)
    return bench, above


def test_it_starts_once_and_an_empty_hand_that_is_closed_holds_nothing(wired):
    bench = wired("ur5e", rig=rig())
    state, commands = lambda: bench.arm.state, bench.device.gripper.commands
    assert [command[0] for command in commands] == [0, 1] and state().gripper > 0.98
    for wanted in (0.0, 0.5, 1.0):
        until(bench, lambda wanted=wanted: abs(state().gripper - wanted) < 0.015, wanted)
        assert bench.world.measure()[1] == pytest.approx(wanted, abs=0.03) and not state().gripping
    assert [(command[3], command[5]) for command in list(commands)[2:]] == [(255, 51), (116, 255), (0, 255)]


def test_it_lifts_a_block_and_keeps_it_through_a_new_connection(wired):
    bench, above = at_the_block(wired)
    sent = len(commands := bench.device.gripper.commands)
    assert 0.3 < bench.arm.state.gripper < 0.7 and bench.arm.move_to(above)
    bench.robot.close()
    bench.wait(0.05)
    bench.connect().arm()
    bench.drive(above, 30, gripper=0.2)  # a policy's "closed" wavers
    assert bench.arm.holding and bench.world.pose_of(BLOCK)[2] > 0.1 and len(commands) == sent
    until(bench, lambda: bench.world.pose_of(BLOCK)[2] < 0.05, 1.0)


def test_each_fault_has_the_gate_brake_and_nothing_is_replayed(wired):
    bench = wired("ur5e", rig=rig())
    for switch, reason, words in [
        ("gripper-unplugged", Reason.STATE_TIMEOUT, "gripper has gone silent"),
        ("gripper-hot", Reason.OVERLOAD, "too hot"),
        ("gripper-restart", Reason.INVALID_STATE, "restarted"),
    ]:
        until(bench, lambda: bench.device.gripper.commands[-1][0] == 9, 1.0)
        bench.drive(bench.rig.home, 30)
        bench.turn(switch)
        until(bench, lambda: bench.arm.stopped, 0.0 if switch == "gripper-unplugged" else 1.0)
        assert bench.arm.stopped.reason is reason and words in bench.arm.stopped.detail
        sent = len(bench.device.gripper.commands)
        bench.turn(switch, False)
        until(bench, lambda: not bench.robot._robotiq._fault(), 0.0)
        bench.drive(bench.rig.home, 30, 0.0)
        assert len(bench.device.gripper.commands) == sent and bench.device.orders.playing
        bench.arm.arm()


def test_one_that_lost_power_while_holding_warns_before_it_opens(wired):
    bench, _ = at_the_block(wired)
    bench.turn("gripper-restart")
    until(bench, lambda: bench.arm.stopped, 0.0)
    with pytest.raises(InputError, match="take that from it"):
        bench.arm.arm()
    assert bench.world.measure()[1] < 0.7


def test_a_rig_with_a_shorter_gripper_or_no_port_is_refused(wired):
    generic = load_rig("ur5e")
    bench = wired("ur5e", rig=replace(generic, config=rig().config), connect=False)
    with pytest.raises(InputError, match="but the gate's tool ends at"):
        bench.connect()
    bench.rig = rig()
    for port, message in [
        (None, "gripper_port"),
        ("/no/such/port", "cannot open"),
        ("loop://", "no Robotiq"),
    ]:
        bench.device.connection["gripper_port"] = port
        with pytest.raises(InputError, match=message):
            bench.connect()
