"""The gate: one requested command in, one safe command out, every tick.

It takes a step only when the whole stop that would follow the step is clear. Otherwise it
brakes, along the stopping path that it checked when it last took a step. So there is always
a checked way to rest, whatever is requested next. It is not safety-rated.

An arm that sags is checked twice: as commanded, and displaced by the sag that it is measured to have.
A joint of such an arm sticks as it turns back. Where the others could run into something, they wait.
An object that it is told of counts as part of the arm, until the gripper opens.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vla_safety._clearance import Breach, Clearance, at_its_limit
from vla_safety._motion import Motion
from vla_safety.errors import InputError
from vla_safety.kinematics import Chain
from vla_safety.limits import Body, Held, Limits, Space
from vla_safety.monitors import FollowMonitor, check_age, check_command, check_state, is_sane
from vla_safety.trail import Trail
from vla_safety.types import Array, Command, Decision, JointState, Reason, Stop, largest

_IN_PLACE = 0.01  # radians
_STRAIN = (Reason.TRACKING_ERROR, Reason.OVERLOAD)  # stops after which the arm may still be pushing
_LARGEST_RELIEF = 1.0  # radians; a greater error is no blocked joint, but a wrong measurement
_STALL_TICKS = 5  # with no command for this long, the arm has come to rest at its last one
_LETTING_GO = 0.03  # the share of its travel by which a gripper opens before it has let go
_SAME_WAY = 0.5  # the cosine above which a request goes on as the arm was going
_LATER = 1.0  # lags by which a moving joint may be later yet; that passes for sag until it stops
_SINKING = 1.2  # times its commanded speed that the tool may reach while the arm's sag grows
_SLIP = 0.0015  # metres of a clearance that a sticking joint may use up


class _Survey(NamedTuple):
    """What a stopping path would do."""

    commanded: list[Breach]
    sagged: list[Breach]
    stuck: Array | None  # 1 for joints whose sticking would take the arm too near to something, or too fast
    longest_step: float  # of the tool


class _Step(NamedTuple):
    motion: Motion
    reasons: list[Reason]
    blocks: Sequence[str] = ()


class Gate:
    """The safety gate. It starts stopped, and sends nothing until `arm` has given it a measured pose."""

    def __init__(self, chain: Chain, body: Body, limits: Limits, space: Space) -> None:
        self.chain, self.limits = chain, limits
        self.pace = 1.0  # the share of full speed that the arm's own controller last allowed
        self._body, self._space = body, space
        self._clearance = self._empty_handed = Clearance(chain, body, limits, space)
        self._stop: Stop | None = Stop(Reason.NOT_ARMED, "the gate has not been armed")
        self._motion: Motion | None = None
        self._outside = self._strained = False
        self._relief: Array | None = None
        self._gripper, self._narrowest = 0.0, 1.0  # commanded; and measured, since the object was declared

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
    def carrying(self) -> bool:
        """Whether an object has been declared, and the gripper has not opened since."""
        return self._clearance is not self._empty_handed

    @property
    def sag(self) -> Array:
        """How far the joints stand from their commands, leaving out their lag. The gate must be armed."""
        return self._trail.sag

    def settling(self, now: float) -> float:
        """The seconds until joints that lag have caught up with the last command."""
        return 0.0 if self._motion is None else max(self._trail.settles_at - now, 0.0)

    def obstacles(self, path: Array) -> tuple[Reason, ...]:
        """The limits that any of these configurations (K, n) would break. It only looks."""
        return tuple(breach.reason for breach in self._breaches(path))

    def blocks(self, path: Array) -> tuple[str, ...]:
        """The same, as what would meet what."""
        return tuple(dict.fromkeys(_names(self._breaches(path))))

    def carry(self, held: Held) -> None:
        """Keep an object clear too, until the gripper opens. Nothing declared meanwhile takes its place.

        It may come as near to the table, a zone or a link as it is now.
        """
        command = self._armed_motion().command
        if not self.carrying:
            self._clearance = Clearance(self.chain, self._body, self.limits, self._space, held)
            self._clearance.grasped_at(np.stack([command, command + self.sag]))
            self._narrowest = 1.0

    def arm(self, state: JointState, now: float) -> Command:
        """Clear any stop, and return the command that holds the arm where it is.

        That is the measured pose, unless the arm is still at its last command: then that command
        stands, so that a loaded joint does not sag again. So does a goal that the arm reports it hangs from.
        If the motors still pull toward that command from afar, the next ticks ease it back to the joints.
        A gripper that holds something keeps its grip.
        """
        motion = self._motion
        if motion and not motion.resting:
            raise InputError("cannot arm while the arm is braking; wait until it rests")
        if fault := check_state(state, now, self.limits):
            raise InputError(f"cannot arm: {fault.detail}; check the arm's connection")
        held = self.held_by(state)
        off = np.inf if motion is None else largest(held - motion.command)
        self._strained = _IN_PLACE < off < _LARGEST_RELIEF and self._is_pulling(state)
        self._relief = held.astype(float) if self._strained else None
        if motion is None or (off > _IN_PLACE and not self._strained):
            self._motion = motion = Motion.at_rest(held.astype(float), self.limits)
            if not state.gripping:  # a goal at the measured width would let go
                self._gripper = min(max(float(state.gripper), 0.0), 1.0)
        joints = motion.command
        self._follow = FollowMonitor(self.chain.names, self.limits)
        self._trail = Trail(joints, state, self.limits)
        self._survey(joints[None], motion.step)
        self._last_tick, self._way, self._stop, self.pace = now, motion.step, None, float(state.pace)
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
        motion = self._armed_motion()
        if now - self._last_tick > _STALL_TICKS * self.limits.tick:
            motion = Motion.at_rest(motion.command, self.limits)
        if fault := self._fault(request, state, now, frame_time):
            self.stop(fault)
        self._last_tick = now

        if self._strained:
            step = _Step(self._relieve(motion, state), [self._stop.reason if self._stop else Reason.LOAD])
        elif self._stop or request is None:
            step = _Step(motion.braked(self.limits), [self._stop.reason] if self._stop else [])
        else:
            step = self._obey(motion, request, state, slow)
        self._motion = motion = step.motion
        self._trail.send(motion.command, now)
        reasons, blocks = tuple(dict.fromkeys(step.reasons)), tuple(dict.fromkeys(step.blocks))
        return Decision(Command(motion.command, self._gripper), reasons, blocks)

    def held_by(self, state: JointState) -> Array:
        """Each joint's reported goal if sag explains how far off that is, or else its position."""
        if state.goal is None or not is_sane(state.goal, state.joints.shape):
            return state.joints
        return np.where(np.abs(state.goal - state.joints) <= self.limits.sag, state.goal, state.joints)

    def _armed_motion(self) -> Motion:
        if self._motion is None:
            raise InputError("the gate has no pose to hold; call arm() first")
        return self._motion

    def _breaches(self, path: Array) -> list[Breach]:
        return self._clearance.breaches(path, self.chain.frames(path))

    def _is_pulling(self, state: JointState) -> bool:
        """Whether the arm reports the last command as its goal."""
        if state.goal is None or not is_sane(state.goal, state.joints.shape):
            return False
        return largest(state.goal - self._armed_motion().command) <= _IN_PLACE

    def _fault(
        self, request: Command | None, state: JointState, now: float, frame_time: float | None
    ) -> Stop | None:
        limits = self.limits
        silence = now - self._last_tick
        if not abs(silence) <= limits.command_timeout and self.resting:  # an arm at rest has nothing to miss
            silence = 0.0
        frame_age = 0.0 if frame_time is None else now - frame_time
        return (
            check_age(Reason.COMMAND_TIMEOUT, "the last command", silence, limits.command_timeout)
            or check_state(state, now, limits)
            or check_age(Reason.CAMERA_TIMEOUT, "a camera's frame", frame_age, limits.camera_timeout)
            or (None if request is None else check_command(request, len(limits.lower)))
            or self._check_following(state)
        )

    def _check_following(self, state: JointState) -> Stop | None:
        self.pace = float(state.pace)
        self._trail.measure(state)
        return None if self._strained else self._follow.check(state, self._trail.expected)

    def _obey(self, motion: Motion, request: Command, state: JointState, slow: bool) -> _Step:
        wanted, self._gripper = request.joints.astype(float), min(max(float(request.gripper), 0.0), 1.0)
        if self.carrying:
            self._narrowest = min(self._narrowest, float(state.gripper))
            if min(self._gripper, state.gripper) >= min(self._narrowest + _LETTING_GO, 1 - _LETTING_GO):
                self._clearance = self._empty_handed
        if self._pushes_on(motion, wanted, state):
            step = _Step(motion.braked(self.limits), [Reason.LOAD])
        else:
            step = self._advance(motion, wanted, slow)
        if self._gripper != request.gripper:
            step.reasons.append(Reason.GRIPPER_RANGE)
        return step

    def _pushes_on(self, motion: Motion, wanted: Array, state: JointState) -> bool:
        """Whether a joint strains, and the request goes on the way that led to that.

        A command that ran on would wind the arm up like a spring, to leap when it comes free. Servos that
        lag are left to it: they give way, and their drivers cap their speed.
        """
        if self.limits.lag or not state.strains(self.limits.load):
            self._way = motion.step
            return False
        ahead = wanted - motion.command
        return bool(ahead @ self._way > _SAME_WAY * np.linalg.norm(ahead) * np.linalg.norm(self._way))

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
        motion = self._advance(motion, self._relief).motion
        self._strained = not motion.resting
        return motion

    def _advance(self, motion: Motion, wanted: Array, slow: bool = False, may_wait: bool = True) -> _Step:
        limits, lead, blocks = self.limits, motion.lead, []
        pace = self.pace * self._trail.pace * (limits.slow_factor if slow or self._outside else 1.0)
        target = np.minimum(np.maximum(wanted, limits.lower), limits.upper)
        if np.count_nonzero(target != wanted):
            # A joint that starts outside its range may stay there, but not go further.
            target = np.minimum(np.maximum(wanted, np.minimum(target, lead)), np.maximum(target, lead))
            blocks = [at_its_limit(self.chain.names[joint]) for joint in (target != wanted).nonzero()[0]]
        jacobian = self._jacobian * _SINKING if self._trail.sags else self._jacobian
        candidate, reasons = motion.toward(target, limits, jacobian, pace)
        if blocks:
            reasons.append(Reason.JOINT_LIMIT)

        path = np.concatenate([motion.command[None], candidate.stopping_path(limits)])
        commanded, sagged, stuck, longest_step = self._survey(path, candidate.step)
        # No violation may grow along the path, and an arm in violation must be getting out.
        objections = commanded
        if commanded and any(breach.eases() for breach in commanded):
            objections = [breach for breach in commanded if breach.grows()]
        is_too_fast = longest_step > pace * limits.tool_speed * limits.tick
        if not (objections or is_too_fast):
            objections = [breach for breach in sagged if breach.grows()]

        if objections or is_too_fast:
            reasons += [breach.reason for breach in objections] + [Reason.TOOL_SPEED] * is_too_fast
            return _Step(motion.braked(limits), reasons, blocks + _names(objections))
        if stuck is not None:  # those go first, and take up their play
            first = lead + stuck * (target - lead)
            motion = self._advance(motion, first, slow, False).motion if may_wait else motion.braked(limits)
            return _Step(motion, [*reasons, Reason.PLAY], blocks)
        if not reasons and largest(candidate.command - wanted):
            reasons.append(Reason.JERK)
        return _Step(candidate, reasons, blocks)

    def _survey(self, path: Array, step: Array) -> _Survey:
        """One pass covers the path as commanded, as it will sag, and where sticking may end it."""
        trail, count, poses, sagged, stuck = self._trail, len(path), path, [], None
        if trail.sags:
            followers, stays = trail.followers(path[-1])
            ends = stays + followers * (path[-1] + trail.sag - stays)
            creep = step.clip(-self.limits.step_change, self.limits.step_change)  # goes right up to a limit
            furthest = ends[0] + (step - creep) * (_LATER * self.limits.lag / self.limits.tick)
            poses = np.concatenate([path, path + trail.sag, [furthest, trail.stands], ends[1:]])
        frames = self.chain.frames(poses)
        found, tool = self._clearance.breaches(poses, frames), self.chain.tool_points(frames[:count])
        self._jacobian, points = self.chain.tool_motion(frames[count - 1], tool[-1]), tool.tolist()
        if trail.sags:
            stuck = self._worst_stuck(followers[1:], found, step) if len(followers) > 1 else None
            sagged = [part for each in found if (part := each.during(slice(count, 2 * count + 1)))]
            found = [part for each in found if (part := each.during(slice(count)))]
        self._outside = any(map(Breach.has_begun, found))
        return _Survey(found, sagged, stuck, max(map(math.dist, points[1:], points), default=0.0))

    def _worst_stuck(self, followers: Array, found: list[Breach], step: Array) -> Array | None:
        """The last rows of each breach are the pose that the arm is in, and one for each set of followers."""
        count, limits = len(followers), self.limits
        harm = np.linalg.norm((followers * step) @ self._jacobian.T, axis=1) - limits.tool_speed * limits.tick
        for breach in found:
            harm = np.maximum(harm, breach.beyond(-count - 1, _SLIP)[-count:])
        return 1 - followers[harm.argmax()] if harm.max() > 0 else None


def _names(breaches: list[Breach]) -> list[str]:
    return [name for breach in breaches for name in breach.names]
