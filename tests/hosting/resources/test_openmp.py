"""Borrowed cores, on the real engine."""

import sys

import psutil
import pytest

from ct2serve.batching.job import Batch
from ct2serve.config.schema import ModelConfig
from ct2serve.hosting.resources.devices import Placement
from ct2serve.text.model.families.base import Frame
from ct2serve.workflows.loading import FolderLoader
from tests.conftest import T5
from tests.servers import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")

SENTENCE = "translate English to German: The old house at the end of the street is wonderful."


def threads():
    return {thread.id for thread in psutil.Process().threads()}


class Lender:
    """Allows each number for one token, and then the last; counts the new threads each time."""

    def run(self, engine, batch, allowances):
        self._allowances, self._before, self.helpers = list(allowances), threads(), []
        results = engine.run(batch)
        eventually(lambda: threads() <= self._before)
        return [ranked[0].tokens for ranked in results]

    def __call__(self):
        self.helpers.append(len(threads() - self._before))
        return self._allowances[min(len(self.helpers), len(self._allowances)) - 1]


@pytest.fixture(scope="module")
def translate(t5_folder):
    model, lender = FolderLoader().open(ModelConfig.model_validate(T5)), Lender()
    engine = model.create_engine(Placement("cpu", 0, 2, 1, "int8", lender))

    def run(texts, allowances):
        tokens = map(model.source_tokenizer.encode, texts)
        jobs = [model.job(own, Frame(), model.decoding) for own in tokens]
        return lender.run(engine, Batch(jobs, len(jobs)), allowances), lender.helpers

    return run


@pytest.mark.parametrize("texts", [[SENTENCE], [SENTENCE, SENTENCE[:42]], ["", SENTENCE]])
def test_helpers_join_a_batch_change_no_word_and_end_with_it(translate, texts):
    alone, no_helpers = translate(texts, [1])
    helped, helpers = translate(texts, [2])
    assert helped == alone
    assert (set(no_helpers), helpers[-1]) == ({0}, 1)


def test_cores_that_were_asked_back_are_not_taken_again(translate):
    (tokens,), helpers = translate([SENTENCE], [2, 2, 1, 2])
    assert len(tokens) > len(helpers) == 3
    assert helpers[-1] == 1
