"""Requests' reservations, beside fake models of 100 MiB under a limit of 1,000 MiB."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ct2serve.errors import CallerLeft, NoRoom, Overloaded, TooLarge
from ct2serve.hosting.lifecycle import State
from ct2serve.hosting.resources.footprint import Footprint
from ct2serve.hosting.resources.memory_budget import MemoryBudget
from tests.fakes import fake_service, in_background, run_jobs
from tests.servers import eventually

MIB = 2**20


def limited(measure=lambda: 0, model_bytes=100 * MIB, **server):
    return fake_service(
        models={"fake": {}},
        server={"memory_limit": 1000 * MIB} | server,
        memory=MemoryBudget(measure=measure),
        estimate=lambda *_: Footprint(model_bytes, model_bytes, 0, 0, is_int8=True),
    )


@contextmanager
def request(service, mebibytes=0, caller_left=lambda: False):
    context = service.admit(caller_left)
    try:
        context.reserve(mebibytes * MIB)
        yield context
    finally:
        service.release(context)


def waiting(service):
    return len(service.registry.host.memory.requests._waiting)


def test_a_large_request_waits_for_memory_and_a_sentence_does_not():
    with limited() as service, request(service) as second:
        with request(service, 800):
            reserving = in_background(second.reserve, 500 * MIB)
            eventually(lambda: waiting(service))
            assert service.translate("hello").text == "HELLO"
            assert not reserving.done()
        reserving.result(30)
        assert service.reserved_bytes == 500 * MIB
    assert service.reserved_bytes == 0


@pytest.mark.parametrize(
    ("server", "left", "error"),
    [({"queue_timeout": 0.01}, False, Overloaded), ({}, True, CallerLeft)],
)
def test_the_wait_ends(server, left, error):
    with (
        limited(**server) as service,
        request(service, 800),
        pytest.raises(error),
        request(service, 500, lambda: left),
    ):
        pass


def test_an_idle_model_makes_room_and_what_can_never_fit_is_refused():
    with limited() as service:
        service.load_model("fake")
        with request(service, 900):
            assert service.model("fake").state is not State.READY
        with pytest.raises(TooLarge, match="memory_limit leaves 920 MiB"), request(service, 950):
            pass


def test_when_two_requests_wait_for_each_other_the_later_gives_way():
    with limited() as service, request(service, 400) as first:
        with request(service, 400) as second:
            growing = in_background(first.reserve, 300 * MIB)
            with pytest.raises(Overloaded):
                second.reserve(300 * MIB)
        growing.result(30)


def test_reservations_never_add_up_beyond_the_limit_and_every_request_gets_an_answer():
    def run(seed):
        sizes = random.Random(seed)
        try:
            with request(service) as context:
                for _ in range(3):
                    context.reserve(sizes.randrange(1, 10) * MIB)
                    totals.append(service.reserved_bytes)
        except Overloaded:
            return False
        return True

    totals = []
    with limited(memory_limit=50 * MIB) as service, ThreadPoolExecutor(8) as pool:
        assert any(list(pool.map(run, range(60))))
    assert max(totals) <= 50 * MIB


def test_what_requests_left_behind_does_not_keep_a_model_from_loading():
    resident = [50 * MIB]
    with limited(measure=lambda: resident[0]) as service:
        service.load_model("fake")
        service.unload_model("fake")
        resident[0] = 1100 * MIB
        assert run_jobs(service, ["a"]) == ["A"]


def test_an_int8_model_that_does_not_fit_is_not_advised_to_be_int8():
    with limited(model_bytes=2000 * MIB) as service, pytest.raises(NoRoom) as refusal:
        service.load_model("fake")
    assert "int8" not in str(refusal.value)
