"""The backbone on labelled photographs, through `vla look`; or with --time, what its looks cost.

The folder's labels.json lists each `file` with `present`, a box for each name, and the `absent` names.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from vla.perception.backbone import Backbone
from vla.perception.boxes import overlap
from vla.perception.photograph import read_photograph
from vla.perception.towers import resized
from vla.pool import all_cores

RIGHT = 0.5  # overlap with the labelled box


def score(folder: Path, photographs: list[dict]) -> None:
    counts = Counter()
    for each in photographs:
        names = [f"--find={name}" for name in (*each["present"], *each["absent"])]
        with tempfile.TemporaryDirectory() as scratch:
            look = [
                sys.executable,
                "-m",
                "vla",
                "look",
                folder / each["file"],
                "--out",
                f"{scratch}/look.png",
            ]
            found = json.loads(subprocess.check_output([*look, *names, "--json"]))["found"]
        for name, matches in found.items():
            if name in each["absent"]:
                verdict = "imagined" if matches else "refused"
            elif matches:
                verdict = "found" if overlap(matches[0]["box"], each["present"][name]) >= RIGHT else "wrong"
            else:
                verdict = "missed"
            counts[verdict] += 1
            if verdict not in ("found", "refused"):
                print(f"{each['file']}: {name}: {verdict}")
    present, absent = (sum(len(each[key]) for each in photographs) for key in ("present", "absent"))
    print(f"found {counts['found']}/{present}, wrong {counts['wrong']}, refused {counts['refused']}/{absent}")


def cost(folder: Path, photographs: list[dict], threads: int) -> None:
    """Each first look is at a new frame, 640 pixels wide, with two names. The models are already loaded."""
    began = time.perf_counter()
    backbone, rng, seconds = Backbone(threads=threads), np.random.default_rng(0), []
    print(f"loading: {time.perf_counter() - began:.1f} s")
    for each in (each for each in photographs if len(each["present"]) >= 2):
        frame, names = resized(read_photograph(folder / each["file"]), 480, 640), list(each["present"])[:2]
        noisy = rng.normal(frame, 3).clip(0, 255).astype(np.uint8)
        for view in (frame, noisy):
            began, used = time.perf_counter(), time.process_time()
            backbone.find(view, names)
            seconds.append((time.perf_counter() - began, time.process_time() - used))
    for label, times in (("first look", seconds[::2]), ("unchanged but for noise", seconds[1::2])):
        wall, used = np.median(times, axis=0)
        print(f"{label}: median {wall:.3f} s, and {used:.3f} s of processor time, on {threads} threads")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--threads", type=int, default=all_cores())
    options = parser.parse_args()
    labels = json.loads((options.folder / "labels.json").read_text())
    cost(options.folder, labels, options.threads) if options.time else score(options.folder, labels)
