"""The SO-101's model, packets and calibration, and its emulator against other people's clients."""

import codecs
import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import scservo_sdk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.hardware.support import OFFICIAL, needs_official, wide
from tests.support import SAMPLES
from vla.hardware.arm_calibration import calibrate_arm, set_ids
from vla_drivers.arm import GatedArm
from vla_drivers.dry_run import DryRunRobot
from vla_drivers.meshes import mesh_of
from vla_drivers.rig import load_rig
from vla_drivers.so101 import protocol as sts
from vla_drivers.so101.bus import Bus, find_port
from vla_drivers.so101.calibration import calibration_path, calibration_text, read_calibration
from vla_drivers.so101.joints import lerobot_zeros, shrunk_to
from vla_drivers.so101.protocol import Packet, take_packets
from vla_safety.errors import InputError
from vla_safety.poses import pose
from vla_safety.types import Reason
from vla_safety.urdf import parse_xml
from vla_sim._shadow import mesh_contacts
from vla_sim.emulator.servo import EmulatedServo
from vla_sim.world import POINTING_DOWN

SAMPLE = SAMPLES / "v1/calibration.json"
packets = st.builds(Packet, st.integers(0, 254), st.integers(0, 255), st.binary(max_size=30))


@needs_official
def test_the_kinematics_match_the_official_models():
    chain = wide("so101").chain
    for row in json.loads((OFFICIAL / "reference.json").read_text())["gripper_frame_link_poses"]:
        hand = chain.frames(np.array([row["q"][:5]]))[0, -1]
        frame = hand @ pose((-0.0079, -0.000218, -0.098127), (0, np.pi, 0))
        assert frame[:3, 3] == pytest.approx(row["position"], abs=1e-4)
        turn = Rotation.from_matrix(frame[:3, :3]) * Rotation.from_quat(row["quaternion_xyzw"]).inv()
        assert turn.magnitude() < 1e-3


@needs_official
def test_the_gates_spheres_enclose_the_official_meshes():
    spheres = wide("so101").body.spheres
    ours = ["base"], ["shoulder"], ["upper_arm"], ["forearm"], ["wrist"], ["hand", "fixed_jaw"], ["jaw"]
    links = parse_xml((OFFICIAL / "so101_new_calib.urdf").read_text()).findall("link[collision]")
    for link, names in zip(links, ours, strict=True):
        points = np.concatenate([mesh_of(shape, [OFFICIAL]).vertices for shape in link.findall("collision")])
        outside = [
            np.linalg.norm(points - row[:3], axis=1) - row[3] for name in names for row in spheres[name]
        ]
        assert np.min(outside, axis=0).max() < 0, link.get("name")


@needs_official
@pytest.mark.parametrize(
    ("joints", "contact"),
    [
        ([0, -0.25, 0, 1.55, 0], None),
        ([0, 1, 0, 0.6, 0], "table"),
        ([0, -1, 1.6, 1.6, 0], "self_collision"),
        ([-0.9, 0, 0, 1, 0], "keep_out"),
    ],
)
def test_the_official_meshes_show_each_kind_of_contact(joints, contact):
    found = mesh_contacts(OFFICIAL / "so101_new_calib.urdf", np.array([[*joints, 0.2]]), wide("so101").space)
    assert contact in found if contact else not found


@pytest.mark.parametrize("rest", [[0, -1.78, 1.62, 1.1, 0], [0.2, -1.8, 1.69, 1.25, 1.5]])
def test_it_unfolds_from_lying_against_itself_but_not_straight_to_home(table, rest):
    bench = table(load_rig("sim-so101"))
    bench.robot.corrupt = lambda state: replace(state, joints=np.array(rest, float))
    direct, unfolding = (
        GatedArm(DryRunRobot(bench.robot, bench.rig.limits), bench.world, bench.rig) for _ in range(2)
    )
    with direct:
        assert not direct.move_to(bench.rig.home) and Reason.SELF_COLLISION in direct.decision.reasons
    with unfolding:
        assert unfolding.home()


def test_position_comes_first_and_the_joints_stay_in_range():
    rig, rng = wide("so101"), np.random.default_rng(0)
    places = rng.uniform((0.18, -0.12, 0.02), (0.3, 0.12, 0.22), (60, 3))
    targets = np.array([pose(place, POINTING_DOWN + rng.uniform(-0.4, 0.4, 3)) for place in places])
    joints = rig.joints_for(targets, rig.home, rounds=20)
    reached = rig.chain.tool_poses(rig.chain.frames(joints))
    assert np.abs(reached[:, :3, 3] - places).max() < 1e-3
    assert ((joints >= rig.limits.lower) & (joints <= rig.limits.upper)).all()
    assert np.abs(reached[:, :3, :3] - targets[:, :3, :3]).max() > 0.3  # those orientations are out of reach
    easy = pose((0.22, 0.05, 0.03), (np.pi, 0, 0.5))
    assert rig.chain.tool_pose(rig.joints_for(easy[None], rig.home, rounds=20)[0]) == pytest.approx(
        easy, abs=2e-3
    )


