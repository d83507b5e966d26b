"""A run log's standard messages. They are ROS 2's, which Rerun and Foxglove show as they are."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from vla.runtime.types import Observation
from vla.text import without_passwords
from vla_drivers.arm import Tick
from vla_drivers.camera_config import CameraConfig
from vla_drivers.lens import intrinsics
from vla_drivers.rig import Rig
from vla_safety.monitors import is_sane
from vla_safety.types import Array

CAMERA = "/camera/"
IMAGE = "sensor_msgs/msg/CompressedImage"
_JOINTS = "sensor_msgs/msg/JointState"
_LENS = "sensor_msgs/msg/CameraInfo"
_POSE = "geometry_msgs/msg/PoseStamped"
_TRANSFORMS, _TEXT = "tf2_msgs/msg/TFMessage", "rcl_interfaces/msg/Log"
_INFO, _ERROR = 20, 40
_NONE = np.zeros(0)

RosMessage = Any  # of a class that `rosbags` generates


@cache
def _store() -> Typestore:
    """With the code for each type generated now, and not while the arm moves."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for kind in (IMAGE, _JOINTS, _LENS, _POSE, _TRANSFORMS, _TEXT):
        store.get_msgdef(kind)
    return store


def definition(kind: str) -> bytes:
    return _store().generate_msgdef(kind, ros_version=2)[0].encode()


def serialise(message: RosMessage) -> bytes:
    return bytes(_store().serialize_cdr(message, message.__msgtype__))


def jpeg_in(serialised: bytes) -> bytes:
    image: RosMessage = _store().deserialize_cdr(serialised, IMAGE)
    return bytes(image.data)


class Publisher:
    """A translator of what happens on one rig into topics and standard messages. Times are Unix seconds."""

    def __init__(self, rig: Rig) -> None:
        self._chain, self._names, self._types = rig.chain, [*rig.chain.names, "gripper"], _store().types
        self._cameras = {name: camera for name, camera in rig.config.cameras.items() if camera.calibrated}
        self._mounts = {name: _optical_frame(camera) for name, camera in self._cameras.items()}

    def arm(self, tick: Tick, time: float) -> Iterator[tuple[str, RosMessage]]:
        """The joints as sent and, unless the measurement is nonsense, as measured, with the poses."""
        state, sent, header = tick.state, tick.decision.command, self._header(time, "base")
        goal, shape = np.append(sent.joints, sent.gripper), sent.joints.shape
        yield "/joint_commands", self._make(_JOINTS, header, self._names, goal, _NONE, _NONE)
        if not (is_sane(state.joints, shape) and is_sane(state.load, shape) and is_sane(state.gripper, ())):
            return
        position, load = np.append(state.joints, float(state.gripper)), np.append(state.load, 0.0)
        yield "/joint_states", self._make(_JOINTS, header, self._names, position, _NONE, load)

        frames = self._chain.frames(position[None, :-1])
        poses = {"tool": self._chain.tool_poses(frames)[0]}
        for name, camera in self._cameras.items():
            link = self._chain.links[camera.link] if camera.link else None
            carrier = frames[0, link.frame] @ link.offset if link else np.eye(4)
            poses[f"camera_{name}"] = carrier @ self._mounts[name]
        transforms = [
            self._make(
                "geometry_msgs/msg/TransformStamped", header, name, self._pose("Transform", "Vector3", pose)
            )
            for name, pose in poses.items()
        ]
        yield "/tf", self._make(_TRANSFORMS, transforms)
        yield "/tool_pose", self._make(_POSE, header, self._pose("Pose", "Point", poses["tool"]))

    def frames(self, observation: Observation, time: float) -> Iterator[tuple[str, RosMessage]]:
        """Each camera's frame as JPEG, with its lens if that has been calibrated."""
        for name, image in observation.images.items():
            header = self._header(time, f"camera_{name}")
            if camera := self._cameras.get(name):
                yield f"{CAMERA}{name}/camera_info", self._lens(header, camera, *image.shape[:2])
            jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].ravel()
            yield CAMERA + name, self._make(IMAGE, header, "jpeg", jpeg)

    def event(self, text: str, time: float, bad: bool) -> tuple[str, RosMessage]:
        said, level = without_passwords(text).encode(errors="replace").decode(), _ERROR if bad else _INFO
        return "/rosout", self._make(_TEXT, self._header(time, "").stamp, level, "vla", said, "", "", 0)

    def _make(self, kind: str, *fields: Any) -> RosMessage:
        return self._types[kind](*fields)

    def _header(self, time: float, frame: str) -> RosMessage:
        stamp = self._make("builtin_interfaces/msg/Time", *divmod(round(time * 1e9), 10**9))
        return self._make("std_msgs/msg/Header", stamp, frame)

    def _pose(self, kind: str, vector: str, pose: Array) -> RosMessage:
        place = self._make(f"geometry_msgs/msg/{vector}", *pose[:3, 3].tolist())
        turn = self._make("geometry_msgs/msg/Quaternion", *_quaternion(pose))
        return self._make(f"geometry_msgs/msg/{kind}", place, turn)

    def _lens(self, header: RosMessage, camera: CameraConfig, height: int, width: int) -> RosMessage:
        k = intrinsics(camera, height, width)[2]  # the driver has straightened the frame
        matrices = k.ravel(), np.eye(3).ravel(), (k @ np.eye(3, 4)).ravel()
        whole = self._make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        return self._make(_LENS, header, height, width, "plumb_bob", np.zeros(5), *matrices, 0, 0, whole)


def _optical_frame(camera: CameraConfig) -> Array:
    """A camera's pose (4, 4) on what carries it, with x to the right, y down and z ahead."""
    ahead = np.subtract(camera.look_at, camera.position)
    right, pose = np.cross(ahead, camera.up), np.eye(4)
    axes = np.column_stack([right, np.cross(ahead, right), ahead])
    pose[:3, :3], pose[:3, 3] = axes / np.linalg.norm(axes, axis=0), camera.position
    return pose


def _quaternion(pose: Array) -> list[float]:
    """x, y, z and w. Each row of the matrix below is a multiple of it, and the longest is the most exact."""
    (a, b, c), (d, e, f), (g, h, i) = pose[:3, :3].tolist()
    rows = [
        (1 + a - e - i, b + d, c + g, h - f),
        (b + d, 1 - a + e - i, f + h, c - g),
        (c + g, f + h, 1 - a - e + i, d - b),
        (h - f, c - g, d - b, 1 + a + e + i),
    ]
    length, row = max((math.hypot(*row), row) for row in rows)
    return [part / length for part in row]
