"""`ct2serve translate`."""

import codecs
import logging
import os
import re
import sys
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

import click
from tqdm import tqdm

from ct2serve.cli.options import config_option
from ct2serve.cli.output import atomic_output
from ct2serve.config.validation import parse_request
from ct2serve.errors import TooLarge
from ct2serve.logs import set_up_logging
from ct2serve.service import Service
from ct2serve.text.formats import FORMATS, plain
from ct2serve.text.markup.protection import FENCED_CODE
from ct2serve.text.pipeline import TextOptions

_BLOCK_BYTES = 2**15
# How long an open block of code is waited for.
_MAX_CODE_BYTES = 2**20
_FENCE = re.compile(rb"(?m)^[ ]{0,8}+```(?![^\n]*`)")
_LINE = re.compile(rf"(?!\Z)(?:{FENCED_CODE})?[^\r\n]*+(?:\r\n|\r|\n|\Z)")
_LINE_END = re.compile(rb"[\r\n]")
_PARAGRAPH_END = re.compile(rb"\n[ \t\r]*+\n")


@click.command("translate")
@click.argument("file", type=click.File("rb"), default="-")
@config_option
@click.option("-m", "--model", help="Its name. Left out, the languages choose one.")
@click.option("-s", "--source", help="The language of the text, or auto.")
@click.option("-t", "--target", help="The language to translate into.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="A new file.")
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@click.option(
    "--format",
    "kind",
    type=click.Choice([extension[1:] for extension in FORMATS], case_sensitive=False),
    help="Left out, the file's extension decides, and anything else is txt.",
)
@click.option(
    "--term", "terms", multiple=True, metavar="TERM=TRANSLATION", help="For the glossary."
)
@click.option("--join-lines", is_flag=True, help="Let sentences run on over hard-wrapped lines.")
def command(
    file: BufferedReader,
    config: str | None,
    output: Path | None,
    force: bool,
    kind: str | None,
    terms: tuple[str, ...],
    **fields: Any,
) -> None:
    """Translate FILE, or standard input, to standard output. Warnings go to standard error."""
    set_up_logging(level=logging.WARNING)
    if not all("=" in term for term in terms):
        raise click.BadParameter("write it as TERM=TRANSLATION", param_hint="--term")
    glossary = dict(term.split("=", 1) for term in terms)
    options = parse_request(TextOptions, fields | {"glossary": glossary})
    extension = f".{kind}" if kind else Path(str(getattr(file, "name", ""))).suffix.lower()
    with atomic_output(output, force=force) as out, Service(config) as service:
        if extension == ".docx" and out.isatty():
            raise click.UsageError("A Word document cannot be shown here; name a file with -o.")
        if extension in FORMATS and extension != ".txt":
            out.write(_translate_file(service, f"file{extension}", file, options))
        else:
            _translate_stream(service, file, out, options)


def _translate_file(service: Service, name: str, file: IO[bytes], options: TextOptions) -> bytes:
    with tqdm(unit=" sentences", disable=None, leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        result = service.translate_document(name, file, options, progress=show)
    for warning in result.warnings:
        click.echo(warning, err=True)
    return result.text


def _translate_stream(
    service: Service, file: BufferedReader, out: IO[bytes], options: TextOptions
) -> None:
    """Answers whatever has arrived, so a typed line is not kept waiting and any length fits."""
    line, is_file = 1, file.seekable() and not file.isatty()
    total = os.fstat(file.fileno()).st_size if is_file and hasattr(file, "raw") else None
    hidden = True if out.isatty() else None
    with tqdm(total=total, unit="B", unit_scale=True, disable=hidden, leave=False) as bar:
        for block in _blocks(file, _PARAGRAPH_END if options.join_lines else _LINE_END):
            text = plain.decoded(block, line)
            if line == 1 and text.startswith("\ufeff"):
                out.write(codecs.BOM_UTF8)
                text = text[1:]
            if line == 1 and is_file:  # A file has one language, which a short line would not show.
                source = service.source_language(text, options)
                options = options.updated(source=source)
            texts = [text] if options.join_lines else _LINE.findall(text)
            bare = [text.rstrip("\r\n") for text in texts]
            results = service.translate_texts(bare, options)
            for result, text, without_end in zip(results, texts, bare, strict=True):
                out.write((result.text + text[len(without_end) :]).encode())
                for warning in result.warnings:
                    bar.write(f"Line {line}: {warning}", sys.stderr)
                line += text.count("\n")
            out.flush()
            bar.update(len(block))


def _blocks(file: BufferedReader, end: re.Pattern[bytes]) -> Iterator[bytes]:
    waiting = bytearray()
    while arrived := file.read1(_BLOCK_BYTES):
        searched = max(0, len(waiting) - 100)
        waiting += arrived
        complete = max((match.end() for match in end.finditer(waiting, searched)), default=0)
        in_code = complete < _MAX_CODE_BYTES and len(_FENCE.findall(waiting, 0, complete)) % 2
        if complete and not in_code:
            yield bytes(waiting[:complete])
            del waiting[:complete]
        elif len(waiting) > plain.MAX_FILE_BYTES:
            raise TooLarge(f"A line or paragraph may have {plain.MAX_FILE_BYTES >> 20} MiB.")
    if waiting:
        yield bytes(waiting)
