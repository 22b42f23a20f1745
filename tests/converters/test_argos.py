"""Argos packages, zipped and installed."""

import json
import shutil

import pytest

from ct2serve.converters import convert, source_files
from ct2serve.text.model.moses import MosesBpeTokenizer
from tests.converters.checkpoints import argos_package, refusal

pytestmark = pytest.mark.usefixtures("no_trial")


@pytest.fixture
def package(tmp_path, no_trial):
    return argos_package(tmp_path / "translate-en_de-1_0")


def zipped(package):
    archive = shutil.make_archive(package, "zip", package.parent, package.name)
    return package.parent.joinpath(archive).rename(package.with_suffix(".argosmodel"))


@pytest.mark.parametrize("pack", [zipped, lambda folder: folder], ids=["zipped", "installed"])
def test_package_becomes_a_folder_with_its_languages_and_tokenizer(pack, package, tmp_path):
    out = tmp_path / "out"
    manifest = convert(pack(package), out)
    assert (manifest.languages, manifest.family) == ({"en": ["de"]}, "plain")
    assert (out / "model.bin").read_bytes() == (package / "model" / "model.bin").read_bytes()
    assert (out / manifest.target_tokenizer.model).is_file()
    assert not list(out.rglob("*.pt"))


def test_sentence_splitter_is_not_watched(package):
    names = {path.name for path in source_files(package)}
    assert {"model.bin", "metadata.json", "sentencepiece.model"} <= names
    assert "ewt.pt" not in names


def test_bpe_package_is_tokenized_as_moses_does(package, tmp_path):
    (package / "sentencepiece.model").unlink()
    assert "--tokenizer" in refusal(package, tmp_path)
    (package / "bpe.model").write_text("#version: 0.2\na b\n")
    tokenizer = convert(package, tmp_path / "out").target_tokenizer
    assert (tokenizer.type, tokenizer.params) == ("moses", {"language": "de"})


def test_target_prefix_is_kept(package, tmp_path):
    metadata = {"from_code": "en", "to_code": "de", "target_prefix": "__de__"}
    (package / "metadata.json").write_text(json.dumps(metadata))
    assert convert(package, tmp_path / "out").target_prefix == ["__de__"]


def test_quantization_is_not_ignored_in_silence(package, tmp_path):
    assert "compute_type: int8" in refusal(package, tmp_path, quantization="int8")


def test_incomplete_package_is_refused(package, tmp_path):
    archive = zipped(package)
    archive.write_bytes(archive.read_bytes()[:-100])
    assert "cut off" in refusal(archive, tmp_path)
    (package / "model" / "model.bin").unlink()
    message = refusal(package, tmp_path)
    assert "model.bin is missing" in message and "converting-" not in message
    (package / "metadata.json").write_text("{}")
    assert "from_code" in refusal(package, tmp_path)


@pytest.mark.parametrize(
    "codes", ["#version: 0.2\nl o\nlo w</w>\nlo w\n", "l o\nlo w\nlow </w>\n"], ids=["0.2", "0.1"]
)
def test_moses_tokenizer_splits_escapes_and_restores(codes, tmp_path):
    (tmp_path / "bpe.model").write_text(codes)
    tokenizer = MosesBpeTokenizer(tmp_path / "bpe.model", "en")
    assert tokenizer.encode("low, lower") == ["low", ",", "low@@", "e@@", "r"]
    assert "".join(tokenizer.encode("it’s")).replace("@@", "") == "it&apos;s"
    text = f'It\'s "low" & {"lo" * 200} (really).'
    assert tokenizer.decode(tokenizer.encode(text)) == text
