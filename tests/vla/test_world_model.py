"""A world model, from recording to a bundle that runs."""

import json
import shutil

import numpy as np
import pytest
import torch

from tests.support import SAMPLES, first_observation, panda
from tests.vla.foreign import write_v21
from vla.collect.episodes import Job, collect
from vla.data.reader import Dataset
from vla.export.world import export_world
from vla.models.world.rssm import RSSM, Sizes, balanced_divergence
from vla.models.world.two_hot import TwoHot, symexp, symlog
from vla.runtime.bundle import SHIPPED, open_bundle
from vla.runtime.planner import load_planner
from vla.runtime.world.bundle import open_world
from vla.train.world.training import WorldConfig, _split, load_world_run, train_world
from vla_safety.errors import InputError
from vla_sim.suites import TRAINING_SEEDS

SIZES = Sizes(recurrent=16, hidden=16, variables=4, classes=3)
TINY = WorldConfig(
    sizes=SIZES, steps=100, sight_steps=3, decoder_steps=3, batch_size=4, learning_rate=0.01, precision="fp32"
)


def train(data, held_out, folder, config=TINY, progress=lambda *_: None):
    return train_world(data, held_out, open_bundle(), folder, config, progress)


@pytest.fixture(scope="module")
def flagged(demonstrations, tmp_path_factory):
    """The demonstrations as a user might have them: videos, state, task and a success flag."""
    source, episodes = Dataset(demonstrations), []
    for entry in source.episodes:
        columns = source.read(entry, ["observation.state"])
        columns |= {camera: np.array(list(source.images(entry, camera))) for camera in source.cameras}
        columns["next.success"] = np.arange(entry.length)[:, None] == entry.length - 1
        episodes.append((source.tasks[source.read(entry, ["task_index"])["task_index"][0, 0]], columns))
    return write_v21(tmp_path_factory.mktemp("flagged"), episodes, source.features["observation.state"].names)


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


def test_play_trains_a_world_model_that_resumes_to_the_same_weights(demonstrations, tmp_path):
    list(collect(Job(panda(), experience="play"), tmp_path / "play", 2, TRAINING_SEEDS, workers=1))
    config = TINY.model_copy(update={"steps": 52, "checkpoint_seconds": 1e-6})
    data = [tmp_path / "play"], [demonstrations]

    def interrupt(stage, step, *_):
        if (stage, step) == ("dynamics", 50):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(*data, tmp_path / "broken", config, interrupt)
    with pytest.raises(InputError, match="has not finished"):
        load_world_run(tmp_path / "broken")
    with pytest.raises(InputError, match="differs in training"):
        train(*data, tmp_path / "broken")
    shutil.copytree(tmp_path / "broken/cache", tmp_path / "cache")
    whole = shutil.copytree(tmp_path / "broken", tmp_path / "whole")
    (whole / "dynamics.safetensors").unlink()
    assert train(*data, tmp_path / "broken", config) == train(*data, whole, config)
    assert load_world_run(whole)[0].labelled


@pytest.mark.slow
def test_a_success_flag_is_enough_for_a_monitor(flagged, demonstrations, tmp_path):
    losses = []
    train(
        [flagged],
        [demonstrations],
        tmp_path / "run",
        progress=lambda stage, *rest: losses.append((stage, rest[2])),
    )
    first, last = (loss for stage, loss in losses if stage == "dynamics")
    assert last < 0.8 * first and "sight" not in dict(losses)

    with pytest.raises(InputError, match="holds another policy"):
        export_world(tmp_path / "run", shutil.copytree(SHIPPED.with_name("nano-so101"), tmp_path / "other"))
    assert export_world(tmp_path / "run", tmp_path / "bundle") < 1e-3
    assert not open_world(open_bundle(tmp_path / "bundle")).manifest.labelled
    foresight = load_planner(tmp_path / "bundle", panda()).decide(first_observation()).foresight
    assert (foresight.choice, foresight.warning) == ("policy", None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda info: info["features"].pop("next.success"), "which episodes succeeded"),
        (lambda info: info["features"].pop("observation.images.wrist"), "no images named"),
        (lambda info: info.update(fps=30), "does not fit the policy"),
    ],
)
def test_data_that_does_not_fit_is_refused_before_anything_is_written(flagged, tmp_path, change, message):
    path = shutil.copytree(flagged, tmp_path / "data") / "meta/info.json"
    change(info := json.loads(path.read_text()))
    path.write_text(json.dumps(info))
    with pytest.raises(InputError, match=message):
        train([tmp_path / "data"], [flagged], tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_monitor_is_never_calibrated_on_training_data(flagged, tmp_path):
    with pytest.raises(InputError, match="cannot also be"):
        train([flagged], [flagged], tmp_path)
    with pytest.raises(InputError, match="at least 8 episodes"):
        train([flagged], [], tmp_path)


def test_naming_held_out_data_does_not_change_what_trains(flagged, demonstrations, monkeypatch):
    monkeypatch.setattr("vla.train.world.training._HELD_OUT", 4)
    for held_out in ([], [demonstrations]):
        (training,), (kept,) = _split([flagged], held_out)
        assert [entry.index for entry in training.episodes] == [0, 1, 2]
        assert len(kept.episodes) == (4 if held_out else 1)


def test_the_first_formats_still_open(tmp_path, monkeypatch):
    monkeypatch.chdir(SAMPLES / "v1")  # the run names its bundle by a relative path
    _, bundle, parts = load_world_run(SAMPLES / "v1/world-run")
    assert parts.dynamics.rssm.sizes.classes == 2 and open_world(bundle).manifest.labelled
    assert np.isfinite(
        load_planner(bundle.folder, panda()).decide(first_observation()).foresight.places
    ).all()
