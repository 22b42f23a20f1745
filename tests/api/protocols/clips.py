"""Recordings as files, and tensors for tritonclient."""

import json
from functools import cache

import numpy as np
from tritonclient.http import InferInput
from tritonclient.utils import np_to_triton_dtype

from tests.speech.recordings import encode, join

LENGTH_HEADER = "Inference-Header-Content-Length"
RAW = {LENGTH_HEADER: "0"}


@cache
def wav(*parts):
    return encode(join(*parts))


def many_windows(count):
    """A recording whose sentences lie too far apart to share a window."""
    return wav(*["train", 30] * (count - 1), "train")


def tensor(values, binary=True):
    array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    given = InferInput("input__0", list(array.shape), np_to_triton_dtype(array.dtype))
    return [given.set_data_from_numpy(array, binary_data=binary)]


def prefixed(*items):
    return b"".join(len(item).to_bytes(4, "little") + item for item in items)


def split_reply(reply):
    """The JSON header of a binary reply with one item, and that item."""
    assert reply.status_code == 200, reply.text
    length = int(reply.headers[LENGTH_HEADER])
    return json.loads(reply.content[:length]), reply.content[length + 4 :].decode()
