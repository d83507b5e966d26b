"""The RSSM's losses, on stretches of episodes.

Beyond DreamerV3's, the heads are also trained on futures imagined from the middle of each stretch,
since that is what the planner reads them on.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vla.models.world.dynamics import NEAR, Dynamics, Predicted
from vla.models.world.rssm import balanced_divergence, divergence
from vla.models.world.two_hot import symlog
from vla.runtime.world.risk import DISCOUNT, SOON
from vla.runtime.world.senses import heightened
from vla.runtime.world.types import HORIZON, Belief
from vla.train.world.experience import Experience

_LENGTH, _FUTURES = 16, 4  # of a stretch, and imagined from each
_LAMBDA = 0.85
_TOUCHED, _FAR = 0.0, 0.08  # clearances; a label reaches no further
_WEIGHTS = {
    "kl": 0.1,
    "readout": 2.0,
    "progress": 1.0,
    "value": 0.5,
    "end": 0.5,
    "hazards": 2.0,
    "clearance": 2.0,
    "places": 2.0,
}


class Sequences:
    """Experience as tensors, with the landmarks that go with it."""

    def __init__(self, experience: Experience, landmarks: np.ndarray, device: torch.device) -> None:
        self.experience = experience
        numbers = {name: column for name, column in experience.columns.items() if column.dtype != object}
        # Once a vase has been touched, the landmarks no longer show where it stood.
        touches = np.append(0, (numbers["clearance"][:, 0] <= _TOUCHED).cumsum())
        numbers["standing"] = touches[1:] == touches[experience.first]
        numbers |= {"landmarks": landmarks, "slots": experience.slots}
        self.columns = {name: torch.from_numpy(column).to(device) for name, column in numbers.items()}

    def rows(self, starts: np.ndarray, length: int) -> tuple[np.ndarray, Tensor]:
        """The rows (B, T) from each start, which repeat an episode's last, and which of them are real."""
        rows, last = starts[:, None] + np.arange(length), self.experience.last[starts, None]
        return np.minimum(rows, last), torch.from_numpy(rows <= last).to(self.columns["goal"].device)

    def goals(self, rows: np.ndarray) -> Tensor:
        """Those of the rows, after the one before."""
        before = np.maximum(rows[:, :1] - 1, self.experience.first[rows[:, :1]])
        return self.columns["goal"][np.hstack([before, rows])]

    def observe(self, model: Dynamics, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor, Predicted]:
        """Latents, posteriors, priors, and what the heads read."""
        columns, goals = self.columns, self.goals(rows)
        embeddings = model.embed(
            columns["readout"][rows], columns["slots"][self.experience.episode[rows[:, 0]]]
        )
        blank = goals.new_zeros(len(rows), model.rssm.sizes.latent)
        latents, posteriors = model.rssm.observe(blank, model.actions(goals), embeddings)
        priors = model.rssm.prior(latents[..., : model.rssm.sizes.recurrent])
        return latents, posteriors, priors, model.predict(latents, goals, columns["landmarks"][rows])

    @torch.no_grad()
    def beliefs(self, model: Dynamics) -> list[list[Belief]]:
        """For each episode, what the runtime would believe at each step."""
        experience, episodes = self.experience, []
        for starts in np.array_split(experience.starts, -(-len(experience.starts) // 64)):
            rows, real = self.rows(starts, int((experience.last[starts] - starts).max()) + 1)
            latents, posteriors, priors, predicted = self.observe(model.eval(), rows)
            parts = self.columns["goal"][rows], latents, self.columns["landmarks"][rows]
            numbers = model.value.mean(predicted.value), divergence(posteriors, priors)
            for index, length in enumerate(real.sum(1).tolist()):
                steps = (part[index, :length].cpu().numpy() for part in (*parts, *numbers))
                episodes.append([Belief(*step) for step in zip(*steps, strict=True)])
        return episodes

    @torch.no_grad()
    def clearances(self, model: Dynamics, episode: int, beliefs: list[Belief]) -> np.ndarray:
        """What it would imagine at each step, (T, `SOON`), for the motion that followed."""
        ahead, _ = self.rows(self.experience.starts[episode] + np.arange(len(beliefs)), 1 + SOON)
        goals = self.columns["goal"][ahead]
        latents = torch.tensor(np.array([belief.latent for belief in beliefs])).to(goals)
        landmarks = torch.tensor(heightened(np.array([[belief.landmarks] for belief in beliefs]))).to(goals)
        futures = model.predict(model.rssm.imagine(latents, model.actions(goals)), goals, landmarks)
        return futures.clearance.cpu().numpy()


class DynamicsLosses:
    def __init__(self, model: Dynamics, sequences: Sequences, batch: int, seed: int) -> None:
        self._model, self._sequences, self._batch, self._seed = model, sequences, batch, seed

    def __call__(self, step: int) -> dict[str, Tensor]:
        rng, model, sequences = (
            np.random.default_rng([self._seed, step]),
            self._model.train(),
            self._sequences,
        )
        torch.manual_seed(rng.integers(2**31))
        experience, columns = sequences.experience, sequences.columns
        middles = rng.integers(len(experience), size=self._batch)
        starts = np.maximum(middles - rng.integers(_LENGTH, size=self._batch), experience.first[middles])
        rows, real = sequences.rows(starts, _LENGTH)
        latents, posteriors, priors, predicted = sequences.observe(model, rows)
        returns = self._returns(model.value.mean(predicted.value).detach(), rows)
        seen = self._heads(predicted, rows, real, columns["standing"][rows])
        seen["value"] = _mean(model.value.loss(predicted.value, returns), real)
        seen["kl"] = _mean(balanced_divergence(posteriors, priors)[:, 1:], real[:, 1:])

        stretch = np.arange(self._batch).repeat(_FUTURES)
        moment = (rng.random(len(stretch)) * real.sum(1).cpu().numpy()[stretch]).astype(int)
        origins = rows[stretch, moment]
        ahead, known = sequences.rows(origins, 1 + HORIZON)
        goals, landmarks = columns["goal"][ahead], columns["landmarks"][origins, None]
        futures = model.predict(
            model.rssm.imagine(latents[stretch, moment], model.actions(goals)), goals, landmarks
        )
        imagined = self._heads(futures, ahead[:, 1:], known[:, 1:], columns["standing"][origins, None])
        later = moment[:, None] + np.arange(1, 1 + HORIZON)
        within = known[:, 1:] & torch.from_numpy(later < _LENGTH).to(known.device)
        wanted = returns[stretch[:, None], later.clip(max=_LENGTH - 1)]
        imagined["value"] = _mean(model.value.loss(futures.value, wanted), within)
        return {
            f"{name}/{kind}": _WEIGHTS[name] * loss
            for kind, losses in (("seen", seen), ("imagined", imagined))
            for name, loss in losses.items()
        }

    def _heads(
        self, predicted: Predicted, rows: np.ndarray, real: Tensor, standing: Tensor
    ) -> dict[str, Tensor]:
        model, columns, entropy = (
            self._model,
            self._sequences.columns,
            functional.binary_cross_entropy_with_logits,
        )
        progress, hazards, clearance, places = (
            columns[name][rows] for name in ("progress", "hazards", "clearance", "places")
        )
        labelled, judged = real & ~places[..., 0].isnan(), real & ~progress[..., 0].isnan()
        progress, clearance = progress[..., 0].nan_to_num(), clearance[..., 0].nan_to_num()
        ended = torch.from_numpy(rows == self._sequences.experience.last[rows]).to(progress)
        mishaps = entropy(predicted.hazards, hazards.nan_to_num(), reduction="none")
        # Far from everything, any large clearance is right.
        gap = torch.where(
            clearance < _FAR - 1e-4, predicted.clearance - clearance, (_FAR - predicted.clearance).relu()
        )
        progress_miss = (model.progress.mean(predicted.progress) - progress).abs()
        return {
            "readout": _mean((predicted.readout - symlog(columns["readout"][rows])).square().sum(-1), real),
            "progress": _mean(model.progress.loss(predicted.progress, progress) + 30 * progress_miss, judged),
            "end": _mean(entropy(predicted.end, ended, reduction="none"), real),
            "hazards": _mean(mishaps[..., :2].sum(-1) + mishaps[..., 2] * standing, labelled),
            "clearance": _mean(gap.abs() / NEAR, labelled & standing),
            "places": _mean(
                ((predicted.places - places.nan_to_num()) / model.reach[1]).abs().sum(-1), labelled
            ),
        }

    def _returns(self, values: Tensor, rows: np.ndarray) -> Tensor:
        """Lambda-returns, (B, T), of a reward of 1 at the end of a successful episode."""
        ended = torch.from_numpy(rows == self._sequences.experience.last[rows]).to(values.device)
        success = self._sequences.columns["success"][rows]
        values = torch.where(ended, success, values.clamp(0, 1))
        returns = values.clone()
        for step in reversed(range(rows.shape[1] - 1)):
            onward = DISCOUNT * torch.lerp(values[:, step + 1], returns[:, step + 1], _LAMBDA)
            returns[:, step] = torch.where(ended[:, step], success[:, step], onward)
        return returns


def _mean(losses: Tensor, counted: Tensor) -> Tensor:
    return (losses * counted).sum() / counted.sum().clamp(min=1)
