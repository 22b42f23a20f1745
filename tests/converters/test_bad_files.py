"""Whatever is in a file, the answer is a model or one line; nothing runs and nothing is left."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ct2serve.converters import convert
from ct2serve.converters.weights import read_safetensors, read_torch
from ct2serve.errors import ConversionError
from tests.converters.checkpoints import (
    FIXTURES,
    SMALL,
    VARIANTS,
    Raw,
    altered,
    refusal,
    save_torch,
    tensor_opcodes,
)

LEGACY = FIXTURES / "v0.9.2-legacy" / "model.pt"
EOLE = VARIANTS / "eole-rotary-gated-shared"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"This is not a model.\n", "not a checkpoint"),
        (LFS_POINTER, "git lfs pull"),
        (b"\x80\x02}.", "plain pickle"),
        (SMALL.read_bytes()[:-200], "cut off"),
        (LEGACY.read_bytes()[:3000], "cut off"),
        (LEGACY.read_bytes()[:-1], "cut off"),
    ],
    ids=["empty", "text", "pointer", "pickle", "cut-zip", "cut-pickles", "cut-storages"],
)
def test_file_that_is_no_checkpoint_is_named_as_such(content, cause, tmp_path):
    (tmp_path / "model.pt").write_bytes(content)
    assert cause in refusal(tmp_path / "model.pt", tmp_path)


@pytest.mark.parametrize("container", ["zip", "bare", "protocol 0"])
def test_pickle_that_names_os_system_runs_nothing(container, tmp_path):
    call = b"cos\nsystem\n(Vtouch %s\ntR" % bytes(tmp_path / "ran")
    source = tmp_path / "model.pt"
    if container == "zip":
        altered(source, exp=Raw(call))
    else:
        source.write_bytes(b"\x80\x02" * (container == "bare") + call + b".")
    cause = "not a checkpoint" if container == "protocol 0" else "asks to run os.system"
    assert cause in refusal(source, tmp_path)


@pytest.mark.parametrize("nesting", [b"\x85" * 500_000, b"2\x86" * 100], ids=["deep", "doubling"])
def test_key_that_cannot_be_hashed_in_time_or_stack_is_refused(nesting, tmp_path):
    source = save_torch({Raw(b")" + nesting): 1}, tmp_path / "m.pt")
    assert "nested too deeply" in refusal(source, tmp_path)


def test_other_names_are_neither_imported_nor_called(tmp_path):
    call = Raw(b"cio\nopen\n(V%s\nVw\ntR" % bytes(tmp_path / "ran"))
    saved = read_torch(save_torch({"a": call, "b": Raw(b"cno.such\nClass\n)R")}, tmp_path / "m.pt"))
    assert saved["b"].pickled_name == "no.such.Class"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("offset", "shape", "strides"),
    [(1, (4,), (1,)), (0, (4,), (2,)), (0, (10**12,), (0,)), (-1, (2,), (1,)), (3, (2,), (-1,))],
)
def test_tensor_outside_its_storage_is_refused(offset, shape, strides, tmp_path):
    # The pickle claims a large storage, and the archive holds four elements.
    content = {"first": np.ones(4), "view": tensor_opcodes(0, 10**12, offset, shape, strides)}
    assert "damaged: a tensor" in refusal(save_torch(content, tmp_path / "m.pt"), tmp_path)


def test_view_is_read_with_its_offset_and_strides(tmp_path):
    content = {"first": np.arange(8), "view": tensor_opcodes(0, 8, 1, (2, 3), (1, 2))}
    view = read_torch(save_torch(content, tmp_path / "m.pt"))["view"]
    assert view.read().tolist() == [[1, 3, 5], [2, 4, 6]]


def test_bfloat16_is_widened_exactly(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    path = tmp_path / "w.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x00\xc0")
    assert read_safetensors(path)["w"].read().tolist() == [1.5, -2]


def test_changed_weight_is_caught_by_its_checksum(tmp_path):
    data = bytearray(SMALL.read_bytes())
    data[read_torch(SMALL)["generator"]["weight"].storage.start] ^= 1
    (tmp_path / "m.pt").write_bytes(data)
    assert "checksum" in refusal(tmp_path / "m.pt", tmp_path)


@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out", "..\\out", "C:\\out"])
@pytest.mark.parametrize("suffix", [".pt", ".argosmodel"])
def test_archive_with_a_name_that_leads_out_is_refused(name, suffix, tmp_path):
    source = shutil.copyfile(SMALL, (tmp_path / "model").with_suffix(suffix))
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr(name, "x")
    assert "leads out" in refusal(source, tmp_path)


def damage(content, data, reach):
    """Overwrites a few of the first `reach` bytes, where the structure is, or cuts the file."""
    if data.draw(st.integers(0, 9)) == 9:
        return content[: data.draw(st.integers(0, len(content)))]
    damaged, rng = bytearray(content), data.draw(st.randoms(use_true_random=True))
    for _ in range(rng.randint(1, 3)):
        damaged[rng.randrange(min(reach, len(content)))] = rng.choice([*range(256), *b"0123" * 30])
    return bytes(damaged)


@pytest.mark.usefixtures("no_trial")
@pytest.mark.parametrize(
    "part", ["zip", "pickle", "legacy", "config.json", "vocab.json", "model.00.safetensors"]
)
@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_damaged_fixture_gives_a_model_or_one_line(part, data, tmp_path_factory):
    work = tmp_path_factory.mktemp("damaged")
    source = work / "model.pt"
    if part == "pickle":  # With a right checksum, so that the damage reaches the unpickler.
        with zipfile.ZipFile(SMALL) as original, zipfile.ZipFile(source, "w") as copy:
            for name in original.namelist():
                content = original.read(name)
                copy.writestr(name, damage(content, data, 10**6) if ".pkl" in name else content)
    elif part in ("zip", "legacy"):
        content = (SMALL if part == "zip" else LEGACY).read_bytes()
        source.write_bytes(damage(content, data, 10**6 if part == "zip" else 20_000))
    else:
        source = shutil.copytree(EOLE, work / "eole")
        (source / part).write_bytes(damage((EOLE / part).read_bytes(), data, 5000))
    try:
        convert(source, work / "out")
    except ConversionError as error:
        assert str(error).isprintable()
        assert list(work.iterdir()) == [source]
    else:
        assert sorted(work.iterdir()) == [source, work / "out"]
