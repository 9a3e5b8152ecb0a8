"""The behaviour that every backend must show, as pytest tests.

from teal_dagster.testing import BackendSuite

class TestMyDatabase(BackendSuite):
    @pytest.fixture
    def connection(self):
        return {"type": "mydb", "config": {...}}  # on a new, empty database
"""

import pkgutil

import pytest

pytest.register_assert_rewrite(*(module.name for module in pkgutil.iter_modules(__path__, f"{__name__}.")))

from teal_dagster.testing.suite import BackendSuite  # noqa: E402

__all__ = ["BackendSuite"]
