import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.text.markup.glossary import Glossary, find_terms


def found(terms, text):
    return list(find_terms([Glossary(terms)], text, lambda start, end: True))


@pytest.mark.parametrize(
    ("text", "terms", "expected"),
    [
        ("Use Node.js now", {"Node.js": "NodeJS"}, "USE NodeJS NOW"),
        ("Use my_app server", {"my_app server": "Dienst"}, "USE Dienst"),
        ("Use `the cart` or a.org/cart", {"cart": "Korb"}, "USE `the cart` OR a.org/cart"),
        ("Use Node.js now", {"Node": "Knoten"}, "USE Node.js NOW"),
        ("Use the shop\u00adping cart", {"shopping cart": "Korb"}, "USE THE Korb"),
        ("Use a big\ncart", {"big cart": "Wagen", "big": "groß"}, "USE A groß\nCART"),
        ("See the rapist", {"therapist": "Arzt"}, "SEE THE RAPIST"),
    ],
)
def test_a_term_may_hold_whole_pieces_but_cuts_none(shouting, text, terms, expected):
    assert shouting.translate(text, glossary=terms).text == expected


phrases = st.lists(st.sampled_from(["a", "b", "ab", "-"]), min_size=1, max_size=4)


@given(st.lists(phrases, max_size=8), st.lists(phrases, max_size=4))
def test_the_longest_term_wins_as_in_a_plain_search(terms, stretches):
    words, expected, index = [word for own in stretches for word in own], [], 0
    while index < len(words):
        term = max((t for t in terms if words[index : index + len(t)] == t), key=len, default=None)
        expected += ["+".join(term)] if term else []
        index += len(term or " ")
    glossary = {" ".join(term): "+".join(term) for term in terms}
    assert [text for *_, text in found(glossary, " ".join(words))] == expected


@pytest.mark.parametrize("tail", ["", " " + "a-" * 95, " " + "😀é" * 95])
def test_memory_stays_within_the_estimate(tail):
    terms = {f"t{number}{tail}": "x" for number in range(2000)}
    tracemalloc.start()
    glossary = Glossary(terms)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Glossary.estimate_bytes(terms) < 30 * sum(20 + len(term) for term in terms)
    assert len(list(find_terms([glossary], f"t7{tail}", lambda start, end: True))) == 1


def test_building_stops_when_its_check_raises():
    def check():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        Glossary({"a": "b"}, check)
