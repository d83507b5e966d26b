"""What an operator is shown, as JSON. It only reads the loop, so it can run on another thread."""

import base64
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from vla.console.panel import Panel
from vla.data.recording import FPS
from vla.runtime.follower import Plan
from vla.runtime.preprocess import fit_image
from vla.runtime.types import Foresight
from vla_drivers.arm import Tick
from vla_drivers.lens import project
from vla_drivers.protocols import Camera
from vla_safety.types import Array, Reason

_LINGER = 0.4  # seconds for which a reason is shown, since a tick is too short to read
_WIDEST = 640  # pixels
_STALE = 1.0  # seconds after which an answer is no longer shown
_ROUTINE = (Reason.ACCELERATION, Reason.JERK)  # in nearly every tick of any motion


class Status:
    """What there is to show of a panel. `views` are the rig's cameras, with all the pixels that they have."""

    def __init__(self, panel: Panel, views: Mapping[str, Camera]) -> None:
        self._panel, self._views, self._arm = panel, views, panel.loop.arm
        self._limited = dict.fromkeys(Reason, (-np.inf, False))  # when last, and whether as an obstacle
        self._pictures: dict[str, tuple[float, str]] = {}
        self._foreseen: tuple[float, Foresight] | None = (
            None  # the planner skips a decision that it is late for
        )
        self._arm.listeners.append(self._watch)

    def brief(self) -> dict[str, Any]:
        panel, now, plan = self._panel, self._arm.clock.now(), self._plan()
        loop, recorder, leader = panel.loop, panel.recorder, panel.leader
        answer, foresight, episode = loop.answer, self._foresight(plan), recorder and recorder.episode
        limits = {r: blocks for r, (when, blocks) in self._limited.items() if now - when < _LINGER}
        job = panel.jobs.describe() if panel.jobs else None
        return {
            "time": now,
            "control": loop.handoff.control.value,
            "reason": loop.handoff.reason,
            "notice": loop.notice or (leader.problem if leader else ""),
            "instruction": (job and job["request"]) or loop.instruction,
            "refusal": plan.chunk.refusal if plan and not panel.is_job else None,
            "risk": foresight.risk if foresight else None,
            "policy_ms": 1e3 * answer.seconds if answer and plan else None,
            "limits": {reason.value: blocks for reason, blocks in limits.items() if reason not in _ROUTINE},
            "gripper": self._arm.state.gripper,
            "job": job,
            "clutch": leader and leader.engaged,
            "recorder": recorder
            and {
                "state": recorder.state,
                "episodes": recorder.writer.episodes,
                "seconds": episode.frames / FPS if episode else 0.0,
            },
        }

    def cameras(self) -> dict[str, Any]:
        """Each picture, with the policy's points, its plan for the tool, and the object's imagined path."""
        rig, plan, now, shown = self._arm.rig, self._plan(), self._arm.clock.now(), {}
        chain, joints, paths = rig.chain, self._arm.state.joints, dict[str, Array]()
        if plan and not plan.chunk.refusal:
            paths["planned"] = chain.tool_poses(chain.frames(plan.joints))[:, :3, 3]
            paths |= {"imagined": foresight.places} if (foresight := self._foresight(plan)) else {}
        for name, view in self._views.items():
            points = plan.chunk.points.get(name, ()) if plan else ()
            shown[name] = {
                "picture": self._picture(name, view),
                "age_ms": 1e3 * (now - view.newest_time()),
                "points": [[float(u), float(v)] if found > 0.5 else None for u, v, found in points],
                **{
                    kind: _finite(project(rig.config.cameras[name], chain, joints, path))
                    for kind, path in paths.items()
                },
            }
        return shown

    def _plan(self) -> Plan | None:
        loop = self._panel.loop
        if (answer := loop.answer) is None or not isinstance(answer.plan, Plan):
            return None
        fresh = self._arm.clock.now() - answer.observation.time < _STALE + answer.seconds
        current = answer.observation.skill or answer.observation.instruction == loop.instruction
        return answer.plan if fresh and current else None

    def _foresight(self, plan: Plan | None) -> Foresight | None:
        if plan and plan.chunk.foresight:
            self._foreseen = plan.chunk.time, plan.chunk.foresight
        last = self._foreseen
        return last[1] if plan and last and plan.chunk.time - last[0] < _STALE else None

    def _picture(self, name: str, view: Camera) -> str:
        if self._pictures.get(name, (None,))[0] != view.newest_time():
            frame = view.read()
            height, width = frame.image.shape[:2]
            image = fit_image(frame.image, min(height, height * _WIDEST // width), min(width, _WIDEST))
            jpeg = cv2.imencode(
                ".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85]
            )
            self._pictures[name] = frame.time, base64.b64encode(jpeg[1].tobytes()).decode()
        return self._pictures[name][1]

    def _watch(self, tick: Tick) -> None:
        for reason in tick.decision.reasons:
            self._limited[reason] = tick.time, reason in tick.decision.obstacles


def _finite(path: Array) -> list[list[float]]:
    return path[np.isfinite(path).all(axis=1)].clip(-9, 9).round(3).tolist()
