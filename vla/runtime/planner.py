"""The learned policy together with its world model."""

from pathlib import Path

from vla.runtime.bundle import Bundle, open_bundle, shipped_for
from vla.runtime.devices import onnx_graph
from vla.runtime.policy import LearnedPolicy, policy_of
from vla.runtime.types import Policy
from vla.runtime.world.bundle import GRAPHS, has_world, open_world
from vla.runtime.world.model import LearnedWorld
from vla.runtime.world.planner import Mode, Planner
from vla_drivers.rig import Rig

__all__ = ["Mode", "load_planner"]

_SHARE = 0.5  # of the decision period, that planning may take in real time


def load_planner(
    folder: Path | None, rig: Rig, device: str = "auto", mode: Mode | None = None, real_time: bool = False
) -> Policy:
    """As `load_policy`, but if the bundle has a world model, each chunk carries its `Foresight`.

    With the mode `on` it takes a detour where it imagines a clearly better one; with `off` it only warns.
    By default it is on if the world model has learnt hazards. With `real_time`, a late plan is dropped.
    """
    bundle = open_bundle(folder or shipped_for(rig.robot_name))
    policy = policy_of(bundle, rig, device)
    if mode in (None, "off") and not has_world(bundle):
        return policy
    return with_world(policy, bundle, mode, real_time)


def with_world(policy: LearnedPolicy, bundle: Bundle, mode: Mode | None, real_time: bool = False) -> Planner:
    """Its graphs are small and many-stepped, so they stay on the CPU."""
    world = open_world(bundle)
    manifest, graphs = world.manifest, {graph: onnx_graph(world.read(graph)) for graph in GRAPHS}
    model, deadline = LearnedWorld(policy.spec, graphs, manifest.latent), _SHARE / policy.spec.rate
    mode = mode or ("on" if manifest.labelled else "off")
    return Planner(policy, model, manifest.thresholds, mode, deadline if real_time else None)
