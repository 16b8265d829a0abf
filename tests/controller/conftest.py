from contextlib import ExitStack

import pytest

from tests.controller.observer import Observer


@pytest.fixture
def observer(cluster):
    with ExitStack() as cleanup:
        yield Observer(cluster, cleanup)
