"""The page in a real browser, on the stock simulated rig. One console serves all of these tests."""

import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.driving import instruct, wait
from tests.console.pages import HIDE, caught_up, heard, shoot
from tests.console.support import until
from vla.data.reader import Dataset

TASK, JOB = "put the red block in the blue bowl", "put every block in the bowl"
PLACES = """() => [...document.querySelectorAll('#stop, aside .row button, #drive button, .pad')]
  .filter((each) => each.checkVisibility() && !each.closest('#asking'))
  .map((each) => [each.id, JSON.stringify(each.getBoundingClientRect())])"""
OVERFLOWING = """() => [...document.querySelectorAll('header > *, h1, #say, button:not(.box), .card')]
  .filter((each) => each.checkVisibility({visibilityProperty: true}))
  .filter((each) => each.getBoundingClientRect().right > document.documentElement.clientWidth
    || each.scrollWidth > each.clientWidth + 1
    || (each.matches('#say') && each.scrollHeight > each.clientHeight + 1))
  .map((each) => each.id || each.className)"""


def lay_out_anew(page):
    """A look at the old table may still be under way, so it waits for things in other places."""

    def is_new():
        new = [thing["position"] for thing in things(page).values()]
        return len(new) == 3 and any(min(math.dist(was, now) for now in new) > 0.02 for was in old)

    old = [thing["position"] for thing in until(lambda: things(page)).values()]
    page.click("#new_scene")
    until(is_new)


def things(page):
    return {thing["name"]: thing for thing in heard(page)["sight"]["things"]}


def box(page, name):
    return page.locator(".box", has_text=name)


def hand_over(page, title="Policy in control"):
    caught_up(page).click("#hand_over")
    expect(page.locator("#control")).to_contain_text(title)


def ending(page):
    return page.inner_text("#job_ending", timeout=120_000)


def test_hand_over_runs_the_words_in_the_field_or_nothing(visitor):
    page = visitor()
    instruct(page, TASK)
    height = heard(page)["height"]
    page.fill("#instruction", rejected := "x" * 1000)
    expect(page.locator("#standing")).to_contain_text("Not active yet")
    for press in (lambda: page.click("#hand_over"), lambda: page.keyboard.press("h")):
        caught_up(page)
        press()
        expect(page.locator("#notice")).to_contain_text("1000 characters")
        wait(page, 0.3)
        assert (heard(page)["control"], heard(page)["instruction"]) == ("idle", "")
    expect(page.locator("#instruction")).to_have_value(rejected)
    assert heard(page)["height"] == pytest.approx(height, abs=1e-3)

    page.fill("#instruction", other := "put the green block in the blue bowl")
    hand_over(page)
    assert heard(page)["instruction"] == other


def test_while_the_arm_moves_space_stops_it_even_in_the_field(visitor):
    page = visitor()
    page.fill("#instruction", "")
    page.keyboard.type("wasd h")
    expect(page.locator("#stop_keys")).to_have_text("Esc")
    expect(page.locator("#instruction")).to_have_value("wasd h")
    assert heard(page)["control"] == "idle"
    page.keyboard.press("Escape")
    expect(page.locator("#control")).to_have_text("Stopped")
    caught_up(page).click("#rearm")
    expect(page.locator("#control")).to_contain_text("Holding")

    instruct(page, TASK)
    hand_over(page)
    page.focus("#instruction")
    expect(page.locator("#stop_keys")).to_have_text("Space or Esc")
    page.keyboard.press("Space")
    expect(page.locator("#control")).to_have_text("Stopped")
    expect(page.locator("#instruction")).to_have_value(TASK)
    assert page.inner_text("#say") == "The emergency stop was pressed. " + heard(page)["advice"]


def test_without_pictures_the_arm_holds_and_the_picture_is_marked(visitor):
    page = visitor()
    page.evaluate("window.blind = true")
    expect(page.locator("#stage .staleness")).to_be_visible()
    height = heard(page)["height"]
    page.keyboard.down("r")
    wait(page, 0.7)
    assert heard(page)["height"] == pytest.approx(height, abs=1e-3) and heard(page)["control"] == "idle"
    expect(page.locator("#control")).to_have_text("No pictures")
    shoot(page, "stale")
    page.evaluate("window.blind = false")
    until(lambda: heard(page)["height"] > height + 0.01)
    expect(page.locator("#stage .staleness")).to_be_hidden()


