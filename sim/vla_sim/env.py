"""The pick-and-place task as a Gymnasium environment, `VlaPickPlace-v0`."""

from collections import deque
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from vla_configs import suggest
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Image
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.poses import follow_steps
from vla_safety.types import Command, Reason
from vla_sim._env_options import with_options
from vla_sim.arm import SimArm
from vla_sim.camera import SimCamera
from vla_sim.disturbance import Disturber
from vla_sim.env_spaces import InstructionSpace, Observation
from vla_sim.expert import LARGEST_STEP, PERIOD, scaled
from vla_sim.props import errands, judge
from vla_sim.referee import STILL_FOR, TIME_LIMIT, Referee
from vla_sim.settings import setting_for
from vla_sim.suites import Trial, draw_errand, draw_trials
from vla_sim.things import Task
from vla_sim.world import World

SUITES = ("standard", "swap", "unseen", "shifted", "delayed", "clutter", "disturbed", "workshop")
OBJECT_SUITES = ("objects", "objects-shifted")


class PickPlaceEnv(gymnasium.Env[Observation, np.ndarray]):
    """Each step lasts 0.1 s and goes through the gate. The reward is 1 at success, else 0.

    An action is dx, dy, dz, droll, dpitch, dyaw in -1..1, as shares of 4, 4 and 3.5 cm and of
    0.06, 0.06 and 0.2 rad, then the gripper from -1 closed to 1 open. An SO-101's lengths are half.
    `reset(seed=k)` gives episode k of the suite, and its `options` may set `scene`, `task` and `instruction`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / PERIOD)}  # noqa: RUF012

    def __init__(
        self,
        rig: str | PathLike[str] = "sim-panda",
        suite: str = "standard",
        render_mode: str | None = None,
        objects: str | PathLike[str] | None = None,
    ) -> None:
        if suite not in (known := SUITES + OBJECT_SUITES):
            raise InputError(f"the environment has no suite {suite!r}; {suggest(suite, known)}")
        if (suite in OBJECT_SUITES) != (objects is not None):
            raise InputError(f"objects=FOLDER and the suites {', '.join(OBJECT_SUITES)} go together")
        self.render_mode = render_mode
        self._rig, self._suite = load_rig(str(rig)), suite
        self._stock = None if objects is None else errands.Stock(Path(objects).absolute(), self._rig)
        self._world: World | None = None
        lower, upper = self._rig.limits.lower - 0.1, self._rig.limits.upper + 0.1
        self.action_space = spaces.Box(-1.0, 1.0, (7,), np.float32)
        self.observation_space = spaces.Dict(
            {
                "images": spaces.Dict(
                    {
                        n: spaces.Box(0, 255, (c.height, c.width, 3), np.uint8)
                        for n, c in self._rig.config.cameras.items()
                    }
                ),
                "joints": spaces.Box(lower, upper, dtype=np.float64),
                "gripper": spaces.Box(0.0, 1.0, (1,), np.float64),
                "instruction": InstructionSpace(),
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        episode = int(self.np_random.integers(2**62)) if seed is None else seed
        trial = with_options(self._draw(episode), options or {}, episode, setting_for(self._rig))
        if trial.instruction not in InstructionSpace():
            raise InputError(f"the instruction {trial.instruction!r:.60} is not 1 to 200 ASCII characters")
        self.close()
        rig, scene = (
            errands.recalibrated(self._rig, trial.scene) if trial.errand else (self._rig, trial.scene)
        )
        self._trial, self._mishaps = trial, trial.mishaps()
        self._world = world = World(rig, scene)
        self._cameras = {name: SimCamera(world, config) for name, config in rig.config.cameras.items()}
        self._referee = _TaskEnd(world, trial.task) if trial.task else _ErrandEnd(world, trial)
        self._watchers = [self._referee.watch]
        if trial.task and trial.disturbance:
            self._watchers.append(Disturber(world, trial.task, trial.disturbance).watch)
        self._arm = GatedArm(SimArm(world), world, rig)
        self._arm.arm()
        self._target = self._request = self._arm.decision.command
        self._on_the_way = deque[tuple[float, Command]]()  # with the time at which each arrives
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        rig, arm, start = self._rig, self._arm, self._target.joints
        action = np.asarray(action, float)
        if action.shape != (7,) or not np.isfinite(action).all():
            arm.stop("an action was not 7 finite numbers", Reason.INVALID_COMMAND)
            action = np.zeros(7)
        action = action.clip(-1, 1)
        goal = follow_steps(
            rig.chain.tool_pose(start), scaled(action[None, :6] * LARGEST_STEP, setting_for(rig).scale)
        )
        end, reasons = rig.joints_for(goal, start)[0], set[Reason]()
        latency = self._mishaps.uniform(*self._trial.latency)
        for joints in np.linspace(start, end, round(PERIOD / rig.limits.tick) + 1)[1:]:
            self._target = Command(joints, (action[6] + 1) / 2)
            self._on_the_way.append((arm.clock.now() + latency, self._target))
            while self._on_the_way and self._on_the_way[0][0] <= arm.clock.now():
                self._request = self._on_the_way.popleft()[1]
            reasons.update(arm.tick(self._request).reasons)
            for watch in self._watchers:
                watch()
        if arm.decision.blocked:
            self._target = arm.decision.command
        success = self._referee.verdict()
        ended, success = success is not None or arm.stopped is not None, bool(success)
        limit = judge.TIME_LIMIT if self._trial.errand else TIME_LIMIT
        info = {"is_success": success, "gate": tuple(sorted(reason.value for reason in reasons))}
        return self._observe(), float(success), ended, arm.clock.now() >= limit - 1e-9, info

    def render(self) -> Any:
        return next(iter(self._images.values())) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._world is not None:
            self._world.close()
            self._world = None

    def _draw(self, episode: int) -> Trial:
        """Of the two tasks in an episode of `swap`, even seeds have the first."""
        if self._stock:
            return draw_errand(self._suite, episode, self._stock)
        trials = draw_trials(self._suite, episode, setting=setting_for(self._rig))
        return trials[episode % len(trials)]

    def _observe(self) -> Observation:
        state = self._arm.state
        self._images: dict[str, Image] = {name: camera.read().image for name, camera in self._cameras.items()}
        return {
            "images": self._images,
            "joints": state.joints.copy(),
            "gripper": np.array([state.gripper]),
            "instruction": self._trial.instruction,
        }


class _TaskEnd:
    """The end of an episode with the built-in solids. `verdict` is None until it has come."""

    def __init__(self, world: World, task: Task) -> None:
        self._referee = Referee(world, task)
        self.watch = self._referee.watch

    def verdict(self) -> bool | None:
        referee = self._referee
        return False if referee.wrong_object or referee.knocked_at is not None else referee.success or None


class _ErrandEnd:
    """The same with everyday objects. It comes once the thing has lain on its target alone for a while."""

    def __init__(self, world: World, trial: Trial) -> None:
        assert trial.errand is not None and trial.errand.thing is not None
        self._world, self._judge, self._loose_at = world, judge.Judge(world, trial.errand), 0.0
        self._thing, self._target = world.props[trial.errand.thing], world.props[trial.errand.target]
        self.watch = self._judge.watch

    def verdict(self) -> bool | None:
        world, touching = self._world, self._world.touching(self._thing)
        if self._target not in touching or touching & {world.arm, world.table}:
            self._loose_at = world.now()
        if self._judge.wrong_object or world.now() - self._loose_at > 2 * STILL_FOR:
            return self._judge.stage() is None
        return None
