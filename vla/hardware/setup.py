"""The steps from an arm in its box to a rig that is ready to run.

Each looks at the arm and the draft, does only what is still missing, and says how things stand. So running
them all again resumes the work, and mends what has changed since.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from vla.hardware import _discovery
from vla.hardware.arm_calibration import calibrate_arm, set_ids
from vla.hardware.camera import MEASURED, calibrate_fixed, rig_changes, uncalibrated
from vla.hardware.checks import examine_hardware
from vla.hardware.draft import Draft
from vla.hardware.prompts import Person
from vla_configs.storage import write_atomically
from vla_drivers import marker
from vla_drivers.camera_config import CameraConfig
from vla_drivers.clock import RealClock
from vla_drivers.opencv import OpenCvCamera, describe, find_cameras
from vla_drivers.protocols import Image
from vla_drivers.so101.bus import Bus
from vla_drivers.so101.calibration import (
    calibration_path,
    calibration_text,
    file_with,
    lerobot_files,
)
from vla_drivers.so101.joints import check_swept, narrow_sweeps, rig_calibration, zeros_of
from vla_drivers.so101.setup import IDS, stored_calibration
from vla_drivers.views import check_unmoved, save_landmarks, save_views
from vla_safety.errors import InputError

_TURNS = "0", "90", "180", "270"
_ANY_CAMERA = CameraConfig(width=32, height=24, fov=1, position=(0, 0, 0), look_at=(1, 0, 0))

Step = Callable[[bool], str]  # is told whether to do its work afresh


class Guide:
    """The guide that takes a person through the steps. `side` is the marker's, in metres."""

    def __init__(self, draft: Draft, person: Person, side: float = marker.SIDE) -> None:
        self._draft, self._person, self._side = draft, person, side

    def steps(self) -> dict[str, Step]:
        """In order. An arm that is no SO-101 is reached as its rig says, and has only the last two."""
        arm: dict[str, Step] = {"port": self.port, "servos": self.servos, "ranges": self.ranges}
        cameras: dict[str, Step] = {"cameras": self.cameras, "calibration": self.calibration}
        return arm | cameras if self._draft.rig.config.driver == "so101" else cameras

    def port(self, again: bool) -> str:
        draft, known = self._draft, self._draft.rig.config.connection.port
        if known is None or (
            draft.has("connection", "port") and (again or not _discovery.is_plugged_in(known))
        ):
            port, leader = _discovery.follower_port(self._person)
            draft.forget(("connection", "leader_port"))
            draft.add({"connection": {"port": port} | ({"leader_port": leader} if leader else {})})
        return str(draft.rig.config.connection.port)

    def servos(self, again: bool) -> str:
        if missing := self._silent_servos():
            self._person.tell(f"no answer from {', '.join(missing)}")
        if again or (missing and self._person.agrees("Are those servos new, so that they have no ids yet?")):
            for name in reversed(missing if missing and not again else IDS):
                set_ids(self._draft.rig, name, self._person.ask)
            self._person.ask("Connect all six, in a chain", None)
            missing = self._silent_servos()
        if missing:
            raise InputError(
                f"no answer from {', '.join(missing)}; check the power supply and the servos' cables"
            )
        return "all six answer"

    def ranges(self, again: bool) -> str:
        """A calibration that the servos hold is kept, whoever made it, and on whatever computer."""
        draft = self._draft
        with closing(self._bus()) as bus:
            held = stored_calibration(bus)
        own = calibration_path(draft.rig.config.connection.calibration)
        path = file_with(held, [own, *lerobot_files()])
        if not path and (leaders := file_with(held, lerobot_files(leader=True))):
            raise InputError(
                f"this arm is the leader of {leaders}; plug in the follower, and add --again port"
            )
        if path != own:
            draft.add({"connection": {"calibration": self._name_for(path)}})
        if again or held is None or not _passes(lambda: check_swept(held)):
            path = calibrate_arm(draft.rig, False, self._person.ask)
        elif path is None:
            path = calibration_path(draft.rig.config.connection.calibration)
            write_atomically(path, calibration_text(held).encode())
        calibration = rig_calibration(draft.rig)
        if not _passes(lambda: zeros_of(calibration, draft.rig.config.connection.zeros)):
            self._forget_calibration()  # it was another arm's, or another servo's
        self._match_leader()
        notes = [f"{note}; `--again ranges` records it anew" for note in narrow_sweeps(calibration).values()]
        return "\n".join([str(path), *notes])

    def cameras(self, again: bool) -> str:
        draft, person = self._draft, self._person
        if again:
            draft.forget(("cameras",), ("connection", "cameras"))
            self._forget_calibration()
        for name in sorted(
            draft.rig.config.cameras, key=lambda name: bool(draft.rig.config.cameras[name].link)
        ):
            if name not in draft.rig.config.connection.cameras:
                self._find_camera(name)
        for name, config in draft.rig.config.cameras.items():
            if not draft.has("cameras", name, "rotation"):
                save_views(draft.rig, {name: self._look(name)})
                picture = draft.path.with_suffix(".views") / f"{name}.png"
                upright = "the fingers at the bottom" if config.link else "the far side at the top"
                turn = person.choose(f"Open {picture}. How many degrees clockwise put {upright}?", _TURNS)
                turned = {} if turn == "0" else {"calibrated": False}
                draft.add({"cameras": {name: {"rotation": (config.rotation + int(turn)) % 360} | turned}})
                save_views(draft.rig, {name: self._look(name)})
        return ", ".join(
            f"{name} is {describe(where)}" for name, where in draft.rig.config.connection.cameras.items()
        )

    def calibration(self, again: bool) -> str:
        draft, rig = self._draft, self._draft.rig
        if (name := next((name for name, each in rig.config.cameras.items() if not each.link), None)) is None:
            return "there is no fixed camera"
        if rig.config.cameras[name].calibrated and not again:
            frame = self._look(name)
            try:
                check_unmoved(rig, name, frame)
                return f"{name} is calibrated"
            except InputError as error:
                self._person.tell(str(error).partition("; ")[0])
        for check in examine_hardware(uncalibrated(rig), save=False):  # before anything moves
            if not (check.ok or check.warning):
                raise InputError(f"{check.name}: {check.detail}; {check.fix}")
        if not (card := draft.path.with_name("marker.svg")).exists():
            write_atomically(card, marker.svg().encode())
        self._person.ask(f"Print {card} at full size, stick it on card, and cut it out", None)
        found = calibrate_fixed(rig, name, self._side, self._person.ask)
        changes = rig_changes(rig, name, found)
        save_landmarks(draft.path, name, found.camera, found.landmarks)
        draft.add(changes)
        if draft.rig.config.cameras[name] != found.camera:
            raise InputError(
                f"{draft.path} overrides the calibration; remove its pose and lens of cameras.{name}"
            )
        save_views(draft.rig, {each: self._look(each) for each in rig.config.cameras})
        return found.describe(rig)

    def _bus(self) -> Bus:
        return Bus(str(self._draft.rig.config.connection.port))

    def _silent_servos(self) -> list[str]:
        with closing(self._bus()) as bus:
            return [name for name, number in IDS.items() if not bus.ping(number)]

    def _name_for(self, path: Path | None) -> str:
        """LeRobot's id of that file. With none, a name that replaces no other arm's file."""
        if path:
            return path.stem if calibration_path(path.stem) == path else str(path)
        given, stem = self._draft.rig.config.connection.calibration, self._draft.path.stem
        if given.lower().endswith(".json") or not calibration_path(given).exists():
            return given
        return next(name for n in count(1) if not calibration_path(name := f"{stem}-{n}").exists())

    def _match_leader(self) -> None:
        """If a second arm was found and LeRobot has calibrated it, that is the one to drive with."""
        port = self._draft.rig.config.connection.leader_port
        if port and self._draft.has("connection", "leader_port"):
            with suppress(InputError), closing(Bus(port)) as bus:  # it need not have power now
                if path := file_with(stored_calibration(bus), lerobot_files(leader=True)):
                    self._draft.add({"connection": {"leader_calibration": path.stem}})

    def _forget_calibration(self) -> None:
        places = [("cameras", name, key) for name in self._draft.rig.config.cameras for key in MEASURED]
        self._draft.forget(("connection", "zeros"), ("table_height",), *places)

    def _find_camera(self, name: str) -> None:
        draft, config = self._draft, self._draft.rig.config
        is_carried = config.cameras[name].link is not None
        if is_carried and not self._person.agrees(f"Does the arm carry a {name} camera?"):
            draft.add({"cameras": {name: None}})
            return
        place = (
            "on the side of the hand"
            if is_carried
            else "in front of the arm, looking down at the whole table"
        )
        self._person.ask(f"Fix the {name} camera {place}, and plug it in", None)
        if not (free := [each for each in find_cameras() if each not in config.connection.cameras.values()]):
            raise InputError(
                f"found no camera for {name}; close other programs that use it, or for a network camera "
                f"set connection.cameras.{name} in {draft.path}"
            )
        source = (
            free[0] if len(free) == 1 else _discovery.covered_camera(name, free, _ANY_CAMERA, self._person)
        )
        draft.add({"connection": {"cameras": {name: source}}})

    def _look(self, name: str) -> Image:
        """A frame from after the camera has found its exposure."""
        rig, clock = self._draft.rig, RealClock()
        with closing(
            OpenCvCamera(rig.camera_source(name), rig.config.cameras[name], clock, full=True)
        ) as camera:
            clock.sleep_until(clock.now() + _discovery.WAKING)
            return camera.read().image


def _passes(check: Callable[[], object]) -> bool:
    try:
        check()
    except InputError:
        return False
    return True
