"""Checks that this machine can run a bundle at the control rate. It needs no arm and no simulator."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from vla.runtime.bundle import REFERENCES, Bundle
from vla.runtime.devices import Arrays, Graph, OnnxGraph, onnx_graph
from vla.runtime.network import Network
from vla.runtime.planner import with_world
from vla.runtime.policy import LearnedPolicy
from vla.runtime.references import BOUNDS, measure_parity, read_references
from vla.runtime.types import Observation
from vla_drivers.clock import RealClock, Ticker
from vla_drivers.rig import Rig
from vla_safety.types import Command, JointState

_SAMPLES, _LONGEST = 300, 10.0  # of one timing, and the seconds that they may take
_GRAPH_SECONDS = 0.3  # that one graph is timed for
_PARITY = 1e-3  # of an output's largest value
_TASK = "put the red block in the blue bowl"
_FULL_POWER = "close other programs, and set the machine's power mode to its highest"


@dataclass(frozen=True)
class Check:
    """One line of `vla doctor`."""

    name: str
    ok: bool
    detail: str
    fix: str  # what to do if it is not ok
    warning: bool = False  # worth a look, but no reason not to run


def examine(bundle: Bundle, rig: Rig, device: str) -> list[Check]:
    language, graph = bundle.graphs(device)
    spec, precision, references = bundle.manifest.spec, bundle.manifest.precision, bundle.read(REFERENCES)
    parity, bounds = measure_parity(spec, language, graph, references), BOUNDS[precision]

    inputs, parts = read_references(references)[0][0], (spec, bundle.vocabulary(), language, graph)
    images = {name: inputs[f"image_{name}"][0] for name in spec.cameras}
    seen = Observation(
        0.0, _TASK, images, JointState(0.0, rig.home, 1.0, 0 * rig.home), Command(rig.home, 1.0)
    )
    policy = LearnedPolicy(*parts, rig) if spec.joints else None  # without joints it has no rig
    decide: Callable[[], object] = (
        partial(policy.decide, seen)
        if policy
        else partial(Network(*parts).run, _TASK, np.array(spec.state.q01), images)
    )
    decide()
    decision = _p99(decide)
    checks = [
        Check(
            "references",
            parity.within(bounds),
            f"{precision} on {device} is within {parity} of its references; the bounds are {bounds}",
            "use another --device, or export at a higher --precision",
        ),
        Check(
            "policy",
            decision < 1 / spec.rate,
            f"a decision takes {decision * 1e3:.1f} ms at p99, of a period of {1e3 / spec.rate:.0f} ms",
            f"use a faster --device or --precision; {_FULL_POWER}",
        ),
        *examine_ticks(rig),
    ]
    if policy:
        planner = with_world(policy, bundle, rig, None)
        seconds = _p99(lambda: planner.decide(seen))
        detail = f"a decision with it takes {seconds * 1e3:.1f} ms at p99, with no detour to plan"
        fix = f"among obstacles the arm will move in fits and starts; {_FULL_POWER}"
        checks.append(Check("planner", seconds < 0.25 / spec.rate, detail, fix, warning=True))
    return checks


def examine_ticks(rig: Rig) -> list[Check]:
    gate, tick = _p99(_gate_ticks(rig)), rig.limits.tick
    late = _late_ticks(tick)
    return [
        Check(
            "gate",
            gate < tick / 2,
            f"{gate * 1e3:.2f} ms at p99, of a tick of {tick * 1e3:.0f} ms",
            _FULL_POWER,
        ),
        Check(
            "clock",
            late <= _SAMPLES / 100,
            f"{late} of {_SAMPLES} empty ticks were late by half a period",
            _FULL_POWER,
        ),
    ]


def examine_graphs(files: Iterable[Path], device: str) -> list[Check]:
    return [examine_graph(file, onnx_graph(file.read_bytes(), device), device) for file in files]


def examine_graph(file: Path, graph: OnnxGraph, device: str) -> Check:
    """The graph of that ONNX file, on made-up inputs."""
    inputs = graph.example()
    expected = None if device == "cpu" else _outputs(onnx_graph(file.read_bytes()), inputs)
    return graph_check(f"{file.parent.name}/{file.stem}", device, partial(_outputs, graph, inputs), expected)


def graph_check(
    name: str, device: str, run: Callable[[], Sequence[np.ndarray]], expected: Sequence[np.ndarray] | None
) -> Check:
    """Times one graph, and compares its outputs with those `expected` from the CPU."""
    outputs, seconds = run(), [seconds_for(run)]
    while len(seconds) < _SAMPLES and sum(seconds) < _GRAPH_SECONDS:
        seconds.append(seconds_for(run))
    ok = all(np.isfinite(each).all() for each in outputs)
    detail = f"{1e3 * np.median(seconds):.2f} ms on {device}"
    if expected is not None:
        gap = max(
            np.abs(np.subtract(got, wanted, dtype=float)).max() / (np.abs(wanted).max() or 1)
            for got, wanted in zip(outputs, expected, strict=True)
        )
        ok = ok and gap <= _PARITY
        detail = f"{detail}, and within {gap:.1e} of the CPU; the bound is {_PARITY:.0e}"
    return Check(name, bool(ok), detail, "use another --device")


def _outputs(graph: Graph, inputs: Arrays) -> list[np.ndarray]:
    return list(graph(inputs).values())


def peak_memory_mb() -> float | None:
    """Linux only. Unlike `getrusage`, this leaves out the process that started this one."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else None


def _gate_ticks(rig: Rig) -> Callable[[], None]:
    """One tick of moving between home and park, with an imagined arm that follows exactly."""
    gate, state = rig.gate(), JointState(0.0, rig.home, 1.0, 0 * rig.home)
    targets = cycle([np.array(rig.robot.park)] * 50 + [rig.home] * 50)
    gate.arm(state, state.time)

    def tick() -> None:
        nonlocal state
        sent = gate.step(Command(next(targets), 1.0), state, state.time).command
        state = JointState(state.time + rig.limits.tick, sent.joints, 1.0, state.load)

    return tick


def _late_ticks(period: float) -> int:
    ticker, late = Ticker(RealClock(), period), 0
    for _ in range(_SAMPLES):
        ticker.wait()
        late += ticker.lateness > period / 2
    return late


def _p99(work: Callable[[], object]) -> float:
    seconds: list[float] = []
    while len(seconds) < _SAMPLES and sum(seconds) < _LONGEST:
        seconds.append(seconds_for(work))
    return float(np.percentile(seconds, 99))


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
