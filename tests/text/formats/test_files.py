from io import BytesIO

import docx
import pytest

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.formats import docx as docx_format
from tests.text.helpers import (
    Recorder,
    phrasebook,
    run,
    translate_cues,
    translate_file,
    unzipped,
    word_xml,
    zipped,
)

# What is between guillemets is text. All else must stay.
SAMPLES = {
    "a.txt": "«First line.»\n\n  «Second line.»\n",
    "a.html": "<html>\n<body>\n<p>«First line.»</p>\n</body>\n</html>\n",
    "a.srt": (
        "7\n00:00:01,000 --> 00:00:02,000 X1:4\n{\\an8}<i>«When it rained,»</i>\n«we went»\n\n"
        '9\n00:00:02,000 --> 00:00:03,000\n«to the» <font color="red">«old»</font> «inn.»\n\n'
        "10\n00:00:04,000 --> 00:00:05,000\n\n"
        "11\n00:00:05,000 --> 00:00:06,000\n- «Which year?»\n1987\n"
    ),
    "a.vtt": (
        "WEBVTT - my film\n\nSTYLE\n::cue { color: red }\n\nNOTE keep this\nand this\n\n"
        "intro\n00:01.000 --> 00:02.000 align:left\n<v Ann>«Salt» &amp; <c.big>«pepper»</c>.\n\n"
        "NOTE this too\n\nnext cue\n00:02.000 --> 00:03.000\n«One» <00:02.500>«two.»\n"
    ),
}
SAVED_AS = {
    "clean": lambda text: text,
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n\n", "\n\n\n") + "\n\n",
    "trailing spaces": lambda text: text.replace("\n", " \n"),
    "no last line end": str.rstrip,
    "other script": lambda text: text.replace("line", "строка").replace("went", "πήγαμε"),
}


@pytest.mark.parametrize("habit", SAVED_AS)
@pytest.mark.parametrize("name", SAMPLES)
def test_only_the_text_changes_however_a_file_was_saved(shouting, name, habit):
    pieces = SAVED_AS[habit](SAMPLES[name]).replace("»", "«").split("«")
    expected = "".join(text.upper() if n % 2 else text for n, text in enumerate(pieces))
    result = translate_file(shouting, name, "".join(pieces).encode())
    assert (result.text.decode(), result.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pdf", b"%PDF", "the types are .txt"),
        ("a.txt", "Hello".encode("utf-16"), "UTF-16"),
        ("a.srt", "1\nCafé".encode("cp1252"), "Line 2 .* not UTF-8"),
        ("a.srt", b"Just some words.", "no subtitle timing"),
        ("a.srt", b"1\n00:01,0 --> 00:02,0\nHi\n\n2\n00:0x,0 --> 00:04,0\nHo", "Line 6"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "password"),
        ("a.docx", zipped({"a.txt": "a"}), "no Word document"),
        ("a.docx", zipped({"word/document.xml": "<a>"}), "word/document.xml"),
        ("a.docx", zipped({"word/document.xml": "<!DOCTYPE a><a/>"}), "DOCTYPE"),
        ("a.docx", zipped({"word/document.xml": "<a>" * 300}), "256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(shouting, name, data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        translate_file(shouting, name, data)


def test_a_sentence_that_spans_cues_is_translated_whole_and_divided_at_its_comma(fake):
    whole = {
        "When it rained, we went to the inn.": "Als es dann zu regnen begann, kehrten wir ein."
    }
    cues = translate_cues(fake(phrasebook(whole)), ["When it rained,", "we went to the inn."])
    assert cues == ["Als es dann zu regnen begann,", "kehrten wir ein."]


def test_no_cue_or_line_is_left_blank(fake):
    service = fake(phrasebook({"Thank you so much.": "Dankeschön."}))
    assert translate_cues(service, ["Thank\nyou", "so", "much."]) == ["Dankeschön."] * 3


def test_speakers_sounds_and_long_pauses_end_a_sentence(fake):
    engine = Recorder()
    cues = [(1, "[door slams]"), (2, "- Stop.\n- If only"), (9, "we knew.")]
    text = "".join(f"1\n00:00:0{s},000 --> 00:00:0{s},900\n{words}\n\n" for s, words in cues)
    translate_file(fake(engine), "a.srt", text.encode())
    assert sorted(engine.seen) == ["If only", "Stop.", "[door slams]", "we knew."]


def test_word_opens_the_result_with_each_format_on_its_words(fake):
    document = docx.Document()
    paragraph = document.add_paragraph("Swi")
    paragraph.add_run("tch ")
    paragraph.add_run("the lamp").bold = True
    paragraph.add_run(" off.")
    document.add_table(1, 1).cell(0, 0).text = "salt & <oil>\tprice"
    document.sections[0].header.paragraphs[0].text = "draft"
    document.save(source := BytesIO())
    german = {"Switch the lamp off.": "Schalten Sie die Lampe aus.", "the lamp": "die Lampe"}

    result = translate_file(fake(phrasebook(german)), "a.docx", source.getvalue())

    translated = docx.Document(BytesIO(result.text))
    runs = [(each.text, each.bold) for each in translated.paragraphs[0].runs if each.text]
    assert runs == [("Schalten Sie ", None), ("die Lampe", True), (" aus.", None)]
    assert translated.tables[0].cell(0, 0).text == "SALT & <oil>\tPRICE"
    assert translated.sections[0].header.paragraphs[0].text == "DRAFT"
    before, after = unzipped(source.getvalue()), unzipped(result.text)
    assert list(before) == list(after)
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"word/document.xml", "word/header1.xml"}


def test_links_footnotes_fields_and_text_boxes_keep_their_xml(shouting):
    def body(case):
        box = f"<w:txbxContent><w:p>{run(case('boxed'))}</w:p></w:txbxContent>"
        return word_xml(
            f"<w:p>{run(case('please read '))}<w:hyperlink>{run(case('this'))}</w:hyperlink>"
            f"{run(case(' first,'))}<w:r><w:footnoteReference/></w:r>{run(case(' then go'))}"
            f"<w:r><w:instrText>page ref</w:instrText><w:t/><w:pict>{box}</w:pict></w:r>"
            "<w:del><w:r><w:delText>gone</w:delText></w:r></w:del></w:p>"
        )

    result = translate_file(shouting, "a.docx", zipped({"word/document.xml": body(str)}))
    assert unzipped(result.text)["word/document.xml"].decode() == body(str.upper)


def test_the_unpacked_size_is_limited(shouting, monkeypatch):
    monkeypatch.setattr(docx_format, "MAX_UNPACKED_BYTES", 2**20)
    data = zipped({"word/document.xml": word_xml(""), "word/media/a.bin": bytes(2**21)})
    with pytest.raises(TooLarge, match="1 MiB"):
        translate_file(shouting, "a.docx", data)


def test_a_hyphen_or_formula_that_is_no_text_element_keeps_its_place_between_words(fake):
    hyphen = "<w:r><w:noBreakHyphen/></w:r>"
    body = "<w:p>" + run("{}") + hyphen + run("{}") + "</w:p>"
    data = zipped({"word/document.xml": word_xml(body.format("A well", "known fault."))})
    service = fake(phrasebook({"A well X1X known fault.": "Ein gut X1X bekannter Fehler."}))
    written = unzipped(translate_file(service, "a.docx", data).text)["word/document.xml"]
    assert written.decode() == word_xml(body.format("Ein gut", "bekannter Fehler."))
