"""The environment's observations in the forms that Gymnasium's vectors and other libraries need."""

import string
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import read_from_shared_memory

Observation = dict[str, Any]
LONGEST_INSTRUCTION = 200


class InstructionSpace(spaces.Text):
    """A sentence of printable ASCII, which also arrives through an async vector's shared memory."""

    def __init__(self) -> None:
        characters = string.ascii_letters + string.digits + string.punctuation + " "
        super().__init__(LONGEST_INSTRUCTION, charset=characters)


@read_from_shared_memory.register(InstructionSpace)
class _SharedInstructions(Sequence[str]):
    """A view of the workers' sentences. Gymnasium's own reads a `Text` once, before any is written."""

    def __init__(self, space: InstructionSpace, shared_memory: Any, n: int = 1) -> None:
        self._space, self._memory, self._count = space, shared_memory, n

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self.__deepcopy__()[index]

    def __deepcopy__(self, _: object = None) -> tuple[str, ...]:
        """A vector hands out deep copies of its buffers, so its user gets a plain tuple."""
        return tuple(read_from_shared_memory.dispatch(spaces.Text)(self._space, self._memory, self._count))


class FlatObservation(
    gymnasium.ObservationWrapper[Observation, np.ndarray, Observation], gymnasium.utils.RecordConstructorArgs
):
    """One level of arrays, for trainers that take no text and no nested dictionary.

    Each camera is `image_<name>`. `instruction` holds the sentence's ASCII codes over 127, and then zeros.
    """

    def __init__(self, env: gymnasium.Env[Observation, np.ndarray]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        assert isinstance(env.observation_space, spaces.Dict)
        codes = spaces.Box(0.0, 1.0, (LONGEST_INSTRUCTION,), np.float32)
        self.observation_space = spaces.Dict(_flat(dict(env.observation_space), codes))

    def observation(self, observation: Observation) -> Observation:
        text = observation["instruction"].encode().ljust(LONGEST_INSTRUCTION, b"\0")
        return _flat(observation, np.frombuffer(text, np.uint8) / np.float32(127))


def _flat(nested: Observation, instruction: object) -> Observation:
    images = {f"image_{name}": image for name, image in nested["images"].items()}
    return images | {"joints": nested["joints"], "gripper": nested["gripper"], "instruction": instruction}
