"""Uploads are read where the transport has spooled them."""

import io
import random
import tempfile

import pytest
from flask import Flask, request
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.api.uploads import CHUNK_BYTES, InPlaceRequest

SIZES = st.sampled_from([0, CHUNK_BYTES, 3 * CHUNK_BYTES]).flatmap(
    lambda near: st.integers(max(0, near - 200), near + 200)
)


def parsed(body):
    app = Flask(__name__)
    app.request_class = InPlaceRequest
    with app.test_request_context(
        method="POST",
        input_stream=io.BytesIO(body),
        content_type="multipart/form-data; boundary=B0",
    ):
        files = [upload.read() for upload in request.files.getlist("file")]
        return request.form.getlist("note"), files


def multipart(contents, line_end=b"\r\n"):
    lines = []
    for content in contents:
        for name, value in ((b'"note"', b"%d" % len(content)), (b'"file"; filename="a"', content)):
            lines += [b"--B0", b"Content-Disposition: form-data; name=" + name, b"", value]
    return line_end.join([*lines, b"--B0--", b""])


@given(st.lists(SIZES, min_size=1, max_size=3), st.sampled_from([b"ab", b"\r\n-B"]), st.integers())
def test_each_upload_has_exactly_its_bytes(sizes, alphabet, seed):
    table = bytes(alphabet[number % len(alphabet)] for number in range(256))
    contents = [random.Random(seed).randbytes(size).translate(table) for size in sizes]
    assert parsed(multipart(contents)) == (list(map(str, sizes)), contents)


@pytest.mark.parametrize("line_end", [b"\r\n", b"\n"])
def test_a_large_upload_is_not_copied_to_a_second_file(monkeypatch, line_end):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda *_, **__: pytest.fail("it was copied"))
    content = b"0123456789" * 300_000
    assert parsed(multipart([content], line_end))[1] == [content]
