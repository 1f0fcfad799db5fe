"""A name means one thing."""

import ast
from collections import Counter

from tests.helpers import ROOT


def test_no_two_classes_or_types_share_a_name():
    nodes = [node for file in (ROOT / "crossbayes").rglob("*.py") for node in ast.parse(file.read_bytes()).body]
    names = [node.name for node in nodes if isinstance(node, ast.ClassDef)]
    names += [node.name.id for node in nodes if isinstance(node, ast.TypeAlias)]
    assert len(names) > 100
    assert not [name for name, count in Counter(names).items() if count > 1 and not name.startswith("_")]
