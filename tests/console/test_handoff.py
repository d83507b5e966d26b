"""Who has the arm, with real physics on the simulated clock."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.switches import switch_at_random
from tests.console.support import DOWN, LEFT, UP, Seat
from tests.support import joints_for, panda, steps_chunk, turning
from vla.console._controls import Button
from vla.console._status import PanelStatus
from vla.console._words import situation
from vla.runtime.handoff import Control, Event, Handoff
from vla.runtime.preprocess import instruction_words
from vla.runtime.types import Foresight
from vla_drivers.lens import project
from vla_drivers.rig import load_rig
from vla_sim.scene import Placed, Scene
from vla_sim.suites import TUNING_SEEDS
from vla_sim.things import Thing


@given(st.lists(st.sampled_from(Event), max_size=30))
def test_only_a_person_sets_the_arm_going_and_only_rearming_ends_a_stop(events):
    before = Handoff()
    for event in events:
        after = before.after(event, "why")
        if before.control is Control.STOPPED:
            assert after is before or (event, after.control) == (Event.REARM, Control.IDLE)
        elif event in (Event.DRIVE, Event.STOP):
            assert after.control is {Event.DRIVE: Control.TELEOP, Event.STOP: Control.STOPPED}[event]
        elif event in (Event.LEAVE, Event.HOLD):
            assert not after.driven
        if after is not before and after.driven:
            assert event is (Event.HAND_OVER if after.control is Control.AUTONOMY else Event.DRIVE)
        before = after


def test_random_switches_take_effect_at_once_within_limits_and_leave_nothing_behind():
    found = switch_at_random("sim-panda", 250, TUNING_SEEDS, longest=45)
    assert found["on_the_wire_by_tick"] == {1: found["takeovers"]} and found["takeovers"] > 70
    assert found["actions"] > 2 * found["takeovers"] and found["metres"] > 3
    assert found["actions_from_before_a_switch"] == 0 and found["violations"] == {}


@pytest.mark.parametrize("name", ["sim-panda", "sim-so101"])
def test_left_is_left_in_the_picture_and_letting_go_holds(table, name):
    rig = load_rig(name)
    seat = Seat(table(rig))
    start = seat.table.tool
    seat.wait(0.5, LEFT / 2).wait(0.4)
    (u, v), (new_u, new_v) = project(
        rig.config.cameras["front"], rig.chain, rig.home, np.array([start, seat.table.tool])
    )
    assert new_u < u - 0.1 and new_v == pytest.approx(v, abs=0.03)
    assert np.linalg.norm(seat.table.tool - start) == pytest.approx(rig.travel_speed / 4, rel=0.25)
    assert seat.control == "teleop" and seat.table.arm.resting


def test_teleop_passes_the_gate_which_is_shown_and_retreat_is_immediate(table):
    seat = Seat(table(panda()))
    status = PanelStatus(seat.panel, {})
    seat.wait(3, DOWN)
    low = seat.table.tool[2]
    assert 0 < low < 0.03 and status.brief()["limits"]["the table"] is True
    assert seat.wait(0.25, UP).table.tool[2] > low + 0.02
    assert not seat.table.audit.violations()


def test_axes_that_are_not_renewed_hold_the_arm_and_silence_ends_autonomy(table):
    seat = Seat(table(), turning).wait(0.3, LEFT).wait(0.6, None)
    assert seat.control == "teleop" and seat.table.arm.resting
    seat.press("hand_over").wait(0.9, None)
    assert seat.control == "autonomy" and not seat.table.arm.resting
    assert seat.wait(0.5, None).control == "waiting" and "lost" in seat.reason and seat.table.arm.resting


@pytest.mark.parametrize("how", ["away", "leave"])
def test_a_hidden_page_or_a_closed_one_brakes_at_once_even_with_a_key_down(table, how):
    seat = Seat(table(), turning).wait(0.5, LEFT)
    seat.panel.leave(seat) if how == "leave" else seat.panel.press(seat, Button.AWAY)
    assert seat.wait(0.01, None).control == "idle" and seat.loop.request is None


def warning(observation):
    risk = Foresight(
        2.0, "I am about to touch something" if observation.time > 0.5 else None, "policy", np.zeros((8, 3))
    )
    return replace(turning(observation), foresight=risk)


def fumbling(observation):
    chunk = turning(observation)
    chunk.actions[:, -1] = observation.time % 0.8 > 0.4
    return chunk


def finishing(apart):
    return lambda observation: replace(
        turning(observation), done=True, points={"front": np.array([[0, 0, 1], [apart, 0, 1]])}
    )


@pytest.mark.parametrize(
    ("decide", "seconds", "reason"),
    [
        (lambda seen: replace(turning(seen), refusal="I see no red block"), 0.02, "I see no red block"),
        (lambda seen: instruction_words(""), 0.02, "the instruction is empty"),
        (warning, 0.7, "about to touch"),
        (lambda seen: steps_chunk(seen, (0, 0, 0)), 1.3, "getting nowhere"),
        (lambda seen: steps_chunk(seen, (0, 0, -0.035)), 3, "gate blocks my way"),
        (fumbling, 2.6, "losing my grip"),
        (lambda seen: turning(seen, 0.3 if seen.time % 2 < 1 else -0.3), 6.1, "too long"),
        (finishing(0.3), 0.7, "do not see the object at the target"),
    ],
)
def test_the_policy_holds_the_arm_and_says_why_it_needs_help(table, decide, seconds, reason):
    seat = Seat(table(), decide).press("hand_over", seconds)
    assert seat.control == "waiting" and reason in seat.reason
    assert seat.wait(0.5).table.arm.resting and seat.control == "waiting"
    assert seat.wait(0.01, UP).control == "teleop" and seat.wait(1).control == "teleop"


def test_a_policy_that_is_done_has_finished_until_the_instruction_changes(table):
    seat = Seat(table(), finishing(0.0)).press("hand_over", 1.0)
    told = situation(seat.panel)
    assert told.title == "Finished" and "is done" in told.reason
    seat.panel.instruct(seat, "put the green block in the blue bowl")
    told = situation(seat.wait(0.01).panel)
    assert (told.title, told.reason) == ("Holding", "")


def test_a_new_instruction_ends_a_call_for_help(table):
    seat = Seat(table(), lambda seen: replace(turning(seen), refusal="I see no red block"))
    seat.press("hand_over", 0.5)
    assert situation(seat.panel).title == "The policy asks for help"
    seat.panel.instruct(seat, "put the green block in the blue bowl")
    told = situation(seat.wait(0.01).panel)
    assert (told.title, told.reason) == ("Holding", "the instruction has changed")


@pytest.mark.parametrize(
    ("aside", "calibrated", "lets_go"), [(0.3, True, False), (0.03, True, True), (0.3, False, True)]
)
def test_it_keeps_its_grip_away_from_the_target(table, aside, calibrated, lets_go):
    rig = panda().with_cameras(lambda _: {"calibrated": calibrated})
    made = table(rig, start=joints_for(0.5, 0, 0.027), scene=Scene((Placed(Thing("red", "block"), 0.5, 0),)))
    (under,) = project(rig.config.cameras["front"], rig.chain, rig.home, np.array([[0.5, 0, 0]]))
    points = {"front": np.array([[*under, 1], [under[0] + aside, under[1], 1]])}
    seat = Seat(made, lambda seen: steps_chunk(seen, (0, 0, 0), points=points)).press("close", 0.5)
    assert seat.press("hand_over", 0.2).table.robot.wire[-1][1].gripper == lets_go
    assert ("not over the target" in seat.reason) != lets_go


@pytest.mark.parametrize(
    ("lay_there_for", "then", "wrist_sees_it", "doubts"),
    [
        (0.3, "toward the hand", False, False),
        (0.1, "toward the hand", False, True),  # it fell behind the target at once
        (0.3, "aside", False, True),  # it rolled off late
        (0.0, "aside", True, False),  # the bowl hides it from the front, which shows a look-alike
    ],
)
def test_a_hand_or_a_bowl_that_hides_a_placed_object_raises_no_doubt(
    table, lay_there_for, then, wrist_sees_it, doubts
):
    made = table(panda().with_cameras(lambda _: {"calibrated": True}), start=joints_for(0.5, 0, 0.15))
    rig, began = made.rig, made.world.now()
    target, hand = project(
        rig.config.cameras["front"], rig.chain, rig.home, np.array([[0.5, 0, 0], made.tool])
    )
    later = hand if then == "toward the hand" else target + np.array([0.3, 0])

    def decide(seen):
        place = target if seen.time - began < lay_there_for else later
        points = {"front": [[*place, 1], [*target, 1]], "wrist": [[0, 0, float(wrist_sees_it)], [0, 0, 1]]}
        chunk = steps_chunk(seen, (0, 0, 0), points={name: np.array(each) for name, each in points.items()})
        return replace(chunk, done=True)

    alarms = made.loop(decide).run("put the red block in the blue bowl", 2).alarms
    assert ["do not see the object" in alarm.reason for alarm in alarms] == [True] * doubts


def test_it_asks_when_it_presses_on_something_before_the_gate_has_to_stop_it(table):
    made = table(start=joints_for(0.5, 0, 0.08), scene=Scene((Placed(Thing("red", "block"), 0.5, 0.048),)))
    seat = Seat(made, lambda seen: steps_chunk(seen, (0, 0, -0.005))).press("hand_over")
    while seat.control == "autonomy":
        seat.wait(0.01)
    assert seat.control == "waiting" and "pushing" in seat.reason


def test_one_strained_reading_after_a_late_tick_is_no_push(table):
    seat = Seat(made := table(), turning).press("hand_over", 0.2)
    made.robot.corrupt = lambda state: replace(state, load=np.ones(7))
    seat.wait(0.01)
    made.world.sleep_until(made.world.now() + 0.025)
    assert seat.wait(0.01).control == "autonomy", seat.reason


def test_a_finished_task_ends_autonomy_and_a_new_instruction_does_too(table):
    assert (seat := Seat(table(), finishing(0.05))).press("hand_over", 0.5).control == "autonomy"
    assert seat.wait(0.2).control == "idle"
    seat = Seat(table(), turning).press("hand_over", 0.3)
    seat.panel.instruct(seat, "put the ball on the plate")
    assert seat.wait(0.01).control == "idle"


def test_a_refusal_goes_with_its_instruction(table):
    seat = Seat(table(), lambda seen: replace(turning(seen), refusal="no")).press("hand_over", 0.02)
    seat.panel.instruct(seat, seat.loop.instruction)
    assert (seat.wait(0.01).control, seat.reason) == ("waiting", "no")
    seat.panel.instruct(seat, "put the ball on the plate")
    assert (seat.wait(0.01).control, seat.reason) == ("idle", "the instruction has changed")


def test_handed_back_in_mid_task_it_goes_on_though_the_hand_hides_the_object(table):
    seat = Seat(
        table(), lambda seen: replace(turning(seen), refusal="I see none" if seen.time > 0.2 else None)
    )
    assert seat.press("hand_over", 0.3).wait(0.1, UP).press("hand_over", 0.3).control == "autonomy"
    assert seat.press("hold").press("hand_over", 0.1).control == "waiting"


def test_a_preview_shows_the_plan_and_moves_nothing(table):
    seat = Seat(table(), turning, preview=True).wait(0.5)
    assert len(PanelStatus(seat.panel, {"front": seat.table.camera}).marks()["front"]["planned"]) == 9
    assert not seat.table.speeds.any()


def test_a_watcher_can_only_stop(table):
    seat, watcher = Seat(table(), turning), object()
    seat.panel.sit(watcher)
    seat.panel.steer(watcher, UP)
    seat.panel.press(watcher, Button.HAND_OVER)
    assert seat.wait(0.1, None).control == "idle" and not seat.table.speeds.any()
    seat.press("hand_over", 0.5).panel.press(watcher, Button.STOP)
    seat.panel.press(watcher, Button.REARM)
    assert seat.wait(0.5, UP).control == "stopped" and seat.table.arm.resting


def test_rearming_never_undoes_a_later_stop_nor_sets_off_a_held_control(table):
    seat = Seat(table(), turning).press("stop")
    seat.panel.press(seat, Button.REARM)
    assert seat.press("stop", 0.05).control == "stopped"
    seat.wait(0.05, UP).panel.press(seat, Button.REARM)
    assert seat.wait(0.05, UP).control == "stopped" and "still held" in seat.loop.notice
    assert seat.wait(0.01).press("close").press("rearm", 0.2).control == "idle"
    assert not seat.table.speeds.any() and seat.table.robot.wire[-1][1].gripper > 0.99


def test_home_goes_there_unless_the_operator_interrupts(table):
    seat = Seat(table()).wait(0.6, LEFT).wait(0.3).press("home", 0.1).wait(0.02, UP).wait(1)
    assert np.abs(seat.table.goals[-1] - seat.table.rig.home).max() > 0.1
    assert seat.press("home", 2).table.goals[-1] == pytest.approx(seat.table.rig.home)


def test_a_frozen_camera_stops_an_operator_too(table):
    seat = Seat(table())
    seat.table.camera.frozen_at = seat.table.world.now()
    assert seat.wait(0.3, UP).control == "stopped" and seat.reason.startswith("camera_timeout")


@pytest.mark.parametrize(
    ("button", "notice"), [("hand_over", "--bundle"), ("record", "--record"), ("clutch", "--leader")]
)
def test_what_is_not_set_up_says_how_to_get_it(table, button, notice):
    seat = Seat(table()).press(button)
    assert notice in seat.loop.notice and seat.control == "idle"
