import json
import random

import ctranslate2
import numpy as np
import pytest
from tokenizers import Tokenizer

from ct2serve.converters import convert, source_files
from ct2serve.converters.folder.manifest import read_manifest
from ct2serve.errors import ConversionError
from tests.converters.huggingface.folders import (
    FIXTURES,
    NAMES,
    cases,
    copy,
    edit_json,
    edit_tensors,
)

pytestmark = pytest.mark.usefixtures("no_trial")


def assert_matches_transformers(name, folder):
    translator = ctranslate2.Translator(str(folder), compute_type="float32", intra_threads=1)
    expected = cases(name)
    sources = [case["source_tokens"] for case in expected]
    prefixes = [case["tokens"][:1] for case in expected] if name in ("m2m100", "nllb") else None
    results = translator.translate_batch(sources, prefixes, beam_size=1, return_end_token=True)
    assert [result.hypotheses[0] for result in results] == [case["tokens"] for case in expected]
    for tokens, log_probs in (("tokens", "log_probs"), ("shuffled", "shuffled_log_probs")):
        scored = translator.score_batch(sources, [case[tokens][:-1] for case in expected])
        for result, case in zip(scored, expected, strict=True):
            assert result.log_probs == pytest.approx(case[log_probs], abs=0.002)


def refusal(source, tmp_path):
    with pytest.raises(ConversionError) as caught:
        convert(source, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]
    return str(caught.value)


@pytest.mark.parametrize("name", NAMES)
def test_tokens_and_scores_are_those_of_transformers(name, tmp_path):
    convert(FIXTURES / name, tmp_path / "out")
    assert_matches_transformers(name, tmp_path / "out")


@pytest.mark.parametrize("quantization", ["int8", "int16", "float16"])
@pytest.mark.parametrize("name", ["marian", "nllb"])
def test_quantized_models_write_the_same_words(name, quantization, tmp_path):
    convert(FIXTURES / name, tmp_path / "out", quantization=quantization)
    case = cases(name)[0]
    translator = ctranslate2.Translator(str(tmp_path / "out"), intra_threads=1)
    (result,) = translator.translate_batch([case["source_tokens"]], [case["tokens"][:1]])
    assert result.hypotheses[0] == case["tokens"][:-1]


@pytest.mark.parametrize("name", ["marian", "m2m100", "nllb"])
def test_the_family_is_told_from_the_files_and_not_from_a_class_name(name, tmp_path):
    source = copy(name, tmp_path)
    edit_json(source / "tokenizer_config.json", tokenizer_class=None)
    edit_json(source / "config.json", tokenizer_class=None, model_type=None)
    assert convert(source, tmp_path / "out").family == name


@pytest.mark.parametrize(
    ("name", "removed", "tokenizer"),
    [
        ("nllb", ["sentencepiece.bpe.model"], "tokenizer.json"),
        ("nllb", ["tokenizer.json"], "sentencepiece.bpe.model"),
        ("m2m100", ["tokenizer_config.json"], "sentencepiece.bpe.model"),
        ("marian", ["tokenizer_config.json", "generation_config.json"], "source.spm"),
    ],
)
def test_files_that_repeat_others_may_be_absent(name, removed, tokenizer, tmp_path):
    source = copy(name, tmp_path)
    for filename in removed:
        (source / filename).unlink()
    assert convert(source, tmp_path / "out").source_tokenizer.model == tokenizer
    assert_matches_transformers(name, tmp_path / "out")


def test_words_added_by_fine_tuning_keep_the_tokenizer_that_knows_them(tmp_path):
    source = copy("nllb", tmp_path)
    added = json.loads((source / "tokenizer.json").read_bytes())["added_tokens"]
    word = added[-1] | {"id": added[-1]["id"] + 1, "content": "aquifer", "special": False}
    edit_json(source / "tokenizer.json", added_tokens=[*added, word])
    assert convert(source, tmp_path / "out").source_tokenizer.type == "huggingface"


def test_the_manifest_holds_languages_limits_and_the_recommended_beam(tmp_path):
    convert(FIXTURES / "marian-multi", tmp_path / "out")
    manifest = read_manifest(tmp_path / "out")
    assert manifest.languages == {"en": ["deu", "fra"]}
    assert manifest.language_tokens == {"deu": ">>deu<<", "fra": ">>fra<<"}
    assert (manifest.max_positions, manifest.decoding) == (64, {"beam_size": 4})


