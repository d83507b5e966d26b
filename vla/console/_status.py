"""What an operator is shown, as JSON. It only reads the loop, so it can run on another thread."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from vla.console._jobs import JobProgress
from vla.console._pictures import Pictures
from vla.console._words import limit_name, plain, situation
from vla.console.panel import Panel
from vla.data.recording import FPS
from vla.runtime.follower import JointPlan
from vla.runtime.handoff import Control
from vla.runtime.types import Foresight
from vla_drivers.arm import Tick
from vla_drivers.lens import project
from vla_drivers.protocols import Camera
from vla_safety.types import Array, Reason

_LINGER = 0.8  # seconds for which a limit is shown, since a tick is too short to read
_STALE = 1.0  # seconds after which an answer is no longer shown
_ROUTINE = (Reason.ACCELERATION, Reason.JERK)  # in nearly every tick of any motion
_ANGLES = np.linspace(0, 2 * np.pi, 17)
_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES])


class PanelStatus:
    """What there is to show of a panel. `views` are the rig's cameras, with all the pixels that they have."""

    def __init__(self, panel: Panel, views: Mapping[str, Camera]) -> None:
        self._panel, self._views, self._arm = panel, views, panel.loop.arm
        self.pictures = Pictures(views)
        self.visitors = 0
        self._limited = dict.fromkeys(Reason, (-np.inf, False))  # when last, and whether as an obstacle
        self._foreseen: tuple[float, Foresight] | None = None  # the planner skips a decision when it is late
        self._arm.listeners.append(self._watch)

    def brief(self) -> dict[str, Any]:
        panel, arm, now, plan = self._panel, self._arm, self._arm.clock.now(), self._plan()
        loop, recorder, leader, jobs = panel.loop, panel.recorder, panel.leader, panel.jobs
        answer, foresight, episode = loop.answer, self._foresight(plan), recorder and recorder.episode
        job, control = jobs.progress() if jobs else JobProgress(), loop.handoff.control
        limits = {r: blocks for r, (when, blocks) in self._limited.items() if now - when < _LINGER}
        refusal = plan.chunk.refusal if plan and not panel.is_job else None
        return {
            "time": now,
            "control": control.value,
            **asdict(situation(panel)),
            "moving": panel.is_moving,
            "notice": plain(loop.notice or (leader.problem if leader else "")),
            "instruction": job.request if job.running else loop.instruction,
            "refusal": refusal and plain(refusal),
            "risk": foresight.risk if foresight else None,
            "policy_ms": 1e3 * answer.seconds if answer and plan else None,
            "limits": {limit_name(r): blocks for r, blocks in limits.items() if r not in _ROUTINE},
            "height": float(self._tool()[2] - arm.rig.config.table_height),
            "gripper": float(arm.state.gripper),
            "holding": arm.holding,
            "job": asdict(_in_plain_words(job)),
            "clutch": leader and leader.engaged,
            "recorder": recorder
            and {
                "state": recorder.state,
                "ended_by": recorder.ended_by,
                "episodes": recorder.writer.episodes,
                "revision": recorder.library.revision,
                "seconds": episode.frames / FPS if episode else 0.0,
            },
        }

    def sight(self) -> dict[str, Any] | None:
        if (jobs := self._panel.jobs) is None:
            return None
        sight = jobs.sight
        things = [vars(thing) for thing in sight.things]
        return {"things": things, "looks": sight.looks, "looking": sight.looking, "problem": sight.problem}

    def marks(self) -> dict[str, Any]:
        """For each picture: the policy's points, its paths, and the spot under the tool."""
        rig, plan, tool = self._arm.rig, self._plan(), self._tool()
        chain, joints, shown = rig.chain, self._arm.state.joints, dict[str, dict[str, Any]]()
        below = np.append(tool[:2], rig.config.table_height)
        paths = {"ring": below + rig.robot.tabletop.opening / 3 * _RING, "plumb": np.array([tool, below])}
        if plan and not plan.chunk.refusal:
            paths["planned"] = chain.tool_poses(chain.frames(plan.joints))[:, :3, 3]
            paths |= {"imagined": foresight.places} if (foresight := self._foresight(plan)) else {}
        ends = np.cumsum([len(path) for path in paths.values()])[:-1]
        for name in self._views:
            points = plan.chunk.points.get(name, ()) if plan else ()
            shown[name] = {
                "points": [[float(u), float(v)] if found > 0.5 else None for u, v, found in points]
            }
            if rig.knows_pose(name):  # a mark in the wrong place would mislead
                seen = project(rig.config.cameras[name], chain, joints, np.concatenate([*paths.values()]))
                shown[name] |= dict(zip(paths, map(_finite, np.split(seen, ends)), strict=True))
        return shown

    def _tool(self) -> Array:
        return self._arm.rig.chain.tool_pose(self._arm.state.joints)[:3, 3]

    def _plan(self) -> JointPlan | None:
        loop = self._panel.loop
        if (answer := loop.answer) is None or not isinstance(answer.plan, JointPlan):
            return None
        fresh = self._arm.clock.now() - answer.observation.time < _STALE + answer.seconds
        if answer.observation.skill:
            return answer.plan if fresh and loop.handoff.control is Control.AUTONOMY else None
        current = answer.observation.instruction == loop.instruction and not self._panel.is_job
        return answer.plan if fresh and current else None

    def _foresight(self, plan: JointPlan | None) -> Foresight | None:
        if plan and plan.chunk.foresight:
            self._foreseen = plan.chunk.time, plan.chunk.foresight
        last = self._foreseen
        return last[1] if plan and last and plan.chunk.time - last[0] < _STALE else None

    def _watch(self, tick: Tick) -> None:
        if not self._arm.stopped:  # a stop is no limit, and has words of its own
            for reason in tick.decision.reasons:
                self._limited[reason] = tick.time, reason in tick.decision.obstacles


def _in_plain_words(job: JobProgress) -> JobProgress:
    steps = tuple(replace(row, check=plain(row.check)) for row in job.steps)
    return replace(job, steps=steps, question=job.question and plain(job.question), reason=plain(job.reason))


def _finite(path: Array) -> list[list[float]]:
    return path[np.isfinite(path).all(axis=1)].clip(-9, 9).round(3).tolist()