def test_a_packet_has_the_makers_bytes():
    assert Packet(1, sts.Instruction.READ, bytes([56, 2])).encode().hex() == "ffff0104023802be"
    assert sts.HOMING_OFFSET.encode(-1720).hex() == "b80e"
    assert sts.LOAD.decode(b"\x2c\x05", sts.LOAD.address) == -300


@given(
    st.lists(packets, max_size=6),
    st.integers(1, 40),
    st.binary(max_size=8).map(lambda b: b.replace(b"\xff", b"")),
)
def test_packets_survive_noise_and_any_splitting(sent, step, noise):
    wire, stream, received = b"".join(noise + packet.encode() for packet in sent), bytearray(), []
    for start in range(0, len(wire), step):
        stream += wire[start : start + step]
        received += take_packets(stream)
    assert received == sent


@given(packets, st.integers(0, 10_000), st.binary(max_size=600))
def test_a_flipped_bit_loses_only_its_packet_and_junk_is_not_hoarded(packet, bit, junk):
    damaged, following = bytearray(packet.encode()), Packet(2, 0, bytes(len(packet.data)))
    damaged[bit // 8 % len(damaged)] ^= 1 << bit % 8
    found = take_packets(damaged + following.encode(), len(packet.data))
    assert packet not in found[:-1] and found[-1] == following
    take_packets(stream := bytearray(junk))
    assert len(stream) < 260


def test_the_makers_sdk_reads_and_drives_the_emulator(wired):
    bench = wired("so101", connect=False)
    port = scservo_sdk.PortHandler(bench.device.connection["port"])
    assert port.openPort() and port.setBaudRate(1_000_000)
    sdk = scservo_sdk.sms_sts(port)
    assert [sdk.ping(number) for number in range(1, 7)] == [(777, 0, 0)] * 6 and sdk.ping(7)[1] != 0
    assert sdk.ReadPos(1) == (2047, 0, 0)
    assert sdk.WritePosEx(1, 2347, 1000, 50) == (0, 0)
    sdk.SyncWritePosEx(5, 1747, 600, 50)
    sdk.groupSyncWrite.txPacket()
    bench.wait(0.2)
    assert sdk.ReadSpeed(5)[0] == pytest.approx(-600, abs=20)
    assert bench.wait(0.6)[[0, 4]] == pytest.approx([0.451, -0.451], abs=0.005)  # less their play
    both = scservo_sdk.GroupSyncRead(sdk, scservo_sdk.SMS_STS_PRESENT_POSITION_L, 4)
    assert both.addParam(1) and both.addParam(5) and both.txRxPacket() == 0
    assert [both.getData(number, 56, 2) for number in (1, 5)] == pytest.approx([2341, 1753], abs=1)
    bench.turn("heat=wrist_roll")
    bench.wait(0.01)
    assert "heat" in sdk.getRxPacketError(sdk.ReadPos(5)[2]).lower()
    port.closePort()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_load_has_the_sign_of_the_push_whichever_the_servos_give_it(wired, monkeypatch, sign):
    def sense(servo, as_emulated=EmulatedServo.sense):
        as_emulated(servo)
        servo[sts.LOAD] *= sign

    monkeypatch.setattr(EmulatedServo, "sense", sense)
    bench = wired("so101")
    bench.arm.move_to(bench.rig.home + np.array([0, 0.2, 0, 0, 0]))
    load = bench.world.measure()[2]
    assert load[1] < -0.1 and bench.arm.state.load == pytest.approx(load, abs=0.02)


@needs_official
@pytest.mark.parametrize("name", ["follower", "leader"])
def test_real_calibration_files_load_and_are_written_back_the_same(name):
    path = OFFICIAL / "calibration" / f"{name}.json"
    calibration = read_calibration(path)
    assert json.loads(calibration_text(calibration)) == json.loads(path.read_text())
    rig = load_rig("so101")
    rig = rig.connected(rig.config.connection.model_copy(update={"calibration": str(path)}))
    assert shrunk_to(calibration, rig) == rig and not lerobot_zeros(rig).any()


@needs_official
def test_lerobots_old_format_is_refused_by_name():
    with pytest.raises(InputError, match="LeRobot's old format"):
        read_calibration(OFFICIAL / "calibration/old_format.json")


def test_a_calibration_reads_the_same_however_it_was_saved(tmp_path):
    text, path = SAMPLE.read_text(), tmp_path / "arm.json"
    path.write_bytes(codecs.BOM_UTF8 + text.upper().replace("\n", " \r\n").encode())
    assert read_calibration(path) == read_calibration(SAMPLE)
    assert read_calibration(SAMPLE)["elbow_flex"].homing_offset == -1797


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"range_min": 0, "range_max": 4095}, "wrapped from 4095 to 0"),
        ({"range_min": 3500}, "below range_max"),
        ({"id": 1}, "an id of its own"),
        ({"drive_mode": 1}, "drive_mode 1"),
        ({"homing_offset": 2048}, "homing_offset"),
    ],
)
def test_a_wrong_calibration_is_refused(tmp_path, change, message):
    data = json.loads(SAMPLE.read_text())
    data["elbow_flex"] |= change
    (tmp_path / "arm.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=message):
        read_calibration(tmp_path / "arm.json")


@given(st.integers(0, 800), st.integers(0, 30), st.binary(max_size=6))
def test_a_damaged_calibration_loads_or_gets_one_message(tmp_path_factory, start, cut, put):
    data, path = SAMPLE.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(data[:start] + put + data[start + cut :])
    try:
        assert tuple(read_calibration(path)) == sts.MOTORS
    except InputError as error:
        assert "damaged.json" in str(error)


@pytest.mark.parametrize("folder", ["so_follower", "so101_follower"])
def test_a_name_finds_lerobots_file(tmp_path, monkeypatch, folder):
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path))
    (path := tmp_path / "robots" / folder / "mine.json").parent.mkdir(parents=True)
    path.touch()
    assert calibration_path("mine") == path


