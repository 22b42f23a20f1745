"""`ct2serve translate`."""

import logging
from typing import BinaryIO

import click
from tqdm import tqdm

from ct2serve.batching.ticket import Ticket
from ct2serve.cli.options import config_option
from ct2serve.config.validation import parse_request
from ct2serve.logs import set_up_logging
from ct2serve.service import Service
from ct2serve.text import pipeline


@click.command("translate")
@click.argument("file", type=click.File("rb"), default="-")
@config_option
@click.option("-m", "--model", help="Its name. Left out, the languages choose one.")
@click.option("-s", "--source", help="The language of the text.")
@click.option("-t", "--target", help="The language to translate into.")
def command(file: BinaryIO, config: str | None, **fields: str | None) -> None:
    """Translate FILE, or standard input, to standard output."""
    set_up_logging(level=logging.WARNING)
    options = parse_request(pipeline.TextOptions, fields)
    try:
        lines = file.read().decode("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise click.ClickException(f"The input is not UTF-8 (byte {error.start}).") from None
    with Service(config) as service:
        translations = pipeline.translate(service.registry, lines, options, Ticket())
        for number, result in enumerate(tqdm(translations, total=len(lines), disable=None), 1):
            click.echo(result.text.encode(), nl=False)
            for warning in result.warnings:
                click.echo(f"Line {number}: {warning}", err=True)
