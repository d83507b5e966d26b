"""`vla setup`."""

from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from vla.cli import _measure, _run
from vla.cli._common import BundleOption, JsonOption, _answer_to, ask, confirm, output, say
from vla.cli._hardware import MarkerSizeOption
from vla_safety.errors import InputError

_FIRST_TASK = "put the red block in the blue bowl"


class _Step(str, Enum):
    PORT = "port"
    SERVOS = "servos"
    RANGES = "ranges"
    CAMERAS = "cameras"
    CALIBRATION = "calibration"
    CHECK = "check"
    RUN = "run"


def setup(
    rig: Annotated[str | None, typer.Option(help="What is known already. Default: the preset so101.")] = None,
    out: Annotated[Path | None, typer.Option(help="The rig file to write. Default: my-arm.yaml.")] = None,
    again: Annotated[
        list[_Step] | None, typer.Option(case_sensitive=False, help="Do this step afresh; may be repeated.")
    ] = None,
    until: Annotated[_Step, typer.Option(case_sensitive=False, help="Stop after this step.")] = _Step.RUN,
    task: Annotated[str | None, typer.Option(help="The first instruction. Default: it asks.")] = None,
    bundle: BundleOption = None,
    marker_size: MarkerSizeOption = 0.05,
    as_json: JsonOption = False,
) -> None:
    """Take an SO-101 from its box to a first, slow pick. Run it again to go on where it stopped."""
    with output(as_json) as show:
        from vla.hardware.camera import CalibrationStopped
        from vla.hardware.draft import Draft
        from vla.hardware.prompts import Person
        from vla.hardware.setup import Guide

        draft, done = Draft(rig, out), dict[str, str]()
        path = str(draft.path)
        steps = Guide(draft, Person(say, ask, _choose), marker_size).steps()
        steps |= {"check": lambda _: _check(path, bundle), "run": lambda _: _first_run(path, bundle, task)}
        order = [step.value for step in _Step]
        for number, (name, step) in enumerate(steps.items(), 1):
            if order.index(name) > order.index(until):
                break
            say(f"[{number}/{len(steps)}] {name}")
            try:
                done[name] = step(name in (again or ()))
            except CalibrationStopped as error:
                reason = f"stopped: {error}\nto go on from here: vla setup --rig {path}"
                show({"rig": path, "ok": False, "steps": done, "reason": str(error)}, reason)
                raise typer.Exit(1) from None
            say("\n".join(f"      {line}" for line in done[name].splitlines()))
        rest = f"the arm holds still under power; to rest it: vla park --rig {path} --release"
        text = (
            f"from now on use --rig {path}\n{rest}" if "run" in done else f"to go on: vla setup --rig {path}"
        )
        show({"rig": path, "ok": True, "steps": done, "reason": None}, text)


def _check(rig: str, bundle: Path | None) -> str:
    from vla.hardware.camera import CalibrationStopped

    if _succeeds(lambda: _measure.doctor(rig=rig, bundle=bundle)):
        return "all is well"
    if not confirm("Not everything passed. Go on to a slow run all the same?"):
        raise CalibrationStopped("a check failed")
    return "not everything passed"


def _first_run(rig: str, bundle: Path | None, task: str | None) -> str:
    from vla.hardware.camera import CalibrationStopped

    ask(
        "Put the marker away, and set a bowl and a small thing on the table, well within the arm's reach",
        None,
    )
    task = task or _answer_to(f'Type what to do, or nothing for "{_FIRST_TASK}", then press Enter.', None)
    ask("The arm will move slowly, and Ctrl+C stops it. Stand clear, with the power plug in reach", None)
    if not _succeeds(lambda: _run.run(task or _FIRST_TASK, rig=rig, bundle=bundle, slow=True)):
        raise CalibrationStopped("the first run did not finish")
    return "it finished with no stop"


def _succeeds(command: Callable[[], None]) -> bool:
    """Runs another of our commands, just as its owner will."""
    try:
        command()
    except typer.Exit as ended:
        return ended.exit_code == 0
    except InputError as error:
        say(f"error: {error}")
        return False
    return True


def _choose(question: str, answers: Sequence[str]) -> str:
    """The beginning of an answer will do."""
    while True:
        typed = _answer_to(f"{question} [{'/'.join(answers)}]", None)
        if len(meant := [answer for answer in answers if answer.startswith(typed)]) == 1:
            return meant[0]
