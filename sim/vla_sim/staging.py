"""Sets the table for what a user asks. It reads no sentence: it is told the things and the task."""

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
    instruction: str,
    seed: int,
    fixed: str | None = None,
    setting: Setting = FULL_SIZE,
    clutter: bool = False,
    named: Sequence[Thing] = (),
) -> Trial:
    """A scene with the `named` things, and look-alikes. If they are two, the first is to go to the second.

    `fixed` gives the scene instead: a list such as "red block, blue bowl", or a YAML file.
    With `clutter`, vases stand near the way.
    """
    rng = np.random.default_rng(seed)
    if fixed is None:
        scene = lay_out(_things_around(named, rng), rng, Conditions(), setting)
    elif fixed.lower().endswith((".yaml", ".yml")):
        scene = _read_scene(Path(fixed), setting)
    else:
        things = [_thing_called(name) for name in fixed.split(",") if name.strip()]
        _check_things(things)
        scene = lay_out(things, rng, Conditions(), setting)
    present = {placed.thing for placed in scene.things}
    task = Task(*named) if len(named) == 2 and present.issuperset(named) and Task(*named).possible else None
    if clutter and fixed is not None:
        raise InputError("the vases' places depend on the layout; give either --scene or --clutter")
    if clutter and task:
        while (cluttered := add_vases(scene, task, rng, setting)) is None:
            scene = lay_out([placed.thing for placed in scene.things], rng, Conditions(), setting)
        scene = cluttered
    return Trial(scene, instruction, task)


def stage_any(
    instruction: str,
    seed: int,
    fixed: str | None,
    suite: str | None,
    setting: Setting,
    named: Sequence[Thing] = (),
) -> Trial:
    """From a suite if one is named, or if there is nothing else to go by."""
    if suite and fixed is not None:
        raise InputError("a suite sets its own table; give either --scene or --suite")
    if suite or (fixed is None and not instruction):
        return draw_trials(check_suite(suite or "standard"), seed, setting=setting)[0]
    return stage(instruction, seed, fixed, setting, named=named)


def stage_job(
    kinds: Sequence[str], seed: int, fixed: str | None, setting: Setting, sorting: bool = False
) -> Trial:
    """A table with all `kinds`, such as "red block" or "ball": two of each shape, and some more.

    For `sorting`, the further objects have the dishes' colours.
    """
    if fixed is not None or not kinds:
        return replace(stage_any("", seed, fixed, None, setting), task=None)
    rng = np.random.default_rng(seed)
    spoken = {word for kind in kinds for word in kind.split() if word in SYNONYMS}
    spare = [THINGS[index] for index in rng.permutation(len(THINGS))]
    things = [thing for kind in dict.fromkeys(kinds) for thing in THINGS if str(thing) == kind]

    def ensure(count: int, wanted: Callable[[Thing], bool]) -> None:
        missing = max(count - sum(map(wanted, things)), 0)
        things.extend([thing for thing in spare if wanted(thing) and thing not in things][:missing])

    def ensure_some(word: str) -> None:
        if word in COLOURS:
            ensure(1, lambda thing: thing.colour == word and (thing in things or not thing.is_dish))
        else:
            ensure(1 + (word in OBJECT_SHAPES), lambda thing: thing.shape == word)

    for word in sorted(spoken):
        ensure_some(word)
    spare = [thing for thing in spare if thing.shape not in spoken] + spare
    ensure(1, lambda thing: thing.is_dish)
    ensure(1, lambda thing: thing.is_dish and thing.colour != next(t.colour for t in things if t.is_dish))
    colours = {thing.colour for thing in things if thing.is_dish} if sorting else COLOURS
    ensure(3, lambda thing: not thing.is_dish and thing.colour in colours)
    objects, dishes = (
        [thing for thing in dict.fromkeys(things) if thing.is_dish == kind] for kind in (False, True)
    )
    return Trial(lay_out(objects[:5] + dishes[:3], rng, Conditions(), setting), "", None)


def rearrange(world: World, rng: np.random.Generator) -> None:
    """The same things in new places, as a person would set the table between two attempts."""
    scale, bullet = world.setting.scale, world.bullet
    if world.props:
        raise InputError("a table of --objects is laid out once; start again with another --seed")
    if world.link_pose("tool")[2, 3] < _HAND_CLEAR * scale:
        raise InputError("the hand is among the things; go home first")
    for placed in lay_out(list(world.bodies), rng, Conditions(), world.setting).things:
        height = 0 if placed.thing.is_dish else scale * placed.thing.height / 2
        turn = bullet.getQuaternionFromEuler((0, 0, placed.yaw))
        bullet.resetBasePositionAndOrientation(world.bodies[placed.thing], (placed.x, placed.y, height), turn)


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
