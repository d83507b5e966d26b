"""`vla daemon` in a process of its own, from a plain HTTP client."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed

from tests.console.support import converse, teleop, until, visit
from tests.hardware.support import LENIENT
from tests.support import ROOT, VLA, vla
from vla.console._server import MOST_CONNECTIONS, MOST_VISITORS
from vla.console.daemon import _journal, _token_in
from vla.console.daemon._messages import RequestRecord
from vla.console.daemon._queue import MOST_QUEUED
from vla.runtime.replay import replay
from vla_drivers.rig import load_rig
from vla_drivers.so101.protocol import Instruction
from vla_safety.errors import InputError
from vla_sim.emulator.emulator import Emulator
from vla_sim.scene import Scene
from vla_sim.world import World

HOME, OPEN = {"kind": "home"}, {"kind": "grip", "opening": 1}
WATCH = {"kind": "run", "text": "every 5 s put the blocks in the bowl"}  # there is none, so it only waits
NAMES = (f"r{number}" for number in count())


@contextmanager
def daemon(folder, *arguments):
    """Yields a client with the token. Afterwards SIGTERM must end the daemon cleanly."""
    command = [*VLA, "daemon", "--port", "0", "--json", "--state-dir", folder / "daemon", "--log-dir", folder]
    command += ["--memory", folder / "memory", *arguments]
    with (
        (folder / "said").open("a") as said,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=said, text=True) as process,
    ):
        try:
            told = json.loads(process.stdout.readline() or pytest.fail((folder / "said").read_text()))
            token = Path(told["token_file"]).read_text()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx2.Client(base_url=told["url"], headers=headers, timeout=90, trust_env=False) as client:
                client.process, client.told, client.page = process, told, f"{told['url']}/#{token}"
                yield client
            if process.poll() is None:
                process.terminate()
                assert process.wait(30) == 0
            assert token not in (text := (folder / "said").read_text()) and "Traceback" not in text
        finally:
            process.kill()


def send(client, body):
    answer = client.put(f"/requests/{(name := next(NAMES))}", json=body)
    assert answer.status_code == 201, answer.text
    return name


def record(client, name, state="ended"):
    return until(lambda: (now := client.get(f"/requests/{name}").json())["state"] == state and now, 120)


def outcomes(client, *names):
    return [record(client, name)["outcome"] for name in names]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    with daemon(
        tmp_path_factory.mktemp("daemon"), "--rig", "sim-so101", "--scene", "red ball, blue bowl"
    ) as client:
        yield client


@pytest.fixture
def armed(simulated):
    simulated.post("/cancel")
    assert simulated.post("/arm").json()["armed"]
    return simulated


@pytest.fixture
def emulator(tmp_path):
    """An SO-101 whose wire the test can read. Its `file` is a rig that reaches it."""
    with World(load_rig("so101"), Scene(())) as world, Emulator(world) as emulator:
        connection = emulator.rig.config.connection.model_dump(exclude_defaults=True)
        limits = LENIENT | {"state_timeout": 1.5, "camera_timeout": 2.0}
        emulator.file = tmp_path / "rig.yaml"
        emulator.file.write_text(json.dumps({"extends": "so101", "connection": connection, "limits": limits}))
        yield emulator


def writes(emulator):
    kinds = Instruction.WRITE, Instruction.SYNC_WRITE
    return [when for when, packet in emulator.device.requests.copy() if packet[1] in kinds]


def test_only_the_health_and_the_reference_need_no_token(simulated):
    assert Path(simulated.told["token_file"]).stat().st_mode & 0o077 == 0
    with httpx2.Client(base_url=simulated.told["url"], trust_env=False) as stranger:
        paths, page = stranger.get("/openapi.json").json()["paths"], stranger.get("/docs").text
        assert len(paths) > 10 and "<script" not in page and 'id="MoveToBody"' in page
        for path, methods in paths.items():
            for method in methods:
                answer = stranger.request(method, path.format(id="x"), headers={"Authorization": "Bearer x"})
                assert answer.status_code == (200 if path == "/healthz" else 401)
                assert f"{method.upper()} {path}" in page
                assert path.replace("{id}", "ID") in (ROOT / "docs/daemon.md").read_text()
        assert stranger.get("/healthz", headers={"Host": "example.test"}).status_code == 403


def test_the_example_has_a_task_done_and_the_events_tell_of_it(armed):
    things = {thing["name"]: thing for thing in armed.get("/look").json()}
    assert things["red ball"]["on"] == "table" and armed.get("/look.png").content.startswith(b"\x89PNG")
    text = "put the ball in the bowl"
    assert armed.post("/plan", json={"text": text}).json()["skills"]
    with armed.stream("GET", "/events") as stream:
        example = [sys.executable, ROOT / "examples/daemon_client.py", *armed.told.values(), text]
        assert "success: the red ball is in the blue bowl" in subprocess.check_output(example, text=True)
        events = []
        for line in stream.iter_lines():
            events.append(line)
            if '"state": "ended"' in line:
                break
    kinds = [line.removeprefix("event: ") for line in events if line.startswith("event: ")]
    assert [kind for kind in kinds if kind != "health"][:3] == ["request", "request", "step"]
    *_, before, last = (line.removeprefix("id: ") for line in events if line.startswith("id: "))
    with armed.stream("GET", "/events", headers={"Last-Event-ID": before}) as stream:
        assert (
            kinds[0] == "health" and next(x for x in stream.iter_lines() if x[:3] == "id:") == f"id: {last}"
        )


def test_a_request_sent_twice_runs_once_and_its_id_is_then_taken(armed):
    move = {"kind": "move_to", "pose": [0.22, 0.03, 0.12]}
    first = armed.put("/requests/once?wait=60", json=move)
    assert (first.status_code, first.json()["outcome"]) == (201, "success")
    assert armed.get("/state").json()["position"] == pytest.approx(move["pose"], abs=0.01)
    again = armed.put("/requests/once", json=move)
    assert (again.status_code, again.json()) == (200, first.json())
    assert armed.put("/requests/once", json=HOME).status_code == 409
    assert armed.get("/requests").json()[0] == first.json() and armed.get("/requests/no").status_code == 404


def test_the_queue_has_its_limit_and_a_cancel_empties_it_and_leaves_the_arm_armed(armed):
    record(armed, running := send(armed, WATCH), "running")
    waiting = [send(armed, OPEN) for _ in range(MOST_QUEUED)]
    assert armed.put("/requests/more", json=OPEN).status_code == 429
    assert armed.post(f"/requests/{waiting[0]}/cancel").json()["outcome"] == "cancelled"
    status = armed.get("/status").json()
    assert (status["running"], status["queued"]) == (running, waiting[1:])
    assert armed.post("/cancel").json()["armed"] and set(outcomes(armed, running, *waiting)) == {"cancelled"}
    assert armed.put("/requests/more?wait=60", json=OPEN).json()["outcome"] == "success"


def test_nothing_that_waited_runs_after_a_refusal_or_a_stop(armed):
    names = [send(armed, each) for each in (HOME, {"kind": "move_to", "pose": [9, 9, 9]}, OPEN)]
    assert outcomes(armed, *names) == ["success", "refused", "cancelled"]
    record(armed, running := send(armed, WATCH), "running")
    waiting = send(armed, HOME)
    assert not armed.post("/stop").json()["armed"] and armed.put("/requests/x", json=HOME).status_code == 409
    armed.post("/arm")
    assert outcomes(armed, running, waiting) == ["stopped", "cancelled"]


def test_an_operator_can_take_a_request_over_but_need_not_stay(armed):
    with visit(armed.page) as link:
        converse(link, lambda status: status["seat"] == "yours", seat="take")
        record(armed, running := send(armed, WATCH), "running")
    with visit(armed.page) as link:
        converse(link, lambda status: status["seat"] == "free")
        assert armed.get(f"/requests/{running}?wait=1").json()["state"] == "running"
        converse(link, lambda status: status["control"] == "teleop", seat="take", axes=[0, 0, 0.1, 0, 0, 0])
        assert outcomes(armed, running) == ["stopped"]
        assert "an operator has the arm" in record(armed, send(armed, HOME))["reason"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"kind": "move_to", "pose": [NaN, 0, 0]}', 422),
        ('{"kind": "move_to", "pose": [0.2, 0]}', 422),
        ('{"kind": "move_to", "pose": [true, "0", 0.1]}', 422),
        ('{"kind": "run", "text": "go", "point": [[0, 0]]}', 422),
        ('{"kind": "run", "text": "\\ud800"}', 422),
        ('{"kind": "\\ud800"}', 422),
        ("{", 422),
        ("[" * 9000, 400),
        (" " * 20_000, 413),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_gets_one_message_and_is_not_taken(armed, body, status):
    answer = armed.put("/requests/bad", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == status and list(answer.json()) == ["error"]
    assert armed.get("/requests/bad").status_code == 404


def test_clients_that_stall_or_flood_lock_nobody_out_and_a_stop_goes_first(armed):
    address = ("127.0.0.1", armed.base_url.port)
    token = f"Authorization: {armed.headers['Authorization']}\r\n"
    with ExitStack() as stack:

        def client(start, rest=""):
            line = stack.enter_context(socket.create_connection(address, 30))
            line.sendall(f"{start} HTTP/1.1\r\nHost: 127.0.0.1\r\n{rest}".encode())
            return line

        stalled = [client("PUT /requests/x", "Content-Length: 99\r\n\r\n{") for _ in range(MOST_CONNECTIONS)]
        for _ in range(50):
            client("GET /events", f"{token}\r\n"), client("GET /status")
        assert b" 200 " in client("GET /state", f"{token}\r\n").recv(99)
        with suppress(ConnectionResetError):
            assert stalled[0].recv(1) == b""  # it has made room
    with ExitStack() as stack:
        flood = [client("GET /status", f"{token}\r\n") for _ in range(200)]
        assert b" 200 " in client("POST /stop", f"{token}\r\n").recv(99)
        assert b"emergency stop" in until_read(flood[-1], b"queued")
    with ExitStack() as stack:
        pages = [stack.enter_context(visit(armed.page))]
        converse(pages[0], lambda status: status["seat"] == "yours", seat="take")
        pages += [stack.enter_context(visit(armed.page)) for _ in range(MOST_VISITORS)]
        with pytest.raises(ConnectionClosed, match="newer pages"):
            converse(pages[1], lambda _: False)
        converse(pages[0], lambda status: status["seat"] == "yours")


def until_read(line, ending):
    heard = b""
    while ending not in heard:
        heard += line.recv(4096) or pytest.fail("it was closed")
    return heard


def test_a_lost_device_and_a_kill_are_told_truly_and_nothing_is_written_until_it_is_armed(tmp_path, emulator):
    def far(y):
        return {"kind": "move_to", "pose": [0.2, y, 0.1]}

    def is_back_unarmed(client):
        health = until(lambda: (now := client.get("/healthz")).is_success and now.json(), 90)
        before = writes(emulator)[-1:]
        assert not health["armed"] and client.put("/requests/early", json=HOME).status_code == 409
        time.sleep(0.3)
        assert writes(emulator)[-1:] == before and client.post("/arm").json()["armed"]

    emulator.switches.turn("unplugged")
    with daemon(tmp_path, "--rig", emulator.file, "--slow") as client:
        health = client.get("/healthz")
        assert health.status_code == 503 and not health.json()["arm"]["ok"]
        assert all(camera["ok"] for camera in health.json()["cameras"].values())
        emulator.switches.turn("unplugged", False)
        until(lambda: client.get("/healthz").is_success, 90)
        assert not emulator.device.goals
        is_back_unarmed(client)
        for switch, y, words in (
            ("unplugged", 0.18, "arm has stopped"),
            ("camera-unplugged", -0.18, "frames"),
        ):
            record(client, running := send(client, far(y)), "running")
            waiting = send(client, OPEN)
            emulator.switches.turn(switch)
            health = until(lambda: (now := client.get("/healthz")).status_code == 503 and now.json())
            assert health["arm"]["ok"] == (switch != "unplugged") and not health["armed"]
            assert outcomes(client, running, waiting) == ["stopped", "cancelled"]
            assert until(lambda words=words: words in (tmp_path / "said").read_text())
            emulator.switches.turn(switch, False)
            is_back_unarmed(client)
        record(client, running := send(client, far(0.18)), "running")
        waiting, token = send(client, OPEN), client.headers["Authorization"]
        client.process.send_signal(signal.SIGKILL)
        client.process.wait()
    with daemon(tmp_path, "--rig", emulator.file) as client:
        assert client.headers["Authorization"] == token
        assert outcomes(client, running, waiting) == ["stopped", "cancelled"]
        is_back_unarmed(client)
        assert client.put(f"/requests/{running}", json=far(0.18)).json()["outcome"] == "stopped"
        assert outcomes(client, send(client, HOME)) == ["success"]
    assert replay(max(tmp_path.glob("*.mcap"))).differences == 0


def test_with_its_cable_pulled_teleop_says_so_and_fails(emulator):
    with teleop("--rig", emulator.file, stderr=subprocess.PIPE) as (process, _):
        emulator.switches.turn("unplugged")
        assert process.wait(60) == 1
        assert (
            "error: the arm has stopped answering" in (said := process.stderr.read())
            and "Traceback" not in said
        )


def test_what_no_waiting_would_mend_gets_one_message(simulated):
    taken = Path(simulated.told["token_file"]).parent
    for arguments, message in [
        (["--rig", "so101"], "write a rig file"),
        (["--state-dir", taken], "--state-dir"),
    ]:
        done = vla("daemon", "--port", 0, *arguments)
        assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_a_token_that_others_could_read_is_replaced(tmp_path):
    token = _token_in(file := tmp_path / "token")
    file.write_text(f"{token}\r\n")
    assert _token_in(file) == token
    file.chmod(0o644)
    assert _token_in(file) != token and file.stat().st_mode & 0o077 == 0


def test_the_journal_keeps_only_the_latest_and_names_a_file_that_is_none(tmp_path, monkeypatch):
    monkeypatch.setattr(_journal, "MOST_RECORDS", 3)
    with closing(_journal.RequestJournal(tmp_path / "j")) as journal:
        for name in "abcde":
            journal.keep(RequestRecord(id=name, request=HOME, received=0))
        assert [each.id for each in journal.latest(9)] == list("edc")
    (tmp_path / "j").write_text("my thesis " * 99)
    with pytest.raises(InputError, match="move the file away"):
        _journal.RequestJournal(tmp_path / "j")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit():
    done = subprocess.run(
        ["systemd-analyze", "verify", ROOT / "examples/vla-daemon.service"], capture_output=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")
