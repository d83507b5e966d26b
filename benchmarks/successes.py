"""Keeps a dataset's successful episodes, labelled with what was really done, for the planner's baseline.

python benchmarks/successes.py outputs/world/play outputs/world/successes
"""

import sys
from pathlib import Path

import numpy as np

from vla.data.reader import Dataset
from vla.data.schema import IMAGE_PREFIX, decode_image, encode_episode
from vla.data.writer import DatasetWriter
from vla.evaluation.expert import PLAN_STEPS


def main() -> None:
    source, root = Dataset(Path(sys.argv[1])), Path(sys.argv[2])
    features = {name: feature for name, feature in source.features.items() if "." in name or name == "action"}
    with DatasetWriter(root, source.fps, features, source.provenance) as writer:
        kept = [
            entry
            for entry in source.episodes
            if source.read(entry, ["labels.success"])["labels.success"].any()
        ]
        for entry in kept[writer.episodes :]:
            columns = source.read(entry, [*features, "task_index"])
            for name in (name for name in features if name.startswith(IMAGE_PREFIX)):
                columns[name] = np.array([decode_image(frame) for frame in columns[name]])
            done = columns["action"] = columns["arm.executed_action"]
            ahead = np.minimum(np.arange(len(done))[:, None] + np.arange(PLAN_STEPS), len(done) - 1)
            columns["labels.plan"] = done[ahead]
            writer.add(encode_episode(source.tasks[columns["task_index"][0, 0]], columns, features))
    print(f"{len(kept)} of {len(source.episodes)} episodes")


if __name__ == "__main__":
    main()
