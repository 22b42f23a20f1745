import pytest

from ct2serve.hosting.store import Source, fetch
from ct2serve.speech.audio.windows import Window
from ct2serve.speech.model.jobs import Decoded
from ct2serve.speech.model.vocabulary import Vocabulary
from ct2serve.speech.quality.skips import find_skips
from tests.speech.conftest import TINY
from tests.speech.recordings import silence


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary(fetch(Source(hub=TINY["hub"])))


@pytest.mark.parametrize(
    ("speech", "text", "ends", "expected"),
    [
        ([(0, 2)], "we go to town", [0.5, 1, 1.5, 2], []),
        ([(0, 1), (3, 4)], "we go to town", [0.5, 1, 3.5, 4], []),
        ([(0, 3)], "we go in 1997", [0.5, 1, 1.3, 3], []),
        ([(0, 1), (1.5, 2), (3, 4)], "we go to town", [0.5, 1, 3.5, 4], [(1.5, 2)]),
        ([(0, 1), (1.5, 4)], "we go.", [0.5, 1, 4], [(1.5, 4)]),
        ([(0, 2), (2.5, 4)], "we go", [3.5, 4], [(0, 3.24)]),
        ([(0, 6)], "we go to it at", [0.3, 1.4, 2.5, 3.6, 5.9], [(0.3, 5.64)]),
    ],
    ids=["whole", "pause", "number", "one word", "end", "start", "spread over tokens"],
)
def test_speech_that_the_tokens_do_not_account_for(vocabulary, speech, text, ends, expected):
    tokens = vocabulary.encode_prompt(text)
    assert len(tokens) == len(ends)
    decoded = Decoded(tokens, text, "en", {}, 0, -0.2, 0, False, [0, *ends])
    found = find_skips(Window(0, silence(6), tuple(speech)), decoded, vocabulary, "transcribe")
    assert found == [pytest.approx(span, abs=0.01) for span in expected]
