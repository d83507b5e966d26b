"""Meta-World, a benchmark of 50 tasks for a Sawyer arm in MuJoCo, as its published protocol sets it up."""

import atexit
import os
import sys
import warnings
from collections.abc import Sequence
from ctypes.util import find_library
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vla_configs import Config, load, locate, suggest
from vla_drivers.camera_config import CameraConfig
from vla_drivers.protocols import Image
from vla_safety.errors import InputError
from vla_safety.types import Array

ROBOT, CAMERA = "metaworld", "corner2"
STATE = ["x", "y", "z", "gripper"]  # the hand in metres, and the fingers' gap from 0 to 1
ACTION = ["dx", "dy", "dz", "effort"]  # from -1 to 1: centimetres in each step, and how hard to close
MOST_STEPS = 500
REPEAT, RATE = 5, 16  # steps for each action, and so actions a second
_PIXELS, _PLACE = 224, (0.75, 0.075, 0.7)  # of the camera, which LeRobot moves there
_GRAIN = 0.01  # metres: the finest detail of the arm that is drawn


class _Tiers(Config):
    tiers: dict[str, dict[str, str]]


@dataclass(frozen=True)
class MetaWorldTask:
    """One task. A policy is told only its `sentence`."""

    name: str
    tier: str
    sentence: str


def tasks_named(names: Sequence[str] = ()) -> list[MetaWorldTask]:
    """The hardest first. No names means all."""
    tiers = load(_Tiers, "benchmarks", locate("benchmarks", ROBOT)).tiers
    known = {name: MetaWorldTask(name, tier, text) for tier in tiers for name, text in tiers[tier].items()}
    wanted = {name.strip().lower().removesuffix("-v3") for name in names}
    if unknown := sorted(wanted - known.keys()):
        raise InputError(f"Meta-World has no task {unknown[0]!r}; {suggest(unknown[0], known)}")
    return [task for name, task in known.items() if name in wanted or not wanted]


class TaskEnv:
    """One task's environment. A policy may have `state` and `photograph`; the expert sees true positions."""

    def __init__(self, name: str) -> None:
        _choose_renderer()
        import mujoco
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS
        from metaworld.policies import ENV_POLICY_MAP

        self._mujoco, self._expert = mujoco, ENV_POLICY_MAP[f"{name}-v3"]()
        self._env: Any = ALL_V3_ENVIRONMENTS[f"{name}-v3"]()
        env = self._env  # what `set_task` does, but with each layout drawn from a seed
        env._set_task_called, env._partially_observable = True, False
        env._freeze_rand_vec, env.seeded_rand_vec = False, True
        del env.sawyer_observation_space
        env.model.camera(CAMERA).pos = _PLACE
        env.model.vis.quality.offsamples = env.model.vis.quality.shadowsize = 0
        _coarsen_arm(env.model)
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._env.seed(seed)
        self._truth, self.steps, self.success = self._env.reset()[0], 0, False

    def step(self, action: Array) -> None:
        self._truth, *_, info = self._env.step(action.clip(-1, 1))
        self.steps, self.success = self.steps + 1, self.success or bool(info["success"])

    @property
    def state(self) -> Array:
        return self._truth[: len(STATE)].copy()

    def expert_action(self) -> Array:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that it will be clipped
            return self._expert.get_action(self._truth.copy()).clip(-1, 1)

    def pose(self) -> Array:
        """Where everything is, so that it can be photographed later in this layout."""
        return self._env.data.qpos.copy()

    def photograph(self, pose: Array | None = None) -> Image:
        """The camera is mounted upside down, and its frame is turned back."""
        self._still.qpos = self.pose() if pose is None else pose
        self._mujoco.mj_fwdPosition(self._env.model, self._still)
        self._renderer.update_scene(self._still, CAMERA)
        return np.ascontiguousarray(self._renderer.render()[::-1, ::-1])

    @property
    def camera(self) -> CameraConfig:
        mounted = self._env.data.camera(CAMERA)
        _, down, back = mounted.xmat.reshape(3, 3).T
        fov = float(np.radians(self._env.model.camera(CAMERA).fovy[0]))
        look_at, up = (tuple(each.round(6).tolist()) for each in (_PLACE - back, -down))
        return CameraConfig(
            width=_PIXELS, height=_PIXELS, fov=fov, position=_PLACE, look_at=look_at, up=up, calibrated=True
        )

    def close(self) -> None:
        if renderer := self.__dict__.pop("_renderer", None):
            renderer.close()

    @cached_property
    def _still(self) -> Any:
        return self._mujoco.MjData(self._env.model)

    @cached_property
    def _renderer(self) -> Any:
        """With no shadows, reflections or multisampling, a CPU draws ten times as fast."""
        renderer, flags = self._mujoco.Renderer(self._env.model, _PIXELS, _PIXELS), self._mujoco.mjtRndFlag
        renderer.scene.flags[[flags.mjRND_SHADOW.value, flags.mjRND_REFLECTION.value]] = 0
        return renderer


_open: dict[str, TaskEnv] = {}


def bench_for(name: str) -> TaskEnv:
    """A process keeps the last one, which takes longer to make than an episode does to run."""
    if name not in _open:
        _close()
        _open[name] = TaskEnv(name)
    return _open[name]


@atexit.register
def _close() -> None:
    """Left to the collector, a renderer would free its successor's buffers, or outlive OpenGL."""
    while _open:
        _open.popitem()[1].close()


def _coarsen_arm(model: Any) -> None:
    """Its 65,000 triangles take a third of a frame's time. Collisions use only the vertices, which stay."""
    arm = model.body_rootid[model.geom_bodyid] == model.body("base").id
    for mesh in set(model.geom_dataid[arm].tolist()) - {-1}:
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        rows = slice(model.mesh_faceadr[mesh], model.mesh_faceadr[mesh] + model.mesh_facenum[mesh])
        _, firsts, cells = np.unique((vertices / _GRAIN).round(), True, True, axis=0)
        model.mesh_face[rows] = faces = firsts[cells.ravel()][model.mesh_face[rows]]
        kept = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
        for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
            table[rows][: kept.sum()] = table[rows][kept]
        model.mesh_facenum[mesh] = kept.sum()


def _choose_renderer() -> None:
    """On Linux MuJoCo would want a display. Episodes run side by side, so each draws on one thread."""
    if sys.platform == "linux" and os.environ.setdefault("MUJOCO_GL", "osmesa") == "osmesa":
        os.environ.setdefault("LP_NUM_THREADS", "0")
        if not find_library("OSMesa"):
            raise InputError(
                "Meta-World needs OSMesa to draw; run `apt install libosmesa6`, or set MUJOCO_GL=egl"
            )
