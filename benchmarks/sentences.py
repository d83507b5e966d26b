"""How much of what people say the offline reader reads, from text alone. The sentences are model-written.

python benchmarks/sentences.py [--show]
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from vla.language import Refusal, Request, read
from vla.rates import wilson_interval

NO_MOTION = "no motion"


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="list the sentences that were not read rightly")
    show = parser.parse_args().show
    sections = defaultdict[str, Counter[str]](lambda: Counter(right=0, asked=0, misread=0))
    for section, sentence, meaning in cases():
        outcome = verdict(got := reading(sentence), meaning)
        sections[section][outcome] += 1
        if show and outcome != "right":
            print(f"{outcome}: {sentence} | {got}")
    for section, counts in sections.items():
        interval = [round(bound, 3) for bound in wilson_interval(counts["right"], counts.total())]
        print(json.dumps({section: counts.total(), **counts, "right, 95% interval": interval}))


if __name__ == "__main__":
    main()
