from contextlib import ExitStack

import pytest

from tests.controller.observer import Observer
from tests.controller.term import Term


@pytest.fixture
def observer(cluster):
    with ExitStack() as cleanup:
        yield Observer(cluster, cleanup)


@pytest.fixture
def term(cluster, observer, tmp_path):
    with ExitStack() as cleanup:
        yield Term(cluster, observer, tmp_path, cleanup)
