"""From rows to training batches: decoded, augmented, normalised and on the device."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from vla.data.schema import decode_image, image_key
from vla.runtime.preprocess import fit_image
from vla.runtime.spec import CameraSpec, PolicySpec
from vla.runtime.types import ActionSpace
from vla.train._features import read_features
from vla.train._feed import Feed
from vla.train._variations import nudge, slid_view, slide
from vla.train._windows import Rows, Windows
from vla_drivers.protocols import Image

_SHIFT = 3  # pixels, for fixed cameras
_NOISE = (0, 0, 0, 2, 4, 6, 8)  # grey levels, one for each image


class Batch(NamedTuple):
    """One step's inputs and labels. T is the most things that a scene may hold."""

    tasks: list[str]
    images: list[Tensor]  # for each of the spec's `inputs`; or for each camera, cached features
    sightings: list[Tensor]  # for each camera, (B, T, 3): u, v, visible pixels
    state: Tensor  # (B, S), normalised
    actions: Tensor  # (B, chunk, A), normalised
    valid: Tensor  # (B, chunk): zero past the episode's end
    done: Tensor  # (B,)
    surveyed: Tensor  # (B,): 1 if all things are known; otherwise at most the object and the target
    located: Tensor  # (B, 2): 1 where the object's, or the target's, place is known
    kinds: Tensor  # (B, T): indices into THINGS, or -1
    roles: Tensor  # (B, 2): which of the T are the object and the target
    offsets: Tensor  # (B, 2, 3): metres from the tool to those two
    headings: Tensor  # (B, T): each thing's yaw less the tool's. Both need a state that holds the tool
    waypoints: Tensor  # (B, W, 3): metres from the tool to where it went on to; NaN if that is not known
    marks: dict[str, Tensor]  # the same as u and v (B, W, 2), in each picture of a camera with a close-up


class Batches(Feed[Batch]):
    """A policy's feed."""

    def __init__(self, windows: Windows, steps: int, device: torch.device, helpers: int = 0) -> None:
        super().__init__(windows.draw, _Decoder(windows.spec, windows.cached), steps, device, helpers)


