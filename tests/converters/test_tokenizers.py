"""A converted folder gets the tokenizer that its checkpoint was trained with."""

import json
import shutil

import pytest

from ct2serve.converters import convert, source_files
from ct2serve.converters.folder.manifest import TokenizerSpec
from tests.converters.checkpoints import SENTENCEPIECE, SMALL, VARIANTS, altered, refusal

pytestmark = pytest.mark.usefixtures("no_trial")

PIECES = SENTENCEPIECE / "sentencepiece.model"
CODES = b"#version: 0.2\na b\nab c</w>\n"


def both_sides(**settings):
    return {f"{side}_{key}": value for side in ("src", "tgt") for key, value in settings.items()}


def test_model_beside_the_checkpoint_is_copied_and_watched(tmp_path, caplog):
    manifest = convert(SENTENCEPIECE / "model.pt", tmp_path / "out")
    assert manifest.source_tokenizer == manifest.target_tokenizer
    assert (tmp_path / "out" / manifest.source_tokenizer.model).read_bytes() == PIECES.read_bytes()
    assert PIECES.resolve() in source_files(SENTENCEPIECE / "model.pt")
    assert not caplog.text


def test_missing_model_is_named_and_can_be_given(tmp_path, caplog):
    source = shutil.copyfile(SENTENCEPIECE / "model.pt", tmp_path / "model.pt")
    assert convert(source, tmp_path / "without").source_tokenizer is None
    assert "'sentencepiece.model'" in caplog.text and "--tokenizer" in caplog.text
    assert convert(source, tmp_path / "with", tokenizer=PIECES).target_tokenizer.model


def test_path_from_another_machine_is_looked_for_beside_the_checkpoint(tmp_path):
    shutil.copyfile(PIECES, tmp_path / "sp.model")
    settings = both_sides(subword_model=r"C:\runs\sp.model")
    source = altered(tmp_path / "m.pt", transforms=["sentencepiece"], **settings)
    assert convert(source, tmp_path / "out").source_tokenizer.type == "sentencepiece"


def test_subword_vocabulary_without_a_tokenizer_is_pointed_out(tmp_path, caplog):
    tokens = ["<unk>", "<s>", "</s>", *(f"▁{letter}" for letter in "abcdefghijklm")]
    source = altered(tmp_path / "m.pt", vocab={"src": tokens})
    assert convert(source, tmp_path / "out").source_tokenizer.type == "space"
    assert "only split at spaces" in caplog.text


def test_tokenizer_of_another_model_is_pointed_out(tmp_path, caplog):
    tokens = ["<unk>", "<s>", "</s>", *"абвгдежзиклмн"]
    convert(altered(tmp_path / "m.pt", vocab={"src": tokens}), tmp_path / "out", tokenizer=PIECES)
    assert "knows only 3 of the model's 16 tokens" in caplog.text


@pytest.mark.parametrize("codes", [CODES, b"\xef\xbb\xbf" + CODES.replace(b"\n", b" \r\n\r\n")])
def test_bpe_codes_split_as_subword_nmt_does(codes, tmp_path):
    pyonmttok = pytest.importorskip("pyonmttok")
    (tmp_path / "codes").write_bytes(codes)
    spec = convert(SMALL, tmp_path / "out", tokenizer=tmp_path / "codes").source_tokenizer
    path = str(tmp_path / "out" / spec.params["bpe_model_path"])
    tokenizer = pyonmttok.Tokenizer(spec.mode, **spec.params | {"bpe_model_path": path})
    assert tokenizer("abc abd") == ["abc", "ab@@", "d"]


def test_onmt_tokenize_keeps_its_options_but_not_its_sampling(tmp_path):
    (tmp_path / "codes").write_bytes(CODES)
    settings = both_sides(
        subword_model="codes",
        subword_type="bpe",
        onmttok_kwargs="{'mode': 'aggressive', 'joiner_annotate': True, 'bpe_dropout': 0.1}",
    )
    source = altered(tmp_path / "m.pt", data={"a": {"transforms": ["onmt_tokenize"]}}, **settings)
    params = {"joiner_annotate": True, "bpe_model_path": "source.bpe"}
    expected = TokenizerSpec(type="pyonmttok", mode="aggressive", params=params)
    assert convert(source, tmp_path / "out").target_tokenizer == expected


def test_tokenizer_options_are_never_evaluated(tmp_path):
    settings = both_sides(onmttok_kwargs=f"open({str(tmp_path / 'ran')!r}, 'w')")
    source = altered(tmp_path / "m.pt", transforms=["onmt_tokenize"], **settings)
    assert "not a plain dictionary" in refusal(source, tmp_path)


def test_one_file_is_not_taken_for_the_two_that_a_checkpoint_names(tmp_path):
    names = {"src_subword_model": "en.model", "tgt_subword_model": "de.model"}
    source = altered(tmp_path / "m.pt", transforms=["sentencepiece"], **names)
    (tmp_path / "elsewhere").mkdir()
    given = shutil.copyfile(PIECES, tmp_path / "elsewhere" / "en.model")
    assert "one tokenizer for each side" in refusal(source, tmp_path, tokenizer=given)
    shutil.copyfile(PIECES, given.with_name("de.model"))
    manifest = convert(source, tmp_path / "out", tokenizer=given)
    assert manifest.source_tokenizer.model != manifest.target_tokenizer.model


def test_file_that_is_no_tokenizer_is_refused(tmp_path):
    notes = tmp_path / "notes.model"
    notes.write_text("These are my notes\non how the model was trained.\n")
    assert "neither a SentencePiece" in refusal(SMALL, tmp_path, tokenizer=notes)


def test_eole_keeps_its_tokenizer_in_its_folder(tmp_path, caplog):
    folder = shutil.copytree(VARIANTS / "eole-unstored-concat", tmp_path / "eole")
    shutil.copyfile(PIECES, folder / "sp.model")
    config = json.loads((folder / "config.json").read_bytes()) | {
        "transforms": ["sentencepiece", "prefix"],
        "transforms_configs": {"sentencepiece": both_sides(subword_model="${MODEL_PATH}/sp.model")},
    }
    (folder / "config.json").write_text(json.dumps(config))
    assert convert(folder, tmp_path / "out").source_tokenizer.type == "sentencepiece"
    assert "`prefix` transform" in caplog.text
