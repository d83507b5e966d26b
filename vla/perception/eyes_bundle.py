"""The agent's eyes on disk: one small graph that finds every kind of thing, and what it is in or on."""

from pathlib import Path

from vla.runtime.bundle import (
    SHIPPED,
    check_hashes,
    check_nothing_lost,
    hashes_of,
    manifest_bytes,
    read_manifest,
)
from vla.runtime.devices import Graph, onnx_graph
from vla.runtime.spec import CameraSpec
from vla_configs import Config
from vla_configs.storage import write_folder_atomically
from vla_drivers.rig import CameraName
from vla_safety.errors import InputError

SUPPORTS = ("table", "bowl", "plate", "block")
MANIFEST, GRAPH = "eyes.json", "eyes.onnx"


class EyesSpec(Config):
    robot: str
    camera: CameraName
    size: CameraSpec
    things: list[tuple[str, str]]  # the colour and shape of each kind


class Manifest(Config):
    """What `eyes.json` holds."""

    upgrades = ()
    version: int = 1
    spec: EyesSpec
    sha256: dict[str, str]


def shipped_eyes(robot: str) -> Path:
    return SHIPPED.with_name(f"eyes-{robot}")


def open_eyes(folder: Path) -> tuple[EyesSpec, Graph]:
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"a whole job needs the agent's eyes, and {folder} has none; train some as docs/agent.md says, "
            "and give --eyes"
        )
    manifest = read_manifest(Manifest, folder / MANIFEST)
    check_hashes(folder, [GRAPH], manifest.sha256)
    return manifest.spec, onnx_graph((folder / GRAPH).read_bytes())


def save_eyes(folder: Path, spec: EyesSpec, graph: bytes, overwrite: bool = False) -> None:
    weights = {GRAPH: graph}
    files = weights | {MANIFEST: manifest_bytes(Manifest(spec=spec, sha256=hashes_of(weights)))}
    write_folder_atomically(folder, files, lambda: check_nothing_lost(folder, files, weights, overwrite))
