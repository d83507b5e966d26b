"""The learned policy, from a bundle."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from vla.language import Refusal, plain_sentence
from vla.runtime._styler import Styler
from vla.runtime.bundle import Bundle, open_bundle, shipped_for
from vla.runtime.devices import Arrays, Graph, choose_device
from vla.runtime.habits import Habits, fingerprint_with, open_habits
from vla.runtime.network import Network
from vla.runtime.preprocess import instruction_words, split_words, state_vector
from vla.runtime.spec import PolicySpec, Takes
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla.runtime.vocabulary import Vocabulary
from vla_drivers.rig import Rig
from vla_safety.types import Command, JointState

_FOUND, _FOCUSED, _DONE = 0.5, 0.6, 0.7  # probabilities that count as "yes"
_LAGGING_TASK = 7.0  # seconds for one of the simulator's tasks, on an arm whose lag stretches each step
_STAND_IN = "put the red block in the blue bowl"  # keeps the network warm while a sentence is refused


class LearnedPolicy:
    """A bundle's network as a `Policy`. It sees only pixels, joint state and text.

    One that `takes` only plain sentences gets the reader's, and holds still for any that the reader refuses.
    """

    def __init__(
        self,
        spec: PolicySpec,
        vocabulary: Vocabulary,
        language: Graph,
        policy: Graph,
        rig: Rig,
        fingerprint: str | None = None,
        takes: Takes = "text",
        habits: Habits | None = None,
    ) -> None:
        spec.check_fits(rig)
        if rig.limits.lag and not spec.task_seconds:
            spec = spec.model_copy(update={"task_seconds": _LAGGING_TASK})
        self.spec, self.fingerprint, self.takes, self._rig = spec, fingerprint, takes, rig
        self._network = Network(spec, vocabulary, language, policy)
        self._styler, self._style = Styler(rig), habits.style_for(None, rig) if habits else None
        # A view from the arm shows too little of the table to say that something is missing.
        fixed = [index for index, camera in enumerate(spec.cameras.values()) if camera.fixed]
        self._overview = fixed or list(range(len(spec.cameras)))

    def prepare(self, instruction: str) -> None:
        self.decide(self._blank(instruction))

    def decide(self, observation: Observation) -> ActionChunk:
        return self._propose(observation)[0]

    def _blank(self, instruction: str) -> Observation:
        home = self._rig.home
        images = {n: np.zeros((c.height, c.width, 3), np.uint8) for n, c in self.spec.cameras.items()}
        return Observation(0.0, instruction, images, JointState(0.0, home, 1.0, 0 * home), Command(home, 1.0))

    def _propose(self, observation: Observation) -> tuple[ActionChunk, Arrays]:
        """The chunk, and the network's inputs and outputs."""
        spec, network = self.spec, self._network
        sentence, unread = self._reading(observation)
        state = state_vector(spec.action_space, self._rig.chain, observation.state, observation.commanded)
        seen = network.run(sentence, state, observation.images)
        points, slots = seen["points"][0], network.words(sentence)
        pointing = spec.points and slots[1] and slots[3]
        chunk = ActionChunk(
            time=observation.time,
            anchor=observation.commanded,
            actions=network.chunk(seen),
            space=spec.action_space,
            period=1 / spec.rate,
            done=bool(seen["done"][0] > _DONE),
            refusal=_refusal(slots, points.tolist(), self._overview) if pointing else self._no_task(sentence),
            points=dict(zip(spec.cameras, points[..., :3], strict=True)) if pointing else {},
        )
        if style := getattr(observation.skill, "style", None) or self._style:
            chunk = self._styler.styled(chunk, observation, style)
        return _holding_still(chunk, unread) if unread else chunk, seen

    def _reading(self, observation: Observation) -> tuple[str, str | None]:
        """What the network is told, and the reader's refusal. A skill's words are plain already."""
        if self.takes == "text" or observation.skill:
            return observation.instruction, None
        return _plain(observation.instruction)

    def _no_task(self, instruction: str) -> str | None:
        slots = self._network.words(instruction)
        if (slots[1] and slots[3]) or " ".join(split_words(instruction)) in self.spec.instructions:
            return None
        if taught := self.spec.instructions:
            nearest = max(taught, key=lambda each: len(set(each.split()) & set(split_words(instruction))))
            return f'I was not taught that; the nearest that I know is "{nearest}"'
        return "that does not ask for one thing to be put in or on another"


@lru_cache(maxsize=32)
def _plain(instruction: str) -> tuple[str, str | None]:
    instruction_words(instruction)
    try:
        return plain_sentence(instruction), None
    except Refusal as why:
        return _STAND_IN, str(why)


def _holding_still(chunk: ActionChunk, refusal: str) -> ActionChunk:
    """Even a client that ignores the refusal then moves nothing."""
    actions = np.zeros_like(chunk.actions)
    actions[:, -1] = chunk.anchor.gripper
    if chunk.space is ActionSpace.JOINT_POSITIONS:
        actions[:, :-1] = chunk.anchor.joints
    return replace(chunk, actions=actions, done=False, refusal=refusal, points={})


def _refusal(slots: list[list[str]], points: list[list[list[float]]], cameras: list[int]) -> str | None:
    """`points` has each camera's u, v, found and focus, for the object and the target."""
    for role, purpose in enumerate(("to pick up", "to put it in or on")):
        found, focus = max(points[camera][role][2:] for camera in cameras)
        if found < _FOUND or focus < _FOCUSED:
            name = " ".join(dict.fromkeys(slots[2 * role] + slots[2 * role + 1]))
            return (
                f"I see no {name} {purpose}" if found < _FOUND else f"I see more than one {name}; say which"
            )
    return None


def load_policy(folder: Path | None, rig: Rig, device: str = "auto") -> LearnedPolicy:
    """The bundle in `folder`, or the one shipped for the rig's robot, on a device as `--device` names it.

    Raises `InputError` if the bundle does not fit `rig`, or the device is missing.
    """
    return policy_of(open_bundle(folder or shipped_for(rig.robot_name)), rig, device)


def policy_of(bundle: Bundle, rig: Rig, device: str = "auto") -> LearnedPolicy:
    manifest, graphs = bundle.manifest, bundle.graphs(choose_device(device))
    habits = open_habits(bundle.folder, rig)
    fingerprint = fingerprint_with(habits, manifest.fingerprint)
    return LearnedPolicy(
        manifest.spec, bundle.vocabulary(), *graphs, rig, fingerprint, manifest.takes, habits
    )
