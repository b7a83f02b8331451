"""The passes that are imported on demand name their operators as text, which a renaming would miss."""

import ast
import inspect
import re
from pathlib import Path

import micrort
from micrort.compiler import passes


def test_each_condition_names_a_class_of_operator():
    modules = (ast.parse(file.read_text("utf-8")) for file in Path(micrort.__path__[0], "ops").rglob("*.py"))
    classes = {node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef)}
    named = set(re.findall(r'has\("(\w+)"\)', inspect.getsource(passes)))
    assert named and named <= classes
