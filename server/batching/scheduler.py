"""Whose turn it is and which jobs go next. It has no thread, lock or clock."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ct2serve.batching.job import Job

Jobs = list[Job[Any, Any]]

# Similar lengths are sought among this many batches' worth of the requests next in turn.
LOOKAHEAD_BATCHES = 2


@dataclass(frozen=True)
class BatchPolicy:
    max_size: int
    max_cost: int
    pad_to: tuple[int, ...] = ()
    max_wait_s: float = 0

    @property
    def full_size(self) -> int:
        return min(self.max_size, max(self.pad_to, default=self.max_size))

    def padded_size(self, count: int) -> int:
        return min((size for size in self.pad_to if count <= size <= self.max_size), default=count)

    def fair_size(self, unanswered: int, replicas: int) -> int:
        """One replica's share of the work, so that it does not leave the others idle."""
        if self.pad_to or self.max_wait_s:  # Both ask for full batches instead.
            return self.full_size
        return min(self.max_size, -(-unanswered // replicas))


@dataclass
class _Waiting:
    """One request's waiting jobs. The lowest turn goes first."""

    turn: int
    jobs: Jobs = field(default_factory=list)


class Scheduler:
    """One model's queue, in which requests take turns."""

    def __init__(self, policy: BatchPolicy, replicas: int) -> None:
        self.policy = policy
        self._replicas = replicas
        self._waiting: dict[Hashable, _Waiting] = {}
        self._turns = 0

    @property
    def requests(self) -> list[Any]:
        """Those with a waiting job."""
        return list(self._waiting)

    @property
    def depth(self) -> int:
        return sum(len(waiting.jobs) for waiting in self._waiting.values())

    def add(self, request: Hashable, jobs: Jobs, *, first: bool = False) -> None:
        """Queues jobs behind the request's others, or with `first` ahead of them."""
        waiting = self._waiting.setdefault(request, _Waiting(self._turns))
        waiting.jobs = jobs + waiting.jobs if first else waiting.jobs + jobs

    def remove(self, request: Hashable) -> Jobs:
        return self._waiting.pop(request, _Waiting(0)).jobs

    def delay(self, now: float) -> float:
        """How much longer `max_wait_s` holds the queue back, in the hope of a fuller batch."""
        if not self.policy.max_wait_s or self.depth >= self.policy.full_size:
            return 0
        queued = (job.queued_at for waiting in self._waiting.values() for job in waiting.jobs)
        return min(queued, default=now) + self.policy.max_wait_s - now

    def next_batch(self, running: int) -> Jobs:
        """Takes a batch out of the queue. `running` counts the unanswered jobs in other batches."""
        self._keep_only(lambda job: job.wanted)
        in_turn = sorted(self._waiting.values(), key=lambda waiting: waiting.turn)
        if not in_turn:
            return []
        size = self.policy.fair_size(self.depth + running, self._replicas)
        batch = choose_batch([waiting.jobs for waiting in in_turn], size, self.policy)
        self._turns += 1
        # The leader goes behind even those who arrive during this batch. A request that only
        # filled free places keeps its turn, or its first job might never lead a batch.
        in_turn[0].turn = self._turns + 1
        taken = set(batch)
        self._keep_only(lambda job: job not in taken)
        return batch

    def _keep_only(self, is_kept: Callable[[Job[Any, Any]], bool]) -> None:
        for request, waiting in list(self._waiting.items()):
            waiting.jobs = list(filter(is_kept, waiting.jobs))
            if not waiting.jobs:
                del self._waiting[request]


def choose_batch(
    queues: Sequence[Sequence[Job[Any, Any]]], size: int, policy: BatchPolicy
) -> list[Job[Any, Any]]:
    """Picks up to `size` jobs from `queues`, which hold each request's jobs, in order of turn.

    The first job of the first queue always goes, so nothing starves. Then every request gets a
    place before any gets a second, and the lengths nearest to that first job's are preferred.
    """
    anchor = queues[0][0]

    def distance(job: Job[Any, Any]) -> float:
        return abs(job.cost - anchor.cost) / max(job.cost, anchor.cost, 1)

    matching: list[list[Job[Any, Any]]] = []
    for queue in queues:
        if jobs := [job for job in queue if job.key is anchor.key or job.key == anchor.key]:
            matching.append(sorted(jobs, key=distance))
        if len(matching) >= LOOKAHEAD_BATCHES * size:
            break
    ranked = [(place, job) for jobs in matching for place, job in enumerate(jobs[:size])]
    ranked.sort(key=lambda entry: (entry[0], distance(entry[1])))

    batch, longest = [anchor], anchor.cost
    for _, job in ranked[1:]:
        if len(batch) >= size:
            break
        if max(longest, job.cost) * policy.padded_size(len(batch) + 1) <= policy.max_cost:
            batch.append(job)
            longest = max(longest, job.cost)
    return batch
