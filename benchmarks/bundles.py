"""Times bundles against each other, in turns on the same observation.

python benchmarks/bundles.py vla/bundles/nano outputs/fp16 outputs/int8
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

from beside_lerobot import observe

from vla.evaluation.bench import percentiles
from vla.runtime.doctor import seconds_for
from vla.runtime.policy import load_policy
from vla_drivers.rig import load_rig

ROUNDS, TURN = 20, 0.05  # seconds, and at least one decision


def main() -> None:
    rig = load_rig("sim-panda")
    seen, policies = observe(rig), {name: load_policy(Path(name), rig) for name in sys.argv[1:]}
    seconds: dict[str, list[float]] = {name: [] for name in policies}
    for _ in range(ROUNDS):
        for name, policy in policies.items():
            end = time.monotonic() + TURN
            while time.monotonic() < end:
                seconds[name].append(seconds_for(partial(policy.decide, seen)))
    print(json.dumps({name: percentiles(values) for name, values in seconds.items()}, indent=2))


if __name__ == "__main__":
    main()