def test_every_shard_counts_as_a_source_file():
    shards = set((FIXTURES / "nllb").glob("*.safetensors"))
    assert len(shards) > 1
    assert shards < set(source_files(FIXTURES / "nllb"))


def test_settings_saved_with_a_bom_and_crlf_give_the_same_model(tmp_path):
    source = copy("nllb", tmp_path)
    (source / "sentencepiece.bpe.model").unlink()
    for path in source.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    convert(source, tmp_path / "out")
    assert_matches_transformers("nllb", tmp_path / "out")
    assert Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json")).token_to_id("</s>") == 2


def test_marian_with_a_vocabulary_for_each_side(tmp_path):
    """The same model, with its source tokens numbered backwards."""
    source = copy("marian-multi", tmp_path)
    ids = json.loads((source / "vocab.json").read_bytes())
    (source / "target_vocab.json").write_text(json.dumps(ids))
    edit_json(source / "vocab.json", **{token: len(ids) - 1 - i for token, i in ids.items()})
    edit_json(source / "config.json", share_encoder_decoder_embeddings=False)
    edit_json(source / "tokenizer_config.json", separate_vocabs=True)

    def split(tensors):
        table = tensors["model.decoder.embed_tokens.weight"] = tensors.pop("model.shared.weight")
        tensors["model.encoder.embed_tokens.weight"] = table[::-1].copy()

    edit_tensors(source, split)
    convert(source, tmp_path / "out")
    assert_matches_transformers("marian-multi", tmp_path / "out")


FC1 = "model.encoder.layers.0.fc1.weight"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda tensors: tensors.update(adapter=np.ones(2, "f4")), "no place for adapter"),
        (lambda tensors: tensors.pop(FC1), FC1),
        (lambda tensors: tensors.update({FC1: np.ones((32, 5), "f4")}), FC1),
        (lambda tensors: tensors.update({FC1: np.ones((32, 24), "i1")}), "quantization"),
    ],
)
def test_every_tensor_is_accounted_for(change, named, tmp_path):
    source = copy("marian-multi", tmp_path)
    edit_tensors(source, change)
    assert named in refusal(source, tmp_path)


@pytest.mark.parametrize(
    ("filename", "changes", "named"),
    [
        ("config.json", {"model_type": "mbart"}, "mbart"),
        ("config.json", {"activation_function": "mish"}, "mish"),
        ("config.json", {"d_model": "wide"}, "d_model"),
        ("config.json", {"decoder_layers": 1}, "decoder.layers.1"),
        ("config.json", {"encoder_attention_heads": 5}, "5 attention heads"),
        ("generation_config.json", {"eos_token_id": 9999}, "eos_token_id"),
        ("vocab.json", {"stray": 9999}, "stray"),
    ],
)
def test_settings_that_cannot_be_followed_are_named(filename, changes, named, tmp_path):
    source = copy("marian-multi", tmp_path)
    edit_json(source / filename, **changes)
    assert named in refusal(source, tmp_path)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("marian", "target.spm"),
        ("marian", "vocab.json"),
        ("marian", "config.json"),
        ("marian", "pytorch_model.bin"),
        ("madlad", "spiece.model"),
        ("nllb", "model-00002-*"),
    ],
)
@pytest.mark.parametrize("content", [None, b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_missing_file_or_an_lfs_pointer_is_named(name, pattern, content, tmp_path):
    source = copy(name, tmp_path)
    (path,) = source.glob(pattern)
    path.write_bytes(content) if content else path.unlink()
    assert path.name in refusal(source, tmp_path)


def test_a_shard_outside_the_folder_is_refused(tmp_path):
    source = copy("nllb", tmp_path)
    edit_json(source / "model.safetensors.index.json", weight_map={"a": "../model.safetensors"})
    assert "not a file beside it" in refusal(source, tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_damage_gives_a_model_or_one_line(name, tmp_path):
    source, chance = copy(name, tmp_path), random.Random(name)
    files, refused = source_files(source), 0
    for _ in range(20):
        path = chance.choice(files)
        whole = path.read_bytes()
        at = chance.randrange(min(len(whole), 4000))
        rest = chance.choice([b"", bytes([chance.choice(b'09-"[x')]) + whole[at + 1 :]])
        path.write_bytes(whole[:at] + rest)
        try:
            convert(source, tmp_path / "out", force=True)
        except ConversionError as error:
            assert "\n" not in str(error)
            refused += 1
        path.write_bytes(whole)
    assert refused >= 5
