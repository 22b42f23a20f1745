"""Which jobs go next: a pure function of the queue, with no thread, lock or clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ct2serve.batching.job import Job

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


def choose_batch(
    lanes: Sequence[Sequence[Job[Any, Any]]], size: int, policy: BatchPolicy
) -> list[Job[Any, Any]]:
    """Picks up to `size` jobs from `lanes`, which hold each request's jobs, in order of turn.

    The first job of the first lane always goes, so nothing starves. Then every request gets a
    place before any gets a second, and the lengths nearest to that first job's are preferred.
    """
    anchor = lanes[0][0]

    def distance(job: Job[Any, Any]) -> float:
        return abs(job.cost - anchor.cost) / max(job.cost, anchor.cost, 1)

    matching: list[list[Job[Any, Any]]] = []
    for lane in lanes:
        if jobs := [job for job in lane if job.key is anchor.key or job.key == anchor.key]:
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
