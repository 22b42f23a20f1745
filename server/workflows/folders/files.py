"""Chooses how one file is updated: by entry, by paragraph, or as a whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from zipfile import is_zipfile

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base.file import UnsupportedType
from ct2serve.workflows.folders.catalogues import CatalogueUpdate
from ct2serve.workflows.folders.documents import DocumentUpdate
from ct2serve.workflows.folders.records import (
    WHOLE_FILE,
    Action,
    Policy,
    Record,
    Update,
    decide,
    digest,
)
from ct2serve.workflows.folders.rendering import Renderer
from ct2serve.workflows.folders.splicing import Catalogue

_ZIP = b"PK\x03\x04"


def update_file(
    renderer: Renderer,
    names: tuple[Path, Path],
    source: bytes,
    existing: bytes | None,
    records: list[Record],
    policy: Policy,
) -> Update:
    """`names` are the source's and the output's, and an error begins with the one at fault."""
    if source.startswith(_ZIP):
        with _about(names[1]):
            if existing is not None and not is_zipfile(BytesIO(existing)):
                raise InvalidRequest("The file is damaged; delete it to have it translated again.")
        with _about(names[0]):
            update = existing and _kept_whole(
                digest(source), existing, digest(existing), records, policy
            )
            if update:
                return update
            content = renderer.whole(source)
            return Update(content, [Record(WHOLE_FILE, digest(source), (digest(content),))], 1)
    with _about(names[1]):
        theirs = renderer.decoded(existing or b"").text
        if existing is not None and not theirs.strip() and any(r.key != "-" for r in records):
            raise InvalidRequest(
                "The file has been emptied; delete it to have it translated again."
            )
    with _about(names[0]):
        decoded, root = renderer.outline(source, renderer.options.encoding)
        text = decoded.text
        if not text.strip() and theirs.strip():
            raise InvalidRequest("The file is empty, so its translation is left as it was.")
        if not text.strip():
            return Update(source if existing is None else existing, [])
        updater = (
            CatalogueUpdate(renderer, Catalogue(source, decoded, root))
            if root
            else DocumentUpdate(renderer, source)
        )
        if not existing or not theirs.strip():
            return updater.first()
    with _about(names[1]):
        if isinstance(updater, CatalogueUpdate) or (records and records[0].key != WHOLE_FILE):
            return updater.next(existing, records, policy)
        # A person's document is one piece until it is known to match the source's paragraphs.
        paragraphs = updater.adopt(existing)
        whole = (
            _kept_whole(digest(text), existing, digest(theirs), records, policy) or updater.first()
        )
        return replace(whole, records=paragraphs) if paragraphs and not whole.flags else whole


def _kept_whole(
    source: str, existing: bytes, written: str, records: list[Record], policy: Policy
) -> Update | None:
    """None if it is due to be translated."""
    found = max(records, key=lambda record: record.written == (written,), default=None)
    record = found or Record(WHOLE_FILE, source, (written,), by_person=True)
    action, record = decide(record, source, (written,), policy)
    flags = ["The source has changed; your file is kept."] * (action is Action.FLAG)
    return None if action is Action.TRANSLATE else Update(existing, [record], flags=flags)


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        kind = UnsupportedType if isinstance(error, UnsupportedType) else InvalidRequest
        raise kind(f"{path}: {error}") from None
