"""Puts an agent on a rig."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

from vla.agent._skills import SkillPolicy
from vla.agent.agent import Agent
from vla.agent.executor import Executor
from vla.agent.job import Budget
from vla.agent.memory import Memory
from vla.language import Rewriter
from vla.perception.detector import Detector
from vla.perception.everyday import EverydayEyes, overview
from vla.perception.solids import SolidEyes
from vla.perception.table import Eyes
from vla.runtime.bundle import open_bundle, shipped_for
from vla.runtime.expert.bundle import SHIPPED_EXPERT, is_expert, load_expert
from vla.runtime.policy import load_policy
from vla.runtime.types import Policy
from vla.station import Options, Station, open_station
from vla_drivers.protocols import Setup
from vla_drivers.rig import Rig, load_rig


def _nobody(question: str) -> bool:
    return False


def takes_skills(bundle: Path | None, rig: Rig) -> bool:
    """Whether even one pick and place of the built-in solids is the action expert's, and not a `nano`'s."""
    if bundle:
        return is_expert(bundle)
    calibrated = any(camera.calibrated and not camera.link for camera in rig.config.cameras.values())
    has_nano = rig.robot_name in open_bundle(shipped_for(rig.robot_name)).manifest.spec.robots
    return (rig.is_real and calibrated) or not has_nano


def load_skills(folder: Path | None, rig: Rig, device: str = "auto") -> Policy:
    """The action expert, or in its place a policy that is given each skill as a sentence."""
    if folder is None or is_expert(folder):
        return load_expert(rig, folder or SHIPPED_EXPERT, device)
    return load_policy(folder, rig, device)


def load_eyes(rig: Rig, folder: Path | None, everyday: bool, device: str = "auto", threads: int = 1) -> Eyes:
    """The backbone serves real cameras and `everyday` objects, and the small detector the solids."""
    overview(rig)  # before a long download
    if folder or not (everyday or rig.is_real):
        return SolidEyes(rig, folder)
    return EverydayEyes(rig, _backbone(device, threads), load_expert(rig, device=device).sight)


@lru_cache(maxsize=1)
def _backbone(device: str, threads: int) -> Detector:
    """It takes seconds to import and to load, and 2 GB."""
    from vla.perception.backbone import Backbone

    return Backbone(device, threads)


class AgentParts:
    """All that an agent needs but a station, which must be opened with `skills`."""

    def __init__(
        self,
        rig: Rig,
        policy: Policy,
        eyes: Eyes,
        memory: Memory,
        budget: Budget | None = None,
        rewriter: Rewriter | None = None,
    ) -> None:
        self.skills, self.eyes, self.memory = SkillPolicy(policy, rig), eyes, memory
        self._budget, self._rewriter = budget or Budget(), rewriter

    def executor(self, station: Station) -> Executor:
        return Executor(station, self.eyes, self.skills.takes == "skills")

    def agent(self, station: Station, confirm: Callable[[str], bool] = _nobody) -> Agent:
        return Agent(self.executor(station), self.memory, confirm, self._budget, self._rewriter)


@contextmanager
def connect(
    rig: str = "sim-panda",
    *,
    scene: str | None = None,
    objects: Path | None = None,
    seed: int = 0,
    bundle: Path | None = None,
    eyes: Path | None = None,
    memory: Path | None = None,
    budget: Budget | None = None,
    confirm: Callable[[str], bool] = _nobody,
    full_speed: bool = False,
) -> Iterator[Agent]:
    """An agent on a rig. `scene`, `objects`, `seed` and `full_speed` are as in `vla run`.

    `confirm` puts a yes-or-no question to the operator: for help, and on hardware before each request's first
    motion. With no `memory` file, nothing is kept afterwards.
    """
    loaded, options = load_rig(rig), Options(full_speed=full_speed, deliver_signals=True)
    policy, seeing = load_skills(bundle, loaded), load_eyes(loaded, eyes, objects is not None)
    with closing(Memory(memory)) as remembered:
        parts = AgentParts(loaded, policy, seeing, remembered, budget)
        with (
            open_station(
                loaded, None, parts.skills, Setup(scene=scene, objects=objects, seed=seed), options
            ) as station,
            closing(parts.agent(station, confirm)) as agent,
        ):
            yield agent
