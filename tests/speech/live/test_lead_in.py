"""The speech before a window is heard again, and none of its words is said twice."""

import pytest

from ct2serve.speech.audio.windows import Window
from ct2serve.speech.live.events import Completed
from ct2serve.speech.live.lead_in import LeadIn
from tests.speech.recordings import join, tone


def window(start, seconds):
    return Window(start, tone(seconds), ((0, seconds),))


@pytest.mark.parametrize(
    ("known", "heard", "new"),
    [
        (" We walked down to the harbour.", " to the harbor, and swam.", " and swam."),
        (" We walked down to the harbour.", " Down to the harbour.", ""),
        (" We walked down to the harbour.", " And then we swam.", None),
        (" We walked down to the harbour.", "", None),
        (" No. No. No.", " No. No. Stop.", None),
        (
            " Please close the window now.",
            " close the window now. Please close the window now",
            None,
        ),
        ("今日は天気がいい。", "天気がいい。散歩しよう。", "散歩しよう。"),
    ],
)
def test_its_words_are_dropped_only_where_their_end_is_clear(known, heard, new):
    assert LeadIn(window(0, 3), known).strip(heard) == new


def test_only_a_short_window_soon_after_gets_one_and_it_keeps_its_times():
    lead_in = LeadIn(window(0, 7), "one").then(window(7.2, 7), "two")
    longer = lead_in.before(window(14.5, 2))
    assert 6.5 < longer.seconds <= 7 and longer.start + longer.seconds == pytest.approx(16.5)
    for alone in (window(14.5, 7), window(16, 2)):
        assert lead_in.before(alone) is alone


def test_every_turn_has_its_own_words_even_if_they_repeat_the_last(whisper):
    names, events = ["train", "garden", "garden", "garden", "hello", "hello", "letter"], []
    # The full window is tiny's default. With a short one it mishears a lone word on some CPUs.
    with whisper.transcribe_live(events.append, model="full", language="en", delay="off") as stream:
        stream.append(join(*(part for name in names for part in (name, 0.8))))
    texts = [event.text.lower() for event in events if isinstance(event, Completed)]
    assert len(texts) == len(names)
    for name, text in zip(names, texts, strict=True):
        assert [text.count(one) for one in names] == [one == name for one in names], texts
