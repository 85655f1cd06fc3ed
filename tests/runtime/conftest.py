import pytest

from tests.runtime.ranks import Group, groups


@pytest.fixture
def group(tmp_path):
    yield from groups(Group, tmp_path)
