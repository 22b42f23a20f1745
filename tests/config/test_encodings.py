import pytest
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.config.encodings import decode
from ct2serve.errors import InvalidRequest


@given(st.sampled_from(["", "+/v8", "\x1b$B", '<meta charset="windows-1251">']), st.text())
def test_valid_utf8_is_never_read_as_anything_else(start, text):
    text = start + text.replace("\0", "")
    decoded = decode(text.encode())
    assert (decoded.bom + decoded.text, decoded.warnings) == (text, [])


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_is_read_with_or_without_its_mark(encoding, bom):
    decoded = decode(f"{bom}The café is open.\n".encode(encoding))
    assert (decoded.text, decoded.encoding, decoded.bom) == ("The café is open.\n", encoding, bom)
    assert decoded.warnings == []


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Não há pão. As crianças estão à mesa.", "windows-1252"),
        ("Dzień dobry, proszę usiąść. Żółta łódź płynie.", "windows-1250"),
        ("Привет, как дела? Сегодня хорошая погода.", "windows-1251"),
        ("今日はとても良い天気ですね。", "cp932"),
    ],
)
def test_a_code_page_is_read_and_named(text, encoding):
    decoded = decode(text.encode(encoding))
    assert decoded.text == text
    assert encoding in decoded.warnings[0]


def test_a_given_encoding_is_obeyed():
    assert decode("é".encode(), "Latin-1").text == "Ã©"
    assert decode("\ufeffé".encode("utf-16-be"), "UTF-16").text == "é"
    with pytest.raises(InvalidRequest, match="Line 2 of the file is not UTF-8"):
        decode(b"one\ncaf\xe9", "utf8")


@pytest.mark.parametrize("name", ["klingon", "hex", "rot13", "unicode_escape", "a\0"])
def test_only_character_sets_are_encodings(name):
    with pytest.raises(InvalidRequest, match="unknown"):
        decode(b"one", name)
