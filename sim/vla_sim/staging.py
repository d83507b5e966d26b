"""Sets the table for a user's own sentence, and works out what to score.

It matches keywords. That serves the scene and the referee only: the policy gets the sentence.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from pydantic import Field, field_validator

from vla_configs import Config, load, suggest
from vla_configs.solids import COLOURS, OBJECT_SHAPES, SYNONYMS
from vla_safety.errors import InputError
from vla_sim.clutter import add_vases
from vla_sim.scene import Conditions, Placed, Scene, draw_things, lay_out
from vla_sim.settings import FULL_SIZE, Setting
from vla_sim.suites import Trial, check_suite, draw_trials
from vla_sim.things import THINGS, Task, Thing
from vla_sim.world import World

_MEANS = {word: usual for usual, words in SYNONYMS.items() for word in words}
_COLOUR = "|".join(word for word, usual in _MEANS.items() if usual in COLOURS)
_SHAPE = "|".join(word for word, usual in _MEANS.items() if usual not in COLOURS)
_MENTION = re.compile(
    rf"\b(?:(?P<shape2>{_SHAPE}) (?:that is|which is|that s|colou?red|painted) (?P<colour2>{_COLOUR})"
    rf"|(?P<colour>{_COLOUR}) (?:colou?red )?(?P<shape>{_SHAPE}|one))\b"
)
_ON_TOP = re.compile(r"\b(on|onto|atop|upon|top of|over|above) (\w+ ){0,2}$")
_MOST_THINGS = 8
_TRIES = 5000
_HAND_CLEAR = 0.12  # metres


class _Item(Config):
    name: str  # such as "red block"
    x: float
    y: float
    yaw: float = 0.0

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        return str(_thing_called(name))


class _SceneFile(Config):
    upgrades = ()

    version: int
    things: list[_Item] = Field(min_length=1, max_length=_MOST_THINGS)


def stage(
    instruction: str, seed: int, fixed: str | None = None, setting: Setting = FULL_SIZE, clutter: bool = False
) -> Trial:
    """A scene with the things that `instruction` names, and look-alikes.

    `fixed` gives the scene instead: a list such as "red block, blue bowl", or a YAML file.
    With `clutter`, vases stand near the way.
    The trial has no task when the words do not settle what goes where.
    """
    rng, mentions = np.random.default_rng(seed), _mentions(instruction)
    if fixed is None:
        scene = lay_out(_things_around([thing for thing, _ in mentions[:2]], rng), rng, Conditions(), setting)
    elif fixed.lower().endswith((".yaml", ".yml")):
        scene = _read_scene(Path(fixed), setting)
    else:
        things = [_thing_called(name) for name in fixed.split(",") if name.strip()]
        _check_things(things)
        scene = lay_out(things, rng, Conditions(), setting)
    task, present = _task_of(mentions), {placed.thing for placed in scene.things}
    task = task if task and {task.object, task.target} <= present else None
    if clutter and fixed is not None:
        raise InputError("the vases' places depend on the layout; give either --scene or --clutter")
    if clutter and task:
        while (cluttered := add_vases(scene, task, rng, setting)) is None:
            scene = lay_out([placed.thing for placed in scene.things], rng, Conditions(), setting)
        scene = cluttered
    return Trial(scene, instruction, task)


def stage_any(instruction: str, seed: int, fixed: str | None, suite: str | None, setting: Setting) -> Trial:
    """From a suite if one is named, or if there is nothing else to go by."""
    if suite and fixed is not None:
        raise InputError("a suite sets its own table; give either --scene or --suite")
    if suite or (fixed is None and not instruction):
        return draw_trials(check_suite(suite or "standard"), seed, setting=setting)[0]
    return stage(instruction, seed, fixed, setting)


def stage_job(request: str, seed: int, fixed: str | None, setting: Setting) -> Trial:
    """A table with all that a long request names, two of each shape that it speaks of, and some more."""
    if fixed is not None or not request:
        return replace(stage_any("", seed, fixed, None, setting), task=None)
    rng, words = np.random.default_rng(seed), re.findall(r"[a-z]+", request.lower())
    spoken = {_MEANS.get(word.removesuffix(ending)) for word in words for ending in ("", "s", "es")}
    spare = [THINGS[index] for index in rng.permutation(len(THINGS))]
    things = [thing for thing, _ in _mentions(request)]

    def ensure(count: int, wanted: Callable[[Thing], bool]) -> None:
        missing = max(count - sum(map(wanted, things)), 0)
        things.extend([thing for thing in spare if wanted(thing) and thing not in things][:missing])

    def ensure_some(word: str) -> None:
        if word in COLOURS:
            ensure(1, lambda thing: thing.colour == word and (thing in things or not thing.is_dish))
        else:
            ensure(1 + (word in OBJECT_SHAPES), lambda thing: thing.shape == word)

    for word in sorted(filter(None, spoken)):
        ensure_some(word)
    spare = [thing for thing in spare if thing.shape not in spoken] + spare
    ensure(1, lambda thing: thing.is_dish)
    ensure(1, lambda thing: thing.is_dish and thing.colour != next(t.colour for t in things if t.is_dish))
    colours = {thing.colour for thing in things if thing.is_dish} if "sort" in words else COLOURS
    ensure(3, lambda thing: not thing.is_dish and thing.colour in colours)
    objects, dishes = (
        [thing for thing in dict.fromkeys(things) if thing.is_dish == kind] for kind in (False, True)
    )
    return Trial(lay_out(objects[:5] + dishes[:3], rng, Conditions(), setting), request, None)


def rearrange(world: World, rng: np.random.Generator) -> None:
    """The same things in new places, as a person would set the table between two attempts."""
    scale, bullet = world.setting.scale, world.bullet
    if world.link_pose("tool")[2, 3] < _HAND_CLEAR * scale:
        raise InputError("the hand is among the things; go home first")
    for placed in lay_out(list(world.bodies), rng, Conditions(), world.setting).things:
        height = 0 if placed.thing.is_dish else scale * placed.thing.height / 2
        turn = bullet.getQuaternionFromEuler((0, 0, placed.yaw))
        bullet.resetBasePositionAndOrientation(world.bodies[placed.thing], (placed.x, placed.y, height), turn)


def _mentions(instruction: str) -> list[tuple[Thing, bool]]:
    """Each thing that is named, and whether a word such as "onto" leads to it."""
    text = " ".join(re.findall(r"[a-z]+", instruction.lower().replace("please", " ")))
    found: dict[Thing, bool] = {}
    for match in _MENTION.finditer(text):
        shape = match["shape"] or match["shape2"]
        if shape != "one" or found:
            shape = list(found)[-1].shape if shape == "one" else _MEANS[shape]
            thing = Thing(_MEANS[match["colour"] or match["colour2"]], shape)
            found.setdefault(thing, bool(_ON_TOP.search(text[: match.start()])))
    return list(found.items())


def _task_of(mentions: list[tuple[Thing, bool]]) -> Task | None:
    if len(mentions) != 2:
        return None
    (first, on_first), (second, on_second) = mentions
    readings = {Task(first, second): on_second, Task(second, first): on_first}
    tasks = [task for task in readings if task.possible]
    if len(tasks) == 2:  # two blocks
        tasks = [task for task in tasks if readings[task]]
    return tasks[0] if len(tasks) == 1 else None


def _things_around(named: Sequence[Thing], rng: np.random.Generator) -> list[Thing]:
    for _ in range(_TRIES):
        things = draw_things(rng)
        if set(named) <= set(things):
            break
    return things


def _thing_called(name: str) -> Thing:
    words = [_MEANS.get(word, word) for word in name.lower().split()]
    if len(words) != 2 or Thing(*words) not in THINGS:
        raise InputError(
            f"the simulator has no {name.strip()!r}; {suggest(' '.join(words), map(str, THINGS))}"
        )
    return Thing(*words)


def _check_things(things: Sequence[Thing]) -> None:
    dishes = sum(thing.is_dish for thing in things)
    if not things or len(set(things)) < len(things) or dishes > 3 or len(things) - dishes > 5:
        raise InputError("a scene holds 1 to 8 different things: at most 5 objects, and 3 bowls or plates")


def _read_scene(path: Path, setting: Setting) -> Scene:
    items = load(_SceneFile, "scenes", path).things
    placed = [Placed(_thing_called(item.name), item.x, item.y, item.yaw) for item in items]
    _check_things([item.thing for item in placed])
    for item in placed:
        if not setting.holds(np.array([[item.x, item.y]]))[0]:
            raise InputError(
                f"{path}: the {item.thing} is out of reach; x, y must lie from {setting.area[0]} to "
                f"{setting.area[1]}, and {setting.reach[0]} to {setting.reach[1]} m from the base"
            )
    for a, b in combinations(placed, 2):
        if np.hypot(a.x - b.x, a.y - b.y) / setting.scale < a.thing.radius + b.thing.radius + 0.02:
            apart = f"under {2 * setting.scale:g} cm apart"
            raise InputError(f"{path}: the {a.thing} and the {b.thing} are {apart}; move one")
    return Scene(tuple(placed))
