"""Long tasks: an agent that looks, plans, checks its work, retries and remembers. See docs/agent.md."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vla.agent._agent import Agent
    from vla.agent._connect import connect
    from vla.agent._job import Budget

__all__ = ["Agent", "Budget", "connect"]

_HOMES = {"Agent": "_agent", "Budget": "_job", "connect": "_connect"}


def __getattr__(name: str) -> object:
    """Late, since every `vla run` reads its sentence here, also where the planner is not installed."""
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
