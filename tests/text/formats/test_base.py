"""What new formats are built from."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.batching.context import RequestContext
from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.spans import Span, replace_spans, verbatim
from ct2serve.text.markup.passages import Passage, joined

LEAVES = [
    "é\r\n",
    "a&amp;&#65;",
    "<!-- <s> -->",
    "<![CDATA[<s>]]>",
    "<?p q?>",
    "<s/>",
    "<b  c='>'/>",
]
trees = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(
        "<{0} >{1}</{0}\n>".format, st.sampled_from("sb"), st.lists(inner).map("".join)
    ),
)


def picked(chunks, **options):
    """The elements named `s`, and the document as it is written again."""
    found = []

    def read(element):
        found.append(element)
        return verbatim(element.source)

    def pick(element, ancestors):
        return element.name == "s"

    sections = xml.rewrite(chunks, "a.xml", RequestContext(), pick, read, **options)
    return found, "".join(section.write([]) for section in sections)


@given(trees, st.integers(1, 40))
def test_xml_keeps_every_byte_and_its_offsets_however_it_arrives(tree, step):
    data = f"\ufeff<?xml version='1.0'?>\n<root>{tree}</root>\n".encode()
    found, written = picked(data[start : start + step] for start in range(0, len(data), step))
    assert written.encode() == data
    assert [data[one.start : one.end].decode() for one in found] == [one.source for one in found]


def test_xml_text_is_resolved_but_no_entity_can_be_declared():
    page = b'<!DOCTYPE a SYSTEM "a.dtd"><a><s>1 &lt; <![CDATA[2]]>&nbsp;<!--3--></s></a>'
    (element,), written = picked([page], allow_doctype=True)
    assert (element.text(), written.encode()) == ("1 < 2", page)
    with pytest.raises(InvalidRequest, match="entity"):
        picked([b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'], allow_doctype=True)
    with pytest.raises(InvalidRequest, match=r"a\.xml.*line 2"):
        picked([b"<a>\n</b>"])


def test_only_spans_whose_text_changed_are_written_anew():
    def quoted(translations):
        return f'"{joined(translations[0])}"'

    same, changed = Passage(["one"]), Passage(["two"])
    spans = [Span(2, 7, [same], quoted), Span(10, 15, [changed], quoted)]
    spans.append(Span(15, 15, [], lambda _: " # new"))
    written = [
        section.write(
            [["zwei"] if passage is changed else passage.parts for passage in section.passages]
        )
        for section in replace_spans("a='one' b='two'\n", spans)
    ]
    assert "".join(written) == "a='one' b=\"zwei\" # new\n"
