"""docs/commands.md. Its examples that need pods are run in tests/e2e/test_commands.py."""

import re
from pathlib import Path

from testbed import REPOSITORY
from tests.client import manual
from xgbctl.client import Jobs


def test_the_examples_of_submit_are_accepted(xgbctl, api):
    Path("train.py").write_text("print()")
    Path("examples").symlink_to(REPOSITORY / "examples")
    for line in manual.commands(manual.blocks("sh")[1]):
        xgbctl(line)
    assert list(api.all("xgboostjobs")) == ["churn", "mine", "smoke"]


def test_every_option_of_submit_and_every_method_is_there(xgbctl):
    options = xgbctl("submit --help").partition("\nprogram:")[2]
    assert "--workers" in options
    for spellings in re.findall(r"^  (-.*?)(?:  |$)", options, re.MULTILINE):
        flags = re.findall(r"(?:^| )(--?[a-z-]+)", spellings)
        assert any(f"`{flag}" in manual.TEXT for flag in flags), flags
    methods = {name for name in vars(Jobs) if name[0] != "_"} - {"command", "namespace"}
    assert methods <= set(re.findall(r"`(\w+)\(", manual.TEXT))
