"""Answers a page's questions. They take time, so none of this is for the control thread or the server's."""

import base64
from dataclasses import asdict, replace

from vla.agent.plans import Plan
from vla.console._controls import MOVE_THIS
from vla.console._messages import (
    AskForPlan,
    EpisodeFrame,
    Episodes,
    NextPair,
    Prefer,
    Question,
    Relabel,
    Remove,
    TakeBack,
    Teach,
)
from vla.console._words import plain
from vla.console.panel import Panel
from vla_safety.errors import InputError


def answer(panel: Panel, who: object, question: Question) -> object:
    """As JSON. Raises `InputError` with what to tell the person."""
    if not (panel.seat is who or isinstance(question, Episodes | EpisodeFrame | NextPair)):
        raise InputError("this page only watches; take the seat first")
    if isinstance(question, AskForPlan):
        return asdict(_preview(panel, question))
    if isinstance(question, Teach):
        if not (panel.jobs and panel.jobs.takes_points):
            raise InputError("nothing here finds things by name")
        return panel.jobs.teach(question.name, question.point)
    if panel.recorder is None:
        raise InputError("there is no dataset; start again with --record FOLDER")
    library = panel.recorder.library
    if isinstance(question, Episodes):
        return asdict(library.listing())
    if isinstance(question, EpisodeFrame):
        return base64.b64encode(library.picture(question.episode, question.key, question.frame)).decode()
    if isinstance(question, NextPair):
        return asdict(library.offer())
    if isinstance(question, Prefer):
        return library.prefer(question.better, question.worse, question.tie)
    if isinstance(question, TakeBack):
        return library.take_back()
    if panel.is_moving:  # an edit may rewrite gigabytes
        raise InputError("the arm is moving; press Hold, and then edit the recordings")
    if isinstance(question, Relabel):
        return library.relabel(question.episode, question.key, question.instruction, question.success)
    return (
        library.remove(question.episode, question.key) if isinstance(question, Remove) else library.restore()
    )


def _preview(panel: Panel, question: AskForPlan) -> Plan:
    panel.read(question.instruction, question.points)
    if not panel.has_policy:
        return Plan(note="there is no policy, so these words only label what you record")
    if not (panel.jobs and panel.jobs.takes_points):
        return Plan(note="the policy gets these words as they are")
    planned = panel.jobs.agent.plan(question.instruction, question.points)
    if question.instruction == MOVE_THIS:  # its steps say the same, by name
        planned = replace(planned, understood=(), meanings=())
    return replace(planned, refusal=planned.refusal and plain(planned.refusal))
