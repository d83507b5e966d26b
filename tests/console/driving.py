"""What a person does at the page, in the tests of both driving and recordings."""

from playwright.sync_api import expect

from tests.console.pages import caught_up, heard
from tests.console.support import until
from tests.support import panda

HOME_HEIGHT = panda().chain.tool_pose(panda().home)[2, 3]


def tidy(page):
    def send(**message):
        page.evaluate("async (message) => (await import('./link.js')).send(message)", message)

    def is_ready():
        status = heard(page)
        if status["seat"] != "yours":
            send(seat="take")
        elif status["job"]["running"]:
            send(press="no" if status["job"]["question"] else "hold")
        elif status["recorder"]["state"] != "ready":
            send(press="discard")
        elif status["control"] == "stopped":
            send(press="rearm")
        elif status["holding"]:
            send(press="open")
        elif status["control"] != "idle" or status["moving"]:
            send(press="hold")
        else:
            return True

    until(is_ready)
    caught_up(page)
    send(press="home")
    expect(page.locator("#control")).to_contain_text("Operator")
    until(lambda: abs(heard(page)["height"] - HOME_HEIGHT) < 0.003 and not heard(page)["moving"])
    until(is_ready)


def instruct(page, text):
    page.fill("#instruction", text)
    page.keyboard.press("Enter")
    until(lambda: heard(page)["instruction"] == text)


def wait(page, seconds):
    """On the simulator's clock, which a busy machine slows."""
    end = heard(page)["time"] + seconds
    until(lambda: heard(page)["time"] > end)
