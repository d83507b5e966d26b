"""A bundle: a folder with ONNX graphs, and a manifest that declares everything about them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from vla.runtime import vocabulary
from vla.runtime.devices import Graph, onnx_graph
from vla.runtime.spec import PolicySpec
from vla.runtime.vocabulary import Vocabulary
from vla_configs import Config, read_text, validate
from vla_configs.storage import write_folder_atomically
from vla_safety.errors import InputError

SHIPPED = Path(__file__).parents[1] / "bundles" / "nano"
MANIFEST, LANGUAGE_GRAPH, POLICY_GRAPH = "bundle.json", "language.onnx", "policy.onnx"
REFERENCES, WEIGHTS = "references.npz", "weights.safetensors"
WORLD = "world"  # a folder, if it has a world model
_FILES = (LANGUAGE_GRAPH, POLICY_GRAPH, REFERENCES, WEIGHTS, *vocabulary.FILES)
_VERSION, _AGAIN = 1, "copy or export the bundle again"

Precision = Literal["fp32", "fp16", "int8"]
AnyManifest = TypeVar("AnyManifest", bound=Config)


class Manifest(Config):
    version: Literal[1] = 1
    precision: Precision
    spec: PolicySpec
    model: dict[str, Any]  # the torch model's configuration, for training on and for benchmarks
    sha256: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    """A bundle whose files all match their hashes."""

    folder: Path
    manifest: Manifest
    graph: Path | None = None  # a policy's graph that is kept elsewhere

    def read(self, name: str) -> bytes:
        if self.graph and name == POLICY_GRAPH:
            return self.graph.read_bytes()
        return (self.folder / name).read_bytes()

    def graphs(self, device: str) -> tuple[Graph, Graph]:
        """The language's and the policy's. The first runs once, so the CPU will do for it."""
        return onnx_graph(self.read(LANGUAGE_GRAPH)), onnx_graph(
            self.read(POLICY_GRAPH), device, self.manifest.precision
        )

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(*(self.read(name) for name in vocabulary.FILES))


def shipped_for(robot: str) -> Path:
    """The Panda's, unless another is shipped for this robot."""
    own = SHIPPED.with_name(f"{SHIPPED.name}-{robot}")
    return own if own.is_dir() else SHIPPED


def open_bundle(folder: Path | None = None) -> Bundle:
    """The bundle in `folder`, or else the shipped one."""
    folder = folder or SHIPPED
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is no bundle: it has no {MANIFEST}; name a folder made by `vla export`")
    manifest = read_manifest(Manifest, folder / MANIFEST)
    check_hashes(folder, _FILES, manifest.sha256)
    return Bundle(folder, manifest)


def open_skills(robot: str) -> Bundle:
    """The agent's shipped policy, which can only be run.

    To stay small its folder has one graph. The rest is that of the bundle which it was fine-tuned from.
    """
    parent, folder = shipped_for(robot), SHIPPED.with_name(f"skills-{robot}")
    if not folder.is_dir():
        return open_bundle(parent)
    manifest = read_manifest(Manifest, folder / MANIFEST)
    check_hashes(folder, [POLICY_GRAPH], manifest.sha256)
    check_hashes(parent, [LANGUAGE_GRAPH, *vocabulary.FILES], manifest.sha256)
    return Bundle(parent, manifest, folder / POLICY_GRAPH)


def read_manifest(kind: type[AnyManifest], path: Path) -> AnyManifest:
    try:
        data = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError):
        raise InputError(f"{path} is cut short or damaged; {_AGAIN}") from None
    if isinstance(data, dict) and data.get("version") != _VERSION:
        raise InputError(
            f"{path} has format version {data.get('version')}, not {_VERSION}; upgrade vla-controller"
        )
    return validate(kind, data, str(path))


def hashes_of(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def check_hashes(folder: Path, names: Sequence[str], sha256: Mapping[str, str]) -> None:
    for name in names:
        if not (folder / name).is_file():
            raise InputError(f"{folder / name} is missing; {_AGAIN}")
        if hashlib.sha256((folder / name).read_bytes()).hexdigest() != sha256.get(name):
            raise InputError(f"{folder / name} is cut short or damaged: its hash differs; {_AGAIN}")


def check_replaceable(folder: Path) -> None:
    """A bundle may replace another bundle, and nothing else: not even that one's world model."""
    if (folder / WORLD).is_dir():
        raise InputError(
            f"{folder} holds a world model, which would be lost; remove it, or name a new folder"
        )
    if folder.exists() and not (
        folder.is_dir() and {p.name for p in folder.iterdir()} <= {MANIFEST, *_FILES}
    ):
        raise InputError(f"{folder} holds other files; name a new folder for the bundle")


def copy_bundle(bundle: Bundle, folder: Path) -> None:
    """Its policy only."""
    check_replaceable(folder)
    write_folder_atomically(folder, {name: bundle.read(name) for name in (MANIFEST, *_FILES)})


def save_bundle(
    folder: Path, spec: PolicySpec, model: dict[str, Any], precision: Precision, files: Mapping[str, bytes]
) -> None:
    check_replaceable(folder)
    hashes = hashes_of(files)
    manifest = (
        Manifest(precision=precision, spec=spec, model=model, sha256=hashes).model_dump_json(indent=2) + "\n"
    )
    write_folder_atomically(folder, {**files, MANIFEST: manifest.encode()})
