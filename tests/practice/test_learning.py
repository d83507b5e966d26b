"""The learners and the session, on a bench whose best style is known."""

import json
import math
import shutil
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import SAMPLES, panda
from vla.agent.executor import Interrupted
from vla.agent.planning import Placement
from vla.collect.practice.journal import PracticeJournal, PracticeRecord
from vla.collect.practice.session import Learner, practise, take_turns
from vla.collect.practice.tasks import Appraisal, PracticeTask, with_arrival
from vla.data.preferences import next_pair, read_choices
from vla.data.summary import EpisodeSummary
from vla.perception.table import Form, Object, Table
from vla.runtime.bounds import Bounds, Crowd
from vla.runtime.bundle import read_manifest
from vla.runtime.expert.bundle import SHIPPED_EXPERT, load_expert
from vla.runtime.expert.sight import Grasp
from vla.runtime.habits import CUES, Habits, open_habits
from vla.runtime.skill import Skill
from vla.runtime.style import TRAITS, Style
from vla.train.habits import Pair, follow_preferences, foretold
from vla.train.preferences import HandPath, takeover
from vla_drivers.rig import load_rig
from vla_safety.errors import InputError
from vla_safety.poses import pose

NONE = np.zeros((len(TRAITS), len(CUES)))
LEARNER = Learner(panda(), NONE, sees_skills=False)
BLOCK = Bounds.round(np.array([0.5, 0.0]), 0.02, 0.0, 0.04)


class Askew:
    """A grasp holds within 18 mm of `error`."""

    def __init__(self, error=(0.012, -0.015), tasks=math.inf):
        self.error, self.tasks, self.styles = np.array(error), tasks, []

    def set_task(self, seed):
        self.tasks -= 1
        return SimpleNamespace(skill=SimpleNamespace(words=f"task {seed}")) if self.tasks >= 0 else None

    def attempt(self, style):
        self.styles.append(style)
        return Appraisal(bool(np.linalg.norm(style.grasp[:2] - self.error) < 0.018), "")


def practised(folder, bench, attempts, seconds=math.inf):
    journal = PracticeJournal(folder, panda(), seed=1)
    list(practise(bench, LEARNER, journal, seconds, attempts, 1))
    return journal


def test_rewards_bring_the_grasp_to_where_it_holds_and_leave_the_rest_near_the_old(tmp_path):
    weights = LEARNER.after(practised(tmp_path, bench := Askew(), 100).record.attempts)
    assert not bench.attempt(Style()).success
    assert np.linalg.norm(LEARNER.style(weights[:, 0]).grasp[:2] - bench.error) < 0.007
    assert np.median(np.abs(weights[2:, 0])) < 0.2 and not weights[:, 1:].any()


def test_a_table_on_which_all_goes_alike_changes_nothing(tmp_path):
    assert not LEARNER.after(practised(tmp_path, Askew((1, 1)), 20).record.attempts).any()


def test_a_run_that_is_broken_off_anywhere_ends_as_an_unbroken_one(tmp_path):
    whole, pieces = Askew(), Askew()
    wanted = practised(tmp_path / "whole", whole, 14).record.attempts
    for count in (1, 3, 5):
        list(
            islice(
                practise(pieces, LEARNER, PracticeJournal(tmp_path / "b", panda(), seed=1), 60, 14, 1), count
            )
        )
    assert practised(tmp_path / "b", pieces, 14).record.attempts == wanted
    assert np.array_equal(*([style.grasp for style in each.styles] for each in (whole, pieces)))


def test_the_time_of_earlier_runs_counts(tmp_path):
    journal = practised(tmp_path, Askew(), 2)
    journal.add(journal.record.attempts[0], seconds=61)
    assert len(practised(tmp_path, Askew(), 9, seconds=60).record.attempts) == 3
    assert len(practised(tmp_path, Askew(), 9, seconds=120).record.attempts) == 9


def test_a_bare_table_ends_it(tmp_path):
    with pytest.raises(Interrupted, match="nothing to practise on"):
        practised(tmp_path, Askew(tasks=1), 100)
    assert len(PracticeJournal(tmp_path, panda(), seed=1).record.attempts) == 4


