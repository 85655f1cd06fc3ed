import pytest

from tests.runtime.ranks import Group


@pytest.fixture
def group(tmp_path):
    groups = []

    def make(size):
        groups.append(Group(tmp_path, size))
        return groups[-1]

    yield make
    for made in groups:
        made.close()
