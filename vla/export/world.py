"""Export a world model's run, beside the policy that it was fitted to."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vla.export._probes import synthetic_references
from vla.export.graphs import TorchGraph, to_onnx
from vla.models.world.decoder import Decoder
from vla.models.world.dynamics import Dynamics
from vla.models.world.rssm import divergence
from vla.models.world.sight import Sight
from vla.runtime.bundle import MANIFEST, REFERENCES, WEIGHTS, WORLD, Bundle, open_bundle, save_bundle
from vla.runtime.devices import Arrays, Graph, onnx_graph
from vla.runtime.references import policy_inputs, read_references
from vla.runtime.world.bundle import Manifest, save_world, world_files
from vla.runtime.world.model import LearnedWorld
from vla.runtime.world.risk import Thresholds
from vla.runtime.world.types import CANDIDATES, HORIZON
from vla.train.world.training import load_world_run
from vla_safety.errors import InputError

_TOLERANCE = 1e-3
_UNCALIBRATED = Thresholds(shortfall=1e9, surprise=1e9, crowding=1e9, successes=0)  # it never warns


class SightGraph(TorchGraph[Sight]):
    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"sighted": self.model.sighted(inputs["image"])}


class ObserveGraph(TorchGraph[Dynamics]):
    """One step. Unless it is `looking`, the prior stands for the observation."""

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        model, goals = self.model, inputs["goals"]
        actions, embedding = model.actions(goals), model.embed(inputs["readout"][:, None], inputs["slots"])
        seen, posterior = model.rssm.observe(inputs["latent"], actions, embedding)
        prior = model.rssm.prior(seen[..., : model.rssm.sizes.recurrent])
        guessed = torch.cat([seen[..., : model.rssm.sizes.recurrent], prior.flatten(2)], dim=-1)
        predicted = model.predict(seen, goals, inputs["landmarks"][:, None])
        return {
            "next_latent": torch.where(inputs["looking"] > 0, seen[:, 0], guessed[:, 0]),
            "value": model.value.mean(predicted.value)[:, 0],
            "surprise": divergence(posterior, prior)[:, 0],
        }


class ImagineGraph(TorchGraph[Dynamics]):
    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        model, goals = self.model, inputs["goals"][0]
        latents = model.rssm.imagine(inputs["latent"].expand(len(goals), -1), model.actions(goals))
        predicted = model.predict(latents, goals, inputs["landmarks"][:, None])
        futures = {
            "progress": model.progress.mean(predicted.progress),
            "value": model.value.mean(predicted.value),
            "hazards": predicted.hazards.sigmoid(),
            "clearance": predicted.clearance,
            "places": predicted.places,
            "latents": latents,
        }
        return {name: tensor[None] for name, tensor in futures.items()}


class DrawGraph(TorchGraph[Decoder]):
    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"picture": self.model(inputs["image"], inputs["now"], inputs["then"]).permute(0, 2, 3, 1)}


def export_world(
    run: Path, folder: Path, *, overwrite: bool = False, unfinished: bool = False, keep_frames: bool = False
) -> float:
    """Add the world model to the bundle in `folder`, or to a copy of its policy there.

    The copy gets synthetic references, unless it is to `keep_frames`.
    Returns the largest difference from torch. Past `_TOLERANCE`, nothing is written.
    """
    record, bundle, parts = load_world_run(run, unfinished)
    if (folder / MANIFEST).exists() and open_bundle(folder).manifest.sha256[WEIGHTS] != record.policy:
        raise InputError(f"{folder} holds another policy than {run} was fitted to; name a new folder")
    eager: dict[str, TorchGraph[torch.nn.Module]] = {
        "sight": SightGraph(parts.sight),
        "observe": ObserveGraph(parts.dynamics),
        "imagine": ImagineGraph(parts.dynamics),
        "draw": DrawGraph(parts.decoder),
    }
    calls: dict[str, list[Arrays]] = {name: [] for name in eager}

    def noting(name: str) -> Graph:
        return lambda inputs: calls[name].append(dict(inputs)) or eager[name].run(inputs)  # type: ignore[func-returns-value]

    latent = record.training.sizes.latent
    _exercise(LearnedWorld(bundle.manifest.spec, {name: noting(name) for name in eager}, latent), bundle)
    graphs = {name: to_onnx(module, calls[name][0]) for name, module in eager.items()}
    gap = float(
        np.max(
            [gap for name in eager for gap in _gaps(eager[name].run, onnx_graph(graphs[name]), calls[name])]
        )
    )
    if not gap <= _TOLERANCE:
        raise InputError(f"ONNX and torch disagree by {gap:.2g}, so nothing was written; upgrade onnxruntime")
    thresholds = record.thresholds or _UNCALIBRATED
    manifest = Manifest(
        policy=record.policy, latent=latent, labelled=record.labelled, thresholds=thresholds, sha256={}
    )
    if (folder / MANIFEST).exists():
        save_world(folder, world_files(manifest, graphs), overwrite)
    else:
        _save_with_policy(folder, bundle, world_files(manifest, graphs), keep_frames, overwrite)
    return gap


def _save_with_policy(
    folder: Path, bundle: Bundle, world: dict[str, bytes], keep_frames: bool, overwrite: bool
) -> None:
    files = bundle.files() | {f"{WORLD}/{name}": data for name, data in world.items()}
    if not keep_frames:
        spec, vocabulary = bundle.manifest.spec, bundle.vocabulary()
        files[REFERENCES] = synthetic_references(spec, vocabulary, *bundle.graphs("cpu"))
    save_bundle(folder, bundle.manifest, files, overwrite)


def _exercise(world: LearnedWorld, bundle: Bundle) -> None:
    """Call every graph as the runtime does, on the frames that the bundle keeps as references."""
    (language, policy), belief, rng = bundle.graphs("cpu"), None, np.random.default_rng(0)
    for index, (probe, _) in enumerate(read_references(bundle.read(REFERENCES))[:4]):
        inputs = policy_inputs(language, probe)
        belief = world.observe(belief, inputs | policy(inputs), 1 + index % 2)
        futures = world.imagine(
            belief, bundle.manifest.spec.actions.undo(rng.random((CANDIDATES, HORIZON, 7)))
        )
        world.draw(inputs[f"image_{world.camera}"][0], belief.latent, futures.latents[0, -1])


def _gaps(eager: Graph, exported: Graph, calls: list[Arrays]) -> Iterator[float]:
    for inputs in calls:
        found = exported(inputs)
        yield from (np.abs(found[name] - wanted).max() for name, wanted in eager(inputs).items())
