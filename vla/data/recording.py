"""The frames of one attempt, from a loop."""

from collections import defaultdict

import numpy as np

from vla.data.schema import OPERATOR, POLICY, EpisodeData, Feature, Provenance, encode_episode, image_key
from vla.runtime.handoff import Control
from vla.runtime.loop import ControlLoop
from vla.runtime.types import ActionSpace
from vla_drivers.rig import Rig
from vla_safety.types import Command, Reason

FPS = 10
MOST_SECONDS, MOST_BYTES = 600, 1_000_000_000  # of one attempt, which is held in memory


def features(rig: Rig) -> dict[str, Feature]:
    joints = Feature.vector([*rig.chain.names, "gripper"])
    return {
        **{image_key(name): Feature.image(c.height, c.width) for name, c in rig.config.cameras.items()},
        **dict.fromkeys(
            ("observation.state", "action", "arm.commanded", "arm.requested", "arm.sent"), joints
        ),
        "control": Feature("int64", (1,)),
        "intervention": Feature("bool", (1,)),
        "seconds": Feature("float32", (1,)),
        "labels.success": Feature("bool", (1,)),
    }


def provenance(rig: Rig, first_seed: int | None = None) -> Provenance:
    return Provenance(
        robot=rig.robot_name,
        joints=list(rig.chain.names),
        action_space=ActionSpace.JOINT_POSITIONS,
        cameras=rig.config.cameras,
        first_seed=first_seed,
        table_height=rig.config.table_height,
    )


class Take:
    """Call `watch` as a loop's listener. Frames are taken only while someone drives."""

    def __init__(self, loop: ControlLoop) -> None:
        rig = loop.arm.rig
        self.instruction, self._loop = loop.instruction, loop
        self._columns: defaultdict[str, list[object]] = defaultdict(list)
        self._began, self._period = loop.arm.clock.now(), round(1 / FPS / rig.limits.tick)
        frame_bytes = sum(3 * camera.height * camera.width for camera in rig.config.cameras.values())
        self._most = min(MOST_SECONDS * FPS, MOST_BYTES // max(frame_bytes, 1))
        self._open: dict[str, object] = {}  # a frame whose action is not yet known
        self._ticks_left, self._policy_tried = 0, False

    @property
    def frames(self) -> int:
        return len(self._columns["action"])

    @property
    def full(self) -> bool:
        return self.frames >= self._most

    def watch(self) -> None:
        handoff = self._loop.handoff
        self._policy_tried |= handoff.control in (Control.AUTONOMY, Control.WAITING)
        self._ticks_left -= 1
        if self._ticks_left > 0:
            return
        if self._open:
            self._close_frame()
        if handoff.driven and not self.full:
            self._open_frame(handoff.control is Control.TELEOP)

    def encode(self, success: bool) -> EpisodeData:
        """Slow, so not for the control thread."""
        columns = {name: np.array(rows) for name, rows in self._columns.items()}
        columns["labels.success"] = np.full(self.frames, success)
        return encode_episode(self.instruction, columns, features(self._loop.arm.rig))

    def _open_frame(self, operator: bool) -> None:
        loop, arm = self._loop, self._loop.arm
        try:
            images = {image_key(name): camera.read().image for name, camera in loop.cameras.items()}
        except OSError as error:
            arm.stop(f"cannot read a camera: {error}", Reason.CAMERA_TIMEOUT)
            return
        self._ticks_left = self._period
        self._open = {
            **images,
            "observation.state": np.append(arm.state.joints, arm.state.gripper),
            "arm.commanded": _row(loop.goal),
            "control": OPERATOR if operator else POLICY,
            "intervention": operator and self._policy_tried,
            "seconds": arm.clock.now() - self._began,
        }

    def _close_frame(self) -> None:
        """A frame's action is where the arm is being sent when its period ends."""
        loop, sent = self._loop, self._loop.arm.decision.command
        commands = {"action": loop.goal, "arm.requested": loop.request or sent, "arm.sent": sent}
        for name, value in (self._open | {name: _row(each) for name, each in commands.items()}).items():
            self._columns[name].append(value)
        self._open = {}


def _row(command: Command) -> np.ndarray:
    return np.append(command.joints, command.gripper)
