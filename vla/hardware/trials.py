"""Compares two policies on a real arm: they take turns, and a person scores each trial."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from vla.hardware.prompts import Ask
from vla.runtime.result import Outcome
from vla.runtime.types import Policy
from vla.station import Options, open_station
from vla_configs import Config, read_text, validate
from vla_configs.storage import write_atomically
from vla_drivers.rig import Rig
from vla_safety.errors import InputError


class Trial(Config):
    policy: Literal["old", "new"]
    instruction: str
    success: bool


class Trials(Config):
    upgrades = ()

    version: int = 1
    trials: list[Trial]


def read_trials(path: Path) -> list[Trial]:
    try:
        return validate(Trials, json.loads(read_text(path)), str(path)).trials if path.exists() else []
    except json.JSONDecodeError:
        raise InputError(f"{path} is damaged; delete it to begin the trials again") from None


def take_turns(
    rig: Rig,
    policies: Mapping[str, Policy],
    instructions: Sequence[str],
    pairs: int,
    path: Path,
    options: Options,
    ask: Ask,
    judge: Callable[[str], bool],
) -> list[Trial]:
    """Each pair has one layout and one task. The person is not told which policy goes first.

    Each score is saved to `path` at once, and the same call goes on from there.
    """
    trials = read_trials(path)
    while len(trials) < 2 * pairs:
        pair, second = divmod(len(trials), 2)
        name: Literal["old", "new"] = "new" if np.random.default_rng(pair).integers(2) == second else "old"
        instruction = instructions[pair % len(instructions)]
        layout = "Put things back as they were" if second else "Set the table afresh"
        ask(f'Trial {len(trials) + 1} of {2 * pairs}: "{instruction}". {layout}, stand clear', None)
        policies[name].prepare(instruction)
        with open_station(rig, policies[name], options=replace(options, instruction=instruction)) as station:
            station.record(result := station.run(instruction))
        if result.outcome is Outcome.STOPPED and "interrupted by SIG" in result.reason:
            raise KeyboardInterrupt
        success = judge(f"{result.outcome.value}: {result.reason}\nIs the task done?")
        trials.append(Trial(policy=name, instruction=instruction, success=success))
        write_atomically(path, Trials(trials=trials).model_dump_json(indent=2).encode())
    return trials[: 2 * pairs]
