import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support import SAMPLES, VLA, contents, panda, vla, with_limits
from vla.collect.episodes import Collection, collect
from vla.data import writer
from vla.data.reader import Dataset
from vla.data.recipe import Recipe
from vla.data.schema import decode_image
from vla.evaluation.episode import Episode
from vla_safety.errors import InputError
from vla_sim.suites import TRAINING_SEEDS, draw_demonstration
from vla_sim.things import THINGS

FRONT = "observation.images.front"


def grow(root, episodes, seed=TRAINING_SEEDS):
    return list(collect(Collection(panda()), root, episodes, seed, workers=1))


def test_a_dataset_holds_the_frames_the_task_and_every_pose(demonstrations):
    dataset, trial = Dataset(demonstrations), draw_demonstration(TRAINING_SEEDS + 1)
    rows = dataset.read(dataset.episodes[1], list(dataset.features))
    assert dataset.tasks[rows["task_index"][0, 0]] == trial.instruction
    with Episode(panda(), trial) as episode:
        assert (decode_image(rows[FRONT][0]) == episode.cameras["front"].read().image).all()
    for placed, kind, pose in zip(
        trial.scene.things, rows["labels.kinds"][0], rows["labels.poses"][0].reshape(-1, 7), strict=False
    ):
        assert THINGS[kind] == placed.thing and pose[:2] == pytest.approx([placed.x, placed.y])
    assert rows["index"][0, 0] == dataset.episodes[0].length
    assert rows["timestamp"] == pytest.approx(rows["frame_index"] / 10, abs=1e-5)


def test_an_opening_is_the_first_frame_of_its_demonstration(tmp_path, demonstrations):
    list(collect(Collection(panda(), experience="openings"), tmp_path / "few", 2, TRAINING_SEEDS, workers=1))
    openings, whole = Dataset(tmp_path / "few"), Dataset(demonstrations)
    columns = [FRONT, "labels.plan", "labels.sightings.front"]
    first, rows = (each.read(each.episodes[1], columns) for each in (openings, whole))
    assert openings.frames == 2 and all(np.array_equal(first[name], rows[name][:1]) for name in columns)


def test_it_has_what_the_official_loader_needs(demonstrations):
    dataset, stats = Dataset(demonstrations), json.loads((demonstrations / "meta/stats.json").read_text())
    assert pq.read_schema(demonstrations / "meta/tasks.parquet").pandas_metadata["index_columns"] == ["task"]
    assert set(pq.read_schema(dataset.episodes[0].path).names) == set(dataset.features) == set(stats)
    assert set(stats["action"]) == {"min", "max", "mean", "std", "count", "q01", "q10", "q50", "q90", "q99"}
    assert np.shape(stats[FRONT]["q50"]) == (3, 1, 1)
    actions = np.concatenate([dataset.read(episode, ["action"])["action"] for episode in dataset.episodes])
    assert stats["action"]["std"] == pytest.approx(actions.std(axis=0), abs=1e-6)
    assert stats["action"]["count"] == [dataset.frames]


def test_it_loads_with_lerobot(demonstrations):
    if not os.environ.get("LEROBOT_PYTHON"):
        pytest.skip("needs LeRobot in an environment of its own: make test-lerobot")
    script = f"""import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
data = LeRobotDataset("local/x", root=sys.argv[1], video_backend="pyav")
last = data[len(data) - 1]
print(json.dumps([len(data), last["task"], last["action"].tolist(), last["{FRONT}"].mean((1, 2)).tolist()]))
"""
    command = [os.environ["LEROBOT_PYTHON"], "-c", script, demonstrations]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    frames, task, action, colour = json.loads(printed.splitlines()[-1])
    dataset = Dataset(demonstrations)
    last = dataset.read(dataset.episodes[-1], [FRONT, "action"])
    assert (frames, task) == (dataset.frames, dataset.tasks[-1]) and action == pytest.approx(
        last["action"][-1]
    )
    assert colour == pytest.approx(decode_image(last[FRONT][-1]).mean(axis=(0, 1)) / 255, abs=1e-4)


