from hypothesis import given
from hypothesis import strategies as st

from ct2serve.batching.job import Job
from ct2serve.batching.scheduler import BatchPolicy, choose_batch

ROOMY = BatchPolicy(max_size=64, max_cost=10**6)


def lane(*costs, key="greedy"):
    return [Job(None, key, cost) for cost in costs]


jobs = st.builds(Job, st.none(), st.sampled_from("ab"), st.integers(1, 100))
queues = st.lists(st.lists(jobs, min_size=1, max_size=12), min_size=1, max_size=12)


@given(queues, st.integers(1, 20), st.integers(1, 800), st.sampled_from([(), (4, 8, 32)]))
def test_a_batch_leads_with_the_oldest_job_and_keeps_every_limit(lanes, size, max_cost, pad_to):
    policy = BatchPolicy(32, max_cost, pad_to)
    batch = choose_batch(lanes, size, policy)
    assert batch[0] is lanes[0][0]
    assert len(set(batch)) == len(batch) <= size
    assert len({job.key for job in batch}) == 1
    padded_cost = max(job.cost for job in batch) * policy.padded_size(len(batch))
    assert len(batch) == 1 or padded_cost <= max_cost


@given(queues, st.integers(1, 20))
def test_no_request_gets_two_places_while_another_has_none(lanes, size):
    batch = set(choose_batch(lanes, size, ROOMY))
    key = lanes[0][0].key
    places = [len(batch & set(its)) for its in lanes if any(job.key == key for job in its)]
    assert max(places) == 1 or min(places) >= 1


def test_similar_lengths_go_together():
    batch = choose_batch([lane(10, 90, 11, 80, 9, 85, 12)], 4, ROOMY)
    assert sorted(job.cost for job in batch) == [9, 10, 11, 12]


def test_a_replica_takes_its_share_unless_full_batches_are_asked_for():
    assert ROOMY.fair_size(unanswered=31, replicas=2) == 16
    assert ROOMY.fair_size(unanswered=500, replicas=2) == 64
    assert BatchPolicy(64, 1000, pad_to=(8,)).fair_size(unanswered=7, replicas=2) == 8
