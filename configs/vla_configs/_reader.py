"""From a preset's name or a user's file to a validated, frozen model."""

import difflib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from vla_configs._yaml import folded, parse_yaml
from vla_configs.versions import Step, upgraded
from vla_safety.errors import InputError

MAX_FILE_BYTES = 1_000_000
_SWITCHES = ("true", "false", "yes", "no", "on", "off")
_PRESETS = Path(__file__).parent


class Config(BaseModel):
    """Base of every configuration: frozen, finite, and with no unknown keys.

    One that sets `upgrades` is a stored format. Its data goes through them first, wherever it was kept,
    and counts as version 1 if it states none.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    upgrades: ClassVar[Sequence[Step] | None] = None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy = {folded(key): value for key, value in data.items()}
        if cls.upgrades is not None:
            version = tidy.get("version", 1)
            if not (isinstance(version, int | str) and str(version).strip().isdecimal()):
                raise ValueError("version must be a whole number; correct it, or leave it out")
            tidy = upgraded(tidy | {"version": int(version)}, cls.upgrades, "it")
        for key, value in tidy.items():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {suggest(key, cls.model_fields)}")
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"{key} is not a switch; give it a value")
        return tidy


ConfigT = TypeVar("ConfigT", bound=BaseModel)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of an error message that offers the nearest choice, or else all of them."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def presets(kind: str) -> list[str]:
    """The names of the presets of one kind: robots, rigs, models or training."""
    return sorted(path.stem for path in (_PRESETS / kind).glob("*.yaml"))


def is_preset(path: Path) -> bool:
    return path.parent.parent == _PRESETS


def locate(kind: str, name: str, beside: Path = Path()) -> Path:
    """The file of a preset, or else the file at `name`, relative to the folder `beside`."""
    preset = name.strip().lower()
    if preset in presets(kind):
        return _PRESETS / kind / f"{preset}.yaml"
    if not (path := path_to(name, beside)).is_file():
        hint = suggest(preset, presets(kind))
        raise InputError(f"{name!r} is neither a file nor one of the {kind} presets; {hint}")
    return path


def path_to(name: str, beside: Path) -> Path:
    """Where a file's name in a configuration leads, from the folder `beside`. It need not exist."""
    try:
        path = beside / Path(name).expanduser()
        with suppress(FileNotFoundError):
            path.stat()
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"no file can be reached as {name!r:.200}; check the path") from None
    return path


def read_text(path: Path) -> str:
    """A small text file as editors save it: UTF-8 or UTF-16, with any line ending."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes; is it the right file?")
        text = data.decode(json.detect_encoding(data))  # which serves any text that starts in ASCII
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def load(model: type[ConfigT], kind: str, path: Path) -> ConfigT:
    """Read a YAML file. With `extends: NAME` it overlays a preset or another file."""
    return validate(model, reduce(_overlay, reversed(_read_layers(kind, path).values())), str(path))


def lineage(kind: str, path: Path) -> list[Path]:
    """The file, then the one that it extends, and so on."""
    return list(_read_layers(kind, path))


def validate(model: type[ConfigT], data: object, source: str) -> ConfigT:
    """Build `model`, or raise one message about the first thing that is wrong in `source`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] in ("model_type", "dict_type"):
            message = "it must hold 'key: value' lines"
        elif first["type"] in ("int_parsing", "float_parsing") and folded(first["input"]) in _SWITCHES:
            message = "it is not a switch; give it a number"
        if isinstance(first["input"], str | int | float):
            message += f", not {first['input']!r:.60}"
        raise InputError(": ".join(filter(None, [source, place, message]))) from None


def _read_layers(kind: str, path: Path) -> dict[Path, dict[str, Any]]:
    """What the file says, then the one that it extends, and so on."""
    layers: dict[Path, dict[str, Any]] = {}
    while not any(path.samefile(above) for above in layers):
        layers[path] = data = _read_yaml(path)
        extends = next((key for key in data if folded(key) == "extends"), None)
        if extends is None:
            return layers
        if not isinstance(base := data.pop(extends), str):
            raise InputError(f"{path}: extends must name one preset or file")
        try:
            path = locate(kind, base, path.parent)
        except InputError as error:
            raise InputError(f"{path}: extends: {error}") from None
    raise InputError(f"{path} extends itself; remove one 'extends'")


def _read_yaml(path: Path) -> dict[str, Any]:
    data = parse_yaml(read_text(path), str(path))
    if not isinstance(data, dict):
        raise InputError(f"{path} must hold 'key: value' lines")
    return data


def _overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    merged, spelling = dict(base), {folded(key): key for key in base}
    for written, value in top.items():
        key = spelling.get(folded(written), written)
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlay(base[key], value) if both else value
    return merged
