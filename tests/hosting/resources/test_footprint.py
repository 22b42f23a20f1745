from pathlib import Path

import pytest

from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.converters import convert
from ct2serve.hosting.resources.devices import Placement
from ct2serve.hosting.resources.footprint import estimate
from ct2serve.hosting.store import Source, fetch

CHECKPOINT = Path(__file__).parents[2] / "fixtures" / "checkpoints" / "v3.5.1-default" / "model.pt"
# t5-small's published number of parameters, in which its three tied embeddings count once.
T5_PARAMETERS = 60_506_624
# Those of its layers' matrices, and of whisper-tiny's embeddings.
T5_LAYERS, TINY_EMBEDDINGS = 44_040_192, 51_865 * 384
POLICY = BatchPolicy(64, 16384)


@pytest.fixture(autouse=True)
def unpacked(monkeypatch):
    monkeypatch.setenv("CT2_PACKED_GEMM", "0")


def footprint(folder, compute_type, device="cpu", replicas=1, policy=POLICY):
    return estimate(folder, [Placement(device, 0, replicas, 1, compute_type)], policy)


def test_weights_follow_the_compute_type(t5_folder):
    wide, narrow = footprint(t5_folder, "float32"), footprint(t5_folder, "int8")
    assert wide.ram_bytes - narrow.ram_bytes == pytest.approx(3 * T5_PARAMETERS, rel=0.01)
    assert footprint(t5_folder, "default") == wide
    assert narrow.load_peak_bytes > wide.load_peak_bytes == pytest.approx(wide.ram_bytes, rel=0.01)


def test_packing_for_mkl_takes_more_memory_and_holds_both_copies_at_load(t5_folder, monkeypatch):
    def sizes():
        tiny = fetch(Source(hub="openai/whisper-tiny"))
        on_gpu = footprint(tiny, "int8", "cuda")
        return footprint(t5_folder, "float32"), footprint(tiny, "int8"), on_gpu

    def offer(*types):
        monkeypatch.setattr("ctranslate2.get_supported_compute_types", lambda device: types)

    plain = t5, whisper, on_gpu = sizes()
    monkeypatch.delenv("CT2_PACKED_GEMM")
    offer("float32", "int8")
    assert sizes() == plain
    offer("float32", "int8", "int16")
    packed_t5, packed_whisper, still_on_gpu = sizes()
    assert t5.ram_bytes < packed_t5.ram_bytes < 1.2 * t5.ram_bytes
    assert packed_t5.load_peak_bytes - packed_t5.ram_bytes == 4 * T5_LAYERS
    assert packed_whisper.ram_bytes - whisper.ram_bytes == TINY_EMBEDDINGS
    assert still_on_gpu == on_gpu


def test_replicas_share_the_weights_but_not_their_batches(t5_folder):
    one, two = footprint(t5_folder, "int8"), footprint(t5_folder, "int8", replicas=2)
    assert (two.ram_bytes, two.busy_bytes) == (one.ram_bytes, 2 * one.busy_bytes)
    for smaller in (BatchPolicy(16, 16384), BatchPolicy(64, 1280), BatchPolicy(64, 16384, (16,))):
        assert footprint(t5_folder, "int8", policy=smaller).busy_bytes == one.busy_bytes // 4


def test_a_gpu_model_passes_through_host_memory(t5_folder):
    found = footprint(t5_folder, "float16", "cuda")
    assert found.ram_bytes < T5_PARAMETERS < found.gpu_bytes / 2
    assert found.load_peak_bytes > 4 * T5_PARAMETERS


@pytest.mark.parametrize(("saved", "loaded"), [("int8", "int8"), ("float16", "float32")])
def test_the_default_type_is_the_files_own_where_the_cpu_has_it(tmp_path, saved, loaded):
    convert(CHECKPOINT, tmp_path / "model", quantization=saved)
    assert footprint(tmp_path / "model", "default") == footprint(tmp_path / "model", loaded)
