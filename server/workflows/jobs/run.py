"""What the work on one job is given: its upload, its stored parts and a place for its result."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import IO, Any

from ct2serve.batching.context import RequestContext
from ct2serve.hosting.resources.request_memory import RequestMemory, Reservation
from ct2serve.workflows.jobs.files import Role, chunks, open_ranges
from ct2serve.workflows.jobs.model import Claim, storable
from ct2serve.workflows.jobs.store import JobStore

# The rest is for writing the result, and for a length that was only estimated.
_MOST_PROGRESS = 0.99


class Run:
    def __init__(self, store: JobStore, claim: Claim, memory: RequestMemory) -> None:
        self.store, self._memory = store, memory
        self.token, self.job, self.options = claim.token, claim.job, claim.options
        self.stopped = threading.Event()

    @contextmanager
    def context(self) -> Iterator[RequestContext]:
        """It has no deadline and takes no caller's place, but counts against the memory limit."""
        memory = Reservation(self._memory)
        try:
            yield RequestContext(caller_left=self.stopped.is_set, permit=memory, is_background=True)
        finally:
            memory.release()

    def open_input(self) -> IO[bytes]:
        return open_stored(self.store, self.job.id, "input")

    def stored_parts(self) -> Iterator[bytes]:
        """What earlier runs have saved."""
        for number in count():
            if (content := self.store.read_part(self.job.id, number)) is None:
                return
            yield content

    def save(
        self, number: int, content: bytes, text: str, done: float, total: float, **changes: Any
    ) -> None:
        """`text` is added to the text so far, and `changes` are fields of the Job."""
        changes["progress"] = min(round(done / max(total, 1e-9), 4), _MOST_PROGRESS)
        self.store.save_part(self.token, number, content, storable(text), done, changes)

    def finish(self, result: IO[bytes], warnings: list[str], **changes: Any) -> None:
        for offset, data in chunks(result):
            self.store.write_result(self.token, offset, data)
        changes["warnings"] = [*self.job.warnings, *map(storable, warnings)]
        self.store.finish(self.token, changes)


def open_stored(store: JobStore, job_id: str, role: Role) -> IO[bytes]:
    return open_ranges(store.file_size(job_id, role), partial(store.read_file, job_id, role))
