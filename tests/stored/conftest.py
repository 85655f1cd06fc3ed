from tests.training.conftest import group

__all__ = ["group"]
