import re
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest
import xgboost
import yaml

from testbed import REPOSITORY, generate
from testbed.processes import run
from tests.support.docs import PAGES, code_blocks
from xgbctl.manifest.check import load_jobs, problems


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_reference_is_current():
    assert generate.REFERENCE_FILE.read_text() == generate.reference_text()


def test_every_job_in_the_docs_and_the_examples_is_valid():
    blocks = [block for page in PAGES for block in code_blocks(page, "yaml")]
    printed = [yaml.safe_load(block) for block in blocks if "kind: XGBoostJob" in block]
    assert printed
    assert [problems(job) for job in printed] == [[]] * len(printed)
    files = [
        f for f in REPOSITORY.glob("examples/**/*.yaml") if "kind: XGBoostJob" in f.read_text()
    ]
    assert len([job for file in files for job in load_jobs(str(file))]) >= 2


def test_the_example_of_own_code_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path / "train", tmp_path / "valid"):
        folder.mkdir()
        table = pa.table({"hour": range(100), "delayed": [hour > 60 for hour in range(100)]})
        pyarrow.parquet.write_table(table, folder / "part.parquet")
    (tmp_path / "script.py").write_text(code_blocks("docs/own-code.md", "python")[0])
    run(sys.executable, "script.py")
    assert xgboost.Booster(model_file="model.ubj").feature_names == ["hour"]
