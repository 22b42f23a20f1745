"""A page's settings. Most are for programs, so only the values that readers see are translated."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import yaml

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.spans import Span
from ct2serve.text.markup.passages import LINE_BREAKS, Part, Passage, joined

MAX_CHARACTERS = 2**16
MAX_DEPTH = 32

_KEYS = "title|subtitle|description|summary|excerpt|abstract|caption|linkTitle|sidebar_label"
# Without a key on its first line, `---` is a rule across the page.
_FRONT_MATTER = re.compile(
    r"(?:[ \t\r]*+\n)*+"
    r"(?:(?P<toml>\+\+\+)|---(?=\s*+(?:#.*+\s*+)*+[\w\"'][\w\"' .-]*+:\s))[ \t]*+\r?\n"
    r"(?P<body>(?:.*+\n)*?)(?(toml)\+\+\+|(?:---|\.\.\.))[ \t]*+(?:\r?\n|\Z)"
)
_LONE_RETURN = re.compile(r"\r(?!\n)")
_TOML_VALUE = re.compile(rf"""(?m)^(?:{_KEYS}) *= *("[^"\\\n]++"|'[^'\n]++')|^\[""")
_BLOCK_HEADER = re.compile(r"[|>].*+\s*+")


def read_front_matter(text: str, file: File) -> tuple[list[Span], int]:
    """Its values, and where the page itself begins."""
    if not (found := _FRONT_MATTER.match(_LONE_RETURN.sub("\n", text))):
        return [], 0
    if found.end() > MAX_CHARACTERS:
        raise TooLarge(f"Front matter may have {MAX_CHARACTERS} characters.", param="file")
    offset, body = found.start("body"), found["body"]
    spans = []
    first_line = found.string.count("\n", 0, offset) + 1
    values = _toml_values(body) if found["toml"] else _yaml_values(body, first_line, file)
    for start, end, value in values:
        source = body[start:end].rstrip()
        write = partial(_written, source if not found["toml"] else '"')
        passage = Passage([value.rstrip()], LINE_BREAKS)
        spans.append(Span(offset + start, offset + start + len(source), [passage], write))
    return spans, found.end()


def _toml_values(body: str) -> Iterator[tuple[int, int, str]]:
    for match in _TOML_VALUE.finditer(body):
        if not match[1]:  # A table begins.
            return
        yield *match.span(1), match[1][1:-1]


def _yaml_values(body: str, first_line: int, file: File) -> Iterator[tuple[int, int, str]]:
    depth, is_key, key = 0, True, ""
    try:
        for event in checked(yaml.parse(body, yaml.SafeLoader), file.context):
            if depth == 1 and isinstance(event, yaml.NodeEvent):
                if isinstance(event, yaml.ScalarEvent) and not (event.anchor or event.tag):
                    is_text = event.style or event.value.lower() not in ("null", "true", "false")
                    if not is_key and re.fullmatch(_KEYS, key) and is_text:
                        assert event.start_mark and event.end_mark
                        yield event.start_mark.index, event.end_mark.index, event.value
                is_key, key = not is_key, getattr(event, "value", "")
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise TooLarge(f"Front matter may nest {MAX_DEPTH} deep.", param="file")
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else body.count("\n", 0, getattr(error, "position", 0))
        problem = getattr(error, "problem", "a control character")
        raise InvalidRequest(
            f"Cannot read the front matter: line {first_line + line}: {problem}.", param="file"
        ) from None


def _written(source: str, translations: list[list[Part]]) -> str:
    """In the source's style if that can hold it, and else in double quotes."""
    value = styled = joined(translations[0])
    if header := _BLOCK_HEADER.match(source):
        styled = header[0] + value.replace("\n", re.findall(r"\r?\n *", header[0])[-1])
    elif source[0] == "'":
        styled = "'{}'".format(value.replace("'", "''"))
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        if source[0] != '"' and yaml.safe_load(f"key: {styled}") == {"key": value}:
            return styled
    return json.dumps(value, ensure_ascii=False)
