"""Two servers around fake engines, which shout their input: one open, and one with keys."""

import pytest

from ct2serve.text.model.engine import Hypothesis
from tests.fakes import fake_service, shout
from tests.servers import serve

KEY, ADMIN_KEY = "user-key", "admin-key"
MODELS = {
    "out": {"languages": {"en": ["de", "fr", "zh", "zh-Hant", "he", "nb", "pt-BR"]}},
    "in": {"languages": {"de": ["en"], "fr": ["en"]}},
}
# The engine writes nothing for a sentence with this word, which ends in a warning.
UNTRANSLATABLE = "Blank"


def translate(tokens, batch):
    if any(UNTRANSLATABLE in token for token in tokens):
        return []
    others = [shout([f"No{n}", *tokens], batch) for n in range(1, batch.key.num_hypotheses)]
    ranked = [shout(tokens, batch), *others]
    return [Hypothesis(its_tokens, -0.1 * rank) for rank, its_tokens in enumerate(ranked, 1)]


@pytest.fixture(scope="package")
def server():
    with serve(fake_service(translate, MODELS)) as client:
        yield client


@pytest.fixture(scope="package")
def locked_server():
    keys = {"api_keys": [KEY], "admin_keys": [ADMIN_KEY]}
    with serve(fake_service(translate, MODELS, server=keys)) as client:
        yield client