class _Decoder(data.Dataset[Batch]):
    def __init__(self, spec: PolicySpec, cached: bool) -> None:
        self._spec, self._cached, rng = spec, cached, np.random.default_rng(0)
        size = 4 * max(camera.height * camera.width * 3 for camera in spec.cameras.values())
        self._noise = {
            level: (level * rng.standard_normal(size)).round().astype(np.int16) for level in _NOISE
        }

    def __getitem__(self, rows: Rows) -> Batch:
        spec, columns, size, tensor = self._spec, rows.columns, len(rows.actions), torch.from_numpy
        poses = columns["labels.poses"].reshape(size, -1, 7)
        state, roles = columns["observation.state"], columns["labels.task"]
        places, moves = poses[np.arange(size)[:, None], roles, :3], self._vary(rows)
        ahead = columns["waypoints"] + moves[:, None]
        images, sightings, marks = list[Tensor](), [], {}
        for index, (name, camera) in enumerate(spec.cameras.items()):
            frames, seen = columns[image_key(name)], columns[f"labels.sightings.{name}"].reshape(size, -1, 3)
            warps = {
                row: slid_view(spec, columns["lenses"][row, index], columns["table_height"][row], moves[row])
                for row in np.flatnonzero(moves.any(axis=1) & camera.fixed).tolist()
            }
            sightings.append(tensor(seen))
            if self._cached:
                images.append(read_features(frames.tolist()))
                continue
            inputs = self._augmented(camera, frames, state, seen, rows.chances[index], warps)
            images += map(tensor, inputs.values())
            if focus := camera.focus:
                apart = focus.project(ahead) - focus.project(state[:, None, :3]).clip(-1, 1)
                marks[f"image_{name}"] = tensor(apart + inputs["tool"][:, None])
                marks[f"close_{name}"] = tensor(apart * (camera.width, camera.height) / focus.side).float()
        tool = state if spec.action_space is ActionSpace.TOOL_STEPS else np.zeros((size, 6), np.float32)
        return Batch(
            tasks=columns["task"].tolist(),
            images=images,
            sightings=sightings,
            state=tensor(spec.state.apply(state)),
            actions=tensor(spec.actions.apply(rows.actions)),
            valid=tensor(rows.valid).float(),
            done=tensor(columns["labels.done"][:, 0]).float(),
            surveyed=tensor(columns["surveyed"]).float(),
            located=tensor(columns["labels.located"]).float(),
            kinds=tensor(columns["labels.kinds"]),
            roles=tensor(roles),
            offsets=tensor(places + moves[:, None] - tool[:, None, :3]),
            headings=tensor(_headings(poses[..., 3:]) - tool[:, 5:6]),
            waypoints=tensor(ahead - state[:, None, :3] if spec.knows_tool else ahead),
            marks=marks,
        )

    def _vary(self, rows: Rows) -> np.ndarray:
        """Changes the state and actions of users' demonstrations in place. Says how far each scene slid."""
        spec, columns, rng = self._spec, rows.columns, np.random.default_rng(rows.seed)
        state = columns["observation.state"]
        users = ~columns["surveyed"]
        moves = np.zeros((len(rows.actions), 3), np.float32)
        if spec.action_space is ActionSpace.TOOL_STEPS and users.any():
            varied = state[users], rows.actions[users]
            nudge(spec, *varied, rng)
            state[users], rows.actions[users] = varied
            fixed = [camera.fixed for camera in spec.cameras.values()]
            slides = users & np.all(columns["lenses"][:, fixed].any(axis=(2, 3)), axis=1) & (not self._cached)
            moves[slides] = slide(spec, slides.sum(), rng)
            state[:, :3] += moves
        return moves

    def _augmented(
        self,
        camera: CameraSpec,
        frames: np.ndarray,
        states: np.ndarray,
        sightings: np.ndarray,
        chances: np.ndarray,
        warps: dict[int, np.ndarray],
    ) -> dict[str, np.ndarray]:
        """One camera's inputs, warped or shifted, with sensor noise. Moves `sightings` to match."""
        (height, width), reach, rows = camera.overall, _SHIFT if camera.fixed else 0, []
        choices = (chances * (2 * reach + 1, 2 * reach + 1, len(_NOISE), 9 * height * width)).astype(int)
        shifts = choices[:, :2] - reach
        shifts[list(warps)] = 0
        for index, encoded in enumerate(frames):
            (right, down), (level, start) = shifts[index], choices[index, 2:]
            image = fit_image(decode_image(encoded), camera.height, camera.width)
            if index in warps:
                image = _warped(image, sightings[index], warps[index])
            rows.append(inputs := camera.cut(image, states[index]))
            inputs["image"], noise = shifted(inputs["image"], right, down), self._noise[_NOISE[level]][start:]
            for kind in inputs.keys() - {"tool"}:
                grain = noise[: inputs[kind].size].reshape(inputs[kind].shape)
                inputs[kind] = cv2.add(inputs[kind], grain, dtype=cv2.CV_8U)
        batch = {kind: np.stack([row[kind] for row in rows]) for kind in rows[0]}
        moved = 2 * shifts / (width, height)
        sightings[..., :2] += moved[:, None]
        if camera.focus:
            batch["tool"] += moved
        return batch


def shifted(image: Image, right: int, down: int) -> Image:
    (height, width), reach = image.shape[:2], max(abs(right), abs(down))
    padded = np.asarray(cv2.copyMakeBorder(image, reach, reach, reach, reach, cv2.BORDER_REPLICATE), np.uint8)
    return padded[reach - down :, reach - right :][:height, :width]


def _warped(image: Image, sightings: np.ndarray, warp: np.ndarray) -> Image:
    """`warp` is a homography on u and v. Moves `sightings` to match."""
    height, width = image.shape[:2]
    sightings[:, :2] = cv2.perspectiveTransform(sightings[None, :, :2].astype(float), warp)[0].clip(-1, 1)
    to_pixels = np.array([[width, 0, width - 1], [0, height, height - 1], [0, 0, 2]])
    matrix = to_pixels @ warp @ np.linalg.inv(to_pixels)
    return np.asarray(
        cv2.warpPerspective(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE), np.uint8
    )


def _headings(quaternions: np.ndarray) -> np.ndarray:
    """The yaw of whichever of a body's x and y axes lies flatter, so that a tipped block has one too."""
    x, y, z, w = np.moveaxis(quaternions, -1, 0)
    along_x = np.arctan2(2 * (x * y + z * w), 1 - 2 * (y * y + z * z))
    along_y = np.arctan2(1 - 2 * (x * x + z * z), 2 * (x * y - z * w))
    return np.where(np.abs(x * z - y * w) < np.abs(y * z + x * w), along_x, along_y)
