from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import SAMPLES
from vla.evaluation.tables import trial_for
from vla_safety.errors import InputError
from vla_sim import grammar
from vla_sim.scene import Conditions
from vla_sim.suites import SUITES, draw_demonstration, draw_trials
from vla_sim.things import Task, Thing
from vla_sim.wordings import read_wordings

RED_BLOCK, GREEN_BLOCK, BLUE_BOWL = Thing("red", "block"), Thing("green", "block"), Thing("blue", "bowl")


def things_in(trial):
    return [placed.thing for placed in trial.scene.things]


def likeness(thing, others):
    others = [other for other in others if other != thing and not other.is_dish]
    return any(o.colour == thing.colour for o in others), any(o.shape == thing.shape for o in others)


def test_scenes_hold_look_alikes_that_stand_apart():
    shapes, both = Counter(), 0
    for seed in range(300):
        (trial,) = draw_trials("standard", seed)
        things = things_in(trial)
        dishes = sum(thing.is_dish for thing in things)
        assert 3 <= len(things) - dishes <= 5 and 2 <= dishes <= 3 and len(set(things)) == len(things)
        assert any(likeness(trial.task.object, things))
        for a, b in combinations(trial.scene.things, 2):
            assert np.hypot(a.x - b.x, a.y - b.y) > a.thing.radius + b.thing.radius
        shapes[trial.task.target.shape] += 1
        both += all(likeness(trial.task.object, things))
    assert min(shapes.values()) > 80 and len(shapes) == 3 and both > 180


def test_the_scene_does_not_reveal_the_object():
    """Guessing the object with the most look-alikes, or the first placed, is no better than chance."""
    trials = [draw_trials("standard", seed, ["{object} {target}"])[0] for seed in range(600)]
    objects = [[thing for thing in things_in(trial) if not thing.is_dish] for trial in trials]
    chance = np.mean([1 / len(each) for each in objects])
    for guess in (lambda each: max(each, key=lambda thing: sum(likeness(thing, each))), lambda each: each[0]):
        hits = np.mean(
            [guess(each) == trial.task.object for each, trial in zip(objects, trials, strict=True)]
        )
        assert hits == pytest.approx(chance, abs=0.05)


@pytest.mark.parametrize("suite", SUITES)
def test_a_seed_gives_the_same_trials(suite):
    assert draw_trials(suite, 5) == draw_trials(suite, 5) != draw_trials(suite, 6)


def test_each_suite_is_what_it_says():
    for seed in range(60):
        first, second = draw_trials("swap", seed)
        assert first.scene == second.scene and first.task.object != second.task.object
        assert draw_trials("unseen", seed)[0].task.held_out and not draw_demonstration(seed).task.held_out
        shifted = draw_trials("shifted", seed)[0].scene.conditions
        assert shifted != Conditions() and np.linalg.norm(shifted.camera_offset) <= 0.05
        (delayed,), (standard,) = draw_trials("delayed", seed), draw_trials("standard", seed)
        assert delayed.scene == standard.scene and np.mean(delayed.latency) == pytest.approx(0.2)
        (absent,) = draw_trials("absent", seed)
        assert absent.task is None
        scene = ",".join(map(str, things_in(absent)))
        assert trial_for(absent.instruction, 0, scene).task is None


def test_wordings_are_used_as_written_and_limit_the_targets_to_bowls():
    for seed in range(20):
        for trial in draw_trials("swap", seed, ["drop (the) {object} <into> the {target}"]):
            assert (
                trial.instruction
                == f"drop (the) {trial.task.object} <into> the {trial.task.target.colour} bowl"
            )


@given(st.integers(0, 10**6))
def test_a_sentences_spans_hold_its_things(seed):
    sentence = grammar.describe(Task(RED_BLOCK, BLUE_BOWL), np.random.default_rng(seed))
    for (start, end), word in zip(sentence.spans, ("red", "block", "blue", "bowl"), strict=True):
        assert sentence.text[start:end] in grammar.SYNONYMS[word]
    assert not set("(){}<|") & set(sentence.text)


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("Put the RED block in the blue bowl, please!", Task(RED_BLOCK, BLUE_BOWL)),
        ("the navy basin needs the cube that is crimson", Task(RED_BLOCK, BLUE_BOWL)),
        ("stack the red cube on the green one", Task(RED_BLOCK, GREEN_BLOCK)),
        ("on top of the green block, put the red block", Task(RED_BLOCK, GREEN_BLOCK)),
        ("the green block needs the red block", Task(RED_BLOCK, GREEN_BLOCK)),
        ("put the red block by the blue bowl", None),
        ("make me a coffee", None),
    ],
)
def test_a_users_sentence_gets_its_things_and_distractors(text, task):
    trial = trial_for(text, 3)
    assert trial.task == task and len(trial.scene.things) >= 5 and trial.instruction == text


def test_a_fixed_scene_is_kept():
    text = "put the red block in the blue bowl"
    assert set(things_in(trial_for(text, 0, "Red Cube,  blue bowl,"))) == {RED_BLOCK, BLUE_BOWL}
    assert trial_for(text, 0, "green block, blue bowl").task is None
    first = trial_for(text, 0, str(SAMPLES / "v1/scene.yaml")).scene.things[0]
    assert (first.thing, first.x, first.y, first.yaw) == (RED_BLOCK, 0.45, -0.15, 0.4)


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ("red blok", "did you mean 'red block'"),
        ("red block, red cube", "different things"),
        ("no.yaml", "cannot read"),
    ],
)
def test_a_bad_scene_is_refused(scene, message):
    with pytest.raises(InputError, match=message):
        trial_for("anything", 0, scene)


@given(
    st.text(max_size=60)
    | st.lists(st.sampled_from(["red", "green", "one", "on", "block", "bowl", "the", "that", "is"])).map(
        " ".join
    )
)
def test_any_text_can_be_staged(text):
    trial = trial_for(text, 0)
    assert trial.task is None or {trial.task.object, trial.task.target} <= set(things_in(trial))


def test_wordings_as_people_save_them(tmp_path):
    (tmp_path / "w.txt").write_bytes(
        "\ufeff# mine\r\n\r\n  drop the { Object }  into the {TARGET} \r\n".encode()
    )
    assert read_wordings(tmp_path / "w.txt") == ("drop the {object} into the {target}",)


@pytest.mark.parametrize(
    "text", ["", "lift the {object}", "{object} {target} {0.__class__}", "{object} {target"]
)
def test_bad_wordings_are_refused(tmp_path, text):
    (tmp_path / "w.txt").write_text(text)
    with pytest.raises(InputError, match="drop the"):
        read_wordings(tmp_path / "w.txt")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["{object}", "{target}", "{", "}", "\n", " a ", "#", "\xff"])).map("".join))
def test_any_wordings_file_is_filled_in_or_refused(tmp_path, text):
    (tmp_path / "w.txt").write_bytes(text.encode("latin-1"))
    try:
        wordings = read_wordings(tmp_path / "w.txt")
    except InputError:
        return
    assert not set("{}") & set(draw_trials("standard", 0, wordings)[0].instruction)
