"""Puts an agent on a rig."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from vla.agent._skills import Skills
from vla.agent.agent import Agent
from vla.agent.executor import Executor
from vla.agent.job import Budget
from vla.agent.memory import Memory
from vla.agent.request import Rewriter
from vla.perception.view import Eyes
from vla.runtime._session import Session
from vla.runtime.inference import InlineInference, ThreadedInference
from vla.runtime.log import RunLog
from vla.runtime.monitor import usual_seconds
from vla.runtime.policy import load_skills
from vla.runtime.types import Policy
from vla_drivers.arm import GatedArm
from vla_drivers.protocols import Camera
from vla_drivers.rig import Rig, load_rig
from vla_safety.errors import InputError

_POLL = 0.01  # seconds


def _nobody(question: str) -> bool:
    return False


@dataclass(frozen=True)
class Parts:
    """All that an agent needs but an arm."""

    policy: Policy
    eyes: Eyes
    memory: Memory
    budget: Budget = field(default_factory=Budget)
    rewriter: Rewriter | None = None

    def skills(self, rig: Rig, otherwise: Policy | None = None) -> Skills:
        return Skills(self.policy, rig, otherwise or self.policy)

    def agent(self, executor: Executor, confirm: Callable[[str], bool] = _nobody) -> Agent:
        return Agent(executor, self.memory, confirm, self.budget, self.rewriter)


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
) -> Iterator[Agent]:
    """An agent on a rig. `scene` and `seed` set a simulated table, as in `vla run`.

    `confirm` puts a yes-or-no question to the operator: for help, and on hardware before each request's first
    motion. With no `memory` file, nothing is kept afterwards.
    """
    loaded = load_rig(rig)
    with ExitStack() as stack:
        parts = Parts(
            load_skills(bundle, loaded),
            Eyes(loaded, eyes),
            stack.enter_context(closing(Memory(memory))),
            budget or Budget(),
        )
        arm, cameras = open_rig(loaded, stack, "", seed, scene)
        agent = parts.agent(stack.enter_context(hands_on(arm, cameras, parts)), confirm)
        stack.callback(agent._end)
        yield agent


def open_rig(
    rig: Rig, stack: ExitStack, request: str, seed: int, scene: str | None, deliver_signals: bool = True
) -> tuple[GatedArm, Mapping[str, Camera]]:
    if rig.is_real:
        from vla.hardware._run import devices

        if scene:
            raise InputError("--scene needs the simulator; leave it out")
        return stack.enter_context(devices(rig, deliver_signals=deliver_signals))
    from vla.evaluation.episode import Episode
    from vla_sim.settings import setting_for
    from vla_sim.staging import stage_job

    trial = stage_job(request, seed, scene, setting_for(rig))
    return stack.enter_context(
        stack.enter_context(Episode(rig, trial)).devices(deliver_signals=deliver_signals)
    )


@contextmanager
def hands_on(
    arm: GatedArm, cameras: Mapping[str, Camera], parts: Parts, log: RunLog | None = None
) -> Iterator[Executor]:
    """The arm gets power only when it is first needed. Simulated time passes only while the agent waits."""
    rig, skills = arm.rig, parts.skills(arm.rig)
    with ExitStack() as stack:
        simulated = rig.config.driver == "sim"
        inference = (
            InlineInference(skills, rig)
            if simulated
            else stack.enter_context(closing(ThreadedInference(skills, rig)))
        )
        session = Session(arm, cameras, inference, usual_seconds(parts.policy))
        if log:
            arm.listeners.append(log.tick)
            session.answer_listeners.append(log.answer)

        def tick_until(condition: Callable[[], bool]) -> None:
            while not condition():
                session.tick()

        def wake() -> None:
            stack.enter_context(arm)
            if not simulated:
                stack.enter_context(_ticking(session))

        yield Executor(session, skills, parts.eyes, tick_until if simulated else sleep_until, wake)


def sleep_until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(_POLL)


@contextmanager
def _ticking(session: Session) -> Iterator[None]:
    ended = threading.Event()

    def work() -> None:
        try:
            while not ended.is_set():
                session.tick()
        except BaseException as error:
            session.arm.stop(f"interrupted by {type(error).__name__}")
            session.arm.hold()
            raise

    thread = threading.Thread(target=work, name="control", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
