from contextlib import ExitStack

import pytest

from tests.fakes import echo, fake_service, shout


@pytest.fixture
def fake():
    """Makes services around fake engines, and closes them."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(fake_service(*arguments))


@pytest.fixture(scope="module")
def shouting():
    with fake_service(shout) as service:
        yield service


@pytest.fixture(scope="module")
def echoing():
    with fake_service(echo) as service:
        yield service
