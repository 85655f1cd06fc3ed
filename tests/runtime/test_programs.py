"""What every program gets from being in the list, and how a rank imports its libraries."""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml

import xgbctl
from tests.runtime.ranks import XGBCTL

COUNT = '''"""Count the ranks."""

IMPORTS = ()


def add_arguments(parser):
    parser.add_argument("--output")


def run(member, arguments):
    world = member.meet()
    if ranks := world.gather(world.rank):
        print(f"{ranks} in {arguments.output}")
'''


def test_a_new_program_is_one_file_and_one_line(tmp_path):
    programs = shutil.copytree(Path(xgbctl.__file__).parent, tmp_path / "xgbctl") / "programs"
    (programs / "count.py").write_text(COUNT)
    listing, line = programs / "__init__.py", '"count": Program("count the ranks", "table"),'
    listing.write_text(listing.read_text().replace("PROGRAMS = {", "PROGRAMS = {" + line))

    def printed(words):
        # `python -m` prefers the copy in the current folder.
        return subprocess.check_output([*XGBCTL, *words.split()], cwd=tmp_path, text=True)

    assert "count the ranks" in printed("--help")
    assert printed("count --workers 3 --output here") == "[0, 1, 2] in here\n"
    job = yaml.safe_load(printed("submit job --dry-run -- count --output s3://bucket/n.csv"))
    (container,) = job["spec"]["xgbReplicaSpecs"]["Master"]["template"]["spec"]["containers"]
    assert container["command"][:2] == ["xgbctl", "count"]


def after_lean_import(folder, module, expression):
    code = (
        "import sys; from xgbctl.cli.lean_imports import import_leanly;"
        f"import_leanly([{module!r}]); import {module}; print({expression})"
    )
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True).strip()


def test_xgboost_is_whole_without_the_optional_libraries(tmp_path):
    seen = "callable(xgboost.plot_tree), {'pandas', 'sklearn'} & set(sys.modules)"
    assert after_lean_import(tmp_path, "xgboost", seen) == "True set()"


def test_a_library_that_cannot_do_without_a_hidden_one_still_imports(tmp_path):
    (tmp_path / "future").mkdir()
    (tmp_path / "future/core.py").write_text("NAME = 'core'")
    (tmp_path / "future/__init__.py").write_text("from future.core import NAME\nimport pytest")
    assert after_lean_import(tmp_path, "future", "future.core.NAME") == "core"
