"""One model's queue, and the worker thread of each replica."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from ct2serve.batching.job import Batch, Job, Runner
from ct2serve.batching.scheduler import BatchPolicy, choose_batch
from ct2serve.batching.statistics import Statistics
from ct2serve.batching.ticket import Ticket
from ct2serve.errors import Ct2serveError, EngineError, one_line

log = logging.getLogger(__name__)

Jobs = list[Job[Any, Any]]


@dataclass
class _Lane:
    """One request's waiting jobs. The lowest turn goes first."""

    turn: int
    jobs: Jobs = field(default_factory=list)


class Batcher:
    """Feeds `replicas` from one queue. A runner is listed once for each batch it can run at once.

    The queue is bounded by its users: so many requests, each with so many jobs in flight.
    """

    def __init__(
        self,
        replicas: Sequence[Runner],
        policy: BatchPolicy,
        statistics: Statistics,
        take_cores: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self.policy = policy
        self.replica_count = len(replicas)
        self._statistics = statistics
        self._take_cores = take_cores
        self._changed = threading.Condition()
        self._lanes: dict[Ticket, _Lane] = {}
        self._running: set[Job[Any, Any]] = set()
        self._turns = 0
        self._closing = False
        self._workers = [
            threading.Thread(target=self._work, args=(runner,), name="replica", daemon=True)
            for runner in replicas
        ]
        for worker in self._workers:
            worker.start()

    @property
    def depth(self) -> int:
        with self._changed:
            return sum(len(lane.jobs) for lane in self._lanes.values())

    def submit(self, ticket: Ticket, jobs: Jobs, *, first: bool = False) -> None:
        """Queues jobs behind the request's others, or with `first` ahead of them."""
        now = time.monotonic()
        for job in jobs:
            job.queued_at = now
        with self._changed:
            lane = self._lanes.setdefault(ticket, _Lane(self._turns))
            lane.jobs = jobs + lane.jobs if first else lane.jobs + jobs
            self._changed.notify_all()

    def forget(self, ticket: Ticket) -> None:
        """Frees the waiting jobs of a request that has ended."""
        with self._changed:
            if lane := self._lanes.pop(ticket, None):
                for job in lane.jobs:
                    job.abandon()

    def close(self) -> None:
        """Returns when every queued job has its answer."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _work(self, runner: Runner) -> None:
        while self._await_work():
            with self._take_cores():
                if jobs := self._take_batch():
                    self._run_recorded(runner, jobs)

    def _await_work(self) -> bool:
        with self._changed:
            while self._lanes or not self._closing:
                delay = self._delay() if self._lanes else None
                if delay is not None and delay <= 0:
                    return True
                self._changed.wait(delay)
            return False

    def _delay(self) -> float:
        """How much longer the timer, if there is one, holds the queue back."""
        if self._closing or not self.policy.max_wait_s or self.depth >= self.policy.full_size:
            return 0
        oldest = min(job.queued_at for lane in self._lanes.values() for job in lane.jobs)
        return oldest + self.policy.max_wait_s - time.monotonic()

    def _take_batch(self) -> Jobs:
        with self._changed:
            self._drop_unwanted()
            if not self._lanes or self._delay() > 0:  # Another replica was quicker.
                return []
            unanswered = self.depth + sum(not job.future.done() for job in self._running)
            size = self.policy.fair_size(unanswered, self.replica_count)
            in_turn = sorted(self._lanes.values(), key=lambda lane: lane.turn)
            jobs = choose_batch([lane.jobs for lane in in_turn], size, self.policy)
            self._remove(set(jobs), in_turn[0])
            jobs = [job for job in jobs if job.future.set_running_or_notify_cancel()]
            self._running.update(jobs)
            return jobs

    def _drop_unwanted(self) -> None:
        for ticket, lane in list(self._lanes.items()):
            if error := ticket.reason_to_stop():
                for job in lane.jobs:
                    if job.future.set_running_or_notify_cancel():
                        job.future.set_exception(error)
            lane.jobs = [] if error else [job for job in lane.jobs if job.wanted]
            if not lane.jobs:
                del self._lanes[ticket]

    def _remove(self, taken: set[Job[Any, Any]], leader: _Lane) -> None:
        self._turns += 1
        # Behind whoever arrives during this batch, too. A lane that only filled places keeps its
        # turn, or its first job might never lead.
        leader.turn = self._turns + 1
        for ticket, lane in list(self._lanes.items()):
            lane.jobs = [job for job in lane.jobs if job not in taken]
            if not lane.jobs:
                del self._lanes[ticket]

    def _run_recorded(self, runner: Runner, jobs: Jobs) -> None:
        started = time.monotonic()
        self._statistics.record_start(
            [job.cost for job in jobs],
            [started - job.queued_at for job in jobs],
            self.policy.padded_size(len(jobs)),
        )
        self._run(runner, jobs)
        self._statistics.record_end(len(jobs), time.monotonic() - started)
        with self._changed:
            self._running.difference_update(jobs)

    def _run(self, runner: Runner, jobs: Jobs) -> None:
        """Answers every job. A batch that fails is halved, so that a bad job fails alone."""
        batch = Batch(jobs, self.policy.padded_size(len(jobs)))
        try:
            for index, (_, result) in enumerate(zip(batch.items, runner.run(batch), strict=True)):
                batch.answer(index, result)
            return
        except Exception as error:
            out_of_memory = isinstance(error, MemoryError) or "out of memory" in str(error).lower()
            # Not the exception itself: its traceback would keep the engine's memory alive.
            failure = (type(error) if isinstance(error, Ct2serveError) else EngineError)(
                one_line(error)
            )
        unanswered = [job for job in jobs if not job.future.done()]
        if out_of_memory and len(batch.items) > 1:
            self._lower_limit(max(job.cost for job in jobs) * len(batch.items) // 2)
        if len(jobs) == 1:
            for job in unanswered:
                job.future.set_exception(failure)
            return
        middle = len(unanswered) // 2
        for half in filter(None, (unanswered[:middle], unanswered[middle:])):
            self._run(runner, half)

    def _lower_limit(self, max_cost: int) -> None:
        self._statistics.count("out_of_memory")
        with self._changed:
            if max_cost >= self.policy.max_cost:
                return
            self.policy = replace(self.policy, max_cost=max_cost)
        log.warning("A batch ran out of memory; the limit is now %d padded tokens.", max_cost)
