"""The suites: from a seed to a scene and what is asked in it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from vla_configs import suggest
from vla_safety.errors import InputError
from vla_sim import _workshop, grammar
from vla_sim.clutter import add_vases
from vla_sim.disturbance import KINDS, Disturbance, draw_disturbance
from vla_sim.long import LongTask, draw_long
from vla_sim.props import errands
from vla_sim.scene import Conditions, Scene, draw_things, lay_out, shifted_conditions, tasks_among
from vla_sim.settings import FULL_SIZE, Setting
from vla_sim.supports import lay_out_with
from vla_sim.things import THINGS, Task, Thing

# Seeds below the first are for published figures. Nothing is tuned or trained on them.
TUNING_SEEDS = 1_000_000
TRAINING_SEEDS = 2_000_000

SUITES = (
    "standard",
    "swap",
    "unseen",
    "shifted",
    "absent",
    "delayed",
    "clutter",
    "disturbed",
    "workshop",
    "long",
)


@dataclass(frozen=True)
class Trial:
    """One instruction in one scene. With no task, the right answer is to refuse."""

    scene: Scene
    instruction: str
    task: Task | None
    latency: tuple[float, float] = (0.0, 0.0)  # each chunk arrives this late: least and most
    disturbance: Disturbance | None = None
    long: LongTask | None = None  # in place of a task
    errand: errands.Errand | None = None  # and so is this

    def mishaps(self) -> Generator:
        """For what is drawn as the trial runs. Each layout has its own, and gives the same again."""
        return _generator(self.instruction, zlib.crc32(repr(self.scene.things).encode()))


def check_suite(name: str) -> str:
    suite = name.strip().lower()
    if suite not in (known := SUITES + errands.SUITES):
        raise InputError(f"there is no suite {name!r}; {suggest(suite, known)}")
    return suite


def draw_trials(
    suite: str, seed: int, wordings: Sequence[str] = (), setting: Setting = FULL_SIZE, layout: int = 0
) -> list[Trial]:
    """The trials of one episode, which succeeds when all of them do. Only `swap` has two.

    `wordings` are sentences with {object} and {target}; they limit the targets to bowls.
    Each `layout` has the same things and words, in other places.
    """
    if suite in errands.SUITES:
        raise InputError(f"the suite {suite} needs a folder of objects; use `vla eval --objects FOLDER`")
    if wordings and suite in ("workshop", "long"):
        raise InputError(f"the suite {suite} has its own sentences; leave out --wordings")
    if layout:
        trials = draw_trials(suite, seed, wordings, setting)
        rng = _generator(f"{suite}, layout {layout}", seed)
        return _laid_out_again(suite, trials, rng, setting)
    # `delayed` has the very episodes of `standard`, so that the two can be compared in pairs.
    rng = _generator("standard" if suite == "delayed" else suite, seed)
    if suite == "workshop":
        return [Trial(*_workshop.set_table(rng, setting))]
    if suite == "long":
        long = draw_long(rng)
        return [
            Trial(
                lay_out_with(long.things, long.start, rng, Conditions(), setting),
                long.request,
                None,
                long=long,
            )
        ]
    shape = "bowl" if wordings else grammar.pick(("bowl", "plate", "block"), rng)
    things, task = _draw_task(rng, lambda t: t.target.shape == shape and t.held_out == (suite == "unseen"))
    conditions = shifted_conditions(rng) if suite == "shifted" else Conditions()
    scene, disturbance = _set_table(suite, things, task, rng, conditions, setting)

    def ask(task: Task) -> Trial:
        if wordings:
            text = grammar.pick(wordings, rng)
            text = text.replace("{object}", str(task.object)).replace("{target}", str(task.target))
        else:
            pattern = grammar.pick(grammar.HELD_OUT_PATTERNS, rng) if suite == "unseen" else None
            text = grammar.describe(task, rng, pattern).text
        return Trial(scene, text, task, (0.15, 0.25) if suite == "delayed" else (0.0, 0.0), disturbance)

    if suite == "swap":
        others = [t for t in tasks_among(things) if t.object != task.object]
        others = [t for t in others if t.target.shape == "bowl" or not wordings]
        return [ask(task), ask(grammar.pick([t for t in others if t.target != task.target] or others, rng))]
    if suite == "absent" and rng.random() < 1 / 3:
        return [Trial(scene, grammar.no_task(task, rng, grammar.HELD_OUT_NO_TASKS).text, None)]
    if suite == "absent":
        return [replace(ask(Task(_missing(things, task.target, rng), task.target)), task=None)]
    return [ask(task)]


def draw_errand(suite: str, seed: int, stock: errands.Stock) -> Trial:
    scene, text, errand = stock.draw(suite, _generator(suite, seed))
    return Trial(scene, text, None, errand=errand)


def draw_demonstration(seed: int, setting: Setting = FULL_SIZE, like: str = "standard") -> Trial:
    """A trial to train on: no held-out pair or pattern, and shifted conditions three times in four.

    It has vases or a disturbance if the suite `like` does. Half of those like `long` are shifted.
    """
    rng = _generator("training", seed)
    shape = grammar.pick(("bowl", "plate", "block", "block"), rng)  # stacking needs the most precision
    things, task = _draw_task(rng, lambda t: t.target.shape == shape and not t.held_out)
    # The trainer adds sensor noise afresh each time, and clean frames are a quarter of the size.
    conditions = replace(shifted_conditions(rng), noise=0.0) if rng.random() < 0.75 else Conditions()
    if like == "long" and rng.random() < 1 / 3:  # for what starts from a policy that has met the rest
        conditions = Conditions()
    if like == "clutter":  # one view cannot tell a moved camera from a moved vase
        conditions = replace(conditions, camera_offset=(0.0, 0.0, 0.0))
    scene, disturbance = _set_table(like, things, task, rng, conditions, setting)
    return Trial(scene, grammar.describe(task, rng).text, task, disturbance=disturbance)


def _laid_out_again(suite: str, trials: list[Trial], rng: Generator, setting: Setting) -> list[Trial]:
    first, disturbance = trials[0], None
    things, conditions = [placed.thing for placed in first.scene.things], first.scene.conditions
    if first.task:
        conditions = shifted_conditions(rng) if suite == "shifted" else conditions
        scene, disturbance = _set_table(suite, things, first.task, rng, conditions, setting)
    else:
        scene = lay_out_with(things, first.long.start if first.long else {}, rng, conditions, setting)
    return [replace(trial, scene=scene, disturbance=disturbance) for trial in trials]


def _set_table(
    suite: str, things: Sequence[Thing], task: Task, rng: Generator, conditions: Conditions, setting: Setting
) -> tuple[Scene, Disturbance | None]:
    """Lays the things out until there is room for what the suite adds."""
    kind = grammar.pick(KINDS, rng) if suite == "disturbed" else None
    while True:
        scene = lay_out(things, rng, conditions, setting)
        if kind:
            if disturbance := draw_disturbance(kind, scene, task, rng, setting):
                return scene, disturbance
        elif suite != "clutter":
            return scene, None
        elif cluttered := add_vases(scene, task, rng, setting):
            return cluttered, None


def _generator(name: str, seed: int) -> Generator:
    return np.random.default_rng([zlib.crc32(name.encode()), seed])


def _draw_task(rng: Generator, wanted: Callable[[Task], bool]) -> tuple[list[Thing], Task]:
    while True:
        things = draw_things(rng)
        if tasks := [task for task in tasks_among(things) if wanted(task)]:
            return things, grammar.pick(tasks, rng)


def _missing(things: Sequence[Thing], target: Thing, rng: Generator) -> Thing:
    """An object that is not there, though its colour or its shape is, and both where possible."""
    colours, shapes = ({getattr(t, key) for t in things if not t.is_dish} for key in ("colour", "shape"))
    absent = [t for t in THINGS if t not in things and Task(t, target).possible]
    likeness = [(t.colour in colours) + (t.shape in shapes) for t in absent]
    return grammar.pick([t for t, like in zip(absent, likeness, strict=True) if like == max(likeness)], rng)
