"""The gate: one requested command in, one safe command out, every tick.

It takes a step only when the whole stop that would follow the step is clear. Otherwise it
brakes, along the stopping path that it checked when it last took a step. So there is always
a checked way to rest, whatever is requested next. It is not safety-rated.

An arm that sags is checked twice: as commanded, and displaced by the sag that it is measured to have.
"""

import numpy as np

from vla_safety._clearance import Clearance
from vla_safety._motion import Motion
from vla_safety.errors import InputError
from vla_safety.kinematics import Chain
from vla_safety.limits import Body, Limits, Space
from vla_safety.monitors import FollowMonitor, check_age, check_command, check_state, is_sane
from vla_safety.trail import Trail
from vla_safety.types import Array, Command, Decision, JointState, Reason, Stop

_ROUNDING = 1e-12
_IN_PLACE = 0.01  # radians
_STRAIN = (Reason.TRACKING_ERROR, Reason.OVERLOAD)  # stops after which the arm may still be pushing
_LARGEST_RELIEF = 1.0  # radians; a greater error is no blocked joint, but a wrong measurement
_STALL_TICKS = 5  # with no command for this long, the arm has come to rest at its last one


class Gate:
    """Starts stopped, and sends nothing until `arm` has given it a measured pose."""

    def __init__(self, chain: Chain, body: Body, limits: Limits, space: Space) -> None:
        self.chain, self.limits = chain, limits
        self._slow = limits.slowed()
        self._clearance = Clearance(chain, body, limits, space)
        self._stop: Stop | None = Stop(Reason.NOT_ARMED, "the gate has not been armed")
        self._motion: Motion | None = None
        self._outside = self._strained = False
        self._relief: Array | None = None
        self._gripper, self._sags = 0.0, bool(np.any(limits.sag))

    @property
    def stopped(self) -> Stop | None:
        """The latched stop, if there is one."""
        return self._stop

    @property
    def resting(self) -> bool:
        return self._motion is None or (self._motion.resting and not self._strained)

    @property
    def outside(self) -> bool:
        """Whether the arm is past a limit, so that it may only move slowly back."""
        return self._outside

    @property
    def sag(self) -> Array:
        """How far the joints stand from their commands, leaving out their lag. The gate must be armed."""
        return self._trail.sag

    def settling(self, now: float) -> float:
        """The seconds until joints that lag have caught up with the last command."""
        return 0.0 if self._motion is None else max(self._trail.settles_at - now, 0.0)

    def obstacles(self, path: Array) -> tuple[Reason, ...]:
        """The limits that any of these configurations (K, n) would break. It only looks."""
        return tuple(_broken(self._clearance.depths(path, self.chain.frames(path))))

    def arm(self, state: JointState, now: float) -> Command:
        """Clear any stop, and return the command that holds the arm where it is.

        That is the measured pose, unless the arm is still at its last command: then that command
        stands, so that a loaded joint does not sag again. So does a goal that the arm reports it hangs from.
        A gripper that holds something keeps its grip.
        """
        if not self.resting:
            raise InputError("cannot arm while the arm is braking; wait until it rests")
        if fault := check_state(state, now, self.limits):
            raise InputError(f"cannot arm: {fault.detail}; check the arm's connection")
        held = self.held_by(state)
        if self._motion is None or np.abs(held - self._motion.command).max() > _IN_PLACE:
            self._motion = Motion.at_rest(held.astype(float), self.limits)
            if not state.gripping:  # a goal at the measured width would let go
                self._gripper = min(max(float(state.gripper), 0.0), 1.0)
        joints = self._motion.command
        self._jacobian = self.chain.jacobians(self.chain.frames(joints[None]))[0, :3]
        self._outside = bool(self.obstacles(joints[None]))
        self._follow = FollowMonitor(self.chain.names, self.limits)
        self._trail = Trail(joints, state, self.limits)
        self._last_tick = now
        self._stop = self._relief = None
        return Command(joints, self._gripper)

    def stop(self, stop: Stop) -> None:
        """Latch a stop. The first cause is kept. Any other kind of cause ends the relief of a strain."""
        self._strained = stop.reason in _STRAIN and (self._strained or self._stop is None)
        self._stop = self._stop or stop

    def step(
        self,
        request: Command | None,
        state: JointState,
        now: float,
        frame_time: float | None = None,
        slow: bool = False,
    ) -> Decision:
        """Decide one tick. A request of None means: brake and hold, without latching.

        `frame_time` is when the stalest camera last gave a frame, if the request needs cameras.
        With `slow`, the request gets slow mode's speeds.
        """
        motion = self._motion
        if motion is None:
            raise InputError("the gate has no pose to hold; call arm() first")
        if now - self._last_tick > _STALL_TICKS * self.limits.tick:
            motion = Motion.at_rest(motion.command, self.limits)
        if fault := self._fault(request, state, now, frame_time):
            self.stop(fault)
        self._last_tick = now

        stop = self._stop
        if stop or request is None:
            motion = self._relieve(motion, state) if self._strained else motion.braked(self.limits)
            reasons = [stop.reason] if stop else []
        else:
            motion, reasons = self._advance(motion, request.joints.astype(float), slow)
            self._gripper = min(max(float(request.gripper), 0.0), 1.0)
            if self._gripper != request.gripper:
                reasons.append(Reason.GRIPPER_RANGE)
        self._motion = motion
        self._trail.send(command := motion.command, now)
        return Decision(Command(command, self._gripper), tuple(dict.fromkeys(reasons)))

    def held_by(self, state: JointState) -> Array:
        """Each joint's reported goal if sag explains how far off that is, or else its position."""
        if state.goal is None or not is_sane(state.goal, state.joints.shape):
            return state.joints
        return np.where(np.abs(state.goal - state.joints) <= self.limits.sag, state.goal, state.joints)

    def _fault(
        self, request: Command | None, state: JointState, now: float, frame_time: float | None
    ) -> Stop | None:
        limits = self.limits
        silence = 0.0 if self.resting else now - self._last_tick  # an arm at rest has nothing to miss
        frame_age = 0.0 if frame_time is None else now - frame_time
        return (
            check_age(Reason.COMMAND_TIMEOUT, "the last command", silence, limits.command_timeout)
            or check_state(state, now, limits)
            or check_age(Reason.CAMERA_TIMEOUT, "a camera's frame", frame_age, limits.camera_timeout)
            or (None if request is None else check_command(request, len(limits.lower)))
            or self._check_following(state)
        )

    def _check_following(self, state: JointState) -> Stop | None:
        self._trail.measure(state)
        return self._follow.check(state, self._trail.expected)

    def _relieve(self, motion: Motion, state: JointState) -> Motion:
        """Brake, then take the command back to where the blocked joints are, once."""
        if self._relief is None:
            if not motion.resting:
                return motion.braked(self.limits)
            error = np.abs(state.joints - self._trail.expected)
            blocked = (error > self.limits.sag) | (np.abs(state.load) > self.limits.load)
            # A joint that merely hangs below its command would sink again if it were sent to where it is.
            slack = state.joints - self._trail.sag * (error <= self.limits.sag)
            self._relief = np.where(
                blocked & (error > _IN_PLACE) & (error < _LARGEST_RELIEF), slack, motion.command
            )
        motion, _ = self._advance(motion, self._relief)
        self._strained = not motion.resting
        return motion

    def _advance(self, motion: Motion, wanted: Array, slow: bool = False) -> tuple[Motion, list[Reason]]:
        limits = self._slow if slow or self._outside else self.limits
        # A joint that starts outside its range may stay there, but not go further.
        lower, upper = np.minimum(limits.lower, motion.lead), np.maximum(limits.upper, motion.lead)
        target = np.minimum(np.maximum(wanted, lower), upper)
        candidate, reasons = motion.toward(target, limits, self._jacobian)
        if (target != wanted).any():
            reasons.append(Reason.JOINT_LIMIT)

        path = np.concatenate([motion.command[None], candidate.stopping_path(limits)])
        frames = self.chain.frames(path)
        broken = _broken(self._clearance.depths(path, frames))
        self._jacobian = self.chain.jacobians(frames[-1:])[0, :3]
        self._outside = any(depth[0].max() > _ROUNDING for depth in broken.values())

        objections = self._objections(broken, self.chain.tool_poses(frames)[:, :3, 3], limits)
        if self._sags and not objections:
            sagged = path + self._trail.sag
            objections = _growing(_broken(self._clearance.depths(sagged, self.chain.frames(sagged))))
        if objections:
            return motion.braked(limits), reasons + objections
        if not reasons and (candidate.command != wanted).any():
            reasons.append(Reason.JERK)
        return candidate, reasons

    def _objections(self, broken: dict[Reason, Array], tool: Array, limits: Limits) -> list[Reason]:
        """No violation may grow along the path, and an arm in violation must be getting out."""
        objections = _growing(broken)
        if not any((depth[0] - depth[-1]).max() > _ROUNDING for depth in broken.values()):
            objections = list(broken)
        if np.square(tool[1:] - tool[:-1]).sum(axis=1).max() > (limits.tool_speed * limits.tick) ** 2:
            objections.append(Reason.TOOL_SPEED)
        return objections


def _growing(broken: dict[Reason, Array]) -> list[Reason]:
    return [reason for reason, depth in broken.items() if (depth[1:] - depth[:-1]).max() > _ROUNDING]


def _broken(depths: dict[Reason, Array]) -> dict[Reason, Array]:
    """The kinds of constraint that are broken anywhere, with depth zero where they hold."""
    return {
        reason: np.maximum(depth, 0.0)
        for reason, depth in depths.items()
        if depth.max(initial=0.0) > _ROUNDING
    }
