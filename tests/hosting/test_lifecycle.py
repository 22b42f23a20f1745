"""Loading, unloading and failing, with fake engines."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from ct2serve.errors import InvalidRequest, ModelUnavailable
from ct2serve.hosting import lifecycle
from ct2serve.hosting.lifecycle import State
from ct2serve.hosting.resources import devices
from tests.fakes import FakeEngine, Turnstile, fake_service, in_background, run_jobs
from tests.servers import eventually


@pytest.fixture
def four_gpus(monkeypatch):
    monkeypatch.setattr(devices, "gpu_count", lambda: 4)
    monkeypatch.setattr(devices, "load_cublas", lambda: True)


def test_simultaneous_first_requests_cause_one_load():
    loads, go = [], threading.Event()
    with fake_service(on_load=lambda *load: (loads.append(load), go.wait(30))) as service:
        callers = [in_background(run_jobs, service, [f"s{n}"]) for n in range(8)]
        eventually(lambda: service.registry.find("fake").requests == 8)
        go.set()
        assert [caller.result() for caller in callers] == [[f"S{n}"] for n in range(8)]
    assert len(loads) == 1


def test_a_slow_or_failing_load_delays_no_other_model():
    go = threading.Event()

    def on_load(name, placement):
        if name == "broken":
            raise RuntimeError("junk weights")
        assert name != "slow" or go.wait(30)

    with fake_service(models={"slow": {}, "broken": {}, "fake": {}}, on_load=on_load) as service:
        service.registry.start()
        assert run_jobs(service, ["a"]) == ["A"]
        with pytest.raises(ModelUnavailable, match="'broken' cannot load: junk weights"):
            run_jobs(service, ["a"], "broken")
        assert service.registry.find("slow").state is State.LOADING
        go.set()
        assert service.registry.wait_until_started(30)
        assert [model.name for model in service.registry.not_ready()] == ["broken"]


def test_a_failed_load_is_not_repeated_before_its_back_off_ends(monkeypatch):
    monkeypatch.setattr(lifecycle, "FIRST_RETRY_S", 1000)
    loads = []

    def on_load(name, placement):
        loads.append(name)
        if len(loads) == 1:
            raise OSError("disk trouble")

    with fake_service(on_load=on_load) as service:
        for _ in range(3):
            with pytest.raises(ModelUnavailable, match="disk trouble"):
                run_jobs(service, ["a"])
        assert len(loads) == 1
        service.registry.find("fake").load()
        assert run_jobs(service, ["a"]) == ["A"]


def test_a_start_up_model_that_fails_later_recovers_without_a_request(monkeypatch):
    monkeypatch.setattr(lifecycle, "FIRST_RETRY_S", 0)
    loads = []

    def on_load(name, placement):
        loads.append(name)
        if len(loads) == 2:
            raise OSError("disk trouble")

    with fake_service(on_load=on_load) as service:
        service.registry.start()
        service.registry.wait_until_started()
        service.registry.find("fake").unload()
        with pytest.raises(ModelUnavailable):
            run_jobs(service, ["a"])
        eventually(lambda: not service.registry.not_ready())


def test_unloading_waits_for_running_work_and_newcomers_wait_out_the_drain():
    engine = Turnstile()
    with fake_service(engine) as service:
        model = service.registry.find("fake")
        running = in_background(run_jobs, service, ["old"])
        engine.next_batch()
        unloading = in_background(model.unload)
        eventually(lambda: model.state is State.DRAINING)
        newcomer = in_background(run_jobs, service, ["new"])
        eventually(lambda: model.requests == 2)
        assert not unloading.done()
        engine.open()
        assert (running.result(), unloading.result(), newcomer.result()) == (["OLD"], None, ["NEW"])


def test_constant_unloading_fails_no_request_and_mixes_up_no_reply():
    with fake_service(cores=2) as service, ThreadPoolExecutor(16) as pool:
        requests = [[f"r{n} s{m}" for m in range(n % 90 + 1)] for n in range(200)]
        replies = [pool.submit(run_jobs, service, texts) for texts in requests]
        while not all(reply.done() for reply in replies):
            service.registry.find("fake").unload()
    assert [r.result() for r in replies] == [[t.upper() for t in texts] for texts in requests]


def test_an_idle_model_unloads_and_the_next_request_brings_it_back():
    with fake_service(models={"fake": {"idle_timeout": 0.05}}) as service:
        for _ in range(2):
            assert run_jobs(service, ["a"]) == ["A"]
            eventually(lambda: service.registry.find("fake").state is State.UNLOADED)


def test_to_cpu_is_harmless_on_a_cpu():
    with fake_service() as service:
        model = service.registry.find("fake")
        model.load()
        model.unload(to_cpu=True)
        assert model.state is State.READY


def test_a_parked_model_comes_back_without_a_new_load(four_gpus):
    loads = []
    models = {"fake": {"device": "cuda", "idle_timeout": 0.05, "on_idle": "to_cpu"}}
    with fake_service(models=models, on_load=lambda *load: loads.append(load)) as service:
        model = service.registry.find("fake")
        for _ in range(2):
            assert run_jobs(service, ["a"]) == ["A"]
            eventually(lambda: model.state is State.PARKED)
        assert len(loads) == 1
        model.unload()
        assert model.state is State.UNLOADED


def test_a_load_can_move_a_model_to_another_device(four_gpus):
    seen = []
    with fake_service(on_load=lambda name, placement: seen.append(placement.device)) as service:
        for device in ("cpu", "cpu", "cuda", "auto"):
            service.registry.find("fake").load(device=device)
    assert seen == ["cpu", "cuda"]


def test_a_device_that_is_not_there_is_refused_and_the_model_stays(monkeypatch):
    monkeypatch.setattr(devices, "gpu_count", lambda: 0)
    with fake_service() as service:
        model = service.registry.find("fake")
        model.load()
        with pytest.raises(InvalidRequest, match="no GPU is visible"):
            model.load(device="cuda")
        assert model.state is State.READY


def test_all_four_devices_get_work_and_no_thread_touches_two(four_gpus, monkeypatch):
    devices_of_thread, together = defaultdict(set), threading.Barrier(4)
    run = FakeEngine.run

    def record(self, batch):
        is_first = threading.current_thread() not in devices_of_thread
        devices_of_thread[threading.current_thread()].add(
            self.placement.arguments()["device_index"]
        )
        if is_first:
            together.wait(30)
        return run(self, batch)

    monkeypatch.setattr(FakeEngine, "run", record)
    with fake_service(models={"fake": {"device": "cuda", "device_index": "all"}}) as service:
        assert run_jobs(service, [f"s{n}" for n in range(40)]) == [f"S{n}" for n in range(40)]
    assert sorted(map(sorted, devices_of_thread.values())) == [[0], [1], [2], [3]]


def test_the_trial_decode_names_a_missing_cuda_library_and_the_cure(four_gpus, monkeypatch):
    def try_out(self):
        raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    monkeypatch.setattr(FakeEngine, "try_out", try_out)
    with (
        fake_service(models={"fake": {"device": "cuda"}}) as service,
        pytest.raises(ModelUnavailable, match=r"libcublas\.so\.12.*pip install nvidia-cublas-cu12"),
    ):
        service.registry.find("fake").load()


def test_freed_memory_goes_back_once_after_each_spell_of_work(monkeypatch):
    trims = threading.Semaphore(0)
    monkeypatch.setattr(lifecycle, "TRIM_AFTER_S", 0)
    monkeypatch.setattr(lifecycle, "return_freed_memory", trims.release)
    engine = Turnstile()
    with fake_service(engine) as service:
        service.registry.find("fake").load()
        caller = in_background(run_jobs, service, ["a"])
        engine.next_batch()
        while trims.acquire(blocking=False):  # The load may count as work.
            pass
        engine.open()
        assert caller.result() == ["A"]
        assert trims.acquire(timeout=30)
        assert service.registry.find("fake").state is State.READY
        assert not trims.acquire(timeout=0.05)
