"""A block's text as a passage, and its translation as Markdown that has no new syntax."""

import re
from collections.abc import Iterator
from html import unescape
from typing import Any

from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.markdown.blocks import Block, is_paragraph
from ct2serve.text.formats.markdown.inline import Syntax, find_syntax
from ct2serve.text.formats.markdown.wrapping import SPACE, escape_line_start, wrapped
from ct2serve.text.markup.passages import Mark, Part, Passage, Role
from ct2serve.text.markup.writing import is_spaceless

_UNWRITABLE = "A paragraph was left untranslated, because its translation would change its markup."
_HARD_BREAK = re.compile("\n")
_SIGNS = "\\`*_[]<>~$&{}"
_SIGN = re.compile(r"[`*\[\]<~$]|(?<![^\W_])_|_(?![^\W_])|\\(?=\s|\Z)|!\Z|\A[(:]")
_ENTITY_START = r"&(?=#?\w++;)|\\(?=[!-/:-@\[-`{-~])"
# Where one of these follows each line but the last, the lines were not wrapped to a width.
_LINE_IS_WHOLE = re.compile(r"(?:[.!?:。！？][*_\"”)]*+|\]\([^()]*+\)|>) *+\Z")
_TAG = re.compile(r"<(/?)([a-zA-Z][\w-]*+)")
_CODE_TAGS = ("code", "kbd", "samp", "var", "tt", "sub", "sup")
_IMAGE = re.compile(r"!\[([^\[\]\\`*<&\n]++)(\](?:\(.*|\[.+\]))", re.DOTALL)
_EMPHASIS_TAGS = {"*": "em", "_": "em", "~~": "del"}
# Syntax that stands for text, or that is text to other parsers.
_TEXT_KINDS = ("escape", "entity", "newline", "kept")


class Paragraph:
    """Its first passage is its text, and the others describe its images."""

    def __init__(self, block: Block, env: dict[str, Any], file: File) -> None:
        self._block, self._env, self._file = block, env, file
        self._syntax: dict[Mark, Syntax] = {}
        # How the source writes each hard line break, and characters that it escapes.
        self._breaks: list[str] = []
        self._spellings = {"|": "\\|"} if block.kind == "cell" else {}
        self._images: dict[Mark, re.Match[str]] = {}
        found = _with_tags_paired(find_syntax(block.content, env, file.context), block.content)
        self._keeps_lines = all(
            _LINE_IS_WHOLE.search(block.content, max(0, each.start - 300), each.start)
            for each in found
            if each.kind == "newline" and not block.content.endswith("  ", 0, each.start)
        )
        self.passages = [Passage(list(filter(None, self._parts(found))), _HARD_BREAK)]
        self.passages += [Passage([image[1]]) for image in self._images.values()]

    def _parts(self, found: list[Syntax]) -> Iterator[Part]:
        content, position = self._block.content, 0
        openings = {syntax.opened_by for syntax in found}
        for syntax in checked(found, self._file.context):
            text, source = content[position : syntax.start], content[syntax.start : syntax.end]
            position = syntax.end
            if syntax.kind == "newline":
                yield (bare := text.rstrip(" "))
                source = text[len(bare) :] + source
            else:
                yield text
            if source == "\\\n" or source.endswith("  \n") or _tag_name(source) == "br":
                self._breaks.append(source)
                yield "\n"
            elif syntax.kind == "newline" and not self._keeps_lines:
                around = content[syntax.start - 1] + content[position]
                yield "" if all(map(is_spaceless, around)) else " "
            elif syntax.kind in ("escape", "entity") and (text := _character(source)).strip():
                if text in _SIGNS or (syntax.kind == "entity" and not text.isascii()):
                    self._spellings[text] = source
                yield text
            else:
                mark = Mark(Role.OPEN if syntax in openings else _role(syntax, source), source)
                self._syntax[mark] = syntax
                if syntax.kind == "image" and (image := _IMAGE.fullmatch(source)):
                    self._images[mark] = image
                yield mark
        yield content[position:]

    def write(self, translations: list[list[Part]]) -> str | None:
        """The plainest spelling that reads back with the same syntax, if there is one."""
        parts, *descriptions = translations
        for (mark, image), words in zip(self._images.items(), descriptions, strict=True):
            text = "".join(word for word in words if isinstance(word, str))
            mark.markup = f"![{self._escaped(text, strictly=True).replace(SPACE, ' ')}{image[2]}"
        for strictly, with_tags in ((False, False), (True, False), (True, True)):
            pieces = list(self._pieces(parts, strictly, with_tags))
            content = "".join(piece for piece, _ in pieces).strip(SPACE)
            content = wrapped(content, 0 if self._keeps_lines else self._block.width)
            if self._block.kind == "heading" and content.endswith("#"):
                content = re.sub(r"(?<!\S)(?=#++\Z)", r"\\", content)
            if self._reads_as(content, "".join(piece for piece, is_syntax in pieces if is_syntax)):
                return content.replace("\n", self._block.line_break)
        self._file.warn(_UNWRITABLE)
        return None

    def _pieces(
        self, parts: list[Part], strictly: bool, with_tags: bool
    ) -> Iterator[tuple[str, bool]]:
        """Each piece as it is written, and whether it is syntax."""
        breaks, starts_line = iter(self._breaks), self._block.kind != "cell"
        before: Part = ""
        for part in checked(_merged(parts), self._file.context):
            if isinstance(part, Mark):
                markup = self._markup(part, before, with_tags)
                yield markup, self._syntax[part].kind not in _TEXT_KINDS
                starts_line = markup.endswith("\n")
            for number, line in enumerate(part.split("\n") if isinstance(part, str) else ()):
                if number:
                    yield (markup := next(breaks, SPACE)), markup.startswith("<")
                    starts_line = markup.endswith("\n")
                text = self._escaped(line, strictly)
                yield escape_line_start(text) if starts_line else text, False
            before = part

    def _markup(self, mark: Mark, before: Part, with_tags: bool) -> str:
        syntax = self._syntax[mark]
        if syntax.kind == "link" and syntax.opened_by and mark.markup in ("]", "][]"):
            # The text was the reference's label too.
            label = self._block.content[syntax.opened_by.end : syntax.start]
            is_same = label == (before if isinstance(before, str) else before.markup)
            return mark.markup if is_same else f"][{label}]"
        if syntax.kind == "emphasis" and with_tags:
            # Signs do not count in every place, as between punctuation and a letter. Tags do.
            name = _EMPHASIS_TAGS.get(mark.markup, "strong")
            return f"</{name}>" if syntax.opened_by else f"<{name}>"
        return mark.markup

    def _escaped(self, text: str, strictly: bool) -> str:
        signs = [*map(re.escape, self._spellings), _ENTITY_START, *[_SIGN.pattern] * strictly]
        text = re.sub(
            "|".join(signs),
            lambda sign: self._spellings.get(sign[0], "\\" + sign[0]),
            text.replace(SPACE, ""),
        )
        return re.sub("[ \r\n]", SPACE, text)

    def _reads_as(self, content: str, expected: str) -> bool:
        found = _with_tags_paired(find_syntax(content, self._env, self._file.context), content)
        syntax = "".join(content[s.start : s.end] for s in found if s.kind not in _TEXT_KINDS)
        needs_paragraph = self._block.kind == "paragraph" or "\n" in content
        return syntax == expected and (not needs_paragraph or is_paragraph(content))


