import pytest

from tests.support.operator import Operator


@pytest.fixture(scope="module")
def operator(plane):
    """One operator for a module's tests. Modules that start their own do not ask for it."""
    with Operator(plane) as operator:
        yield operator.until_leading()
