"""How well the finder of obstacles measures what stands on a suite's tables, from their first frame.

python benchmarks/finder.py clutter
python benchmarks/finder.py objects-clutter --objects FOLDER [--bundle B]
"""

import argparse
import json
from pathlib import Path

import numpy as np

from vla.evaluation.suites import Evaluation
from vla.rates import wilson_interval
from vla.runtime.bounds import Bounds
from vla.runtime.planner import sight_of
from vla.runtime.world.bundle import open_world
from vla.runtime.world.clearance import TALL, gaps
from vla_drivers.rig import load_rig
from vla_sim.camera import SimCamera
from vla_sim.scene import Scene
from vla_sim.things import VASE_RADIUS
from vla_sim.world import World

NEAR = 0.03  # metres from a thing's edge, within which a find is of that thing


def tall_things(world: World, scene: Scene) -> list[Bounds]:
    props = [Bounds.of(world.prop_points(index)) for index in range(len(scene.props))]
    vases = [Bounds.round(np.array([each.x, each.y]), VASE_RADIUS, 0.0, each.height) for each in scene.vases]
    return [each for each in props + vases if each.height > TALL]


def errors(true: Bounds, found: Bounds) -> tuple[float, float, float]:
    return (
        np.linalg.norm(true.place - found.place),
        abs(true.top - found.top),
        abs(true.axes - found.axes).max(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="The finder's errors, against the simulator's truth.")
    parser.add_argument("suite")
    parser.add_argument("--objects", type=Path)
    parser.add_argument("--bundle", type=Path, help="one with a world model of its own")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=100)
    options, rig = parser.parse_args(), load_rig("sim-panda")
    sight = sight_of(rig, open_world(options.bundle))
    suite = Evaluation(rig, options.suite, objects=options.objects)
    things, phantoms, measured = 0, 0, []
    for seed in range(options.seed, options.seed + options.episodes):
        (trial,) = suite.trials(seed)
        with World(rig, trial.scene) as world:
            frame = SimCamera(world, rig.config.cameras[sight.camera]).read().image
            truth = tall_things(world, trial.scene)
        found = [each.bounds for each in sight.look(frame, rig.home) if each.bounds.height > TALL]
        things += len(truth)
        phantoms += sum(all(gaps(true, each.place) > NEAR for true in truth) for each in found)
        for true in truth:
            if near := [each for each in found if gaps(true, each.place) <= NEAR]:
                measured.append(min(errors(true, each) for each in near))
    middle, high = (1e3 * np.percentile(measured, (50, 90), axis=0)).round(1).tolist()
    report = {
        "things": things,
        "found": len(measured),
        "ci95": wilson_interval(len(measured), things),
        "not_there": phantoms,
        "error_mm_p50_p90": dict(
            zip(("place", "height", "outline"), zip(middle, high, strict=True), strict=True)
        ),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