def _merged(parts: list[Part]) -> Iterator[Part]:
    texts: list[str] = []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        else:
            yield from filter(None, ("".join(texts), part))
            texts = []
    yield "".join(texts)


def _character(source: str) -> str:
    """What an escape or an entity stands for. A backslash before a letter is itself."""
    if source[0] == "&":
        return unescape(source)
    return source[1:] if re.fullmatch(r"\\[!-/:-@\[-`{-~]", source) else source


def _tag_name(source: str) -> str:
    return tag[2].lower() if (tag := _TAG.match(source)) else ""


def _role(syntax: Syntax, source: str) -> Role:
    if syntax.opened_by:
        return Role.CLOSE
    if syntax.kind in ("newline", "entity"):
        return Role.SPACE
    if syntax.kind == "image" or _tag_name(source) == "img":
        return Role.SYMBOL
    is_note = source.startswith(("[^", "<!", "<sup", "<sub", "<a ", "</"))
    return Role.POINT if is_note else Role.WORD


def _with_tags_paired(found: list[Syntax], content: str) -> list[Syntax]:
    """HTML tags go around words if they nest with all else. Code is one word with its tags."""
    paired: list[Syntax] = []
    # Each open pair's place in `paired`, and its name if it is a tag.
    unclosed: list[tuple[int, str]] = []
    openings = {syntax.opened_by for syntax in found}
    for syntax in found:
        tag = _TAG.match(content, syntax.start) if syntax.kind == "html_inline" else None
        name = tag[2].lower() if tag else ""
        if syntax.opened_by:
            while unclosed.pop()[1]:
                pass
        elif syntax in openings or (tag and not tag[1] and name not in ("br", "img", "wbr")):
            unclosed.append((len(paired), name))
        elif tag and unclosed and unclosed[-1][1] == name:
            first = paired[index := unclosed.pop()[0]]
            if name in _CODE_TAGS:
                paired[index:] = [Syntax(first.start, syntax.end, "html_element")]
                continue
            syntax.opened_by = first
        paired.append(syntax)
    return paired
