"""The package as a user gets it: installed outside the checkout, with nothing else beside it."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from testbed import REPOSITORY
from testbed.processes import run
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


def test_train_and_run_work(installed, tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    data = ["--data", "examples/penguins/penguins.csv", "--label", "species"]
    run(
        installed / "xgbctl", "train", *data, "--rounds", "3", "--workers", "2", "--output", "model"
    )
    assert json.loads((tmp_path / "model/metrics.json").read_text())
    assert "rank 2 of 3" in run(installed / "xgbctl", "run", "-f", "examples/smoke.yaml").stdout


def test_the_operator_works(installed, plane, api):
    with Operator(plane, python=installed / "python"):
        assert len(api.submit().start().pods) == 3
