"""`vla replay`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vla.cli._common import JsonOption, output
from vla.text import one_line


def replay(
    log: Annotated[Path, typer.Argument(help="An .mcap file that `vla run` wrote.")],
    rig: Annotated[str | None, typer.Option(help="Try another rig's limits. Default: the log's own.")] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Replay what can be read of a log that is cut short or damaged.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a log through the gate again. Exits 1 if any decision differs."""
    with output(as_json) as show:
        from vla.runtime.replay import replay as replay_log
        from vla_drivers.rig import load_rig

        found = replay_log(log, load_rig(rig) if rig else None, partial)
        verdict = (
            f"{found.differences} differ, from {found.first_difference:.2f} s"
            if found.differences
            else "all the same"
        )
        lines = [
            f'"{one_line(found.instruction)}": {found.outcome or "no result"}',
            f"{found.ticks} ticks: {verdict}",
            *(f"  {name}: {count} ticks" for name, count in found.reasons.items()),
        ]
        if found.incomplete:
            lines.append(f"this is not the whole run: {found.incomplete}")
        show(asdict(found), "\n".join(lines))
    raise typer.Exit(int(found.differences > 0))
