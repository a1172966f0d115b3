"""The rules of docs/design.md: imports go one way, and private interfaces stay in one file for each library."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {path: ast.parse(path.read_text()) for top in ("amc", "tune") for path in sorted((ROOT / top).rglob("*.py"))}
ORDER = """
amc.errors amc.system amc.cluster amc.s3 amc.storage amc.dsp amc.data amc.options amc.models amc.evaluation
amc.training amc.workers amc.runs amc.reports amc.deploy amc.commands amc.cli amc.node amc.pretrain
tune.options tune.spaces tune.study tune.strategies tune.outputs tune.execution tune.analysis tune.commands tune.papers
tune.search tune.confirm tune.compare tune.report tune.reproduce amc.__main__
""".split()  # noqa: SIM905


def imports(tree):
    """Those within functions, and those for type checking, too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def package(name):
    return ".".join(name.split(".")[:2])


def test_each_package_imports_only_those_before_it():
    for path, tree in SOURCES.items():
        own = package(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for name in imports(tree):
            if name.startswith(("amc.", "tune.")):
                assert ORDER.index(package(name)) <= ORDER.index(own), f"{path} imports {name}"


def test_no_folder_has_over_a_dozen_modules():
    folders = [path.parent for path in SOURCES if path.parent.name != "networks"]
    assert [folder for folder in set(folders) if folders.count(folder) > 12] == []


@pytest.mark.parametrize(
    ("library", "files"),
    [("ray", ["ray_private.py"]), ("torch", ["torch_private.py"]), ("optuna", []), ("unittest", [])],
)
def test_private_interfaces_are_used_in_one_file(library, files):
    def private(tree):
        names = [*imports(tree), *(ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute))]
        return any(re.match(rf"{library}\b.*\.(_[a-z]|mock)", name) for name in names)

    assert [path.name for path, tree in SOURCES.items() if private(tree)] == files


def test_strategies_use_neither_ray_nor_a_clock():
    used = {name for path, tree in SOURCES.items() if path.parent.name == "strategies" for name in imports(tree)}
    assert used and not [name for name in used if re.match(r"(ray|time|datetime|amc\.(cluster|system))\b", name)]