def test_a_ctrl_c_is_not_lost_in_an_import_while_an_episode_is_written():
    """pyarrow imports dateutil when it first infers a type, and ignores whatever that raises."""
    program = """
import sys
import numpy as np
from vla.data import schema, writer
stats = schema.encode_episode("a task", {"x": np.ones((2, 1))}, {"x": schema.Feature("float32", (1,))}).stats
sys.addaudithook(lambda event, arguments: event == "import" and print(arguments[0]))
writer.episode_row(0, range(2), ["a task"], stats, {"front": (0.0, 0.2)})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == ""


def test_a_killed_collection_resumes_to_the_same_dataset(tmp_path, demonstrations):
    root = tmp_path / "data"
    process = subprocess.Popen([*VLA, "collect", "--out", root, "--episodes", "50", "--workers", "1"])
    while not (root / "data/chunk-000/file-001.parquet").exists():
        assert process.poll() is None
        time.sleep(0.001)
    process.kill()
    process.wait()
    assert 1 <= len(Dataset(root).episodes) <= 2
    assert vla("collect", "--out", root, "--episodes", 4, "--workers", 2).returncode == 0
    assert contents(root) == contents(demonstrations)


@pytest.mark.parametrize("last_write", ["file-004.parquet", "tasks.parquet", "info.json"])
def test_a_failed_write_loses_only_its_own_episode(tmp_path, demonstrations, monkeypatch, last_write):
    root, write = shutil.copytree(demonstrations, tmp_path / "data"), writer.write_atomically

    def until_full(path, data):
        if path.name == last_write and (root / "data/chunk-000/file-004.parquet").exists():
            raise OSError("No space left on device")
        write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(writer, "write_atomically", until_full)
        grow(root, 5)
    assert len(Dataset(root).episodes) == 4
    grow(root, 4)
    assert contents(root) == contents(demonstrations)


def test_it_will_not_write_over_other_data(tmp_path, demonstrations):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        grow(tmp_path, 1)
    with pytest.raises(InputError, match="another rig, seed"):
        grow(demonstrations, 5, seed=7)
    with pytest.raises(InputError, match="already has 4"):
        grow(demonstrations, 2)
    first = collect(Collection(panda()), demonstrations, 4, TRAINING_SEEDS, 1)
    next(first)
    with pytest.raises(InputError, match="another process"):
        grow(demonstrations, 4)
    first.close()


@pytest.mark.parametrize(
    "name", ["meta/info.json", "meta/tasks.parquet", "meta/vla.json", "data/chunk-000/file-000.parquet"]
)
def test_a_damaged_file_is_named(tmp_path, demonstrations, name):
    root = shutil.copytree(demonstrations, tmp_path / "data")
    (root / name).write_bytes((root / name).read_bytes()[:200])
    with pytest.raises(InputError, match=f"{name} is missing or damaged"):
        dataset = Dataset(root)
        dataset.read(dataset.episodes[0], ["action"])


def test_a_version_1_dataset_still_opens():
    dataset = Dataset(SAMPLES / "v1/dataset")
    rows = dataset.read(dataset.episodes[0], list(dataset.features))
    assert dataset.provenance.robot == "panda" and decode_image(rows[FRONT][-1]).shape == (16, 16, 3)
    assert rows["action"].shape == (dataset.frames, 7) and rows["labels.done"][-1, 0]


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        (["meta/info.json"], "has lost .*info.json"),
        (["meta"], "has lost .*info.json"),
        (["meta/info.json", "data"], "has lost .*info.json"),
        (["meta/vla.json"], "has lost meta/vla.json"),
        (["meta/tasks.parquet"], "tasks.parquet is missing"),
        (["meta/episodes"], "describes 0"),
        (["data/chunk-000/file-002.parquet"], "has lost .*file-002"),
    ],
)
def test_a_dataset_that_has_lost_files_is_refused_as_it_is(tmp_path, demonstrations, lost, message):
    root = shutil.copytree(demonstrations, tmp_path / "data")
    for name in lost:
        (root / name).rename(tmp_path / f"lost-{name.replace('/', '-')}")
    before = contents(root)
    with pytest.raises(InputError, match=message):
        grow(root, 5)
    assert contents(root) == before


def test_an_outdated_info_file_costs_no_episode(tmp_path, demonstrations):
    root = shutil.copytree(demonstrations, tmp_path / "data")
    grow(tmp_path / "earlier", 1)
    shutil.copy(tmp_path / "earlier/meta/info.json", root / "meta")
    before = contents(root)
    with pytest.raises(InputError, match=r"counts 1 episodes, but there is also .*file-003"):
        grow(root, 5)
    assert contents(root) == before


OTHER_KINDS = {
    "experience": lambda: Collection(panda(), experience="play"),
    "bundle": lambda: Collection(panda(), driver=SAMPLES / "v1/bundle"),
    "rig": lambda: Collection(with_limits(panda(), tool_speed=0.1)),
}


@pytest.mark.parametrize("option", OTHER_KINDS)
def test_kinds_of_episode_are_never_mixed(demonstrations, option):
    before = contents(demonstrations)
    with pytest.raises(InputError, match=f"another --{option}"):
        list(collect(OTHER_KINDS[option](), demonstrations, 5, TRAINING_SEEDS, 1))
    assert contents(demonstrations) == before


def test_a_bundle_counts_by_its_weights_and_not_by_its_place(tmp_path):
    copy = shutil.copytree(SAMPLES / "v1/world-bundle", tmp_path / "bundle")
    first = Recipe.of(panda(), SAMPLES / "v1/world-bundle", True, planner="on")
    first.check_repeated(Recipe.of(panda(), copy, True, planner="on"), tmp_path)
    with pytest.raises(InputError, match=r"another --planner \(on, not off\)"):
        first.check_repeated(Recipe.of(panda(), copy, True, planner="off"), tmp_path)
    shutil.rmtree(copy / "world")
    with pytest.raises(InputError, match="another --bundle"):
        first.check_repeated(Recipe.of(panda(), copy, True, planner="on"), tmp_path)


def test_a_dataset_from_before_recipes_grows_by_its_own_kind_only(tmp_path, demonstrations):
    root = shutil.copytree(demonstrations, tmp_path / "data")
    (root / ".lock").touch()
    for path in root.glob("meta/episodes/*/*.parquet"):
        pq.write_table(pq.ParquetFile(path).read().replace_schema_metadata(), path)
    for option, why in (("experience", "another rig, seed"), ("bundle", "another kind of episode")):
        with pytest.raises(InputError, match=why):
            list(collect(OTHER_KINDS[option](), root, 5, TRAINING_SEEDS, 1))
    assert grow(root, 5) == [4, 5]
