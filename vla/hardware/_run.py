"""One instruction on a real arm. Nothing here knows whether the task was done."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from vla.runtime.inference import ThreadedInference
from vla.runtime.log import RunLog, new_log_file
from vla.runtime.loop import ControlLoop, Outcome, Result
from vla.runtime.monitor import usual_seconds
from vla.runtime.types import Observation, Policy
from vla_drivers.arm import GatedArm
from vla_drivers.clock import RealClock, prompt_threads
from vla_drivers.dry_run import DryRunRobot
from vla_drivers.hardware import open_cameras, open_robot
from vla_drivers.protocols import Camera
from vla_drivers.rig import Rig
from vla_safety.errors import InputError
from vla_safety.types import Command

_TIME_LIMIT = 3.75  # times a task's usual time, which gives the shipped policies 15 s

# Asks a person to do something, and keeps calling its second argument until that is done.
Ask = Callable[[str, Callable[[], object] | None], None]


@contextmanager
def devices(
    rig: Rig, dry_run: bool = False, deliver_signals: bool = False, zoom: int = 1
) -> Iterator[tuple[GatedArm, Mapping[str, Camera]]]:
    """The rig's drivers on the real clock. The arm is not yet armed."""
    clock = RealClock()
    with open_cameras(rig.zoomed(zoom), clock) as cameras, prompt_threads(), open_robot(rig, clock) as robot:
        yield GatedArm(DryRunRobot(robot) if dry_run else robot, clock, rig, deliver_signals), cameras


def run_on_arm(
    rig: Rig, policy: Policy, instruction: str, log_folder: Path, dry_run: bool
) -> tuple[Result, Path]:
    """Go to the home pose, run, and hold. A task that the policy refuses never powers the arm."""
    policy.prepare(instruction)
    with closing(ThreadedInference(policy, rig)) as inference, devices(rig, dry_run) as (arm, cameras):
        loop = ControlLoop(arm, cameras, inference)
        state, images = arm.measure(), {name: camera.read().image for name, camera in cameras.items()}
        seen = Observation(state.time, instruction, images, state, Command(state.joints, state.gripper))
        path = new_log_file(log_folder)
        with closing(RunLog(path.open("xb"), arm, instruction)) as log:
            arm.listeners.append(log.tick)
            loop.listeners.append(log.answer)
            result = _refusal(policy, seen)
            if result is None:
                with arm:
                    result = _perform(arm, loop, instruction, usual_seconds(policy))
            if dry_run and result.outcome in (Outcome.FAILED, Outcome.UNVERIFIED):
                result = Result(Outcome.UNVERIFIED, "dry run: nothing moved; see the log", result.steps)
            log.result(result)
    return result, path


def park(rig: Rig, release: bool) -> str | None:
    """Go slowly to the park pose, and with `release` cut the power there. Says why not, if it could not."""
    with (
        open_robot(rig, RealClock()) as robot,
        GatedArm(robot, RealClock(), rig, deliver_signals=False) as arm,
    ):
        if not arm.park():
            return why_not(arm, "park")
        if release:
            arm.release()
    return None


def why_not(arm: GatedArm, pose: str) -> str:
    if arm.stopped:
        return f"{arm.stopped.reason.value}: {arm.stopped.detail}"
    reasons = ", ".join(reason.value for reason in arm.decision.reasons)
    return (
        f"the gate blocks the way to the {pose} pose ({reasons}); release the arm and move it there by hand"
    )


def _refusal(policy: Policy, seen: Observation) -> Result | None:
    try:
        refusal = policy.decide(seen).refusal
    except InputError:
        raise
    except Exception as error:  # any policy may fail in any way
        return Result(Outcome.STOPPED, f"the policy failed: {error!r}", 0)
    return Result(Outcome.REFUSED, refusal, 1) if refusal else None


def _perform(arm: GatedArm, loop: ControlLoop, instruction: str, usual: float) -> Result:
    rig = arm.rig
    if not arm.home():
        return Result(Outcome.STOPPED, why_not(arm, "home"), 0)
    return loop.run(instruction, _TIME_LIMIT * usual / rig.pace)
