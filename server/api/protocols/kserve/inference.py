"""One inference request, for a model of either kind. SageMaker's invocations are the same."""

from collections.abc import Mapping

from flask import Response, request

from ct2serve.api.fields import parse_query, single_values
from ct2serve.api.protocol import request_context, service
from ct2serve.api.protocols.kserve import speech, text
from ct2serve.api.protocols.kserve.body import open_body
from ct2serve.api.protocols.kserve.tensors import read_request, write_reply
from ct2serve.hosting.status import ModelStatus


def infer(model: ModelStatus, header_length: str | None, fields: Mapping[str, str]) -> Response:
    """A raw body has no parameters, so options may also be in the query string or in `fields`."""
    is_speech = service().kind_of(model.name, request_context()) == "speech"
    with open_body("max_upload_size" if is_speech else "max_text_size") as body:
        asked = read_request(body, header_length)
        query = single_values(parse_query(request.query_string))
        given = {"response_format": "text", **query, **fields, **asked.parameters}
        run = speech.transcribe if is_speech else text.translate
        outputs = run(
            asked.input, given | {"model": model.name}, request_context(timeout_s=asked.timeout_s)
        )
    return write_reply(model.name, asked, outputs)
