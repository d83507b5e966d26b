"""The learned policy, from a bundle."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from vla.runtime._bundle import open_bundle, shipped_for
from vla.runtime._devices import Arrays, Graph, choose_device
from vla.runtime._preprocess import fit_image, instruction_words, state_vector
from vla.runtime._spec import PolicySpec
from vla.runtime._vocabulary import MAX_TOKENS, Vocabulary
from vla.runtime.types import ActionChunk, ActionSpace, Observation
from vla_drivers.rig import Rig
from vla_safety.types import Command, JointState

_FOUND, _FOCUSED, _DONE = 0.5, 0.6, 0.7  # probabilities that count as "yes"


class LearnedPolicy:
    """Sees only pixels, joint state and text."""

    def __init__(
        self, spec: PolicySpec, vocabulary: Vocabulary, language: Graph, policy: Graph, rig: Rig
    ) -> None:
        spec.check_fits(rig)
        self.spec, self._vocabulary, self._rig = spec, vocabulary, rig
        self._language, self._policy = language, policy
        self._understand = lru_cache(maxsize=32)(self._read)
        # A view from the arm shows too little of the table to say that something is missing.
        fixed = [index for index, camera in enumerate(spec.cameras.values()) if camera.fixed]
        self._overview = fixed or list(range(len(spec.cameras)))

    def prepare(self, instruction: str) -> None:
        home = self._rig.home
        images = {n: np.zeros((c.height, c.width, 3), np.uint8) for n, c in self.spec.cameras.items()}
        self.decide(
            Observation(0.0, instruction, images, JointState(0.0, home, 1.0, 0 * home), Command(home, 1.0))
        )

    def inputs(self, observation: Observation) -> Arrays:
        """What the policy's graph is given."""
        spec = self.spec
        state = state_vector(spec.action_space, self._rig.chain, observation.state, observation.commanded)
        inputs = self._understand(observation.instruction)[0] | {"state": spec.state.apply(state)[None]}
        for name, camera in spec.cameras.items():
            inputs[f"image_{name}"] = fit_image(observation.images[name], camera.height, camera.width)[None]
        return inputs

    def decide(self, observation: Observation) -> ActionChunk:
        spec = self.spec
        outputs = self._policy(self.inputs(observation))
        chunks, scores, done, points = (outputs[name][0] for name in ("chunks", "scores", "done", "points"))
        chunk = chunks[scores.argmax()]
        if spec.action_space is ActionSpace.TOOL_STEPS:  # no step larger than any in training
            chunk = chunk.clip(-1, 1)
        actions = spec.actions.undo(chunk)
        actions[:, -1] = actions[:, -1].round()
        return ActionChunk(
            time=observation.time,
            anchor=observation.commanded,
            actions=actions,
            space=spec.action_space,
            period=1 / spec.rate,
            done=bool(done > _DONE),
            refusal=_refusal(self._understand(observation.instruction)[1], points[self._overview]),
            points=dict(zip(spec.cameras, points[..., :3], strict=True)),
        )

    def _read(self, instruction: str) -> tuple[Arrays, list[list[str]]]:
        """What the model made of the instruction, and the words that it chose for each of four slots."""
        words = instruction_words(instruction)
        tokens = self._vocabulary.encode([words], MAX_TOKENS)
        reading = self._language(tokens.inputs())
        attention = reading.pop("attention")
        chosen = [tokens.words[0, (row > row.max() / 2) & (row.sum() > 0.5)] for row in attention[0]]
        return reading, [[words[index] for index in dict.fromkeys(indices)] for indices in chosen]


def _refusal(slots: list[list[str]], points: np.ndarray) -> str | None:
    """`points` is (cameras, 2, 4): for object and target, u, v, found and focus."""
    if not (slots[1] and slots[3]):
        return "that does not ask for one thing to be put in or on another"
    for role, purpose in enumerate(("to pick up", "to put it in or on")):
        name = " ".join(dict.fromkeys(slots[2 * role] + slots[2 * role + 1]))
        _, _, found, focus = max(points[:, role], key=lambda point: point[2])
        if found < _FOUND:
            return f"I see no {name} {purpose}"
        if focus < _FOCUSED:
            return f"I see more than one {name}; say which"
    return None


def load_policy(folder: Path | None, rig: Rig, device: str = "auto") -> LearnedPolicy:
    """The bundle in `folder`, or the one shipped for the rig's robot, on `auto`, `cpu`, `cuda` or `tensorrt`.

    Raises `InputError` if the bundle does not fit `rig`, or the device is missing.
    """
    bundle = open_bundle(folder or shipped_for(rig.robot_name))
    return LearnedPolicy(
        bundle.manifest.spec, bundle.vocabulary(), *bundle.graphs(choose_device(device)), rig
    )
