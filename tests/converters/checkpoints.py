"""Reads the checkpoint fixtures, and writes altered copies of them without torch."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ct2serve.converters import convert
from ct2serve.converters.weights import Tensor, read_torch
from ct2serve.errors import ConversionError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "checkpoints"
VARIANTS = FIXTURES / "variants"
SMALL = VARIANTS / "relative-grouped-query" / "model.pt"
SENTENCEPIECE = FIXTURES / "v2.3.0-sentencepiece"


def source_in(folder):
    return folder / "model.pt" if (folder / "model.pt").exists() else folder


def lines(folder, name):
    return (folder / name).read_text("utf-8").splitlines()


def refusal(source, tmp_path, **options):
    """The message of a conversion that must fail in one line and leave nothing behind."""
    before = set(tmp_path.rglob("*"))
    with pytest.raises(ConversionError) as caught:
        convert(source, tmp_path / "new" / "out", **options)
    assert set(tmp_path.rglob("*")) == before
    assert str(caught.value).isprintable()
    return str(caught.value)


class Raw(bytes):
    """Opcodes that go into the pickle as they are."""


def altered(path, *, source=SMALL, weights=None, vocab=None, **options):
    """Saves `source` at `path` with other options, tensors (None removes one) and vocabularies."""
    saved = read_torch(source)
    model = {name: t for name, t in (saved["model"] | (weights or {})).items() if t is not None}
    plain = {k: v for k, v in saved["opt"].state.items() if k != "_all_transform"}
    content = {
        "model": model,
        "generator": saved["generator"],
        "vocab": saved["vocab"] | (vocab or {}),
        "opt": plain | options,
    }
    return save_torch(content, path)


def save_torch(content, path):
    storages = []

    def dump(value):
        if isinstance(value, Raw):
            return bytes(value)
        if isinstance(value, Tensor):
            return dump(value.read())
        if isinstance(value, np.ndarray):
            storages.append(value.astype("<f4").tobytes())
            strides = tuple(step // 4 for step in np.empty(value.shape, "<f4").strides)
            return tensor_opcodes(len(storages) - 1, value.size, 0, value.shape, strides)
        if isinstance(value, dict):
            return b"}(" + b"".join(dump(k) + dump(v) for k, v in value.items()) + b"u"
        return _opcodes(value)

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02" + dump(content) + b".")
        for key, data in enumerate(storages):
            archive.writestr(f"model/data/{key}", data)
    return path


def tensor_opcodes(key, count, offset, shape, strides):
    storage = b"(Vstorage\nctorch\nFloatStorage\nV%d\nVcpu\nI%d\ntQ" % (key, count)
    view = b"".join(map(_opcodes, (offset, shape, strides)))
    return Raw(b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + view + b"tR")


def _opcodes(value):
    return pickle.dumps(value, protocol=2)[2:-1]


def argos_package(folder):
    """An installed package, laid out as Argos Translate does, of the SentencePiece fixture."""
    convert(SENTENCEPIECE / "model.pt", folder / "model")
    (folder / "model" / "ct2serve.json").unlink()
    (folder / "model" / "source.spm").rename(folder / "sentencepiece.model")
    (folder / "stanza" / "en").mkdir(parents=True)
    (folder / "stanza" / "en" / "ewt.pt").write_bytes(b"a sentence splitter")
    (folder / "metadata.json").write_text('{"from_code": "en", "to_code": "de"}')
    return folder