@pytest.mark.parametrize(
    ("vendors", "found"), [([0x1A86, 0x2341], "/dev/tty0"), ([], "no SO-101"), ([0x1A86] * 2, "tty0 and")]
)
def test_only_a_single_bus_board_is_taken_for_the_arm(monkeypatch, vendors, found):
    ports = [type("Port", (), {"vid": vid, "device": f"/dev/tty{n}"}) for n, vid in enumerate(vendors)]
    monkeypatch.setattr("vla_drivers.so101.bus.comports", lambda: ports)
    if found.startswith("/"):
        assert find_port() == found
    else:
        with pytest.raises(InputError, match=found):
            find_port()


def test_two_programs_cannot_share_the_port(wired):
    bench = wired("so101")
    with pytest.raises(InputError, match="close other programs"):
        Bus(bench.device.connection["port"])


def rig_for(bench, folder):
    places = {"port": bench.device.connection["port"], "calibration": str(folder / "arm.json")}
    return bench.rig.connected(bench.rig.config.connection.model_copy(update=places))


def test_new_servos_get_their_ids_one_at_a_time(wired, tmp_path, monkeypatch):
    monkeypatch.setattr("vla_drivers.so101.bus._PING_PERIOD", 0.0005)
    bench = wired("so101", "factory", connect=False)
    bench.turn("fast-adapter", False)
    with pytest.raises(InputError, match="connect the gripper servo alone"):
        set_ids(rig_for(bench, tmp_path), None, lambda *_: None)

    def plug_in(request, _):
        for name in sts.MOTORS:
            bench.turn(f"only={name}", name in request)

    set_ids(rig_for(bench, tmp_path), None, plug_in)
    for name in sts.MOTORS:
        bench.turn(f"brown-out={name}")
    bench.wait(0.01)
    assert [servo[sts.ID] for servo in bench.device.servos] == [1, 2, 3, 4, 5, 6]


def test_ranges_that_wrap_are_recorded_centred_and_kept(wired, tmp_path):
    bench, seen = wired("so101", "uncalibrated", "by-hand", connect=False), []
    (tmp_path / "arm.json").write_text("an earlier one")

    def sweep(_, meanwhile):
        for _ in range(100 if meanwhile else 0):
            bench.wait(0.04)
            meanwhile()
            seen.append(bench.device.servos[0][sts.POSITION])

    with pytest.raises(InputError, match="nothing was changed"):
        calibrate_arm(rig_for(bench, tmp_path), False, lambda *_: None)
    assert bench.device.servos[0][sts.HOMING_OFFSET] == 0
    calibration = read_calibration(calibrate_arm(rig_for(bench, tmp_path), False, sweep))
    assert np.abs(np.diff(seen)).max() > 3000 and (tmp_path / "arm.json.1").read_text() == "an earlier one"
    assert not bench.device.goals
    for servo in bench.device.servos:
        assert calibration[servo.name].model_dump() == pytest.approx(servo.motor.model_dump(), abs=3)
        bench.turn(f"brown-out={servo.name}")
    bench.turn("by-hand", False)
    bench.wait(0.01)
    bench.connect(calibration)
    assert bench.robot.read().joints == pytest.approx(bench.world.measure()[0], abs=0.005)


def test_a_saved_calibration_is_restored_to_the_servos(wired, tmp_path):
    bench = wired("so101", "uncalibrated", connect=False)
    (tmp_path / "arm.json").write_bytes(SAMPLE.read_bytes())
    calibrate_arm(rig_for(bench, tmp_path), True, lambda *_: None)
    with closing(Bus(bench.device.connection["port"])) as bus:
        assert bus.get(3, sts.HOMING_OFFSET) == -1797 and bus.get(3, sts.LOCK) == 1
