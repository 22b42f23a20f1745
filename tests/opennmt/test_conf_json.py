import json

import pytest

from ct2serve.errors import ConfigError
from ct2serve.opennmt.alignment import word_numbers
from ct2serve.workflows.loading import read_config

ENTRY = {"model": "m.pt", "ct2_model": "ct2", "opt": {"beam_size": 2}}


@pytest.fixture
def read(tmp_path):
    def write_and_read(*entries, encoding="utf-8"):
        path = tmp_path / "conf.json"
        path.write_text(json.dumps({"models_root": str(tmp_path), "models": entries}), encoding)
        return read_config(path).models

    return write_and_read


def test_every_setting_reaches_its_counterpart(read, tmp_path):
    entry = ENTRY | {
        "id": 7,
        "load": True,
        "timeout": 300,
        "ct2_translator_args": {"compute_type": "float16", "inter_threads": 2},
        "ct2_translate_batch_args": {"length_penalty": 0.6},
        "opt": {"gpu": 1, "beam": 4, "n_best": 2, "batch_size": 16, "log_file": "x.log"},
        "tokenizer": {"type": "pyonmttok", "mode": "none", "params": {"sp_model_path": "sp"}},
    }
    model = read(entry)["7"]
    assert (model.path, model.device, model.device_index) == (tmp_path / "ct2", "cuda", (1,))
    assert (model.load, model.idle_timeout, model.on_idle) == ("startup", 300, "to_cpu")
    assert (model.compute_type, model.inter_threads, model.batching.max_size) == ("float16", 2, 16)
    decoding = model.decoding
    assert (decoding.beam_size, decoding.num_hypotheses, decoding.length_penalty) == (4, 2, 0.6)
    assert model.tokenizer.src.params == {"sp_model_path": str(tmp_path / "sp")}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    assert read(ENTRY, encoding=encoding) == read(ENTRY)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([ENTRY, ENTRY | {"opt": {"bean_size": 2}}], r"models\[1\]\.opt\.bean_size: .*'beam_size'"),
        ([ENTRY | {"opt": {"b": 2}}], "ambiguous"),
        ([ENTRY | {"id": 3}, ENTRY | {"id": 3}], "3 is used twice"),
        ([{"opt": {}}], "model: is required"),
        ([ENTRY | {"tokenizer": {"type": "sentencepiece"}}], "needs 'model'"),
    ],
)
def test_a_mistake_names_the_entry_and_the_key(read, entries, message):
    with pytest.raises(ConfigError, match=message):
        read(*entries)


def test_a_key_that_onmt_server_skips_is_named_but_stops_nothing(read, caplog):
    assert read(ENTRY | {"time_out": 5})
    assert "'time_out' has no effect; did you mean 'timeout'?" in caplog.text


@pytest.mark.parametrize("marker", ["joiner", "spacer"])
@pytest.mark.parametrize("case_markup", [False, True])
def test_subwords_are_traced_to_their_words(marker, case_markup):
    pyonmttok = pytest.importorskip("pyonmttok")
    tokenizer = pyonmttok.Tokenizer(
        "aggressive", case_markup=case_markup, **{f"{marker}_annotate": True}
    )
    words = ["The", "(WiFi)", "isn't", "FREE,", "sadly."]
    tokens = tokenizer(" ".join(words))
    regrouped = [[] for _ in words]
    for token, number in zip(tokens, word_numbers(tokens, marker), strict=True):
        regrouped[number].append(token)
    assert [tokenizer.detokenize(pieces).strip() for pieces in regrouped] == words
