import pytest

from ct2serve.text.quality.values import loses_value, with_24_hour_times, with_amounts_mended
from tests.text.helpers import phrasebook

GERMAN = ("en", "de")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("At 12 am or 12:30 PM.", "At 0:00 or 12:30."),
        ("At 7.15pm, not 7 a.m. today", "At 19:15, not 7:00 today"),
        ("It ends at 9 p.m.", "It ends at 21:00."),
        ("From 9 to 11 pm, 11-1 pm or 10–2 am", "From 21:00 to 23:00, 11:00-13:00 or 22:00–2:00"),
        ("Come between 7 and 9pm", "Come between 19:00 and 21:00"),
        ("Room 7 and 9 pm", "Room 7 and 21:00"),
        ("Add 5 amps, 13 pm and 2 among us", "Add 5 amps, 13 pm and 2 among us"),
    ],
)
def test_english_times_are_converted_for_a_target_that_counts_to_24(text, expected):
    assert with_24_hour_times(text, GERMAN) == expected
    assert with_24_hour_times(text, ("en", "hi")) == with_24_hour_times(text, ("de", "fr")) == text


def test_a_sentence_that_is_left_as_it_was_keeps_its_own_time(fake):
    assert fake(lambda *_: []).translate("At 9 pm").text == "At 9 pm"


@pytest.mark.parametrize(
    ("source", "target", "is_lost"),
    [
        ("At 23:30", "Um 23.30 Uhr", False),
        ("At 23:30", "À 23 h 30", False),
        ("At 21:00", "Um 21 Uhr", False),
        ("At 23:30", "Um 13:30 Uhr", True),
        ("At 23:30", "Um 11.30 Uhr", True),
        ("At 0:30", "Um 12:30 Uhr", True),
        ("Take 45 pills", "Nimm 54 Pillen", True),
        ("Take 5,000 pills", "Nimm 500 Pillen", True),
        ("Take 2.5 mg", "Nimm 25 mg", True),
        ("Take 2.5 mg of 1,250", "Nimm 2,5 mg von 1 250", False),
        ("Take 2 pills", "Nimm zwei Pillen", False),
        ("Take twelve pills in 3 days", "Nimm 12 Pillen in 3 Tagen", False),
        ("It cost 1.5 million", "Es kostete 1.500.000", False),
        ("On May 3, 2019", "Am 03.05.2019", False),
        ("It cost 2 billion", "Es kostete 2 Billionen", True),
        ("It cost 2 billion", "Es kostete zwei Milliarden", False),
        ("It cost 2.5 million", "Es kostete 2,5 Mio.", False),
        ("A £11million deal", "Ein Geschäft", True),
        ("It costs £0.99 now", "Es kostet jetzt 0,99 Euro", True),
        ("It costs £99 now", "Es kostet jetzt 99 $", True),
        ("It cost $2 million", "Es kostete 2 Millionen Euro", True),
        ("It costs £99 now", "Es kostet jetzt 99 Pfund", False),
        ("It costs £99 or 110 euros", "Es kostet 99 GBP oder 110 Euro", False),
        ("It costs £99 in Europe", "Es kostet 99 Pfd. in Europa", False),
        ("You have -$40", "Sie haben 40 $", True),
        ("It is -5 outside", "Draußen sind es \N{MINUS SIGN}5", False),
        ("See pages 3-5", "Siehe Seiten 3 bis 5", False),
        ("In the 1990s", "In den 90ern", False),
    ],
)
def test_a_changed_value_is_told_from_another_spelling(source, target, is_lost):
    assert loses_value(source, target, GERMAN) == is_lost


@pytest.mark.parametrize(
    ("written", "expected"),
    [("1,250,50", "1,250.50"), ("125.050", "1,250.50"), ("1.250,50",) * 2, ("1 250,50",) * 2],
)
def test_an_amount_with_wrong_separators_gets_the_sources(written, expected):
    assert with_amounts_mended("Pay 1,250.50.", f"Zahle {written}.", GERMAN) == f"Zahle {expected}."


def test_a_changed_time_is_a_warning(fake):
    result = fake(phrasebook({"Go at 23:30": "Geh um 13:30"})).translate("Go at 11:30 pm")
    assert "has changed it" in result.warnings[0]
