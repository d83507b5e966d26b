"""What the operator is told: the state, why it is so, and what can be done next, with no internal names."""

import re
from dataclasses import dataclass

from vla.console.panel import Panel
from vla.runtime.handoff import Control, Event
from vla.runtime.loop import STILL_HOLDING
from vla_safety.types import Reason, Stop

_LIMITS = {
    Reason.VELOCITY: "a joint's top speed",
    Reason.TOOL_SPEED: "the tool's top speed",
    Reason.GRIPPER_RANGE: "the end of the gripper's travel",
    Reason.JOINT_LIMIT: "the end of a joint's travel",
    Reason.WORKSPACE: "the edge of the workspace",
    Reason.TABLE: "the table",
    Reason.KEEP_OUT: "a keep-out zone",
    Reason.SELF_COLLISION: "the arm's own body",
}
# What each latched stop means, and what to see to before re-arming.
_STOPS = {
    Reason.NOT_ARMED: ("the arm is not armed", "Check that the way is clear"),
    Reason.STOP_REQUESTED: ("", "Check that the way is clear"),
    Reason.INVALID_COMMAND: ("a command made no sense", "Check the policy"),
    Reason.INVALID_STATE: ("the arm's readings made no sense", "Check its cable"),
    Reason.TRACKING_ERROR: ("the arm did not follow", "Clear whatever is in its way"),
    Reason.OVERLOAD: ("the arm pushed too hard", "Clear whatever is in its way"),
    Reason.COMMAND_TIMEOUT: ("this computer fell behind", "Close other programs"),
    Reason.STATE_TIMEOUT: ("the arm does not answer", "Check its cable and its power"),
    Reason.CAMERA_TIMEOUT: ("a camera's pictures stopped", "Check the camera"),
    Reason.POLICY_TIMEOUT: ("the policy does not answer", "Check the policy or its server"),
}
_NAME = "|".join(reason.value for reason in Reason)
_STOP_PREFIX, _LIMIT_LIST = re.compile(rf"^({_NAME}): "), re.compile(rf"\(((?:{_NAME})(?:, (?:{_NAME}))*)\)")
_PHRASES = {
    STILL_HOLDING: "the gripper holds something; drive the arm to set it down",
    "the gate ": "a safety limit ",
    "the operator has taken the arm, or left it": "the job was interrupted",
}
_SAVE = "Save the attempt with Success or Keep as failed, or Discard it."
_TAKE_BACK = "Press Hold, or move any control, to take the arm back."


@dataclass(frozen=True)
class Caption:
    """What the console tells the operator of the arm's state."""

    title: str
    reason: str  # may be empty
    advice: str


def limit_name(reason: Reason) -> str:
    return _LIMITS.get(reason, reason.value.replace("_", " "))


def plain(message: str) -> str:
    """A message of the gate, the loop or the agent, as one says it to a person at the console."""

    def stop(found: re.Match[str]) -> str:
        meaning = _stop_words(Reason(found[1]))[0]
        return meaning and f"{meaning}: "

    def limits(found: re.Match[str]) -> str:
        return f"({', '.join(limit_name(Reason(name)) for name in found[1].split(', '))})"

    for phrase, words in _PHRASES.items():
        message = message.replace(phrase, words)
    return _LIMIT_LIST.sub(limits, _STOP_PREFIX.sub(stop, message))


def situation(panel: Panel) -> Caption:
    handoff, jobs = panel.loop.handoff, panel.jobs
    reason = "" if handoff is panel.outdated else plain(handoff.reason)
    if handoff.control is Control.STOPPED:
        return Caption("Stopped", plain(handoff.reason), _rearming(panel.loop.arm.stopped))
    if jobs and jobs.question:
        return Caption("A question for you", "", "Answer it with Yes or No. Until then you may drive.")
    if handoff.control is Control.TELEOP:
        return Caption("Operator in control", "", f"Let go, and the arm holds. {_next_move(panel)}")
    if jobs and jobs.running:
        return Caption("Working on the job", "", _TAKE_BACK)
    if handoff.control is Control.AUTONOMY:
        return Caption("Policy in control", "", _TAKE_BACK)
    if jobs and jobs.has_run:  # the handoff's reason is that of its last move
        return Caption("Holding", "", _next_move(panel, after_a_run=True))
    if handoff.cause is Event.ASK and reason:
        advice = "Drive past the trouble and press Hand over, or change the instruction."
        return Caption("The policy asks for help", reason, advice)
    if handoff.cause is Event.FINISH and reason:
        return Caption("Finished", reason, _next_move(panel, after_a_run=True))
    return Caption("Holding", reason, _next_move(panel))


def _stop_words(reason: Reason) -> tuple[str, str]:
    return _STOPS.get(reason, (limit_name(reason), "See to the cause"))


def _rearming(stop: Stop | None) -> str:
    return f"{_stop_words(stop.reason if stop else Reason.STOP_REQUESTED)[1]}, then press Re-arm."


def _next_move(panel: Panel, after_a_run: bool = False) -> str:
    """For an arm that the policy does not have."""
    recorder = panel.recorder
    if recorder and (recorder.state in ("ended", "unsaved") or (recorder.begun and after_a_run)):
        return _SAVE
    if recorder and recorder.begun:
        return "When the task is done, press Success."
    if recorder and recorder.state == "recording":
        return "Recording begins when the arm moves."
    if not panel.has_policy:
        return "There is no policy, so drive the arm yourself."
    if panel.loop.arm.holding:
        return "Set down what the gripper holds" + ("." if panel.is_job else ", or press Hand over to go on.")
    if not panel.is_placed:
        return "Press Home, or drive the arm to where tasks start."
    if after_a_run or not panel.loop.instruction:
        return "Give an instruction, or drive."
    return "Press Hand over to run the instruction, or drive."
