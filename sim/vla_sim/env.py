"""The pick-and-place task as a Gymnasium environment, `VlaPickPlace-v0`."""

import string
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Image
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.poses import follow_steps
from vla_safety.types import Command, Reason
from vla_sim.arm import SimArm
from vla_sim.camera import SimCamera
from vla_sim.expert import LARGEST_STEP, PERIOD, scaled
from vla_sim.referee import TIME_LIMIT, Referee
from vla_sim.settings import setting_for
from vla_sim.suites import draw_trials
from vla_sim.world import World

_SUITES = ("standard", "unseen", "shifted")


class PickPlaceEnv(gymnasium.Env[dict[str, Any], np.ndarray]):
    """Each step lasts 0.1 s and goes through the gate. The reward is 1 at success, else 0.

    An action is dx, dy, dz, droll, dpitch, dyaw in -1..1, as shares of 4, 4 and 3.5 cm and of
    0.06, 0.06 and 0.2 rad, then the gripper from -1 closed to 1 open. An SO-101's lengths are half.
    `reset(seed=k)` gives episode k of the suite.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / PERIOD)}  # noqa: RUF012

    def __init__(
        self, rig: str = "sim-panda", suite: str = "standard", render_mode: str | None = None
    ) -> None:
        if suite not in _SUITES:
            raise InputError(f"the environment has no suite {suite!r}; choose from {', '.join(_SUITES)}")
        self.render_mode = render_mode
        self._rig, self._suite = load_rig(rig), suite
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
                "instruction": spaces.Text(200, charset=string.ascii_letters + string.punctuation + " "),
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        (self._trial,) = draw_trials(
            self._suite,
            int(self.np_random.integers(2**62)) if seed is None else seed,
            setting=setting_for(self._rig),
        )
        assert self._trial.task is not None
        self._world = world = World(self._rig, self._trial.scene)
        self._cameras = {name: SimCamera(world, config) for name, config in self._rig.config.cameras.items()}
        self._referee = Referee(world, self._trial.task)
        self._arm = GatedArm(SimArm(world), world, self._rig)
        self._arm.arm()
        self._target = self._arm.decision.command
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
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
        for joints in np.linspace(start, end, round(PERIOD / rig.limits.tick) + 1)[1:]:
            self._target = Command(joints, (action[6] + 1) / 2)
            reasons.update(arm.tick(self._target).reasons)
            self._referee.watch()
        if arm.decision.blocked:
            self._target = arm.decision.command
        success = self._referee.success
        ended = success or self._referee.wrong_object or arm.stopped is not None
        info = {"is_success": success, "gate": tuple(sorted(reason.value for reason in reasons))}
        return self._observe(), float(success), ended, arm.clock.now() >= TIME_LIMIT - 1e-9, info

    def render(self) -> Any:
        return next(iter(self._images.values())) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._world is not None:
            self._world.close()
            self._world = None

    def _observe(self) -> dict[str, Any]:
        state = self._arm.state
        self._images: dict[str, Image] = {name: camera.read().image for name, camera in self._cameras.items()}
        return {
            "images": self._images,
            "joints": state.joints.copy(),
            "gripper": np.array([state.gripper]),
            "instruction": self._trial.instruction,
        }
