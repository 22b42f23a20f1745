from ct2serve.api.app import create_app
from ct2serve.api.overload import RetryAfter
from tests.fakes import Turnstile, fake_service, in_background
from tests.servers import serve

MODEL = {"languages": {"en": "de"}, "id": 7}


def test_retry_after_grows_with_the_number_of_refusals():
    engine = Turnstile()
    with serve(fake_service(engine, {"fake": MODEL}, server={"max_requests": 1})) as server:
        in_background(server.translate, "good day", model=7)
        engine.next_batch()
        waits = [int(server.post("/v1/translate").headers["Retry-After"]) for _ in range(60)]
        engine.open()
    assert waits[0] == 1 < max(waits)


def test_retry_after_follows_the_rate_of_answers_and_fades():
    now = 0
    slow, fast = RetryAfter(lambda: now), RetryAfter(lambda: now)
    for _ in range(10_000):
        fast.count(refused=False)
    assert [max(one.count(refused=True) for _ in range(500)) for one in (slow, fast)] == [20, 0]
    assert max(slow.count(refused=True) for _ in range(5000)) == 29
    now = 60
    assert slow.count(refused=True) == 0


def test_refusals_are_logged_once_a_second():
    with fake_service() as service:
        gate = create_app(service).extensions["ct2serve.gate"]
    logged = [gate.is_new_second(now) for now in (0, 0.1, 0.9, 1.0, 1.5, 7)]
    assert logged == [True, False, False, True, False, True]
