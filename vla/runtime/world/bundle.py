"""A world model on disk: the folder `world` in the bundle of the policy that it was fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveInt

from vla.runtime.bundle import (
    WEIGHTS,
    WORLD,
    Bundle,
    check_hashes,
    check_nothing_lost,
    hashes_of,
    manifest_bytes,
    read_manifest,
)
from vla.runtime.world.risk import Thresholds
from vla_configs import Config
from vla_configs.storage import write_folder_atomically
from vla_safety.errors import InputError

MANIFEST = "world.json"
GRAPHS = ("sight", "observe", "imagine", "draw")


class Manifest(Config):
    """What `world.json` holds."""

    upgrades = ()
    version: int = 1
    policy: str  # the hash of its weights, which is the same at every precision
    latent: PositiveInt  # numbers in the recurrent state
    labelled: bool  # if not, it has learnt no hazards, landmarks or places
    thresholds: Thresholds
    sha256: dict[str, str]


@dataclass(frozen=True)
class WorldBundle:
    """A world model whose files all match their hashes, and whose policy is the bundle's."""

    folder: Path
    manifest: Manifest

    def read(self, graph: str) -> bytes:
        return (self.folder / f"{graph}.onnx").read_bytes()


def has_world(bundle: Bundle) -> bool:
    return (bundle.folder / WORLD).exists()


def open_world(bundle: Bundle) -> WorldBundle:
    folder = bundle.folder / WORLD
    if not has_world(bundle):
        raise InputError(
            f"{bundle.folder} has no world model to plan with; use --planner off, or `vla train world-model`"
        )
    manifest = read_manifest(Manifest, folder / MANIFEST)
    if manifest.policy != bundle.manifest.sha256[WEIGHTS]:
        raise InputError(
            f"the world model in {folder} was fitted to another policy; "
            "remove that folder, or run `vla train world-model` for this one"
        )
    check_hashes(folder, [f"{graph}.onnx" for graph in GRAPHS], manifest.sha256)
    return WorldBundle(folder, manifest)


def world_files(manifest: Manifest, graphs: Mapping[str, bytes]) -> dict[str, bytes]:
    """What the folder `world` holds, with the graphs' hashes in the manifest."""
    files = {f"{graph}.onnx": data for graph, data in graphs.items()}
    return files | {MANIFEST: manifest_bytes(manifest.model_copy(update={"sha256": hashes_of(files)}))}


def save_world(bundle: Path, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    """The same graphs may come again with other thresholds, as when the monitor is calibrated anew."""
    folder, graphs = bundle / WORLD, {name: data for name, data in files.items() if name != MANIFEST}
    write_folder_atomically(folder, files, lambda: check_nothing_lost(folder, files, graphs, overwrite))
