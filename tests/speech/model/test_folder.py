"""Folders with values that the engine would use as indexes, unchecked."""

import json

import pytest

from ct2serve.errors import ConfigError
from ct2serve.hosting.store import Source, fetch
from ct2serve.speech.model.folder import WhisperFolder
from tests.speech.conftest import TINY
from tests.speech.model.test_whisper import named, tiny
from tests.speech.recordings import join

UPPER_HALF = [[layer, head] for layer in (2, 3) for head in range(6)]


def altered(folder, name, change):
    """whisper-tiny, with one JSON file changed."""
    for file in fetch(Source(hub=TINY["hub"])).iterdir():
        if file.name == name:
            (folder / name).write_text(json.dumps(change(json.loads(file.read_bytes()))))
        else:
            (folder / file.name).symlink_to(file)
    return folder


def engine_settings(folder):
    with WhisperFolder(folder).for_engine(folder) as safe:
        return json.loads((safe / "config.json").read_text())


def test_a_sound_folder_is_loaded_as_it_is():
    folder = fetch(Source(hub=TINY["hub"]))
    with WhisperFolder(folder).for_engine(folder) as safe:
        assert safe == folder


@pytest.mark.parametrize(
    "heads", [[[2, 2], [4, 0]], [[3, 6]], [[-1, 0]], [], None, [[1]], [[1.5, 0]], "all"]
)
def test_unsound_alignment_heads_give_way_to_the_upper_half(tmp_path, caplog, heads):
    folder = altered(tmp_path, "config.json", lambda old: old | {"alignment_heads": heads})
    assert engine_settings(folder)["alignment_heads"] == UPPER_HALF
    assert "alignment_heads" in caplog.text
    assert json.loads((folder / "config.json").read_text())["alignment_heads"] == heads


def test_a_distilled_folder_with_stray_ids_gives_word_times(tmp_path):
    stray = {
        "alignment_heads": [[7, 0], [25, 19]],
        "suppress_ids": [1, 10**9, -5],
        "suppress_ids_begin": [220, 50257, 51865],
        "lang_ids": [50259, 10**9],
    }
    folder = altered(tmp_path, "config.json", lambda old: old | stray)
    settings = engine_settings(folder)
    assert (settings["suppress_ids"], settings["suppress_ids_begin"]) == ([1], [220, 50257])
    assert settings["lang_ids"] == list(range(50259, 50358))
    with tiny(hub=None, path=folder) as service:
        transcript = service.transcribe(join("train", 1, "garden"), timestamps="word")
    assert (named(transcript.text), transcript.warnings) == (["train", "garden"], ())
    [start] = [word.start for word in transcript.words if word.text == " brother"]
    assert start == pytest.approx(len(join("train", 1.2)) / 16_000, abs=0.4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tokens: tokens[:-1000], "has 50865 tokens, but the weights have 51865"),
        (lambda tokens: [*tokens, "more"], "has 51866 tokens"),
        (lambda tokens: ["new", *tokens[:-1]], "disagree on <.endoftext.>"),
        (lambda tokens: 7, "cannot be read"),
    ],
)
def test_a_vocabulary_of_another_model_is_refused(tmp_path, change, message):
    with pytest.raises(ConfigError, match=message):
        WhisperFolder(altered(tmp_path, "vocabulary.json", change))
