import pytest

from ct2serve.config.schema import Config
from ct2serve.service import Service

TINY = {
    "hub": "openai/whisper-tiny",
    "compute_type": "int8",
    "inter_threads": 1,
    "intra_threads": 1,
    "short_clips": True,
}


@pytest.fixture(scope="package")
def whisper():
    """whisper-tiny as `short`, the default, and as `full`, without the short-clip method."""
    models = {"short": TINY, "full": TINY | {"short_clips": False}}
    with Service(Config.model_validate({"models": models})) as service:
        yield service
