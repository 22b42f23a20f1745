"""Converted checkpoints compute what their own toolkit does, or are refused by name."""

import json
import shutil

import ctranslate2
import numpy as np
import pytest

from ct2serve.converters import convert, source_files
from ct2serve.converters.folder.model_bin import read_contents
from ct2serve.converters.folder.options import QUANTIZATIONS
from ct2serve.converters.weights import read_torch
from ct2serve.errors import ConversionError
from tests.converters.checkpoints import (
    FIXTURES,
    SMALL,
    VARIANTS,
    altered,
    lines,
    refusal,
    save_torch,
    source_in,
)

pytestmark = pytest.mark.usefixtures("no_trial")

TRANSFORMERS = sorted(path.parent.name for path in FIXTURES.glob("*/expected.tok.txt"))
LAYER = "encoder.transformer.0"


def load(folder):
    return ctranslate2.Translator(str(folder), compute_type="float32", intra_threads=1)


def translate(folder, fixture, **options):
    about = json.loads((fixture / "about.json").read_bytes())
    return load(folder).translate_batch(
        [line.split() for line in lines(fixture, "source.tok.txt")],
        beam_size=about["decoding"]["beam_size"],
        length_penalty=0,
        min_decoding_length=0,
        return_scores=True,
        **options,
    )


def assert_as_its_release(folder, fixture):
    results = translate(folder, fixture)
    assert [" ".join(r.hypotheses[0]) for r in results] == lines(fixture, "expected.tok.txt")
    expected = [float(line) for line in lines(fixture, "expected.scores.txt")]
    assert [r.scores[0] for r in results] == pytest.approx(expected, abs=1e-4)


def test_every_transformer_fixture_is_tried():
    assert len(TRANSFORMERS) == 15


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_lines_and_scores_are_those_of_the_release(name, tmp_path):
    convert(source_in(FIXTURES / name), tmp_path / "out")
    assert_as_its_release(tmp_path / "out", FIXTURES / name)


@pytest.mark.parametrize("folder", sorted(VARIANTS.iterdir()), ids=lambda path: path.name)
def test_other_options_score_as_in_their_toolkit(folder, tmp_path):
    convert(source_in(folder), tmp_path / "out")
    pairs = json.loads((folder / "expected.json").read_bytes())
    sources, targets = ([pair[side].split() for pair in pairs] for side in ("source", "target"))
    results = load(tmp_path / "out").score_batch(sources, targets)
    for result, pair in zip(results, pairs, strict=True):
        assert result.log_probs == pytest.approx(pair["scores"], abs=1e-4)


def test_guided_alignment_gives_the_pairs_of_the_release(tmp_path):
    fixture = FIXTURES / "v2.3.0-guided-alignment"
    convert(fixture / "model.pt", tmp_path / "out")
    results = translate(tmp_path / "out", fixture, return_attention=True)
    pairs = [{f"{np.argmax(row)}-{i}" for i, row in enumerate(r.attention[0])} for r in results]
    assert pairs == [set(line.split()) for line in lines(fixture, "expected.align.txt")]


def test_manifest_tells_features_and_positions(tmp_path):
    manifest = convert(FIXTURES / "v3.5.1-features" / "model.pt", tmp_path / "out")
    assert (manifest.source_features, manifest.max_positions) == (2, 5000)
    assert (manifest.source_format, manifest.source_tokenizer.type) == ("opennmt-py", "space")


def test_features_may_be_stored_by_name(tmp_path):
    fixture = FIXTURES / "v3.5.1-features"
    named = dict(zip("ba", read_torch(fixture / "model.pt")["vocab"]["src_feats"], strict=True))
    source = altered(tmp_path / "m.pt", source=fixture / "model.pt", vocab={"src_feats": named})
    convert(source, tmp_path / "out")
    assert_as_its_release(tmp_path / "out", fixture)


def test_rotary_positions_are_interleaved_in_releases_without_the_option(tmp_path):
    source = VARIANTS / "rotary-interleaved-multiquery" / "model.pt"
    convert(source, tmp_path / "new")
    saved = read_torch(altered(tmp_path / "3.5.pt", source=source))
    del saved["opt"]["rotary_interleave"]
    convert(save_torch(saved, tmp_path / "3.4.pt"), tmp_path / "old")
    assert (tmp_path / "old/model.bin").read_bytes() == (tmp_path / "new/model.bin").read_bytes()


def test_safetensors_may_have_the_name_of_a_shard(tmp_path):
    fixture = FIXTURES / "v3.5.1-safetensors"
    source = shutil.copyfile(fixture / "model.pt", tmp_path / "run[1].pt")
    assert "run[1].safetensors is not beside it" in refusal(source, tmp_path)
    shard = shutil.copyfile(fixture / "model.safetensors", tmp_path / "run[1].00.safetensors")
    assert source_files(source) == [source, shard]
    convert(source, tmp_path / "out")
    assert_as_its_release(tmp_path / "out", fixture)


