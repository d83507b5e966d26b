"""Long tasks: an agent that looks, plans, checks its work, retries and remembers. See docs/agent.md."""

from vla.agent.agent import Agent
from vla.agent.assembly import connect
from vla.agent.job import Budget

__all__ = ["Agent", "Budget", "connect"]
