import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ct2serve.languages import closest, english_name, normalize

SPELLINGS = {
    "de": ["DE", " de ", "deu", "ger", "deu_Latn", "German"],
    "zh": ["zh-Hans", "zh_CN", "ZH-cn", "zho_Hans", "cmn", "Chinese", "zh-Hans-CN"],
    "zh-Hant": ["zt", "zh_TW", "zh-HK", "zho_Hant", "Traditional Chinese"],
    "pt-BR": ["pb", "pt_br", "Brazilian Portuguese"],
    "he": ["iw", "heb_Hebr"],
    "nb": ["no", "nob_Latn", "Norwegian"],
    "tl": ["fil", "tgl_Latn", "Tagalog"],
    "ko": ["kor_Hang"],
    "ar": ["arb_Arab"],
    "sr-Latn": ["sr_latn", "sh"],
    "ht": ["haitian creole"],
    "xx-YY": ["XX_yy"],
    "auto": ["Auto"],
}


@pytest.mark.parametrize("canonical", SPELLINGS)
def test_every_usual_spelling_gives_one_code(canonical):
    assert {normalize(code) for code in [canonical, *SPELLINGS[canonical]]} == {canonical}


@pytest.mark.parametrize(
    ("code", "served", "expected"),
    [
        ("zh_CN", ["zho_Hant", "zho_Hans"], "zho_Hans"),
        ("pt", ["en", "pt-BR"], "pt-BR"),
        ("pt-BR", ["pt", "pb"], "pb"),
        ("en-US", ["en-GB", "en"], "en"),
        ("sr-Latn-RS", ["sr", "sr-Latn"], "sr-Latn"),
        ("fr", ["en", "de"], None),
    ],
)
def test_the_closest_served_code_is_exact_or_a_sibling(code, served, expected):
    assert closest(code, served) == expected


def test_english_names():
    names = [english_name(code) for code in ["deu", "zt", "sr-Latn", "xx"]]
    assert names == ["German", "Traditional Chinese", "Serbian (Latin)", "xx"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text() | st.text("enzhHantDE-_ ", max_size=12))
def test_any_text_is_its_own_closest_code(code):
    assert closest(code, [code]) == code
    assert isinstance(english_name(code), str)
