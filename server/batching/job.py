"""A unit of work, and the view that an engine gets of several."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class Job(Generic[Item, Result]):
    """A sentence or an audio window. Only jobs with equal keys share a batch."""

    item: Item
    key: Hashable
    # In tokens. A batch costs its longest job times its size, since the others are padded.
    cost: int
    future: Future[Result] = field(default_factory=Future)
    queued_at: float = 0
    wanted: bool = True

    def abandon(self) -> None:
        self.wanted = False
        self.future.cancel()


class Batch(Generic[Item, Result]):
    """Jobs with one key. `items` ends with copies of the shortest when the size is padded."""

    def __init__(self, jobs: Sequence[Job[Item, Result]], size: int) -> None:
        self._jobs = jobs
        self.key: Any = jobs[0].key
        filler = min(jobs, key=lambda job: job.cost).item
        self.items = [job.item for job in jobs] + [filler] * (size - len(jobs))

    def is_wanted(self, index: int) -> bool:
        """False for padding, and once the caller has gone: the engine may stop that item."""
        return index < len(self._jobs) and self._jobs[index].wanted

    def answer(self, index: int, result: Result) -> None:
        """Releases one caller before the rest of the batch ends. The first answer counts."""
        if index < len(self._jobs) and not self._jobs[index].future.done():
            self._jobs[index].future.set_result(result)


class Runner(Protocol):
    def run(self, batch: Batch[Any, Any]) -> Sequence[Any]:
        """One result per item, in order. Called from one thread per replica."""
