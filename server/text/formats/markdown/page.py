"""A Markdown file. Its blocks of text are written anew, and every other character stays."""

import re
from collections import Counter
from collections.abc import Iterator
from html import escape
from itertools import chain
from typing import Any
from urllib.parse import unquote

from ct2serve.errors import TooLarge
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.spans import Span, replace_spans
from ct2serve.text.formats.markdown.blocks import Block, read_blocks
from ct2serve.text.formats.markdown.front_matter import read_front_matter
from ct2serve.text.formats.markdown.paragraph import Paragraph
from ct2serve.text.markup.passages import Part, Section
from ct2serve.text.markup.writing import has_letters

MAX_BLOCK_CHARACTERS = 2**20

_MEMORY_PER_SIGN = 2000
_SIGNS = "\n*_~`[<&\\"
_FRAGMENT = re.compile(r"""(?:\]\(<?|href=["'])#([^\s()<>"']{1,200}+)""")
_CODE = re.compile(r"`[^`]*+`")
_OWN_ID = re.compile(r"""(?:\b(?:id|name)=["']?|\{:? ?#)([^\s"'<>{}]{1,200}+)""")
_NOT_IN_SLUG = re.compile(r"\]\([^()]*+\)|\]\[[^\[\]]*+\]|</?\w[^<>]*+>|&\w++;|[\W_]")


def read_file(file: File) -> Iterator[Section]:
    text = file.text()
    env: dict[str, Any] = {}
    settings, start = read_front_matter(text, file)
    blocks = read_blocks(text, start, env, file.context)
    most_signs = 0
    for block in checked(blocks, file.context):
        if block.end - block.start > MAX_BLOCK_CHARACTERS:
            line = text.count("\n", 0, block.start) + 1
            raise TooLarge(
                f"The paragraph at line {line} has over {MAX_BLOCK_CHARACTERS} characters.",
                param="file",
            )
        if block.kind != "html":
            most_signs = max(most_signs, sum(map(block.content.count, _SIGNS)))
    file.context.reserve(_MEMORY_PER_SIGN * most_signs)
    anchors = _Anchors(text, blocks, env, file)
    spans = (
        _span(text, block, Paragraph(block, env, file), anchors)
        for block in checked(blocks, file.context)
        if block.kind != "html" and has_letters(block.content)
    )
    return replace_spans(text, chain(settings, spans))


class _Anchors:
    """A heading's address comes from its words, so one that is linked to is given its old one."""

    def __init__(self, text: str, blocks: list[Block], env: dict[str, Any], file: File) -> None:
        self._file = file
        targets = [reference["href"] for reference in env.get("references", {}).values()]
        fragments = [target[1:] for target in targets if target.startswith("#")]
        for block in checked(blocks, file.context):
            if "#" in block.content:
                fragments += _FRAGMENT.findall(_CODE.sub("", block.content))
        known = {"", "top", *(_OWN_ID.findall(text) if fragments else ())}
        # Sites differ in what they make of punctuation, so only letters and digits are compared.
        self._unmatched: dict[str, list[str]] = {}
        for fragment in checked(dict.fromkeys(map(unquote, fragments)), file.context):
            if fragment not in known:
                self._unmatched.setdefault(_slug(fragment), []).append(fragment)
        self._ids: dict[int, list[str]] = {}
        seen: Counter[str] = Counter()
        for block in checked(blocks, file.context):
            if block.kind == "heading":
                slug = _slug(block.content)
                self._ids[block.start] = self._unmatched.pop(f"{slug}{seen[slug] or ''}", [])
                seen[slug] += 1

    def before(self, block: Block) -> str:
        """The tags that go at the start of a block that has changed."""
        if block.kind == "heading" and self._unmatched:
            first = next(iter(self._unmatched.values()))[0]
            self._file.warn(
                f"Check the links within the page: {len(self._unmatched)} of them, such as "
                f"#{first}, matched no heading."
            )
        return self.tags(block)

    def tags(self, block: Block) -> str:
        return "".join(f'<a id="{escape(name)}"></a>' for name in self._ids.get(block.start, ()))


def _slug(heading: str) -> str:
    return _NOT_IN_SLUG.sub("", heading).lower()


def _span(text: str, block: Block, paragraph: Paragraph, anchors: _Anchors) -> Span:
    def write(translations: list[list[Part]]) -> str:
        written = paragraph.write(translations)
        return anchors.before(block) + written if written else text[block.start : block.end]

    return Span(block.start, block.end, paragraph.passages, write, anchors.tags(block))
