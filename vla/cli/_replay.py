"""`vla replay`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vla.cli._common import JsonOption, output


def replay(
    log: Annotated[Path, typer.Argument(help="An .mcap file that `vla run` wrote.")],
    rig: Annotated[str | None, typer.Option(help="Try another rig's limits. Default: the log's own.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a log through the gate again. Exits 1 if any decision differs."""
    with output(as_json) as show:
        from vla.runtime.replay import replay as replay_log
        from vla_drivers.rig import load_rig

        found = replay_log(log, load_rig(rig) if rig else None)
        verdict = (
            f"{found.differences} differ, from {found.first_difference:.2f} s"
            if found.differences
            else "all the same"
        )
        lines = [
            f'"{found.instruction}": {found.outcome or "the log was cut short"}',
            f"{found.ticks} ticks: {verdict}",
        ]
        show(
            asdict(found),
            "\n".join(lines + [f"  {name}: {count} ticks" for name, count in found.reasons.items()]),
        )
    raise typer.Exit(int(found.differences > 0))
