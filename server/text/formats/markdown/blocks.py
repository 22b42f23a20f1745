"""Where a page's paragraphs, headings and table cells stand in its source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token
from mdit_py_plugins.footnote.index import footnote_def

from ct2serve.batching.context import RequestContext
from ct2serve.errors import TooLarge

MAX_LINES = 300_000
MAX_DEPTH = 64

_MEMORY_PER_LINE = 700
_MEMORY_PER_CELL = 300
LINE_END = re.compile(r"\r\n?|\n")
# An alert's kind, or a line that a site generator reads: `:::tip`, `!!! note`, `{% if a %}`.
_DIRECTIVE = re.compile(
    r"\[![A-Za-z]++\][+-]?\s*+\Z|:::|(?:!!!|\?\?\?\+?) \w|=== \"|\[TOC\]|--8<--"
    r"|\{(?:%.*%|\{.*\}|:.*)\}\s*+\Z"
)
_LABEL = re.compile(r"\[(?:[ xX]|![A-Za-z]++)\][ \t]++")
_HEADING_ID = re.compile(r"(?<![ \t])[ \t]*+\{[:#][^{}]*+\}\Z")


@dataclass(slots=True)
class Block:
    kind: Literal["paragraph", "heading", "cell", "html"]
    start: int
    end: int
    # Its lines without their indentation and quotation marks, joined by "\n".
    content: str
    # What stands between two of its lines: the line end, and the indentation or quotation marks.
    line_break: str = "\n"
    # The width of its widest line, less that of the indentation.
    width: int = 0


class _State(StateBlock):
    """Keeps only the tokens that hold text, and those only until they are complete."""

    def __init__(self, text: str, start: int, env: dict[str, Any], context: RequestContext) -> None:
        super().__init__(LINE_END.sub("\n", text[start:]), _PARSER, env, [])
        self.blocks: list[Block] = []
        self.context, self.steps = context, 0
        self._text = text
        self._starts = [start, *(end.end() for end in LINE_END.finditer(text, start)), len(text)]
        self._parent = self._last = Token("", "", 0)
        # The end of the last cell that was found.
        self._position = 0

    def push(self, ttype: str, tag: str, nesting: Literal[-1, 0, 1]) -> Token:
        _check(self)
        if self._last.map and self._last.content and self._last.type in ("inline", "html_block"):
            self.blocks += self._located(self._last.content, self._last.map[0])
        token = super().push(ttype, tag, nesting)
        self.tokens.clear()
        if self.level > MAX_DEPTH:
            raise TooLarge(f"Line {self.line + 1} is nested too deeply.", param="file")
        self._parent, self._last = self._last, token
        return token

    def _located(self, content: str, line: int) -> Iterator[Block]:
        start, end = self._starts[line : line + 2]
        if self._last.type == "html_block":
            yield Block("html", start, start, content)
        elif self._parent.tag in ("th", "td"):
            content = content.replace("|", "\\|")
            start = self._text.index(content, max(start, self._position), end)
            self._position = start + len(content)
            yield Block("cell", start, self._position, content)
        elif self._parent.markup.startswith("#"):
            start = self._text.index(self._parent.markup, start, end) + len(self._parent.markup)
            start = self._text.index(content, start, end)
            content = _HEADING_ID.sub("", content)
            yield Block("heading", start, start + len(content), content)
        else:
            lines = enumerate((each.lstrip(" \t") for each in content.split("\n")), line)
            for is_directive, run in groupby(lines, lambda each: bool(_DIRECTIVE.match(each[1]))):
                if not is_directive:
                    yield self._paragraph(list(run))

    def _paragraph(self, lines: list[tuple[int, str]]) -> Block:
        """Each line's content is the end of that line in the source."""

        def start_of(number: int, content: str) -> int:
            return self._text.rindex(content, *self._starts[number : number + 2])

        content = "\n".join(line for _, line in lines).rstrip(" \t")
        start, end = start_of(*lines[0]), start_of(*lines[-1]) + len(lines[-1][1].rstrip(" \t"))
        if label := _LABEL.match(content):
            start, content = start + label.end(), content[label.end() :]
        block = Block("paragraph" if self._parent.tag == "p" else "heading", start, end, content)
        if len(lines) > 1 and (line_end := LINE_END.search(self._text, start)):
            block.line_break = self._text[line_end.start() : start_of(*lines[1])]
            block.width = max(len(line) for _, line in lines)
        return block


def read_blocks(text: str, start: int, env: dict[str, Any], context: RequestContext) -> list[Block]:
    """Those from `start` on. `env` is given the page's link references."""
    lines = max(text.count("\n"), text.count("\r"))
    if lines > MAX_LINES:
        raise TooLarge(f"A Markdown file may have {MAX_LINES} lines.", param="file")
    context.reserve(_MEMORY_PER_LINE * lines + _MEMORY_PER_CELL * text.count("|"))
    state = _State(text, start, env, context)
    _PARSER.block.tokenize(state, 0, state.lineMax)
    state.push("end", "", 0)
    return state.blocks


def is_paragraph(content: str) -> bool:
    tokens: list[Token] = []
    _PARSER.block.parse(content, _PARSER, {}, tokens)
    return len(tokens) == 3 and tokens[0].tag == "p" and tokens[0].map == tokens[1].map


def _check(state: StateBlock, *_: object) -> bool:
    """As a rule that never matches, it is tried on each line of a long block."""
    if isinstance(state, _State):
        state.steps += 1
        if state.steps % 256 == 0:
            state.context.check()
    return False


class Parser(MarkdownIt):
    """Nothing is rendered, so any address is a link and is left as it is written."""

    def __init__(self) -> None:
        super().__init__("commonmark", {"maxNesting": MAX_DEPTH + 2})
        self.enable(["table", "strikethrough"])

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url


_PARSER = Parser()
_PARSER.block.ruler.before("reference", "note", footnote_def, {"alt": ["paragraph", "reference"]})
_PARSER.block.ruler.before("table", "check", _check, {"alt": ["paragraph", "blockquote"]})
_PARSER.block.ruler.getRules("")  # Fills a cache, which threads must not do at once.
