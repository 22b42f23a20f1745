"""The memory budget, with fake models of 100 bytes each."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.errors import NoRoom
from ct2serve.hosting.lifecycle import State
from ct2serve.hosting.resources import devices, memory_budget
from ct2serve.hosting.resources.footprint import Footprint
from ct2serve.hosting.resources.memory_budget import MemoryBudget
from tests.fakes import Turnstile, fake_service, in_background, run_jobs, shout
from tests.servers import eventually

HUNDRED = Footprint(ram_bytes=100, load_peak_bytes=100, busy_bytes=0, gpu_bytes=0)


def limited(models, translate=shout, footprint=HUNDRED, on_load=None, **limits):
    return fake_service(
        translate,
        models,
        server=limits,
        on_load=on_load,
        memory=MemoryBudget(measure=lambda: 0),
        estimate=lambda *model: footprint,
    )


def states(service):
    return [model.state for model in service.registry]


def test_the_least_recently_used_model_makes_room():
    with limited({name: {} for name in "abc"}, memory_limit=250) as service:
        for name in "abac":
            run_jobs(service, ["x"], name)
        assert states(service) == [State.READY, State.UNLOADED, State.READY]


def test_ten_models_in_the_room_of_three_answer_a_thousand_mixed_requests():
    held = []

    def on_load(name, placement):
        held.append(sum(model.memory[0] for model in service.registry))

    names = [f"m{random.Random(n).randrange(10)}" for n in range(1000)]
    models = {f"m{n}": {} for n in range(10)}
    with (
        limited(models, on_load=on_load, memory_limit=350) as service,
        ThreadPoolExecutor(16) as pool,
    ):
        replies = list(pool.map(lambda name: run_jobs(service, [name], name), names))
    assert replies == [[name.upper()] for name in names]
    assert max(held) == 300


def test_with_no_idle_model_the_request_waits_while_one_drains(monkeypatch):
    monkeypatch.setattr(memory_budget, "IDLE_WAIT_S", 0)
    engine = Turnstile()
    with limited({"a": {}, "b": {}}, {"a": engine, "b": shout}, memory_limit=100) as service:
        busy = in_background(run_jobs, service, ["x"], "a")
        engine.next_batch()
        waiting = in_background(run_jobs, service, ["y"], "b")
        eventually(lambda: states(service) == [State.DRAINING, State.LOADING])
        engine.open()
        assert (busy.result(), waiting.result()) == (["X"], ["Y"])


def test_a_model_that_cannot_fit_alone_names_the_limit():
    with limited(None, memory_limit=99) as service, pytest.raises(NoRoom, match="memory_limit"):
        run_jobs(service, ["x"])


def test_each_gpu_has_its_own_budget_and_parking_frees_it(monkeypatch):
    monkeypatch.setattr(devices, "gpu_count", lambda: 2)
    models = {
        name: {"device": "cuda", "device_index": index, "on_idle": "to_cpu"}
        for name, index in {"other": 1, "a": 0, "b": 0}.items()
    }
    with limited(models, footprint=Footprint(10, 50, 0, 100), gpu_memory_limit=150) as service:
        for name in models:
            run_jobs(service, ["x"], name)
        assert states(service) == [State.READY, State.PARKED, State.READY]
        assert service.registry.find("a").memory == (50, 0)


def test_batches_shrink_to_their_share_of_the_limit():
    fitted = MemoryBudget(1000).fit_batches(BatchPolicy(64, 4000), Footprint(1, 1, 1000, 0))
    assert (fitted.max_size, fitted.max_cost) == (16, 1000)
