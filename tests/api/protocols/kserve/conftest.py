import pytest


@pytest.fixture(scope="module")
def server(mixed_server):
    return mixed_server
