"""The threads around one model's scheduler: a worker for each replica."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from ct2serve.batching.context import RequestContext
from ct2serve.batching.job import Batch, Job, Runner
from ct2serve.batching.scheduler import BatchPolicy, Jobs, Scheduler
from ct2serve.batching.statistics import Statistics
from ct2serve.errors import Ct2serveError, EngineError, one_line

log = logging.getLogger(__name__)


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
        self._scheduler = Scheduler(policy, len(replicas))
        self.replica_count = len(replicas)
        self._statistics = statistics
        self._take_cores = take_cores
        self._changed = threading.Condition()
        self._running: set[Job[Any, Any]] = set()
        self._closing = False
        self._workers = [
            threading.Thread(target=self._work, args=(runner,), name="replica", daemon=True)
            for runner in replicas
        ]
        for worker in self._workers:
            worker.start()

    @property
    def policy(self) -> BatchPolicy:
        return self._scheduler.policy

    @property
    def depth(self) -> int:
        with self._changed:
            return self._scheduler.depth

    def submit(self, context: RequestContext, jobs: Jobs, *, first: bool = False) -> None:
        """Queues jobs behind the request's others, or with `first` ahead of them."""
        now = time.monotonic()
        for job in jobs:
            job.queued_at = now
        with self._changed:
            self._scheduler.add(context, jobs, first=first)
            self._changed.notify_all()

    def forget(self, context: RequestContext) -> None:
        """Frees the waiting jobs of a request that has ended."""
        with self._changed:
            for job in self._scheduler.remove(context):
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
        """False once the batcher is closed and its queue is empty."""
        with self._changed:
            while (has_jobs := bool(self._scheduler.requests)) or not self._closing:
                delay = self._delay() if has_jobs else None
                if delay is not None and delay <= 0:
                    return True
                self._changed.wait(delay)
            return False

    def _delay(self) -> float:
        return 0 if self._closing else self._scheduler.delay(time.monotonic())

    def _take_batch(self) -> Jobs:
        with self._changed:
            self._fail_stopped_requests()
            if self._delay() > 0:  # Another replica took the full batch.
                return []
            batch = self._scheduler.next_batch(sum(not job.future.done() for job in self._running))
            jobs = [job for job in batch if job.future.set_running_or_notify_cancel()]
            self._running.update(jobs)
            return jobs

    def _fail_stopped_requests(self) -> None:
        for context in self._scheduler.requests:
            if error := context.reason_to_stop():
                for job in self._scheduler.remove(context):
                    if job.future.set_running_or_notify_cancel():
                        job.future.set_exception(error)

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
            self._scheduler.policy = replace(self.policy, max_cost=max_cost)
        log.warning("A batch ran out of memory; the limit is now %d padded tokens.", max_cost)
