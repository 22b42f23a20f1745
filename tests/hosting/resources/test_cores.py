import math
import os
import threading
from contextlib import ExitStack

import pytest

from ct2serve.hosting.resources import cores
from ct2serve.hosting.resources.cores import CoreBudget, Width, cgroup_quota, usable_cores
from tests.fakes import Turnstile, fake_service, in_background, run_jobs
from tests.servers import eventually


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}, 1.5),
        ("4:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_the_tightest_cgroup_quota_is_found(tmp_path, membership, files, expected):
    for name, content in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert cgroup_quota(tmp_path, tmp_path / "self") == expected


@pytest.mark.parametrize(("quota", "expected"), [(2.5, 2), (0.3, 1), (math.inf, 64)])
def test_usable_cores_obey_quota_and_affinity(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cores, "cgroup_quota", lambda: quota)
    assert usable_cores() == expected


@pytest.mark.parametrize(
    ("count", "given", "expected"),
    [
        (1, (None, None), (1, 1)),
        (2, (None, None), (2, 1)),
        (3, (None, None), (1, 3)),
        (16, (None, None), (4, 4)),
        (8, (4, None), (4, 2)),
        (8, (None, 1), (8, 1)),
        (2, (3, 5), (3, 5)),
    ],
)
def test_threads_that_are_left_out_fill_the_cores(count, given, expected):
    assert CoreBudget(count).assign("a", *given, Width.WIDE) == expected


@pytest.mark.parametrize(("count", "expected"), [(2, (2, 1)), (4, (4, 1)), (16, (4, 4))])
def test_a_model_that_can_borrow_is_narrow_on_a_small_machine(count, expected):
    assert CoreBudget(count).assign("a", None, None, Width.ELASTIC) == expected


@pytest.mark.parametrize(
    ("count", "shares"), [(1, [1]), (2, [2, 1]), (4, [4, 2, 1, 1]), (16, [4, 4, 4, 4, 3, 2])]
)
def test_running_batches_divide_the_idle_cores(count, shares):
    budget, found = CoreBudget(count), []
    with ExitStack() as running:
        for _ in shares:
            running.enter_context(budget.take("a", 1))
            found.append(budget.share())
    assert found == shares


def test_nothing_is_lent_while_a_wide_model_has_the_helpers():
    budget = CoreBudget(4)
    budget.assign("beam", None, None, Width.WIDE)
    with budget.take("greedy", 1):
        assert budget.share() == 1


@pytest.mark.parametrize(
    ("entry", "threads", "borrows"),
    [({}, 1, True), ({"intra_threads": 1}, 1, False), ({"decoding": {"beam_size": 4}}, 4, False)],
)
def test_only_greedy_replicas_with_threads_left_out_borrow(entry, threads, borrows):
    seen = []
    with fake_service(models={"a": entry}, cores=4, on_load=lambda _, p: seen.append(p)) as service:
        service.registry.find("a").load()
    assert (seen[0].threads, bool(seen[0].allowed_threads)) == (threads, borrows)


def test_helper_threads_never_outnumber_the_cores():
    budget = CoreBudget(4)
    assert [budget.assign(name, None, None, Width.WIDE) for name in "ab"] == [(1, 4), (4, 1)]
    budget.release("a", 1, 4)
    assert budget.assign("c", None, None, Width.WIDE) == (1, 4)


def test_thread_settings_and_compute_type_reach_the_engine():
    seen = []
    entry = {"inter_threads": 3, "intra_threads": 2, "compute_type": "int8"}
    with fake_service(models={"fake": entry}, on_load=lambda _, p: seen.append(p)) as service:
        service.registry.find("fake").load()
    assert seen[0].arguments().items() >= entry.items()


def test_three_busy_models_take_turns_on_two_cores(monkeypatch):
    monkeypatch.setattr(cores, "MAX_WAIT_FOR_CORES_S", 60)
    engine = Turnstile()
    models = {name: {"inter_threads": 1, "intra_threads": 1} for name in "abc"}
    with fake_service(engine, models, cores=2) as service:
        callers = [in_background(run_jobs, service, [name], name) for name in "abc"]
        started = engine.next_batch() + engine.next_batch()
        (third,) = set("abc") - set(started)
        eventually(lambda: service.registry.host.cores._waiting)
        assert service.registry.find(third).queue_depth == 1
        engine.open()
        assert [caller.result() for caller in callers] == [["A"], ["B"], ["C"]]


def test_a_stuck_batch_holds_another_model_back_only_briefly(monkeypatch):
    monkeypatch.setattr(cores, "MAX_WAIT_FOR_CORES_S", 0.01)
    budget, entered = CoreBudget(1), threading.Event()

    def run_batch():
        with budget.take("other", 1):
            entered.set()

    with budget.take("stuck", 1):
        in_background(run_batch)
        assert entered.wait(30)


def test_a_short_batch_does_not_wait_for_another_models_long_one(monkeypatch):
    monkeypatch.setattr(cores, "MAX_WAIT_FOR_CORES_S", 600)
    budget = CoreBudget(1)

    def run_batch():
        with budget.take("text", 1, is_short=True):
            return True

    with budget.take("speech", 1):
        assert in_background(run_batch).result(30)
