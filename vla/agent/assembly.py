"""Puts an agent on a rig."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from vla.agent._skills import SkillPolicy
from vla.agent.agent import Agent
from vla.agent.executor import Executor
from vla.agent.job import Budget
from vla.agent.memory import Memory
from vla.language import Rewriter
from vla.perception.view import Eyes
from vla.runtime.policy import load_skills
from vla.runtime.types import Policy
from vla.station import Options, Station, open_station
from vla_drivers.protocols import Setup
from vla_drivers.rig import Rig, load_rig


def _nobody(question: str) -> bool:
    return False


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
        return Executor(station, self.eyes, self.skills.follows_dots)

    def agent(self, station: Station, confirm: Callable[[str], bool] = _nobody) -> Agent:
        return Agent(self.executor(station), self.memory, confirm, self._budget, self._rewriter)


@contextmanager
def connect(
    rig: str = "sim-panda",
    *,
    scene: str | None = None,
    seed: int = 0,
    bundle: Path | None = None,
    eyes: Path | None = None,
    memory: Path | None = None,
    budget: Budget | None = None,
    confirm: Callable[[str], bool] = _nobody,
    full_speed: bool = False,
) -> Iterator[Agent]:
    """An agent on a rig. `scene` and `seed` set a simulated table, and `full_speed` is as in `vla run`.

    `confirm` puts a yes-or-no question to the operator: for help, and on hardware before each request's first
    motion. With no `memory` file, nothing is kept afterwards.
    """
    loaded, options = load_rig(rig), Options(full_speed=full_speed, deliver_signals=True)
    policy, seeing = load_skills(bundle, loaded), Eyes(loaded, eyes)
    with closing(Memory(memory)) as remembered:
        parts = AgentParts(loaded, policy, seeing, remembered, budget)
        with (
            open_station(loaded, None, parts.skills, Setup(scene=scene, seed=seed), options) as station,
            closing(parts.agent(station, confirm)) as agent,
        ):
            yield agent