def test_a_stray_box_does_not_pass_for_the_thing_that_was_carried():
    def table(**places):
        things = {Object(ord(name), name, Form.FLAT): np.array(at) for name, at in places.items()}
        return Table({thing: BLOCK.set_down(at, 0) for thing, at in things.items()}, dict.fromkeys(things))

    before = table(a=(0.6, 0), b=(0.4, 0.23))
    thing = next(iter(before.bounds))
    task = PracticeTask(Placement(thing, None), before, Skill("", BLOCK, np.array([0.4, 0.2, 0])))
    after = with_arrival(task, table(a=(0.6, -0.2), b=(0.4, 0.23), c=(0.4, 0.16)))
    assert after.bounds[thing].place.tolist() == [0.4, 0.16] and len(after.bounds) == 2


def test_another_runs_folder_is_refused(tmp_path):
    practised(tmp_path / "a", Askew(), 1)
    for rig, options, words in (
        (panda(), {"seed": 2}, "another --seed"),
        (load_rig("sim-ur5e"), {"seed": 1}, "another --rig"),
        (panda(), {}, "another run"),
    ):
        with pytest.raises(InputError, match=words):
            PracticeJournal(tmp_path / "a", rig, **options)
    with pytest.raises(InputError, match="another run"):
        PracticeJournal(tmp_path, panda())


def test_trials_resume_and_count_only_for_the_habits_that_they_tried(tmp_path):
    journal, better = (
        PracticeJournal(tmp_path, panda()),
        np.outer([1.5, -1.9, *[0] * 7], np.eye(len(CUES))[0]),
    )
    journal.save_bundle(SHIPPED_EXPERT, Habits.of(better, panda()))
    next(take_turns(bench := Askew(), LEARNER, better, journal, 8, 0))
    (journal := PracticeJournal(tmp_path, panda())).save_bundle(SHIPPED_EXPERT, Habits.of(better, panda()))
    assert list(take_turns(bench, LEARNER, better, journal, 8, 0)) == [(False, True)] * 7
    assert {style.grasp.any() for style in bench.styles[::2]} == {True, False}  # either may go first
    journal.save_bundle(SHIPPED_EXPERT, Habits.of(2 * better, panda()))
    assert not journal.record.trials


@pytest.mark.parametrize(("moved", "sideways"), [(0.002, 0.016), (0.02, 0.0)])
def test_a_camera_that_is_calibrated_somewhere_else_ends_the_habits_that_made_up_for_it(
    tmp_path, moved, sideways
):
    habits = Habits.of(np.outer(np.full(9, 2.0), np.eye(len(CUES))[0]), panda())
    folder = PracticeJournal(tmp_path, panda()).save_bundle(SHIPPED_EXPERT, habits)
    rig = panda().with_cameras(lambda c: {"position": (c.position[0] + moved, *c.position[1:])})
    style = open_habits(folder, rig).style_for(None, rig)
    assert [*style.grasp, *style.release] == pytest.approx([*[sideways] * 2, 0.008, *[sideways] * 2, 0.012])


def test_habits_make_another_policy_which_fits_only_its_own_arm(tmp_path):
    shutil.copytree(SHIPPED_EXPERT, folder := tmp_path / "bundle")
    shutil.copy(SAMPLES / "v1/habits.json", folder)
    assert load_expert(panda(), folder).fingerprint != load_expert(panda()).fingerprint
    assert open_habits(folder, panda()).style_for(None, panda()).release[2] == pytest.approx(-0.006)
    with pytest.raises(InputError, match="habits of a panda"):
        load_expert(load_rig("sim-ur5e"), folder)
    whole = json.loads((folder / "habits.json").read_text())
    for row in ([math.nan] * 6, [0], "none"):
        (folder / "habits.json").write_text(json.dumps(whole | {"weights": whole["weights"] | {"turn": row}}))
        with pytest.raises(InputError, match=r"habits\.json"):
            load_expert(panda(), folder)


