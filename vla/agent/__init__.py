"""Long tasks: an agent that looks, plans, checks its work, retries and remembers. See docs/agent.md."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vla.agent.agent import Agent
    from vla.agent.assembly import connect
    from vla.agent.job import Budget

__all__ = ["Agent", "Budget", "connect"]

_HOMES = {"Agent": "agent", "Budget": "job", "connect": "assembly"}


def __getattr__(name: str) -> object:
    """Late, since every `vla run` reads its sentence here, also where the planner is not installed."""
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
