"""YAML without the traps of its version 1.1, and of a bounded size.

Only null and plain decimal numbers get a type here. All else stays text, for the key's own type to convert:
so `0160` is 160 as a width and "0160" as a name, `no` is a switch only where one belongs, and `1:30` is no
number at all.
"""

import re
from collections.abc import Hashable
from typing import Any, ClassVar

import yaml

from vla_safety.errors import InputError

MAX_VALUES, MAX_DEPTH = 50_000, 20  # with every alias written out

_TAG = "tag:yaml.org,2002:"
_WHOLE = r"-?(0|[1-9][0-9]{0,17})"
_NEITHER_NUMBER_NOR_NAME = re.compile(r"(?![-+]?\d{1,3}(_\d{3})+(\.\d*)?$)[-+]?[\d.]+_[\d._]*")


def parse_yaml(text: str, source: str) -> object:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two from an escape such as "\U"
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", "unreadable text")
        raise InputError(f"{source}{line}: {problem}; correct the YAML") from None


def folded(key: object) -> str:
    """Keys match whatever their letter case."""
    return str(key).strip().lower()


class _Loader(yaml.SafeLoader):
    """A loader that counts as it reads, and refuses a repeated key where YAML would keep the second value."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._values = self._depth = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._values  # type: ignore[no-untyped-call]
        if self._depth >= MAX_DEPTH:
            raise _problem(f"values are nested over {MAX_DEPTH} deep", event)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._values += 1
            self._sizes[node] = self._values - before
        elif node in self._sizes:
            self._values += self._sizes[node]
        else:
            raise _problem(f"*{event.anchor} stands inside itself", event)
        if self._values > MAX_VALUES:
            raise _problem(f"there are over {MAX_VALUES:,} values, counting what aliases repeat", event)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key must be a name", key)
            if folded(key.value) in seen:
                raise _problem(f"{key.value!r} appears twice", key)
            seen.add(folded(key.value))
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}

    def _mapping(self, node: yaml.Node) -> object:
        if not isinstance(node, yaml.MappingNode):
            raise _problem("this is not 'key: value' lines", node)
        return self.construct_mapping(node, deep=True)

    def _number(self, node: yaml.ScalarNode) -> object:
        text = str(self.construct_scalar(node))
        if _NEITHER_NUMBER_NOR_NAME.fullmatch(text):
            raise _problem(f"{text:.60} needs quotes if it is a name, and no underscore if a number", node)
        if re.fullmatch(_WHOLE, text):
            return int(text)
        return float(text) if re.fullmatch(rf"{_WHOLE}\.[0-9]+", text) else text

    def _refuse_tag(self, node: yaml.Node) -> None:
        raise _problem(f"the tag {node.tag.replace(_TAG, '!!'):.60} has no meaning here", node)

    yaml_constructors: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        _TAG + "null": yaml.SafeLoader.construct_yaml_null,
        _TAG + "str": yaml.SafeLoader.construct_scalar,
        _TAG + "bool": yaml.SafeLoader.construct_scalar,
        _TAG + "int": _number,
        _TAG + "float": _number,
        _TAG + "seq": yaml.SafeLoader.construct_sequence,
        _TAG + "map": _mapping,
        None: _refuse_tag,
    }


def _problem(problem: str, at: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)


for _kind, _pattern in {"null": "~|null|Null|NULL|", "merge": "<<", "float": r"[-+]?[0-9._]+"}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"({_pattern})$"), None)  # type: ignore[no-untyped-call]