def test_a_job_shows_its_plan_step_checks_and_outcome_which_goes_with_the_scene(visitor):
    """One block may come to hide the other in the bowl, and the job is then not sure of itself."""
    page = visitor()
    lay_out_anew(page)
    steps = page.locator("#job_steps li")
    instruct(page, TASK)
    expect(page.locator("#stage .planned")).to_have_attribute("d", re.compile("^M"))
    page.fill("#instruction", JOB)
    expect(page.locator("#stage .planned")).to_have_attribute("d", "")
    expect(steps).to_have_count(2)
    expect(page.locator("#meanings")).to_contain_text("means the blue bowl")
    expect(page.locator(".box.meant")).to_have_count(3)
    assert heard(page)["control"] == "idle"
    shoot(page, "console")  # the manual's
    hand_over(page, "Working on the job")
    expect(steps.locator("b")).to_have_text(["Now", "Next"])
    expect(steps.locator("b")).to_have_text(["Done", "Now"], timeout=90_000)
    expect(steps.first).to_contain_text(re.compile("Camera: the .* block .* in the blue bowl"))
    shoot(page, "job")
    shown, job = ending(page), heard(page)["job"]
    assert ("Success" in shown) == (job["outcome"] == "success") and job["reason"].lower() in shown.lower()
    shoot(page, "outcome")

    page.focus("#instruction")
    page.keyboard.type("s")
    expect(page.locator("#job_ending")).to_have_count(0)
    page.keyboard.press("Backspace")
    expect(page.locator("#job_ending")).to_have_count(1)
    lay_out_anew(page)
    expect(page.locator("#job_ending")).to_have_count(0)
    assert heard(page)["job"]["outcome"] is None and heard(page)["reason"] == ""


def test_the_policys_result_goes_with_the_instruction(visitor):
    """In real time no run is like the last, and now and then one ends in a call for help."""
    page = visitor()
    lay_out_anew(page)
    instruct(page, TASK)
    hand_over(page)
    expect(page.locator("#risk_text")).to_have_text(re.compile(r"\d"))
    expect(page.locator("#stage .planned")).to_have_attribute("d", re.compile("^M"))
    expect(page.locator("#control")).to_have_text(re.compile("Finished|The policy asks for help"))
    is_done, reason = page.inner_text("#control") == "Finished", page.inner_text("#reason")
    assert reason and ("is done" in reason) == is_done
    instruct(page, "put the green block in the blue bowl")
    expect(page.locator("#control")).to_have_text("Holding")
    expect(page.locator("#reason")).to_have_text("" if is_done else re.compile("instruction has changed"))


def test_after_hold_the_advice_fits(visitor):
    page, advice = (page := visitor()), page.locator("#advice")
    lay_out_anew(page)
    instruct(page, TASK)
    hand_over(page)
    expect(advice).to_contain_text("Press Hold")
    page.click("#hold")
    expect(advice).to_contain_text("Press Hand over")
    instruct(page, JOB)
    hand_over(page, "Working on the job")
    page.keyboard.press("p")  # at once, while the agent is still looking
    expect(advice).to_contain_text("Yes or No")
    expect(page.locator("#question")).to_contain_text("Shall I go on")
    shoot(page, "question")
    page.click("#no")
    expect(page.locator("#job_ending")).to_contain_text("Stopped")
    expect(advice).to_contain_text("Give an instruction")


