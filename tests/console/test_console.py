"""`vla teleop` in a process of its own, from a real browser and from bare websockets."""

import json
import re
import socket
import urllib.request

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.console.pages import HIDE, TAP, caught_up
from tests.console.support import converse, teleop, visit
from tests.hardware.support import emulating
from tests.support import vla
from vla.console._messages import Message
from vla.console._visit import MOST_MESSAGES
from vla.data.reader import Dataset

TASK = "put the red block in the blue bowl"
UP = [0, 0, 0.3, 0, 0, 0]
# Headless Chromium has no gamepads, so the page is told of one.
GAMEPAD = """([axes, pressed]) => {
  const buttons = Array.from({length: 17}, (_, index) => ({pressed: index === pressed}));
  navigator.getGamepads = () => [null, {mapping: 'standard', axes, buttons}];
}"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """An emulated SO-101 in another process, so that to the console it is a real arm."""
    folder = tmp_path_factory.mktemp("console")
    with (
        emulating("so101", folder) as (_, rig),
        teleop(TASK, "--rig", rig, "--log-dir", folder) as (_, address),
    ):
        yield address


def test_gamepad_hidden_tab_watcher_and_closed_page(browser, url):
    page, watcher = browser.new_page(), browser.new_page()
    page.add_init_script(TAP)
    page.goto(url)
    expect(page.locator("#seat_text")).to_have_text("This page drives")
    watcher.goto(url)
    state = watcher.locator("#control")
    expect(watcher.locator("#hand_over")).to_be_disabled()
    expect(watcher.locator("#rig")).to_have_text("so101, real arm")
    page.evaluate(GAMEPAD, [[0, 0, 0, -0.4], -1])
    expect(state).to_have_text("Operator in control")
    page.evaluate(HIDE, True)
    expect(watcher.locator("#reason")).to_contain_text(
        re.compile("hidden|lost|pictures")
    )  # on a slow machine, both
    page.evaluate(HIDE, False)
    expect(state).to_have_text("Operator in control")
    watcher.keyboard.press("Space")
    expect(state).to_have_text("Stopped")
    page.evaluate(GAMEPAD, [[0.1, 0, 0, 0], -1])
    expect(page.locator("#control")).to_have_text("Stopped")
    caught_up(page).click("#rearm")
    expect(state).to_contain_text("Holding")
    page.keyboard.down("r")
    expect(state).to_have_text("Operator in control")
    page.close()
    expect(watcher.locator("#seat_text")).to_contain_text("nobody drives")
    expect(state).to_have_text("Holding")
    watcher.goto(url.partition("#")[0] + "#wrong")
    expect(watcher.locator("#reason")).to_contain_text("with its token")
    watcher.close()


@pytest.mark.parametrize(
    "stranger",
    [
        {"origin": "http://example.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": ""},
        {"host": "example.test"},
        {"token": ""},
        {"token": "é"},
    ],
)
def test_another_page_or_a_wrong_token_gets_nothing(url, stranger):
    with pytest.raises((InvalidStatus, ConnectionClosed)), visit(url, **stranger):
        pass


def test_a_tunnel_gets_in_and_the_page_holds_no_token_and_cannot_be_framed(url):
    with visit(url, host="localhost:9000"), urllib.request.urlopen(url) as page:
        assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
        assert url.partition("#")[2] not in page.read().decode()


def test_orders_on_an_old_picture_move_nothing_but_a_stop_counts(url):
    with visit(url) as link:
        old = converse(link, lambda status: status["seat"] == "yours", seat="take")["time"] - 1
        for press in ("home", "hand_over", "close"):
            link.send(json.dumps({"seen": old, "axes": UP, "press": press}))
        assert converse(link, lambda status: "press it again" in status["notice"])["control"] == "idle"
        assert converse(link, lambda status: status["time"] > old + 1.3)["control"] == "idle"
        link.send(json.dumps({"seen": old, "press": "stop"}))
        converse(link, lambda status: status["control"] == "stopped")
        converse(link, lambda status: status["control"] == "idle", press="rearm", axes=[0] * 6)


@pytest.mark.parametrize(
    "messages",
    [
        ['{"seen": 0, "axes": [NaN, 0, 0, 0, 0, 0]}'],
        [b"\xff"],
        ['{"seen": 0, "joints": []}'],
        ['{"seen": 0, "ask": {"id": 1, "what": "remove", "episode": -1, "key": ""}}'],
        ['{"seen": 0, "points": [[1e9, 0]]}'],
        [" " * 5000],
        ['{"seen": 0}'] * 3 * MOST_MESSAGES,
    ],
)
def test_nonsense_or_too_much_ends_the_visit(url, messages):
    with visit(url) as link, pytest.raises(ConnectionClosed):
        for message in messages:
            link.send(message)
        for _ in range(5):
            link.recv(10)


@given(
    st.dictionaries(
        st.sampled_from(list(Message.model_fields)),
        st.none() | st.floats() | st.text() | st.lists(st.floats(), max_size=7),
    )
)
def test_a_message_is_refused_or_has_six_sane_axes(fields):
    try:
        message = Message.model_validate_json(json.dumps(fields))
    except ValidationError:
        return
    assert np.isfinite(message.seen) and (
        message.axes is None or (len(message.axes) == 6 and np.abs(message.axes).max() <= 1)
    )


def test_a_kill_loses_only_the_open_attempt_and_recording_resumes(tmp_path):
    for episodes in (1, 2):
        arguments = TASK, "--record", tmp_path / "data"
        with teleop(*arguments) as (process, url), visit(url) as link:
            for ending in ("success", None):
                converse(link, lambda s: s["recorder"]["seconds"] > 0.2, seat="take", press="record", axes=UP)
                if ending:
                    converse(
                        link,
                        lambda s, n=episodes: (
                            s["recorder"]["episodes"] == n and s["recorder"]["state"] == "ready"
                        ),
                        press=ending,
                    )
            process.kill()
            process.wait()
        assert len(Dataset(tmp_path / "data").episodes) == episodes
    assert (
        vla(
            "data", "inspect", tmp_path / "data", "--sheet", tmp_path / "sheet.png", "--workers", 1
        ).returncode
        == 0
    )


def test_bad_input_gets_one_message_before_anything_starts(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["--port", taken.getsockname()[1]], "change --port"),
            (["--port", 0, "--record", tmp_path], "holds other files"),
            (["--keys"], "needs a terminal"),
            (["--scripted", 1, "--rig", "so101"], "the rig is real"),
            (["..."], "empty"),
        ]:
            done = vla("teleop", *arguments, forked=True)
            assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
