"""The package as a user gets it: installed outside the checkout, with nothing else beside it."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from testbed import REPOSITORY
from testbed.processes import run
from tests.support.docs import code_blocks
from tests.support.operator import Operator

UV = Path(sys.executable).with_name("uv")
LOCKED = f"--constraints={REPOSITORY / 'requirements.lock'}"


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The folder of an environment's programs. It had its own XGBoost first."""
    folder = tmp_path_factory.mktemp("user")
    if request.param == "wheel":
        run(UV, "build", "--wheel", "--out-dir", folder, REPOSITORY)
        [source] = folder.glob("*.whl")
    else:
        source = f"git+file://{REPOSITORY}"
    programs = folder / "venv/bin"
    run(UV, "venv", "--python", sys.executable, folder / "venv")
    run(UV, "pip", "install", "--python", programs / "python", LOCKED, "xgboost", "pip")
    [record] = folder.glob("venv/lib/*/site-packages/xgboost-*.dist-info/RECORD")
    before = record.stat()
    run(programs / "pip", "install", "--no-compile", source)
    assert record.stat().st_ino == before.st_ino, "the user's XGBoost was replaced"
    assert not list(folder.glob("venv/lib/*/site-packages/xgboost_*"))
    return programs


@pytest.mark.parametrize("page", ["README.md", "docs/training.md"])
def test_a_pages_first_commands_train_and_predict(installed, page, tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    commands = code_blocks(page, "sh")[0]
    run("sh", "-ec", commands, env={"PATH": f"{installed}:{os.defpath}"})
    assert json.loads((tmp_path / "model/metrics.json").read_text())["rows_per_rank"] == [172, 172]
    assert (tmp_path / commands.split()[-1]).stat().st_size


def test_run_works(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = run(installed / "xgbctl", "run", "-f", REPOSITORY / "examples/smoke.yaml")
    assert "rank 2 of 3" in ran.stdout


def test_the_operator_works(installed, plane, api):
    with Operator(plane, python=installed / "python"):
        assert len(api.submit().start().pods) == 3
