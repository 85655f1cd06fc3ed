"""The source is as docs/architecture.md says."""

import ast
import re
from collections import defaultdict

import grimp

from testbed import REPOSITORY

SOURCE = REPOSITORY / "src/xgbctl"
# Small, at the bottom, and free for any package to import.
SHARED = {"arguments", "errors", "log", "protocol"}


def test_the_table_of_imports_is_true():
    graph = grimp.build_graph("xgbctl", cache_dir=None)
    actual = {}
    for package in (path.parent.name for path in SOURCE.glob("*/__init__.py")):
        modules = {f"xgbctl.{package}", *graph.find_descendants(f"xgbctl.{package}")}
        imported = {
            one for module in modules for one in graph.find_modules_directly_imported_by(module)
        }
        actual[package] = {name.split(".")[1] for name in imported} - SHARED - {package}

    page = (REPOSITORY / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \|([^|]*)\|$", page, re.MULTILINE)
    assert {package: set(re.findall(r"`(\w+)`", imports)) for package, imports in rows} == actual


def test_no_two_classes_have_one_name():
    homes = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path.relative_to(SOURCE)))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
