"""Export a world model's run, if ONNX Runtime gives what torch gives."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from vla.export._probes import synthetic_references
from vla.export.graphs import TorchGraph, blotches, faithful_onnx
from vla.models.world.contact import Behaviour, ContactModel
from vla.models.world.obstacles import UNIT, ObstacleNetwork
from vla.models.world.two_hot import symexp
from vla.runtime.bundle import MANIFEST, REFERENCES, WEIGHTS, WORLD, Bundle, open_bundle, save_bundle
from vla.runtime.devices import Arrays
from vla.runtime.expert.bundle import is_expert
from vla.runtime.habits import HABITS
from vla.runtime.world.bundle import VERSION, ContactSizes, WorldManifest, save_world, world_files
from vla.runtime.world.contact import CANDIDATES, SAMPLES
from vla.runtime.world.landmarks import LANDMARKS
from vla.runtime.world.panorama import CELLS, SIZE
from vla.runtime.world.strokes import OUTCOME, SITUATION, STROKE
from vla.train.world.landmarks import load_landmark_run
from vla.train.world.training import load_world_run
from vla_safety.errors import InputError

Graphs = dict[str, tuple[TorchGraph[nn.Module], Arrays]]  # each with inputs to check it on


class ObstacleGraph(TorchGraph[ObstacleNetwork]):
    """Each cell's vote: a probability, a code, and its two errors in pixels."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        logits, codes, errors = self.model(inputs["panorama"], inputs["slants"])
        return {
            "votes": torch.cat([logits.sigmoid()[..., None], codes, UNIT * errors.exp()], -1).flatten(1, 2)
        }


class FeelGraph(TorchGraph[ContactModel]):
    """A push ends when its thing is upset, so it never has been."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        stroke, outcome = inputs["stroke"][:, None], inputs["outcome"][:, None]
        latents, _ = self.model.observe(inputs["latent"], stroke, outcome, torch.zeros_like(outcome[..., :1]))
        return {"next_latent": latents[:, 0]}


class ForeseeGraph(TorchGraph[ContactModel]):
    """The contact model's step into the future."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        latent = self.model.imagine(inputs["latent"], inputs["stroke"], inputs["luck"])
        outcome, upset = self.model.decode(latent)
        return {"next_latent": latent, "outcome": symexp(outcome), "upset": upset.sigmoid()[:, 0]}


class ActGraph(TorchGraph[Behaviour]):
    """The actor and the critic."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        (mean, spread), critic = self.model.actor(**inputs), self.model.critic
        return {"mean": mean, "spread": spread, "value": critic.value.mean(critic(**inputs))}


class _AsItIs(TorchGraph[nn.Module]):
    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return dict(self.model(inputs))


def export_world(
    run: Path, folder: Path, *, overwrite: bool = False, unfinished: bool = False, keep_frames: bool = False
) -> float:
    """Adds the world model to the bundle in `folder`, or to a copy of a policy there.

    A folder that is itself named `world` gets it alone. Says the largest difference from torch.
    """
    record, parts = load_world_run(run, unfinished)
    sizes, batch, graphs = record.training.sizes, CANDIDATES * SAMPLES, Graphs()
    contact = ContactSizes(latent=sizes.latent, luck=sizes.variables * sizes.classes)
    if "obstacles" in record.stages:
        inputs = {"panorama": blotches(SIZE, SIZE), **_drawn(1, slants=(CELLS, 2))}
        graphs["obstacles"] = ObstacleGraph(parts.obstacles), inputs
    if "contact" in record.stages:
        latent, luck = (contact.latent,), (contact.luck,)
        graphs["feel"] = (
            FeelGraph(parts.contact),
            _drawn(1, latent=latent, stroke=(STROKE,), outcome=(OUTCOME,)),
        )
        graphs["foresee"] = (
            ForeseeGraph(parts.contact),
            _drawn(batch, latent=latent, stroke=(STROKE,), luck=luck),
        )
        graphs["act"] = ActGraph(parts.behaviour), _drawn(batch, latent=latent, situation=(SITUATION,))
    manifest = WorldManifest(
        version=VERSION,
        obstacles="obstacles" in graphs,
        contact=contact if "feel" in graphs else None,
        thresholds=record.thresholds,
        sha256={},
    )
    return _save(folder, manifest, graphs, record.bundle, keep_frames, overwrite)


def export_landmarks(
    run: Path, folder: Path, *, overwrite: bool = False, unfinished: bool = False, keep_frames: bool = False
) -> float:
    """The same for a run of format 1, which serves only the policy that it was fitted to."""
    stored, bundle, sight, dynamics = load_landmark_run(run, unfinished)
    if is_expert(folder) or (
        (folder / MANIFEST).exists() and open_bundle(folder).manifest.sha256[WEIGHTS] != stored.policy
    ):
        raise InputError(f"{folder} holds another policy than {run} was fitted to; name a new folder")
    camera = next(each for each in bundle.manifest.spec.cameras.values() if each.fixed)
    shapes = {"readout": (dynamics.observed,), "slots": (4, dynamics.words.in_features // 4), "looking": (1,)}
    graphs: Graphs = {
        "sight": (_AsItIs(sight), {"image": blotches(camera.height, camera.width)}),
        "observe": (
            _AsItIs(dynamics),
            _drawn(1, **shapes, latent=(stored.latent,), goals=(2, 7), landmarks=(LANDMARKS, 4)),
        ),
    }
    return _save(
        folder,
        WorldManifest(version=VERSION, landmarks=stored, sha256={}),
        graphs,
        bundle.folder,
        keep_frames,
        overwrite,
    )


def _drawn(batch: int, **shapes: tuple[int, ...]) -> Arrays:
    rng = np.random.default_rng(0)
    return {name: rng.uniform(0.1, 1, (batch, *shape)).astype(np.float32) for name, shape in shapes.items()}


def _save(
    folder: Path,
    manifest: WorldManifest,
    graphs: Graphs,
    policy: Path | None,
    keep_frames: bool,
    overwrite: bool,
) -> float:
    checked = {name: faithful_onnx(*each) for name, each in graphs.items()}
    files = world_files(manifest, {name: graph for name, (graph, _) in checked.items()})
    if (folder / MANIFEST).exists() or is_expert(folder):
        save_world(folder / WORLD, files, overwrite)
    elif folder.name == WORLD:
        save_world(folder, files, overwrite)
    else:
        _save_with_policy(folder, open_bundle(policy), files, keep_frames, overwrite)
    return max(gap for _, gap in checked.values())


def _save_with_policy(
    folder: Path, bundle: Bundle, world: dict[str, bytes], keep_frames: bool, overwrite: bool
) -> None:
    """The copy gets synthetic references, unless it is to `keep_frames`."""
    files = bundle.files() | {f"{WORLD}/{name}": data for name, data in world.items()}
    if (bundle.folder / HABITS).exists():
        files[HABITS] = bundle.read(HABITS)
    if not keep_frames:
        spec, vocabulary = bundle.manifest.spec, bundle.vocabulary()
        files[REFERENCES] = synthetic_references(spec, vocabulary, *bundle.graphs("cpu"))
    save_bundle(folder, bundle.manifest, files, overwrite)