def test_the_first_versions_of_a_journal_and_of_choices_open(tmp_path):
    assert read_manifest(PracticeRecord, SAMPLES / "v1/practice.json").attempts[0].success
    (tmp_path / "meta").mkdir()
    shutil.copy(SAMPLES / "v1/preferences.json", tmp_path / "meta")
    assert [choice.tie for choice in read_choices(tmp_path)] == [False, True]


@given(st.lists(st.floats(-1e6, 1e6), min_size=len(TRAITS), max_size=len(TRAITS)))
def test_no_style_is_faster_than_the_policy_or_far_from_it(traits):
    style = Style.of(np.array(traits), 1.0)
    assert 0.7 < style.pace <= 1 and np.abs([style.grasp, style.release]).max() <= 0.032


@pytest.mark.parametrize(
    ("top", "told", "lowest"), [(None, 0.004, 0), (0.03, 0.034, 0.03), (0.05, 0.016, 0.005)]
)
def test_no_style_presses_a_thing_into_the_table_a_block_or_a_bowl(top, told, lowest):
    others = (Bounds.round(np.array([0.4, 0.2]), 0.06, 0.0, top),) if top else ()
    skill, grasp = Skill("", BLOCK, np.array([0.4, 0.2, told]), Crowd(others)), Grasp(BLOCK.place, 0, 0, 0.06)
    styled, _ = load_expert(panda())._styled(skill, grasp, Style(release=np.array([0, 0, -0.018])))
    assert styled.place[2] == pytest.approx(lowest)


def test_dpo_finds_what_a_judge_cares_for_and_a_coin_teaches_it_little():
    rng, height = np.random.default_rng(0), TRAITS.index("release_z")
    differences = rng.normal(size=(60, len(TRAITS))) * np.sqrt(2)
    judged = [Pair(-np.sign(each[height]) * each) for each in differences]
    change = follow_preferences(NONE, judged)[:, 0]
    assert change[height] < -1.2 and np.abs(np.delete(change, height)).max() < 0.4 and foretold(judged) > 50
    tossed = [Pair(each) for each in differences]
    assert np.abs(follow_preferences(NONE, tossed)).max() < 0.4 and foretold(tossed) < 40


def motion(*rows):
    return HandPath(np.array([pose(row[:3]) for row in rows]), np.array([row[3] for row in rows], float))


def test_takeovers_move_the_grasp_to_where_the_person_made_it():
    missed = [(0.5, 0, 0.1, 1), (0.5, 0, 0.02, 0), (0.5, 0, 0.05, 1)]
    mended = [(0.516, 0, 0.03, 1), (0.516, 0, 0.02, 0), (0.5, 0.2, 0.1, 0), (0.5, 0.2, 0.03, 1)]
    pair = takeover(motion(*missed, *mended), np.arange(7) >= 2, panda())
    style = LEARNER.style(follow_preferences(NONE, [pair] * 10)[:, 0])
    assert style.grasp == pytest.approx([0.016, 0, 0], abs=0.002) and not style.release.any()

    pair = takeover(motion(*mended[:2], (0.5, 0.18, 0.1, 0), *mended[2:]), np.arange(5) >= 2, panda())
    style = LEARNER.style(follow_preferences(NONE, [pair] * 10)[:, 0])
    assert style.release == pytest.approx([0, 0.02, 0], abs=0.003) and not style.grasp.any()

    elsewhere = motion((0.3, 0.3, 0.2, 1), *mended)  # taken over on the way, which says nothing of its aim
    assert np.isnan(takeover(elsewhere, np.ones(5, bool), panda()).difference).all()


def test_the_pair_on_offer_is_the_most_alike():
    def episode(key, words, x):
        return EpisodeSummary(0, key, 9, 0.9, (words,), place=(x, 0, 0))

    episodes = [
        episode("a", "one", 0.3),
        episode("b", "two", 0.3),
        episode("c", "one", 0.6),
        episode("d", "one", 0.31),
    ]
    assert [each.key for each in next_pair(episodes, [])] == ["a", "d"]
    assert next_pair(episodes[:1], []) is None
