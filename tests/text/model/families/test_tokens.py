import json

import pytest

from ct2serve.converters.folder.language_tokens import find_language_tokens
from ct2serve.converters.folder.manifest import Manifest, TokenizerSpec
from ct2serve.languages import normalize
from ct2serve.text.model.families import find_family
from ct2serve.text.model.families.base import Pair
from ct2serve.text.model.tokenizers import SpaceTokenizer, open_tokenizer
from tests.converters.huggingface.folders import FIXTURES

NLLB = list(json.loads((FIXTURES / "nllb" / "tokenizer.json").read_bytes())["model"]["vocab"])


def family(name, vocabulary):
    manifest = Manifest(family=name, language_tokens=find_language_tokens(name, vocabulary))
    return find_family(name)(manifest, SpaceTokenizer())


def test_each_of_nllbs_languages_has_a_code_of_its_own():
    nllb = family("nllb", NLLB)
    tokens = list(nllb.manifest.language_tokens.values())
    assert len(tokens) == 202
    assert [nllb.language_token(normalize(token), "target") for token in tokens] == tokens


@pytest.mark.parametrize(
    ("name", "vocabulary", "expected"),
    [
        ("nllb", NLLB, {"zh": "zho_Hans", "zh-TW": "zho_Hant", "ar": "arb_Arab", "fa": "pes_Arab"}),
        ("nllb", NLLB, {"no": "nob_Latn", "sw": "swh_Latn", "ms": "zsm_Latn", "sq": "als_Latn"}),
        ("m2m100", ["__ns__", "__no__", "__zh__"], {"nso": "__ns__", "nb": "__no__"}),
        (
            "marian",
            [">>yue<<", ">>cmn_Hant<<", ">>cmn_Hans<<", ">>pt<<", ">>pt_BR<<"],
            {"zh": ">>cmn_Hans<<", "zh-Hant": ">>cmn_Hant<<", "pt-br": ">>pt_BR<<"},
        ),
        ("madlad", ["<2translate>", "<2zh>", "<2zh_Hant>"], {"zh-TW": "<2zh_Hant>"}),
    ],
)
def test_iso_codes_map_to_the_models_own(name, vocabulary, expected):
    model = family(name, vocabulary)
    assert {code: model.language_token(code, "target") for code in expected} == expected


def test_a_marian_with_one_target_gets_no_token():
    assert family("marian", ["</s>"]).frame(Pair("en", "de")).before == []


def test_special_tokens_are_no_part_of_the_text():
    assert family("nllb", NLLB).text_tokens(["<s>", "▁a", "deu_Latn", "<pad>", "b"]) == ["▁a", "b"]


def test_a_piece_that_marian_copies_from_the_source_side_is_written_as_a_word():
    spec = TokenizerSpec(type="sentencepiece", model="target.spm")
    tokenizer = open_tokenizer(spec, FIXTURES / "marian")
    assert tokenizer.decode(["▁Zoe", *tokenizer.encode("ist"), "▁Zed"]) == "Zoe ist Zed"
