"""Scores one policy or two on a real arm: they take turns, and a person judges each trial."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vla.hardware.prompts import Ask
from vla.runtime.result import Outcome
from vla.runtime.types import Policy
from vla.station import Options, open_station
from vla_configs import Config, read_text, validate
from vla_configs.storage import write_atomically
from vla_drivers.rig import Rig
from vla_safety.errors import InputError


class JudgedRun(Config):
    """One run on a real arm, as a person judged it."""

    policy: str
    instruction: str
    success: bool


class Trials(Config):
    """The stored trials of one evaluation."""

    upgrades = ()

    version: int = 1
    trials: list[JudgedRun]


def read_trials(path: Path) -> list[JudgedRun]:
    try:
        return validate(Trials, json.loads(read_text(path)), str(path)).trials if path.exists() else []
    except json.JSONDecodeError:
        raise InputError(f"{path} is damaged; delete it to begin the trials again") from None


def take_turns(
    rig: Rig,
    policies: Mapping[str, Policy],
    instructions: Sequence[str],
    rounds: int,
    path: Path,
    options: Options,
    ask: Ask,
    judge: Callable[[str], bool],
) -> list[JudgedRun]:
    """Each round has one layout and one task for all policies. The person is not told which goes first.

    Each score is saved to `path` at once, and the same call goes on from there.
    """
    trials, names, total = read_trials(path), list(policies), len(policies) * rounds
    if any(trial.policy not in names for trial in trials):
        raise InputError(f"{path} holds the trials of another policy; delete it, or name another --out")
    while len(trials) < total:
        number, turn = divmod(len(trials), len(names))
        name = names[(turn + 1 + np.random.default_rng(number).integers(2)) % len(names)]
        instruction = instructions[number % len(instructions)]
        layout = "Put things back as they were" if turn else "Set the table afresh"
        ask(f'Trial {len(trials) + 1} of {total}: "{instruction}". {layout}, stand clear', None)
        policies[name].prepare(instruction)
        its_rig = getattr(policies[name], "rig", rig)  # a server may want other frames
        with open_station(
            its_rig, policies[name], options=replace(options, instruction=instruction)
        ) as station:
            station.record(result := station.run(instruction))
        if result.outcome is Outcome.STOPPED and "interrupted by SIG" in result.reason:
            raise KeyboardInterrupt
        success = judge(f"{result.outcome.value}: {result.reason}\nIs the task done?")
        trials.append(JudgedRun(policy=name, instruction=instruction, success=success))
        write_atomically(path, Trials(trials=trials).model_dump_json(indent=2).encode())
    return trials[:total]
