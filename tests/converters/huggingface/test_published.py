"""Real models. The expected tokens are from the output of CTranslate2's own converter."""

import ctranslate2
from faster_whisper import WhisperModel

from ct2serve.hosting.store import Source, fetch
from tests.speech.recordings import speech


def test_t5_small_gives_the_tokens_of_the_stock_conversion(t5_folder):
    source = "▁translate ▁English ▁to ▁German : ▁The ▁old ▁well ▁is ▁dry ▁again . </s>"
    translator = ctranslate2.Translator(str(t5_folder), intra_threads=1)
    (result,) = translator.translate_batch([source.split()], beam_size=1)
    assert translator.compute_type == "float32"
    assert " ".join(result.hypotheses[0]) == "▁Die ▁alte ▁Brun n e ▁ist ▁wieder ▁trocken ."


def test_whisper_tiny_opens_in_faster_whisper_and_gives_the_tokens_of_the_stock_conversion():
    model = WhisperModel(str(fetch(Source(hub="openai/whisper-tiny"))), "cpu", cpu_threads=1)
    segments, _ = model.transcribe(speech("train"), "en", beam_size=1, without_timestamps=True)
    assert model.model.compute_type == "float32"
    expected = [264, 3847, 6689, 264, 5214, 412, 1614, 294, 264, 2446, 13]
    assert [token for segment in segments for token in segment.tokens] == expected
