import pytest
from deepl import DeepLException

from tests.api.protocols.deepl.conftest import EN_DE


def test_xml_is_translated_by_the_callers_rules(deepl):
    text = '<p>Open <x id="1">Shop</x> &amp; wait</p>'
    rules = {"ignore_tags": ["x", "y"], "splitting_tags": "p", "outline_detection": False}
    result = deepl.translate_text(text, **EN_DE, tag_handling="xml", **rules)
    assert result.text == '<p>OPEN <x id="1">Shop</x> &amp; WAIT</p>'
    with pytest.raises(DeepLException, match="line 1"):
        deepl.translate_text("<p>Open", **EN_DE, tag_handling="xml")
