"""A world model on disk: the shipped one, or the folder `world` in a policy's bundle."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from vla.runtime.bundle import (
    SHIPPED,
    WORLD,
    check_hashes,
    check_nothing_lost,
    hashes_of,
    manifest_bytes,
    read_manifest,
)
from vla.runtime.devices import Graph, onnx_graph
from vla.runtime.thresholds import Thresholds
from vla_configs import Config
from vla_configs.storage import write_folder_atomically
from vla_configs.versions import Record, current

SHIPPED_WORLD, MANIFEST = SHIPPED.with_name(WORLD), "world.json"
_CONTACT, _LANDMARKS = ("feel.onnx", "foresee.onnx", "act.onnx"), ("sight.onnx", "observe.onnx")
_FILES = (MANIFEST, "obstacles.onnx", *_CONTACT, *_LANDMARKS, "imagine.onnx", "draw.onnx")  # of any version


class ContactSizes(Config):
    """The sizes of the contact model's state and noise."""

    latent: PositiveInt  # numbers in the RSSM's state
    luck: PositiveInt  # and the random numbers that one imagined stroke takes


class Landmarks(Config):
    """What a world model of format 1 is: one that was fitted to a single policy and camera."""

    policy: str  # the hash of its weights
    latent: PositiveInt
    labelled: bool  # if not, it has learnt no landmarks
    shortfall: PositiveFloat | None = None  # thresholds; with none, only its sight is kept
    surprise: PositiveFloat | None = None


def _as_landmarks(record: Record) -> Record:
    own = {name: record[name] for name in ("policy", "latent", "labelled")}
    thresholds = {name: record["thresholds"][name] for name in ("shortfall", "surprise")}
    return {"landmarks": own | thresholds, "sha256": record["sha256"]}


class WorldManifest(Config):
    """What `world.json` holds. Whatever a world model lacks is the shipped one's."""

    upgrades = (_as_landmarks,)
    version: int
    obstacles: bool = False
    contact: ContactSizes | None = None
    thresholds: Thresholds | None = None
    landmarks: Landmarks | None = None
    sha256: dict[str, str]

    @property
    def graphs(self) -> tuple[str, ...]:
        return (
            ("obstacles.onnx",) * self.obstacles
            + _CONTACT * bool(self.contact)
            + _LANDMARKS[: 1 + bool(self.landmarks and self.landmarks.shortfall)] * bool(self.landmarks)
        )


VERSION = current(WorldManifest.upgrades)


@dataclass(frozen=True)
class WorldModel:
    """A world model whose files all match their hashes. Its graphs are small, so they stay on the CPU."""

    paths: Mapping[str, Path]
    contact: ContactSizes
    thresholds: Thresholds
    landmarks: Landmarks | None

    def graph(self, name: str) -> Graph:
        return _graph(self.paths[f"{name}.onnx"].read_bytes())


def open_world(bundle: Path | None = None) -> WorldModel:
    """The one for the policy in the folder `bundle`."""
    folders = [SHIPPED_WORLD, *([bundle / WORLD] if bundle and (bundle / WORLD).exists() else [])]
    manifests = [read_manifest(WorldManifest, folder / MANIFEST) for folder in folders]
    paths = dict[str, Path]()
    for folder, manifest in zip(folders, manifests, strict=True):
        check_hashes(folder, manifest.graphs, manifest.sha256)
        paths |= {name: folder / name for name in manifest.graphs}
    shipped, own = manifests[0], manifests[-1]
    assert shipped.contact
    thresholds = own.thresholds or shipped.thresholds or Thresholds()
    return WorldModel(paths, own.contact or shipped.contact, thresholds, own.landmarks)


def world_files(manifest: WorldManifest, graphs: Mapping[str, bytes]) -> dict[str, bytes]:
    """What the folder `world` holds, with the graphs' hashes in the manifest."""
    files = {f"{graph}.onnx": data for graph, data in graphs.items()}
    return files | {MANIFEST: manifest_bytes(manifest.model_copy(update={"sha256": hashes_of(files)}))}


def save_world(folder: Path, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    """The same graphs may come again with other thresholds, as when the monitor is fitted anew."""
    graphs = {name: data for name, data in files.items() if name != MANIFEST}
    graphs |= {path.name: b"" for path in folder.glob("*.onnx") if path.name not in files}  # would be lost
    write_folder_atomically(folder, files, lambda: check_nothing_lost(folder, _FILES, graphs, overwrite))


@lru_cache(maxsize=8)
def _graph(data: bytes) -> Graph:
    return onnx_graph(data)
