"""What a scripted operator's help, and learning from it, do for a deliberately under-trained policy.

    python benchmarks/corrections.py outputs/weak                 # every part, in order
    python benchmarks/corrections.py outputs/weak weak helped     # or some

It runs `vla` commands, and keeps each one's JSON, so that none runs twice.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from vla.data.reader import Dataset
from vla.data.schema import OPERATOR
from vla.rates import paired_gain

EPISODES, SEED = 400, 2_500_000  # in each round; the first


class Study:
    def __init__(self, folder: Path, rounds: int, workers: int) -> None:
        self.folder, self.rounds, self.workers = folder, range(rounds), f"--workers {workers}"
        folder.mkdir(parents=True, exist_ok=True)

    def vla(self, name: str, command: str) -> dict:
        if not (path := self.folder / f"{name}.json").exists():
            line = [sys.executable, "-m", "vla", *command.split(), "--json"]
            path.write_bytes(subprocess.check_output(line, cwd=self.folder))
        return json.loads(path.read_text())

    def score(self, bundle: str) -> dict:
        return self.vla(f"{bundle.replace('/', '-')}-score", f"eval --bundle {bundle} {self.workers}")

    def weak(self) -> dict:
        self.vla("data", f"collect --out data --episodes 150 --seed 2400000 {self.workers}")
        self.vla("run", "train --data data --out run --steps 1500")
        self.vla("bundle", "export --run run --out bundle")
        return self.score("bundle")

    def helped(self) -> dict:
        return self.vla("helped", f"teleop --bundle bundle --scripted 200 --seed 0 {self.workers}")

    def corrections(self) -> dict:
        bundle = "bundle"
        for number in self.rounds:
            options = f"--seed {SEED + 1000 * number} --record corrections{number} {self.workers}"
            self.vla(f"corrections{number}", f"teleop --bundle {bundle} --scripted {EPISODES} {options}")
            bundle = self._improve(bundle, "corrections", number)
        return self.score(bundle) | {"frames": [self._driven(f"corrections{n}") for n in self.rounds]}

    def demonstrations(self) -> dict:
        """In each round, whole demonstrations until they have as many frames as its corrections."""
        bundle = "bundle"
        for number in self.rounds:
            name, wanted, episodes = f"demonstrations{number}", self._driven(f"corrections{number}"), 0
            while (short := wanted - (self._driven(name) if episodes else 0)) > 0:
                episodes += max(short // 40, 1)
                options = f"--seed {SEED + 1000 * number} --record {name} {self.workers}"
                self.vla(f"{name}-{episodes}", f"teleop --scripted {episodes} {options}")
            bundle = self._improve(bundle, "demonstrations", number)
        return self.score(bundle) | {"frames": [self._driven(f"demonstrations{n}") for n in self.rounds]}

    def _improve(self, bundle: str, kind: str, number: int) -> str:
        new, out = " ".join(f"--corrections {kind}{n}" for n in range(number + 1)), f"after-{kind}{number}"
        self.vla(out, f"improve --bundle {bundle} --data data {new} --out {out} --episodes 0")
        return f"{out}/bundle"

    def _driven(self, name: str) -> int:
        data = Dataset(self.folder / name)
        return sum(
            int((data.read(entry, ["control"])["control"] == OPERATOR).sum()) for entry in data.episodes
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Help, and learning from it.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["weak", "helped", "corrections", "demonstrations"])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    study = Study(options.folder, options.rounds, options.workers)
    before = [row["success"] for row in study.weak()["results"]]
    for part in options.parts:
        report = getattr(study, part)()
        gain = paired_gain([row["success"] for row in report.pop("results")], before)
        print(json.dumps({part: report | {"gain": gain}}), flush=True)


if __name__ == "__main__":
    main()
