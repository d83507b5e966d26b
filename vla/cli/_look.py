"""`vla look`: what is in a photograph, or in front of a rig's camera."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vla.cli._common import DeviceName, JsonOption, SeedOption, output, say
from vla.text import one_line
from vla_safety.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable

    from vla.perception.detector import Box, Detection, Mask
    from vla_drivers.protocols import Image
    from vla_safety.types import Array

_SIMULATED_WIDTH = 640  # pixels


@dataclass(frozen=True)
class _Sight:
    """A frame, and what a calibrated camera adds to it."""

    frame: "Image"
    hidden: "Mask | None" = None
    locate: "Callable[[Box], Array | None]" = lambda _: None

    def document(self, seen: "Detection") -> dict[str, object]:
        place = self.locate(seen.box)
        told = {"box": [round(x, 4) for x in seen.box], "score": round(seen.score, 3), "label": seen.label}
        return dict(told) if place is None else {**told, "position": place.round(4).tolist()}

    def line(self, name: str, seen: "Detection") -> str:
        (x0, y0, x1, y1), place = seen.box, self.locate(seen.box)
        where = f"{(x0 + x1) / 2:.0%} from the left, {(y0 + y1) / 2:.0%} from the top"
        metres = "" if place is None else f", at x {place[0]:.3f} m, y {place[1]:.3f} m"
        return f"{one_line(name)}: {where}{metres} (score {seen.score:.2f})"


def look(
    image: Annotated[Path | None, typer.Argument(help="A photograph of at most 80 megapixels.")] = None,
    find: Annotated[
        list[str] | None, typer.Option(help='A name, such as "red mug". Repeat for more.')
    ] = None,
    rig: Annotated[str | None, typer.Option(help="Use this rig's camera. The arm does not move.")] = None,
    camera: Annotated[str | None, typer.Option(help="Which of the rig's. Default: the first fixed.")] = None,
    scene: Annotated[str | None, typer.Option(help="What is on a simulated table, as for `vla run`.")] = None,
    seed: SeedOption = 0,
    out: Annotated[
        Path | None, typer.Option(help="The marked picture, a PNG. Default: ~/.local/state/vla/look.png.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file at --out.")] = False,
    device: Annotated[
        DeviceName, typer.Option(case_sensitive=False, help="Where the models run.")
    ] = DeviceName.AUTO,
    as_json: JsonOption = False,
) -> None:
    """Find objects by name in a photograph or with a rig's camera, or list what is there."""
    from vla.drawing import save_picture
    from vla.perception.backbone import Backbone
    from vla.perception.marking import marked
    from vla.perception.photograph import read_photograph
    from vla.perception.words import plain
    from vla.pool import all_cores

    names = find or []
    for name in names:
        plain(name)
    if (image is None) == (rig is None):
        raise InputError("give either a photograph or --rig")
    if image and (camera or scene):
        raise InputError("--camera and --scene go with --rig, not with a photograph")
    picture = _picture_path(out, overwrite)
    with output(as_json) as show:
        sight = _Sight(read_photograph(image)) if image else _through(str(rig), camera, scene, seed)
        backbone = Backbone(device.value, all_cores(), lazy=True)
        found = backbone.find(sight.frame, names, sight.hidden)
        absent = [name for name, matches in found.items() if not matches]
        seen = backbone.survey(sight.frame, sight.hidden) if absent or not names else None

        captioned = [(name, each) for name, matches in found.items() for each in matches]
        captioned += [] if names else [(each.label, each) for each in seen or []]
        marks = [(f"{name} {each.score:.2f}", each.box) for name, each in captioned]
        save_picture(picture, marked(sight.frame, marks))
        lines = [sight.line(*each) for each in captioned] + [f"{one_line(n)}: not there" for n in absent]
        if absent or not captioned:
            lines.append(f"I see: {', '.join(dict.fromkeys(each.label for each in seen or [])) or 'nothing'}")
        document = {
            "found": {name: [sight.document(each) for each in matches] for name, matches in found.items()},
            "seen": None if seen is None else [sight.document(each) for each in seen],
            "picture": str(picture),
        }
        show(document, "\n".join([*lines, f"marked picture: {one_line(str(picture))}"]))


def _picture_path(out: Path | None, overwrite: bool) -> Path:
    from vla_configs.storage import state_folder

    if out and (out.suffix.lower() != ".png" or out.is_dir()):
        raise InputError(f"the marked picture is a PNG file, which {out} is not; name one that ends in .png")
    if out and out.exists() and not overwrite:
        raise InputError(f"{out} exists; name another file, or give --overwrite")
    return out or state_folder() / "look.png"


def _through(rig_name: str, camera: str | None, scene: str | None, seed: int) -> _Sight:
    """One frame from a station whose arm is never powered."""
    from vla.perception.sightlines import arm_mask, position
    from vla.station import Options, open_station
    from vla_drivers.protocols import Setup
    from vla_drivers.rig import load_rig

    rig = load_rig(rig_name)
    cameras = rig.config.cameras
    name = camera or min(cameras, key=lambda each: cameras[each].link is not None, default="")
    if name not in cameras:
        raise InputError(f"the rig has no camera {name!r}; it has {', '.join(cameras) or 'none'}")
    if scene and rig.is_real:
        raise InputError("--scene is for a simulated rig; set a real table by hand")
    if not rig.is_real:
        rig = rig.zoomed(max(_SIMULATED_WIDTH // cameras[name].width, 1))
    setup = Setup(cameras=[name], scene=scene, seed=seed)
    with open_station(rig, setup=setup, options=Options(log=False, deliver_signals=True)) as station:
        frame, joints, rig = station.views[name].read().image, station.arm.measure().joints, station.rig
    if not rig.config.cameras[name].calibrated:
        say(f"the camera {name} is not calibrated, so there are no positions; see `vla calibrate --help`")
        return _Sight(frame)
    view = rig, name, joints, frame.shape
    return _Sight(frame, arm_mask(*view), lambda box: position(*view, box))
