"""The policy's losses: imitation, and the labels that teach it where to look."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vla.models._layers import full_precision
from vla.models._vla import VLA, Prediction
from vla.runtime._preprocess import instruction_words
from vla.runtime._vocabulary import MAX_TOKENS, Vocabulary
from vla.runtime.types import ActionSpace
from vla.train._batches import Batch, Batches
from vla.train._grounding import draw_questions, heading_loss, pointing_losses
from vla.train._words import OtherWords

_LATER_STEPS = 0.85  # each step of a chunk counts this much less than the one before
_NEAR = 0.02  # metres; offsets are compressed beyond it, so the last centimetres count most
# Every loss is a mean over frames, so a batch that is split among processes gives the same gradient.
_WEIGHTS = {
    "action": 12.0,
    "gripper": 1.0,
    "choice": 0.1,
    "done": 0.5,
    "offset": 1.5,
    "point": 0.15,
    "centre": 0.15,
    "heading": 1.5,
}
_CACHED_TASKS = 20_000


class PolicyLosses:
    def __init__(self, model: VLA, vocabulary: Vocabulary, batches: Batches, seed: int) -> None:
        self._model, self._vocabulary, self._batches, self._seed = model, vocabulary, batches, seed
        self._other = OtherWords(vocabulary)
        self._slots = lru_cache(_CACHED_TASKS)(self._read)

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self._seed, step])
        batch = self._batches.draw(step, rng)
        prediction = self._model(
            torch.stack([self._slots(task) for task in batch.tasks]), batch.state, batch.images
        )
        with full_precision(batch.state):
            losses = _imitation(prediction, batch) | self._pointing(prediction, batch, rng)
            if self._model.spec.action_space is ActionSpace.TOOL_STEPS:
                losses |= self._geometry(prediction, batch)
        return {name: _WEIGHTS[name.split("/")[0]] * loss for name, loss in losses.items()}

    def _pointing(self, prediction: Prediction, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
        questions = draw_questions(self._vocabulary, self._other, rng)
        asked = self._model.queries(questions.slots.to(batch.state)).flatten(0, 1)
        queries = torch.cat([prediction.queries, asked.expand(len(batch.state), -1, -1)], dim=1)
        named = functional.one_hot(batch.roles, batch.kinds.shape[1])
        fits = torch.cat([named, questions.meanings.to(batch.state)[:, batch.kinds].transpose(0, 1)], dim=1)
        cameras = zip(self._model.spec.cameras, prediction.patches, batch.sightings, strict=True)
        return {
            f"{name}/{camera}": loss
            for camera, patches, sightings in cameras
            for name, loss in pointing_losses(patches, queries, fits, sightings).items()
        }

    def _geometry(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        """Where things are from the tool, and how they are turned."""
        losses = {"offset": functional.l1_loss(prediction.offsets, (batch.offsets / _NEAR).asinh())}
        cameras = zip(self._model.spec.cameras.items(), prediction.patches, batch.sightings, strict=True)
        for (name, camera), patches, sightings in cameras:
            if not camera.fixed:
                losses[f"heading/{name}"] = heading_loss(patches, sightings, batch.kinds, batch.headings)
        return losses

    @torch.no_grad()
    def _read(self, task: str) -> Tensor:
        tokens = self._vocabulary.encode([instruction_words(task)]).vectors[:, :MAX_TOKENS]
        vectors = torch.from_numpy(tokens).to(self._model.positions)
        with full_precision(vectors):
            slots: Tensor = self._model.language(vectors)[0][0]
        return slots


def _imitation(prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
    """Regression of the motion and cross-entropy on the gripper, for the alternative that comes nearest."""
    chunks, wanted = prediction.chunks, batch.actions[:, None].expand_as(prediction.chunks)
    decay = _LATER_STEPS ** torch.arange(chunks.shape[2]).to(chunks)
    weights = (batch.valid * decay / decay.sum())[:, None]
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
        "done": functional.binary_cross_entropy_with_logits(prediction.done, batch.done),
    }
