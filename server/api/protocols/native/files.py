"""A document in, its translation out."""

import io
from pathlib import PurePosixPath
from typing import IO

from flask import Response, request, send_file

from ct2serve.api.fields import read_fields, without_empty
from ct2serve.api.headers import header_text, with_warnings
from ct2serve.api.protocol import (
    Protocol,
    openai_error,
    parse_json,
    request_context,
    service,
    upload_route,
)
from ct2serve.batching.context import RequestContext
from ct2serve.config.validation import parse_request
from ct2serve.errors import Ct2serveError, InvalidRequest, TooLarge
from ct2serve.text.pipeline import FileOptions, Result

MAX_FILE_BYTES = 100 * 2**20
MAX_STEM_LENGTH = 150
ROUTE_HEADERS = {key: f"X-Ct2serve-{key.title()}" for key in ("model", "source", "target", "pivot")}
# The extension says what the format is, and a file has only one translation.
TEXT_ONLY_FIELDS = ("format", "alternatives")
JSON_FIELDS = ("glossary", "options")

routes = Protocol("files", openai_error)


@routes.post("/v1/translate/file")
@upload_route
def translate_file() -> Response:
    name, result = translate_upload(read_options(read_fields()), request_context())
    response = attachment(name, result.text)
    for key, header in ROUTE_HEADERS.items():
        if value := getattr(result, key):
            response.headers[header] = header_text(value[:200])
    return with_warnings(response, result.warnings)


def read_options(given: dict[str, str]) -> FileOptions:
    if key := next((key for key in given if key in (*TEXT_ONLY_FIELDS, "file")), None):
        hint = "should be an upload with a file name" if key == "file" else "is not for files"
        raise InvalidRequest(f"{key} {hint}.", param=key)
    fields: dict[str, object] = {}
    for key, value in without_empty(given.items()):
        try:
            fields[key] = parse_json(value.encode()) if key in JSON_FIELDS else value
        except Ct2serveError:
            raise InvalidRequest(f"{key} should be a JSON object.", param=key) from None
    if extra := next((key for key in request.files if key != "file"), None):
        raise InvalidRequest(f"'{extra[:100]}' is an upload, and only 'file' may be.")
    return parse_request(FileOptions, fields)


def translate_upload(
    options: FileOptions, context: RequestContext
) -> tuple[str, Result[IO[bytes]]]:
    """Translates the request's `file`, and names the result. The caller closes that."""
    name, file = one_upload()
    result = service().translate_document(name, file, options, context)
    return translated_name(name, options.target or result.target), result


def one_upload() -> tuple[str, IO[bytes]]:
    """The name and content of the request's `file`."""
    uploads = request.files.getlist("file")
    if len(uploads) != 1 or not uploads[0].filename:
        raise InvalidRequest("Send one upload named 'file' as multipart/form-data.", param="file")
    file = uploads[0].stream
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise TooLarge(f"A document may have {MAX_FILE_BYTES >> 20} MiB.", param="file")
    file.seek(0)
    return PurePosixPath(uploads[0].filename).name, file


def translated_name(name: str, target: str | None) -> str:
    path = PurePosixPath(name)
    name = f"{path.stem[:MAX_STEM_LENGTH]}_{(target or 'translated')[:20]}{path.suffix}"
    return "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name)


def attachment(name: str, content: IO[bytes]) -> Response:
    """Never with the file's own type, or a browser might run a user's HTML as this site's.

    The reply closes `content`.
    """
    size = content.seek(0, io.SEEK_END)
    content.seek(0)
    response = send_file(
        content, "application/octet-stream", as_attachment=True, download_name=name
    )
    response.content_length = size
    return response
