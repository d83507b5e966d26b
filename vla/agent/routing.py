"""Which sentences are jobs for the agent, and which go straight to a policy that takes plain ones."""

from vla.agent.memory import Memory
from vla.language import Refusal, pick_and_place


def is_job(text: str, memory: Memory) -> bool:
    """The policy has one pick and place, and refuses what cannot be read. It knows no taught name."""
    if memory.used_in(text):
        return True
    try:
        return pick_and_place(memory.read(text)) is None
    except Refusal:
        return False
