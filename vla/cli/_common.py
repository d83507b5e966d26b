"""Options and output that the commands share."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from vla.text import one_line, printable, without_passwords
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from vla.runtime.planner import Mode


class PlannerMode(str, Enum):
    """The values of `--planner`."""

    OFF = "off"
    ON = "on"
    RANDOM = "random"


class DeviceName(str, Enum):
    """The values of `--device`."""

    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"
    OPENVINO = "openvino"


def shipped(path: Path | None) -> Path | None:
    """An option's callback, by which a shipped bundle may be named."""
    if path is None:
        return None
    from vla.runtime.bundle import bundle_named

    return bundle_named(path)


DeviceOption = Annotated[
    DeviceName, typer.Option("--device", case_sensitive=False, help="Where the policy runs.")
]
RigOption = Annotated[str, typer.Option("--rig", help="A preset's name or a YAML file.")]
BundleOption = Annotated[
    Path | None,
    typer.Option(
        "--bundle", callback=shipped, help="A bundle's folder, or `base`. Default: the shipped one."
    ),
]
EyesOption = Annotated[Path | None, typer.Option("--eyes", help="A small detector that you trained.")]
ObjectsOption = Annotated[
    Path | None, typer.Option("--objects", help="Simulation: a folder with an objects.yaml.")
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, max=2**62, help="The first seed.")]
EpisodesOption = Annotated[int, typer.Option("--episodes", min=1, max=1_000_000)]
WorkersOption = Annotated[int | None, typer.Option("--workers", min=1, max=1024, help="Default: all cores.")]
SchedulerOption = Annotated[str | None, typer.Option(help="A Dask scheduler to use instead of this machine.")]
PlannerOption = Annotated[
    PlannerMode | None,
    typer.Option(
        "--planner", case_sensitive=False, help="Steer round obstacles. Default: on, but for a taught policy."
    ),
]
LogOption = Annotated[Path | None, typer.Option(help="Where run logs go. Default: ~/.local/state/vla/logs.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]


def mode_of(planner: PlannerMode | None) -> "Mode | None":
    return planner.value if planner else None


def say(text: str) -> None:
    """Prints to standard error. Like all output here, it shows control characters and never sends them."""
    print(printable(text), file=sys.stderr, flush=True)


def ask(request: str, meanwhile: Callable[[], object] | None) -> None:
    """Waits for Enter, and keeps calling `meanwhile`, so that an arm goes on being held."""
    _answer_to(f"{request}, then press Enter.", meanwhile)


def confirm(question: str) -> bool:
    while (answer := _answer_to(f"{question} [y/n]", None)) not in ("y", "yes", "n", "no"):
        pass
    return answer.startswith("y")


def _answer_to(prompt: str, meanwhile: Callable[[], object] | None) -> str:
    say(prompt)
    typed: list[bytes] = []
    with open(0, "rb", buffering=0, closefd=False) as lines:
        reader = threading.Thread(target=lambda: typed.append(lines.readline()), daemon=True)
        reader.start()
        while reader.is_alive():
            meanwhile() if meanwhile else reader.join(0.05)
    if not any(typed):
        raise InputError("the input ended; run this in a terminal")
    return typed[0].decode(errors="replace").strip().lower()


@contextmanager
def output(as_json: bool) -> Iterator[Callable[[object, str], None]]:
    """Yields `show(document, text)`, which prints one or the other.

    Meanwhile all else that goes to standard output, from C and from workers too, goes to
    standard error.
    """
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as real:

        def show(document: object, text: str) -> None:
            print(
                without_passwords(json.dumps(document)) if as_json else printable(text), file=real, flush=True
            )

        os.dup2(2, 1)
        try:
            yield show
        finally:
            sys.stdout.flush()
            # Left as it is in JSON mode: C libraries flush their own buffers as late as the exit.
            if not as_json:
                os.dup2(real.fileno(), 1)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields `update(label, done, total)`: a bar on a terminal, and a line now and then in a log."""
    console, printed_at = Console(stderr=True), time.monotonic()
    _, *usual = Progress.get_default_columns()  # the first would read a label as markup
    columns = TextColumn("{task.description}", markup=False), *usual, MofNCompleteColumn()
    bar = Progress(
        *columns, console=console, speed_estimate_period=600, transient=True, disable=not console.is_terminal
    )
    with bar:
        task = bar.add_task("starting", total=None)

        def update(label: str, done: int, total: int) -> None:
            nonlocal printed_at
            if total != bar.tasks[0].total or done < bar.tasks[0].completed:  # a new stage, at its own pace
                bar.reset(task, total=total, completed=done)
            bar.update(task, description=one_line(label), completed=done, total=total)
            if bar.disable and time.monotonic() - printed_at > 30:
                printed_at = time.monotonic()
                left = bar.tasks[0].time_remaining
                say(f"{label} {done}/{total}" + (f", {timedelta(seconds=left)} left" if left else ""))

        yield update
