"""A project's progress bar and summary."""

import sys
from typing import Any

import click
from tqdm import tqdm

from ct2serve.hosting.resources.process import rare_collections
from ct2serve.service import Service
from ct2serve.text.formats import FORMATS
from ct2serve.workflows.folders import FileReport


def update(
    service: Service,
    paths: tuple[str, ...],
    output: str,
    targets: list[str],
    fields: dict[str, Any],
) -> int:
    """Gives the number of warnings. If any file failed, it exits with status 1."""
    with rare_collections(), tqdm(unit=" files", disable=None, leave=False) as bar:

        def show(done: int, total: int, sentences: int) -> None:
            bar.total = total
            bar.set_postfix_str(counted(sentences, "sentence"), refresh=False)
            bar.miniters = 0  # The sentences of one long file are progress too.
            bar.update(done - bar.n)

        report = service.update_translations(paths, output, targets, progress=show, **fields)
    for path, reason in report.skipped:
        click.echo(f"Skipped {path}: {reason}.", err=True)
    if not report.files:
        raise click.ClickException(
            f"No file can be translated; the types are {', '.join(FORMATS)}."
        )
    for file in report.files:
        for message in (*file.warnings, *file.flags):
            click.echo(f"{file.output}: {message}", err=True)
    for path in report.orphans:
        click.echo(f"{path}: Its source is gone; delete it, or move it after its source.", err=True)
    # A bad source is the same fault for each target.
    for error in dict.fromkeys(file.error for file in report.files if file.error):
        click.echo(f"Error: {error}", err=True)
    for target in dict.fromkeys(targets):
        click.echo(f"{target}: {_summary([f for f in report.files if f.target == target])}")
    if any(file.flags for file in report.files):
        click.echo("Edit each flagged translation, or accept them all with --reviewed.", err=True)
    if any(file.error for file in report.files):
        sys.exit(1)
    return len(report.orphans) + sum(len(file.warnings) + len(file.flags) for file in report.files)


def _summary(files: list[FileReport]) -> str:
    written, failed = sum(f.is_written for f in files), sum(bool(f.error) for f in files)
    counts = [
        (written, "file", "written"),
        (len(files) - written - failed, "file", "unchanged"),
        (failed, "file", "failed"),
        (sum(file.translated for file in files), "string", "translated"),
        (sum(file.from_memory for file in files), "sentence", "from memory"),
        (sum(file.removed for file in files), "string", "removed"),
        (sum(len(file.flags) for file in files), "translation", "flagged"),
        (sum(len(file.warnings) for file in files), "warning", ""),
    ]
    return ", ".join(f"{counted(n, noun)} {what}".strip() for n, noun, what in counts if n) + "."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