@pytest.mark.parametrize("quantization", QUANTIZATIONS)
def test_quantized_model_scores_about_the_same(quantization, tmp_path):
    folder = VARIANTS / "table-and-relative"
    convert(folder / "model.pt", tmp_path / "plain")
    convert(folder / "model.pt", tmp_path / "out", quantization=quantization)
    plain, stored = (tmp_path / name / "model.bin" for name in ("plain", "out"))
    assert (stored.read_bytes() == plain.read_bytes()) == (quantization == "float32")
    is_scaled = "decoder/projection/weight_scale" in read_contents(stored).shapes
    assert is_scaled == quantization.startswith("int")
    pair = json.loads((folder / "expected.json").read_bytes())[0]
    [result] = load(stored.parent).score_batch([pair["source"].split()], [pair["target"].split()])
    assert result.log_probs == pytest.approx(pair["scores"], abs=0.05)


def test_rnn_is_refused_with_a_remedy(tmp_path):
    message = refusal(FIXTURES / "v2.3.0-lstm" / "model.pt", tmp_path)
    assert "RNN" in message and "train a Transformer" in message


def test_rnn_is_known_without_converting():
    with pytest.raises(ConversionError, match="RNN"):
        source_files(FIXTURES / "v2.3.0-lstm" / "model.pt")


def test_ensemble_is_refused(tmp_path):
    assert "an ensemble" in refusal(save_torch([{"opt": {}}] * 2, tmp_path / "m.pt"), tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"decoder_type": "transformer_lm"}, "language model"),
        ({"model_task": "lm"}, "language model"),
        ({"decoder_type": "cnn"}, "decoder_type: cnn"),
        ({"model_type": "audio"}, "model_type: audio"),
        ({"self_attn_type": "average"}, "self_attn_type: average"),
        ({"copy_attn": True}, "copy_attn"),
        ({"generator_function": "sparsemax"}, "sparsemax"),
        ({"parallel_residual": True}, "parallel_residual"),
        ({"sliding_window": 4}, "sliding_window"),
        ({"num_experts": 4}, "num_experts"),
        ({"relative_positions_buckets": 32}, "relative_positions_buckets"),
        ({"max_relative_positions": -2}, "max_relative_positions: -2"),
        ({"pos_ffn_activation_fn": "mish"}, "activation_fn"),
        ({"layer_norm": "batch"}, "layer_norm"),
        ({"feat_merge": "mlp", "vocab": {"src_feats": [["<unk>"]]}}, "feat_merge: mlp"),
        ({"heads": 3}, "3 heads"),
        ({"heads": 0}, "heads"),
        ({"enc_layers": 10**9}, "lack the tensor"),
        ({"enc_layers": 1}, "no place for encoder.transformer.1"),
        ({"lambda_align": 0.1, "alignment_layer": 5}, "alignment_layer"),
        ({"max_relative_positions": -1, "rotary_dim": 64}, "rotary_dim"),
        ({"vocab": {"tgt": ["<unk>", "<s>", "</s>"]}}, "needs 3 x n"),
        ({"vocab": {"src": list("abcdefghijklmnop")}}, "lacks the unk_token"),
        ({"vocab": {"decoder_start_token": "<go>"}}, "<go>"),
        ({"weights": {"adapter.weight": np.ones(3)}}, "no place for adapter.weight"),
        ({"weights": {f"{LAYER}.feed_forward.w_3.weight": np.ones((24, 16))}}, "w_3"),
        ({"weights": {f"{LAYER}.feed_forward.w_1.lora_A": np.ones(3)}}, "LoRA"),
        ({"weights": {f"{LAYER}.layer_norm.bias": None}}, "layer_norm.bias"),
        ({"weights": {f"{LAYER}.layer_norm.bias": np.ones(15)}}, "is 15, but the model needs 16"),
        ({"weights": {f"{LAYER}.layer_norm.bias": np.full(16, np.nan)}}, "not finite"),
    ],
)
def test_what_the_engine_cannot_follow_is_named(change, cause, tmp_path):
    assert cause in refusal(altered(tmp_path / "m.pt", source=SMALL, **change), tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"architecture": "transformer_lm", "encoder": None}, "language model"),
        ({"encoder": {"encoder_type": "rnn"}}, "RNN"),
        ({"embeddings": {"position_encoding_type": "Alibi"}}, "Alibi"),
        ({"parallel_residual": True}, "parallel_residual"),
        ({"rope_config": {"scaling_type": "llama3"}}, "scaling_type: llama3"),
        ({"option_of_a_later_release": 2}, "option_of_a_later_release: 2"),
    ],
)
def test_eole_option_that_is_not_handled_is_named(change, cause, tmp_path):
    folder = shutil.copytree(VARIANTS / "eole-rotary-gated-shared", tmp_path / "eole")
    model = json.loads((folder / "config.json").read_bytes())["model"]
    del model["encoder"], model["decoder"]
    (folder / "config.json").write_text(json.dumps({"model": model | change}))
    assert cause in refusal(folder, tmp_path)
