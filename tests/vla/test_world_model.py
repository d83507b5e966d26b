"""The world model, from play to a bundle that runs."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import first_observation, panda
from vla.collect.episodes import Collection, collect
from vla.export.world import export_landmarks, export_world
from vla.models.world.rssm import RSSM, Sizes, balanced_divergence
from vla.models.world.two_hot import TwoHot, symexp, symlog
from vla.runtime.bounds import Bounds
from vla.runtime.planner import load_planner
from vla.runtime.world.bundle import SHIPPED_WORLD, open_world
from vla.runtime.world.contact import Contact
from vla.runtime.world.strokes import Hands, Shapes, Strokes
from vla.train.world.training import WorldConfig, load_world_run, train_world
from vla_configs.storage import claimed
from vla_safety.errors import InputError
from vla_sim.suites import TRAINING_SEEDS

SIZES = Sizes(recurrent=16, hidden=16, variables=4, classes=3)
TINY = WorldConfig(
    sizes=SIZES,
    steps=52,
    finder={"steps": 2, "batch_size": 2, "learning_rate": 0.01},
    actor_steps=3,
    batch_size=2,
    learning_rate=0.01,
    precision="fp32",
)
BOX = Shapes.of([Bounds(np.array([0.5, 0.0]), np.diag([0.05, 0.08]), 0.0, 0.05)])
HANDS = Hands(np.array([0.08]), np.array([0.1]))


def train(data, folder, config=TINY, progress=lambda *_: None, held_out=()):
    return train_world(data, held_out, None, folder, config, progress)


@pytest.fixture(scope="module")
def experience(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experience")
    for kind in ("play", "obstacles"):
        list(collect(Collection(panda(), experience=kind), folder / kind, 1, TRAINING_SEEDS, workers=1))
    return [folder / "play", folder / "obstacles"]


def test_two_hot_starts_at_zero_and_learns_a_value_between_its_bins():
    head, wanted = TwoHot(1), torch.tensor([0.237])
    assert abs(head.mean(head(torch.ones(1, 1))).item()) < 1e-6
    optimiser = torch.optim.Adam(head.parameters(), 0.3)
    for _ in range(300):
        optimiser.zero_grad()
        head.loss(head(torch.ones(1, 1)), wanted).backward()
        optimiser.step()
    assert head.mean(head(torch.ones(1, 1))).item() == pytest.approx(0.237, abs=2e-3)
    assert symexp(symlog(torch.tensor([-50.0, 0.3]))).tolist() == pytest.approx([-50, 0.3])


def test_the_kl_is_balanced_and_has_a_free_nat():
    def gradients(gap):
        logits = torch.tensor([[[gap, 0.0]], [[0.0, gap]]], requires_grad=True)
        posterior, prior = logits.softmax(-1)
        balanced_divergence(posterior, prior).backward()
        return logits.grad.abs().sum((1, 2))

    assert not gradients(0.5).any()
    on_posterior, on_prior = gradients(3.0)
    assert 0 < 10 * on_posterior < on_prior


def test_latents_are_one_hot_and_pass_gradients_straight_through():
    rssm, embeddings = RSSM(SIZES, 2), torch.randn(5, 3, 16, requires_grad=True)
    latents, posteriors = rssm.observe(torch.zeros(5, SIZES.latent), torch.randn(5, 3, 2), embeddings)
    choices = latents[..., 16:].unflatten(-1, (4, 3))
    assert torch.allclose(choices.amax(-1), torch.ones(1)) and torch.allclose(choices.sum(-1), torch.ones(1))
    choices[..., 0].sum().backward()
    assert embeddings.grad.abs().sum() > 0 and posteriors.min() >= 0.01 / 3


def test_a_stroke_is_told_the_same_wherever_it_is_and_however_it_is_turned():
    action, turn = np.array([[0.2, -0.4, 0.1, 1, -1]]), np.exp(0.9j)
    moved = Shapes(BOX.place * turn + 0.1, BOX.radius, BOX.stretch * turn**2, BOX.height)
    first = Strokes.of(action, BOX, 0.5 + 0.2j, HANDS)
    second = Strokes.of(action, moved, (0.5 + 0.2j) * turn + 0.1, HANDS)
    outcome = np.array([[0.5, -1.0, 0.2, 0.1]])
    assert np.allclose(first.features(), second.features(), atol=1e-6)
    assert np.allclose(second.start, first.start * turn + 0.1)
    assert np.allclose(second.outcomes(second.after(outcome)), outcome)


def test_the_shipped_model_has_learnt_to_push_a_box():
    contact, rng = Contact(open_world()), np.random.default_rng(0)
    futures = contact.futures(contact.blank, BOX, 0.65 + 0j, HANDS, rng)
    assert abs(futures.places[0].mean() - 0.65) < 0.04 and futures.upset[0] < 0.1


def test_a_run_resumes_to_the_same_weights_and_only_as_it_began(experience, tmp_path):
    config, broken = TINY.model_copy(update={"checkpoint_seconds": 1e-6}), tmp_path / "broken"

    def interrupt(stage, step, *_):
        if (stage, step) == ("contact", 50):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(experience, broken, config, interrupt)
    with pytest.raises(InputError, match="has not finished"):
        load_world_run(broken)
    with pytest.raises(InputError, match="differs in training"):
        train(experience, broken)
    with pytest.raises(InputError, match="differs in --data"):
        train(experience[:1], broken, config)
    with claimed(broken), pytest.raises(InputError, match="another process"):
        train(experience, broken, config)
    train(experience, broken, config)
    train(experience, tmp_path / "whole")
    first, second = (load_world_run(each)[1].behaviour.state_dict() for each in (broken, tmp_path / "whole"))
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.slow
def test_what_a_run_has_no_data_for_stays_the_shipped_models(experience, tmp_path):
    train(experience[:1], tmp_path / "run")
    assert export_world(tmp_path / "run", tmp_path / "bundle") < 1e-3
    world = open_world(tmp_path / "bundle")
    assert world.paths["obstacles.onnx"].parent == SHIPPED_WORLD and world.contact.latent == SIZES.latent
    assert np.isfinite(
        Contact(world).futures(np.zeros(SIZES.latent), BOX, 0.6j, HANDS, np.random.default_rng(0)).scores
    ).all()
    with pytest.raises(InputError, match="--overwrite"):
        export_world(tmp_path / "run", shutil.copytree(SHIPPED_WORLD, tmp_path / "world"))


def test_other_data_is_refused_before_anything_is_written(experience, demonstrations, tmp_path):
    with pytest.raises(InputError, match="no strokes and no panoramas"):
        train([demonstrations], tmp_path / "run")
    with pytest.raises(InputError, match="has no outcomes"):
        train(experience, tmp_path / "run", held_out=[demonstrations])
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_run_of_the_first_format_is_exported_to_what_that_release_made_of_it(old):
    export_landmarks(old / "world-run", old / "again")
    risks, seen = [], first_observation()
    for folder in ("world-bundle", "again"):
        planner = load_planner(old / folder, panda())
        risks.append([planner.decide(replace(seen, time=step / 10)).foresight.risk for step in range(4)])
    assert risks[0][-1] > 0 and risks[0] == pytest.approx(risks[1], abs=1e-3)
