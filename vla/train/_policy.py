"""The policy's losses: imitation, and the labels that teach it where to look."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from vla.models.action_tokens import to_tokens
from vla.models.keypoints import KeypointPrediction
from vla.models.layers import full_precision
from vla.models.policies import PolicyModel
from vla.models.vla import PROMPT, VLA, Prediction
from vla.runtime.preprocess import instruction_words
from vla.runtime.types import ActionSpace
from vla.runtime.vocabulary import MAX_TOKENS, Vocabulary
from vla.train._batches import Batch, Batches
from vla.train._grounding import draw_questions, heading_loss, pointing_losses
from vla.train._waypoints import waypoint_losses
from vla.train._words import OtherWords

_LATER_STEPS = 0.85  # each step of a chunk counts this much less than the one before
_NEAR = 0.02  # metres; offsets are compressed beyond it, so the last centimetres count most
_AHEAD = 0.05  # the same for waypoints, which are less exact
# Every loss is a mean over frames, so a batch that is split among processes gives the same gradient.
_WEIGHTS = {
    "action": 12.0,
    "gripper": 1.0,
    "tokens": 1.0,
    "choice": 0.1,
    "done": 0.5,
    "offset": 1.5,
    "point": 0.15,
    "centre": 0.15,
    "heading": 1.5,
    "waypoint": 0.3,
    "refine": 0.3,
}
_HINDSIGHT = 5.0  # its two labels in a frame stand in for the simulator's dozens
_CACHED_TASKS = 20_000  # with a language model, whose readings take megabytes, a tenth of that


class PolicyLosses:
    """A policy's named losses. Called with a step's number."""

    def __init__(
        self, model: PolicyModel, vocabulary: Vocabulary, batches: Batches, seed: int, has_scene_labels: bool
    ) -> None:
        self._model, self._vocabulary, self._batches, self._seed = model, vocabulary, batches, seed
        self._other, self._has_scene_labels = OtherWords(vocabulary), has_scene_labels
        self._reading = lru_cache(_CACHED_TASKS // (10 if model.config.lora_rank else 1))(self._read)

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self._seed, step])
        batch = self._batches.draw(step)
        prediction = self._model(_collate([self._reading(t) for t in batch.tasks]), batch.state, batch.images)
        with full_precision(batch.state):
            if isinstance(prediction, KeypointPrediction):
                losses = _imitation(prediction, batch, _LATER_STEPS**2) | self._hindsight(prediction, batch)
            else:
                losses = _imitation(prediction, batch, _LATER_STEPS)
                if self._model.spec.points:
                    losses |= self._pointing(prediction, batch, rng)
                if self._model.spec.action_space is ActionSpace.TOOL_STEPS:
                    losses |= self._geometry(prediction, batch)
        return {name: _WEIGHTS[name.split("/")[0]] * loss for name, loss in losses.items()}

    def _hindsight(self, prediction: KeypointPrediction, batch: Batch) -> dict[str, Tensor]:
        losses = {
            f"{name}/{picture}": loss
            for picture, places in batch.marks.items()
            for name, loss in waypoint_losses(prediction.keypoints[picture], places).items()
        }
        if self._model.spec.knows_tool:
            losses["offset"] = (prediction.offsets - (batch.waypoints / _AHEAD).asinh()).abs().mean()
        return losses

    def _pointing(self, prediction: Prediction, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
        assert isinstance(self._model, VLA)
        queries = prediction.queries
        fits = functional.one_hot(batch.roles, batch.kinds.shape[1]).to(batch.state)
        surveyed = batch.surveyed[:, None]
        counts = (surveyed + _HINDSIGHT * (1 - surveyed)).expand(-1, 2)
        if self._has_scene_labels:
            questions = draw_questions(self._vocabulary, self._other, rng)
            asked = self._model.queries(questions.slots.to(batch.state)).flatten(0, 1)
            queries = torch.cat([queries, asked.expand(len(batch.state), -1, -1)], dim=1)
            fits = torch.cat(
                [fits, questions.meanings.to(batch.state)[:, batch.kinds].transpose(0, 1)], dim=1
            )
            counts = torch.cat([counts, surveyed.expand(-1, len(asked))], dim=1)
        cameras = zip(self._model.spec.cameras, prediction.patches, batch.sightings, strict=True)
        return {
            f"{name}/{camera}": loss
            for camera, patches, sightings in cameras
            for name, loss in pointing_losses(patches, queries, fits, sightings, counts).items()
        }

    def _geometry(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        """Where things are from the tool, and how they are turned."""
        miss = (prediction.offsets - (batch.offsets / _NEAR).asinh()).abs()
        losses = {"offset": (miss * batch.located[..., None]).mean()}
        cameras = zip(self._model.spec.cameras.items(), prediction.patches, batch.sightings, strict=True)
        for (name, camera), patches, sightings in cameras:
            if not camera.fixed:
                losses[f"heading/{name}"] = heading_loss(patches, sightings, batch.kinds, batch.headings)
        return losses

    @torch.no_grad()
    def _read(self, task: str) -> dict[str, Tensor]:
        inputs = self._vocabulary.encode([instruction_words(task)]).inputs().values()
        vectors, ids = (
            torch.from_numpy(each[:, :MAX_TOKENS]).to(self._model.head.weight.device) for each in inputs
        )
        with full_precision(vectors):
            return self._model.read(vectors, ids)[0]


def _collate(readings: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """One batch, with the language model's prompts, if there are any, padded to the longest."""
    batch = {name: torch.cat([each[name] for each in readings]) for name in readings[0].keys() - set(PROMPT)}
    if "memory" in readings[0]:
        batch["present"] = pad_sequence([reading["present"][0] for reading in readings], batch_first=True)
        rows = [reading["memory"][0].movedim(-2, 0) for reading in readings]
        batch["memory"] = pad_sequence(rows, batch_first=True).movedim(1, -2)
    return batch


def _imitation(prediction: Prediction | KeypointPrediction, batch: Batch, later: float) -> dict[str, Tensor]:
    """Cross-entropy on action tokens, or else regression for the alternative that comes nearest."""
    chunks, wanted = prediction.chunks, batch.actions[:, None].expand_as(prediction.chunks)
    decay = later ** torch.arange(chunks.shape[2]).to(chunks)
    weights = (batch.valid * decay / decay.sum())[:, None]
    done = functional.binary_cross_entropy_with_logits(prediction.done, batch.done)
    if isinstance(prediction, Prediction) and prediction.logits is not None:
        wrong = functional.cross_entropy(
            prediction.logits.movedim(-1, 1), to_tokens(batch.actions), reduction="none"
        )
        return {"tokens": (wrong.mean(-1) * weights[:, 0]).sum(-1).mean(), "done": done}
    # L1 alone ignores a move that few frames need, such as a turn of the wrist; the square does not.
    miss = (chunks - wanted)[..., :-1].abs()
    motion = ((miss + 2 * miss.square()).mean(-1) * weights).sum(-1)
    gripper = functional.binary_cross_entropy_with_logits(chunks[..., -1], wanted[..., -1], reduction="none")
    gripper = (gripper * weights).sum(-1)
    best = (_WEIGHTS["action"] * motion + gripper).argmin(-1)
    # The others learn a little too, or one that starts badly would never be chosen.
    shares = 0.95 * functional.one_hot(best, chunks.shape[1]) + 0.05 / chunks.shape[1]
    return {
        "action": (shares * motion).sum(-1).mean(),
        "gripper": (shares * gripper).sum(-1).mean(),
        "choice": functional.cross_entropy(prediction.scores, best),
        "done": done,
    }
