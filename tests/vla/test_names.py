"""A newcomer who searches for a class finds one, and it says what it is."""

import ast
from collections import Counter

from tests.support import ROOT


def test_every_public_class_has_a_name_of_its_own_and_a_docstring():
    files = [
        path for top in ("vla", "sim", "drivers", "safety", "configs") for path in (ROOT / top).rglob("*.py")
    ]
    nodes = [node for path in files for node in ast.parse(path.read_bytes()).body]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
    assert [name for name, count in Counter(node.name for node in classes).items() if count > 1] == []
    assert classes and [node.name for node in classes if not ast.get_docstring(node)] == []
