"""Folders with no manifest, as other tools make them, and manifests that cannot be used."""

import json

import pytest

from ct2serve.converters import convert
from ct2serve.converters.folder.language_tokens import declared_pairs
from ct2serve.converters.folder.manifest import MANIFEST_NAME, read_manifest
from ct2serve.errors import ConversionError
from tests.converters.huggingface.folders import FIXTURES, NAMES, edit_json, whisper

pytestmark = pytest.mark.usefixtures("no_trial")


@pytest.fixture
def folder(tmp_path, no_trial):
    convert(FIXTURES / "marian", tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def plain(folder):
    """With the special tokens of OpenNMT, in the text format of older releases."""
    words = json.loads((folder / "shared_vocabulary.json").read_bytes())
    for name in (MANIFEST_NAME, "shared_vocabulary.json", "config.json", "target.spm"):
        (folder / name).unlink()
    (folder / "shared_vocabulary.txt").write_text(
        "\n".join(["<blank>", "<s>", *words[2:]]), "utf-8"
    )
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_the_files_alone_tell_what_the_manifest_would(name, tmp_path):
    convert(FIXTURES / name, tmp_path / "out")
    stored = read_manifest(tmp_path / "out")
    (tmp_path / "out" / MANIFEST_NAME).unlink()
    if name.startswith("marian"):
        edit = json.loads((FIXTURES / name / "tokenizer_config.json").read_bytes())
        (tmp_path / "out" / "tokenizer_config.json").write_text(json.dumps(edit))
    assert stored.languages
    unknowable = {"thresholds": None, "trial_warnings": None, "source_format": None, "decoding": {}}
    assert read_manifest(tmp_path / "out") == stored.model_copy(update=unknowable)


def test_a_faster_whisper_folder_is_speech_and_needs_its_tokenizer(tmp_path):
    convert(whisper(tmp_path / "in"), tmp_path / "out")
    (tmp_path / "out" / MANIFEST_NAME).unlink()
    manifest = read_manifest(tmp_path / "out")
    assert (manifest.kind, manifest.max_positions) == ("speech", 448)
    (tmp_path / "out" / "tokenizer.json").unlink()
    with pytest.raises(ConversionError, match=r"tokenizer\.json is missing"):
        read_manifest(tmp_path / "out")


@pytest.mark.parametrize(
    ("files", "found"),
    [
        (["sentencepiece.model"], ["sentencepiece.model"] * 2),
        (["src.spm.model", "tgt.spm.model"], ["src.spm.model", "tgt.spm.model"]),
        (["sp_source.model", "sp_target.model"], ["sp_source.model", "sp_target.model"]),
        (["de.model", "en.model"], [None, None]),
        (["src.model"], [None, None]),
        ([], [None, None]),
    ],
)
def test_sentencepiece_models_are_found_unless_their_sides_are_unclear(plain, files, found):
    pieces = (plain / "source.spm").read_bytes()
    (plain / "source.spm").unlink()
    (plain / "bpe.model").write_text("#version: 0.2\nt h\n")
    for name in files:
        (plain / name).write_bytes(pieces)
    manifest = read_manifest(plain)
    sides = (manifest.source_tokenizer, manifest.target_tokenizer)
    assert (manifest.family, [side and side.model for side in sides]) == ("plain", found)


def test_a_model_with_several_targets_and_no_named_source_also_takes_english():
    pairs = declared_pairs(None, None, {"fra": ">>fra<<", "spa": ">>spa<<"})
    assert pairs == {"en": ["fra", "spa"], "fra": ["spa"], "spa": ["fra"]}


def test_argos_metadata_gives_the_languages(plain):
    (plain / "metadata.json").write_text('{"from_code": "en", "to_code": "zt"}')
    assert read_manifest(plain).languages == {"en": ["zt"]}


@pytest.mark.parametrize(
    ("source", "target", "pairs"),
    [
        ("de+nl", "en", {"de": ["en"], "nl": ["en"]}),
        ("ROMANCE", "en", {}),
        ("mul", "eng", {}),
        ("eng", "gmw", {}),
        (None, 3, {}),
    ],
)
def test_a_family_of_languages_is_not_taken_for_a_language(source, target, pairs):
    assert declared_pairs(source, target, {}) == pairs


@pytest.mark.parametrize(
    "name", ["model.bin", "shared_vocabulary.json", "source.spm", "target.spm"]
)
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(ConversionError, match=f"{name}.* missing"):
        read_manifest(folder)


@pytest.mark.parametrize("kept", [0, 3, 30, 5000, -1])
def test_cut_off_weights_are_noticed_without_loading_them(folder, kept):
    (folder / "model.bin").write_bytes((folder / "model.bin").read_bytes()[:kept])
    with pytest.raises(ConversionError, match=r"model\.bin is (empty|cut off)"):
        read_manifest(folder)


@pytest.mark.parametrize(
    ("changes", "named"),
    [({"format_version": 2, "kind": "new"}, "upgrade ct2serve"), ({"languages": 3}, "languages")],
)
def test_a_newer_or_damaged_manifest_is_refused(folder, changes, named):
    edit_json(folder / MANIFEST_NAME, **changes)
    with pytest.raises(ConversionError, match=named):
        read_manifest(folder)
