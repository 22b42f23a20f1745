"""What real GPUs are known to do, played by fake devices."""

import threading
import weakref

import pytest

from ct2serve.errors import ModelUnavailable
from ct2serve.hosting.lifecycle import State
from ct2serve.hosting.resources import devices
from ct2serve.hosting.resources.footprint import Footprint
from tests.fakes import FakeEngine, fake_service, run_jobs

CUDA = {"device": "cuda"}


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setattr(devices, "gpu_count", lambda: 2)
    monkeypatch.setattr(devices, "load_cublas", lambda: True)


def test_auto_takes_the_cpu_and_warns_when_cublas_is_missing(monkeypatch, caplog):
    monkeypatch.setattr(devices, "load_cublas", lambda: False)
    devices._warn_of_unused_gpu.cache_clear()
    with fake_service(models={"fake": {"device": "auto"}}) as service:
        assert run_jobs(service, ["a"]) == ["A"]
        assert service.model("fake").device == "cpu"
    assert "pip install nvidia-cublas-cu12" in caplog.text


def test_running_out_of_memory_at_load_evicts_an_idle_model_on_that_gpu():
    models = {"elsewhere": CUDA | {"device_index": 1}, "idle": CUDA, "new": CUDA, "huge": CUDA}

    def on_load(name, placement):
        if name == "huge" or (name == "new" and service.model("idle").state is State.READY):
            raise RuntimeError("CUDA failed with error out of memory")

    with fake_service(models=models, on_load=on_load) as service:
        for name in ("elsewhere", "idle", "new"):
            assert run_jobs(service, ["a"], name) == ["A"]
        assert [model.state for model in service.models()][:3] == ["ready", "unloaded", "ready"]
        with pytest.raises(ModelUnavailable, match="out of memory"):
            service.load_model("huge")
        assert service.model("elsewhere").state is State.READY


def test_the_thread_that_loads_an_engine_outlives_it(monkeypatch):
    threads, alive_when_freed, create = [], [], FakeEngine.__init__

    def record(engine, *arguments):
        create(engine, *arguments)
        threads.append(thread := threading.current_thread())
        weakref.finalize(engine, lambda: alive_when_freed.append(thread.is_alive()))

    monkeypatch.setattr(FakeEngine, "__init__", record)
    monkeypatch.setattr(FakeEngine, "unpark", lambda _: threads.append(threading.current_thread()))
    with fake_service(models={"fake": CUDA | {"device_index": "all"}}) as service:
        service.load_model("fake")
        service.unload_model("fake", to_cpu=True)
        service.load_model("fake")
        assert threads[:2] == threads[2:] and all(thread.is_alive() for thread in threads)
    assert alive_when_freed == [True, True]
    assert not any(thread.is_alive() for thread in threads)


def test_parking_never_copies_the_weights_for_each_replica(monkeypatch):
    loads = []
    monkeypatch.setattr(FakeEngine, "park", lambda _: pytest.fail("it was copied"))
    models = {"fake": CUDA | {"inter_threads": 3}}
    with fake_service(models=models, on_load=lambda *load: loads.append(load)) as service:
        service.load_model("fake")
        service.unload_model("fake", to_cpu=True)
        assert service.model("fake").state is State.PARKED
        assert run_jobs(service, ["a"]) == ["A"] and len(loads) == 2


def test_a_parked_model_counts_a_copy_for_each_gpu():
    footprint = Footprint(10, 110, 0, 100, parked_copies=2)
    models = {"fake": CUDA | {"device_index": "all"}}
    with fake_service(models=models, estimate=lambda *_: footprint) as service:
        service.load_model("fake")
        service.unload_model("fake", to_cpu=True)
        assert service.model("fake").ram_bytes == 210


@pytest.mark.parametrize(
    "message",
    [
        "CUDA failed with error the provided PTX was compiled with an unsupported toolchain.",
        "parallel_for failed: cudaErrorUnsupportedPtxVersion",
    ],
)
def test_a_driver_that_cannot_compile_the_engine_is_named(message):
    def on_load(name, placement):
        raise RuntimeError(message)

    with (
        fake_service(models={"fake": CUDA}, on_load=on_load) as service,
        pytest.raises(ModelUnavailable, match=r"CUDA 12\.8"),
    ):
        service.load_model("fake")
