"""Options of the commands that move an arm."""

from typing import Annotated

import typer

SlowOption = Annotated[bool, typer.Option("--slow", help="Slow mode throughout.")]
FullSpeedOption = Annotated[
    bool, typer.Option("--full-speed", help="Do not slow down a policy's first run on a real arm.")
]