def test_a_recording_has_no_jump_and_says_who_drove(visitor, folder):
    page, state = (page := visitor()), page.locator("#control")
    lay_out_anew(page)
    instruct(page, TASK)
    page.click("#record")
    page.keyboard.down("r")
    expect(page.locator("#recording")).to_contain_text(re.compile(r"Recording, (0\.[3-9]|[1-9])"))
    page.keyboard.up("r")
    caught_up(page).click("#new_scene")
    expect(page.locator("#notice")).to_contain_text("jump in the recording")
    caught_up(page).keyboard.press("h")
    expect(state).to_contain_text("Policy in control")
    wait(page, 0.4)
    page.keyboard.down("a")
    expect(state).to_have_text("Operator in control")
    wait(page, 0.4)
    page.keyboard.up("a")
    page.click("#hold")
    expect(page.locator("#recording")).to_contain_text("Hold was pressed")
    expect(page.locator("#advice")).to_contain_text("Save the attempt")
    wait(page, 1)
    page.keyboard.down("d")
    wait(page, 0.4)
    page.keyboard.up("d")
    page.click("#success")
    expect(page.locator("#episodes li").first).to_contain_text("Driven by policy and operator")

    dataset = Dataset(folder / "data")
    rows = dataset.read(dataset.episodes[-1], ["control", "intervention", "seconds", "labels.success"])
    switches = np.flatnonzero(np.diff(rows["control"][:, 0])) + 1
    assert len(switches) == 2 and rows["intervention"][switches[1] :].all() and rows["labels.success"].all()
    assert np.diff(rows["seconds"][:, 0]).max() < 0.35


def test_each_page_says_who_drives(visitor):
    first, second = visitor(), visitor(size=(800, 600))
    expect(first.locator("#seat_text")).to_have_text("This page drives; 1 watching")
    expect(second.locator("#seat_text")).to_have_text("Watching: another page drives")
    expect(second.locator("#sit")).to_be_hidden()
    first.evaluate(HIDE, True)
    second.click("#sit")
    expect(second.locator("#seat_text")).to_contain_text("This page drives")
    first.evaluate(HIDE, False)
    expect(first.locator("#seat_text")).to_have_text("Watching: another page drives")
    first.keyboard.press("Space")
    expect(second.locator("#control")).to_have_text("Stopped")


@pytest.mark.parametrize(("size", "touch"), [((1366, 800), False), ((820, 1100), True), ((320, 640), True)])
def test_everything_fits_and_no_button_ever_moves(visitor, size, touch):
    page = visitor(size=size, touch=touch)

    def check(name):
        page.evaluate("scrollTo(0, 0)")
        shoot(page, f"{size[0]}-{name}")
        assert page.evaluate(OVERFLOWING) == [] and page.evaluate(PLACES) == places

    instruct(page, TASK)
    page.evaluate("scrollTo(0, 0)")
    places = page.evaluate(PLACES)
    box(page, "red block").dispatch_event("click")
    expect(page.locator("#name")).to_be_visible()
    check("chosen")
    page.fill("#instruction", "W" * 1000)
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("1000 characters")
    check("notice")
    page.click("#stop")
    expect(page.locator("#rearm")).to_be_visible()
    check("stopped")
    shoot(page, f"{size[0]}-whole", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]


def test_a_question_is_answered_by_a_click_and_clicks_alone_move_a_thing(visitor):
    page = visitor()
    lay_out_anew(page)
    page.fill("#instruction", "put the block in the bowl")
    expect(page.locator("#refusal")).to_contain_text("Which block")
    expect(page.locator(".box.choice")).to_have_count(2)
    shoot(page, "which")
    box(page, "green block").click()
    expect(page.locator("#job_steps li")).to_have_text([re.compile("green block in the blue bowl")])

    page.click("#unpick")
    page.fill("#instruction", "")
    box(page, "red block").click()
    box(page, "blue bowl").click()
    expect(page.locator("#job_steps li")).to_have_text([re.compile("red block in the blue bowl")])
    assert not heard(page)["moving"]
    page.click("#record")
    caught_up(page).click("#move")
    expect(page.locator("#control")).to_contain_text("Working on the job")
    assert "Success" in ending(page)
    until(lambda: things(page).get("red block", {}).get("on") == "blue bowl")
    expect(page.locator("#instruction")).to_have_value("")
    page.click("#success")
    expect(page.locator("#episodes li").first).to_contain_text(re.compile(f"{TASK}.*Driven by policy$"))


