"""`vla data`."""

from pathlib import Path
from typing import Annotated

import typer

from vla.cli._common import JsonOption, WorkersOption, output, progress
from vla_safety.errors import InputError

app = typer.Typer(help="Work with LeRobot datasets.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def inspect(
    path: Annotated[Path, typer.Argument(help="A LeRobot v3.0 or v2.1 dataset's folder.")],
    sheet: Annotated[Path, typer.Option(help="The contact sheet, a .png.")] = Path("outputs/inspect.png"),
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read all of a dataset, name its problems, and save a contact sheet. Exits 1 if it has any."""
    with output(as_json) as show:
        from vla.data.inspect import examine, summarise
        from vla.data.reader import Dataset
        from vla.data.sheet import ContactSheet
        from vla.drawing import save_picture
        from vla.pool import all_cores, ordered_map

        if sheet.suffix.lower() != ".png" or sheet.is_dir():
            raise InputError(f"the contact sheet is a picture, which {sheet} is not; name a .png file")
        dataset, found = Dataset(path), {}
        count, contacts = len(dataset.episodes), ContactSheet(len(dataset.episodes))
        light = dataset.only(lambda _: False)  # it goes to a worker with every episode
        with progress() as update:
            for findings in ordered_map(examine, light, dataset.episodes, workers or all_cores()):
                found[findings.index] = findings.problems
                contacts.offer(findings)
                update("episodes", len(found), count)
        problems = summarise(dataset, found)
        if contacts.episodes:
            save_picture(sheet, contacts.draw())
        report = {
            "episodes": count,
            "frames": dataset.frames,
            "fps": dataset.fps,
            "tasks": dataset.tasks,
            "cameras": dataset.cameras,
            "problems": problems,
            "sheet": str(sheet) if contacts.episodes else None,
        }
        lines = [f"{count} episodes, {dataset.frames} frames at {dataset.fps:g} a second"]
        lines += [f"cameras: {', '.join(dataset.cameras)}", f"instructions: {len(dataset.tasks)}"]
        lines += [f"  {task!r}" for task in dataset.tasks[:5]]
        lines += [f"problem: {problem}" for problem in problems] or ["no problems"]
        show(report, "\n".join(lines + [f"contact sheet: {sheet}"] * bool(contacts.episodes)))
    raise typer.Exit(int(bool(problems)))
