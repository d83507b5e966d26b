"""Which sentences are jobs for the agent, and which go straight to a policy that takes plain ones."""

from vla.agent.memory import Memory
from vla.language import Refusal, pick_and_place


def is_job(text: str, memory: Memory, everyday: bool = False) -> bool:
    """The policy has one pick and place, and refuses what cannot be read.

    It knows no taught name, and none of the `everyday` objects that the agent may be able to see.
    """
    if memory.used_in(text):
        return True
    try:
        plain = pick_and_place(memory.read(text))
    except Refusal:
        return False
    return plain is None or (everyday and not (plain.thing.built_in and plain.target.built_in))