def test_touch_alone_moves_a_thing_to_a_spot(visitor):
    page = visitor(size=(1024, 768), touch=True)
    lay_out_anew(page)
    boxes = np.array([thing["box"] for thing in things(page).values()])
    spots = np.array([(x, y) for x in (0.3, 0.5, 0.7) for y in (0.4, 0.6)])
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    spot = spots[np.linalg.norm(spots[:, None] - middles, axis=2).min(axis=1).argmax()]
    picture = page.locator("#stage figure").bounding_box()
    box(page, "red block").tap()
    page.touchscreen.tap(
        picture["x"] + spot[0] * picture["width"], picture["y"] + spot[1] * picture["height"]
    )
    expect(page.locator("#job_steps li")).to_have_count(1)
    shoot(page, "tablet")
    caught_up(page).tap("#move")
    expect(page.locator("#control")).to_contain_text("Working on the job")
    assert "Success" in ending(page)
    left, top, right, bottom = until(lambda: things(page).get("red block"))["box"]
    assert left < spot[0] < right and top < spot[1] < bottom


@pytest.mark.slow
def test_a_finger_on_the_pads_picks_a_block_up_by_the_mark_and_the_height(visitor):
    page = visitor(size=(1024, 768), touch=True)
    lay_out_anew(page)
    fingers = page.context.new_cdp_session(page)

    def steer(pad, error, within):
        """Keeps a finger on the pad, as far from its middle as `error` (right, down) is large."""
        area, kind = page.locator(pad).bounding_box(), "touchStart"

        def has_arrived():
            nonlocal kind
            length = np.linalg.norm(off := np.array(error()))
            x, y = area["width"] * (0.5 + 0.42 * off / length * min(0.3 + 3 * length, 0.75))
            fingers.send(
                "Input.dispatchTouchEvent",
                {"type": kind, "touchPoints": [{"x": area["x"] + x, "y": area["y"] + y}]},
            )
            kind = "touchMove"
            return length < within

        until(has_arrived, 60)
        fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def mark():
        return np.array(heard(page)["marks"]["front"]["plumb"][1]) / 2 + 0.5

    def height():
        return float(page.inner_text("#height").split()[0]) / 100

    def foot(name):
        left, top, right, bottom = things(page)[name]["box"]
        return np.array([(left + right) / 2, 0.4 * top + 0.6 * bottom])

    block, bowl = foot("red block"), foot("blue bowl")
    page.tap("#open")
    steer("#pad_move", lambda: block - mark(), 0.008)
    steer("#pad_lift", lambda: (0, height() - 0.02), 0.004)
    page.tap("#close")
    expect(page.locator("#gripper")).to_have_text("Holding something")
    steer("#pad_lift", lambda: (0, height() - 0.13), 0.02)
    steer("#pad_move", lambda: bowl - mark(), 0.015)
    shoot(page, "carrying")
    page.tap("#open")
    expect(page.locator("#gripper")).to_contain_text("empty")
    wait(page, 0.5)
    page.tap("#home")
    until(lambda: things(page).get("red block", {}).get("on") == "blue bowl")


def test_the_keyboard_alone_points_teaches_and_drives_to_a_limit(visitor):
    page = visitor()
    lay_out_anew(page)

    def tab_to(locator):
        for _ in range(60):
            if locator.evaluate("(each) => each === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {locator}")

    tab_to(box(page, "green block"))
    page.keyboard.press("Enter")
    tab_to(page.locator("#name"))
    page.keyboard.type("my lucky charm\n")
    expect(page.locator("#pointing_text")).to_contain_text("remember")
    lay_out_anew(page)
    expect(box(page, "lucky charm")).to_contain_text("green block")
    tab_to(page.locator("#instruction"))
    page.keyboard.type("put my lucky charm in the bowl\n")
    expect(page.locator("#job_steps li")).to_have_count(1)
    expect(page.locator(".box.meant")).to_have_count(2)
    expect(page.locator(".box.meant", has_text="red block")).to_have_count(0)

    page.keyboard.down("Shift")
    page.keyboard.down("r")
    expect(page.locator("#limits")).to_contain_text("Held back by the edge of the workspace")
