"""How much of what people say the offline reader reads, from text alone.

The sentences of sentences.txt are model-written. Those of the suite `unseen` come from the simulator.

python benchmarks/sentences.py [--show]
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from vla.language import Refusal, Request, plain_sentence, read
from vla.rates import wilson_interval
from vla_sim.suites import draw_trials

NO_MOTION = "no motion"
SEEDS = range(1_000_000, 1_000_500)


def cases() -> Iterator[tuple[str, str, str]]:
    """Each sentence, after its section and before its meaning."""
    section = ""
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            sentence, meaning = line.split(" | ")
            yield section, sentence, meaning


def reading(sentence: str) -> str:
    try:
        meant = read(sentence)
    except Refusal:
        return NO_MOTION
    if not isinstance(meant, Request):
        return NO_MOTION
    return re.sub(r"\b(put|the) ", "", "; ".join(meant.understood)) + " (standing)" * bool(meant.timing)


def verdict(got: str, meaning: str) -> str:
    """With "to the tray", the reader rightly leaves open whether it is in or on."""
    if re.fullmatch(re.escape(got).replace(re.escape("in or on"), "(in|on)"), meaning):
        return "right"
    return "asked" if got == NO_MOTION else "misread"


def outcomes() -> Iterator[tuple[str, str, str]]:
    """Each sentence, after its section and its verdict."""
    for section, sentence, meaning in cases():
        yield section, verdict(reading(sentence), meaning), sentence
    for trial in (draw_trials("unseen", seed)[0] for seed in SEEDS):
        assert trial.task
        try:
            got = plain_sentence(trial.instruction)
        except Refusal:
            got = NO_MOTION
        meaning = plain_sentence(f"move the {trial.task.object} to the {trial.task.target}")
        yield "unseen", verdict(got, meaning), trial.instruction


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="list the sentences that were not read rightly")
    show = parser.parse_args().show
    sections = defaultdict[str, Counter[str]](lambda: Counter(right=0, asked=0, misread=0))
    for section, outcome, sentence in outcomes():
        sections[section][outcome] += 1
        if show and outcome != "right":
            print(f"{outcome}: {sentence} | {reading(sentence)}")
    for section, counts in sections.items():
        interval = [round(bound, 3) for bound in wilson_interval(counts["right"], counts.total())]
        print(json.dumps({section: counts.total(), **counts, "right, 95% interval": interval}))


if __name__ == "__main__":
    main()
