"""One memory budget for all models: the least recently used make room for the next."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import psutil

from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.errors import NoRoom
from ct2serve.hosting.resources.footprint import Footprint
from ct2serve.hosting.resources.process import return_freed_memory

log = logging.getLogger(__name__)

# Of memory_limit, at most this share is kept free for batches. Larger batches are made smaller.
BATCH_SHARE = 0.25
# A load's peak is higher in a heap that has been used than in a fresh one.
LOAD_MARGIN = 1.1
# How long a load waits for a model to become idle before it drains a busy one.
IDLE_WAIT_S = 2.0
_POLL_S = 0.02


class Evictable(Protocol):
    name: str
    requests: int
    last_used: float

    @property
    def prefers_parking(self) -> bool: ...

    def evict(self, *, to_cpu: bool) -> None:
        """Starts to unload or park, without waiting. May be called again and again."""


@dataclass
class _Reservation:
    footprint: Footprint
    gpus: tuple[int, ...]
    parked: bool = False
    evicted: bool = False

    @property
    def ram_bytes(self) -> int:
        return self.footprint.load_peak_bytes if self.parked else self.footprint.ram_bytes


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def room_to_load(wanted: Footprint, loaded: Iterable[Footprint], ram_limit: float) -> float:
    """The free RAM that one more model needs.

    Busy models take turns on the cores, so their batches share one reserve.
    """
    reserve = max((footprint.busy_bytes for footprint in loaded), default=0)
    most = BATCH_SHARE * ram_limit
    while_loading = LOAD_MARGIN * wanted.load_peak_bytes + min(reserve, most)
    afterwards = wanted.ram_bytes + min(max(reserve, wanted.busy_bytes), most)
    return max(while_loading, afterwards)


def check_fit(wanted: Footprint, base_bytes: int, ram_limit: float, gpu_limit: float) -> str | None:
    """Raises NoRoom unless the model fits alone. Returns a warning if only its load does not."""
    for key, needed, limit in (
        ("memory_limit", base_bytes + wanted.ram_bytes, ram_limit),
        ("gpu_memory_limit", wanted.gpu_bytes, gpu_limit),
    ):
        if needed > limit:
            raise NoRoom(
                f"Even alone it takes {needed / 2**20:.0f} MiB, and server.{key} is "
                f"{limit / 2**20:.0f} MiB. Raise that, or set compute_type: int8."
            )
    if base_bytes + wanted.load_peak_bytes <= ram_limit:
        return None
    return (
        "Loading passes server.memory_limit for a moment, as the file is read whole before it is "
        "quantized. `ct2serve convert --quantization` avoids that."
    )


class MemoryBudget:
    """Goes by estimates, which know a load's peak beforehand, and by the process's real size."""

    def __init__(
        self,
        ram_limit: int | None = None,
        gpu_limit: int | None = None,
        measure: Callable[[], int] = resident_bytes,
    ) -> None:
        self.set_limits(ram_limit, gpu_limit)
        self._measure = measure
        self._base_bytes = 0
        self._changed = threading.Condition()
        self._reservations: dict[Evictable, _Reservation] = {}
        self._loading: deque[Evictable] = deque()

    def set_limits(self, ram_limit: int | None, gpu_limit: int | None) -> None:
        self.ram_limit = ram_limit or math.inf
        self.gpu_limit = gpu_limit or math.inf

    def held_by(self, model: Evictable) -> tuple[int, int]:
        """Estimated bytes of RAM, and of GPU memory on all its devices."""
        entry = self._reservations.get(model)
        if entry is None:
            return 0, 0
        return entry.ram_bytes, 0 if entry.parked else entry.footprint.gpu_bytes * len(entry.gpus)

    def fit_batches(self, policy: BatchPolicy, footprint: Footprint) -> BatchPolicy:
        share = BATCH_SHARE * self.ram_limit / max(footprint.busy_bytes, 1)
        if share >= 1:
            return policy
        return replace(
            policy,
            max_size=max(1, int(policy.max_size * share)),
            max_cost=max(1, int(policy.max_cost * share)),
        )

    @contextmanager
    def loading(
        self, model: Evictable, footprint: Footprint, gpus: tuple[int, ...]
    ) -> Iterator[None]:
        """Makes room and holds it until `release`. Under a limit, models load one at a time."""
        entry = _Reservation(footprint, gpus)
        is_limited = self.ram_limit < math.inf or (bool(gpus) and self.gpu_limit < math.inf)
        try:
            with self._changed:
                # A parked model that waits its turn here can no longer be evicted.
                self._reservations.pop(model, None)
                if is_limited:
                    self._loading.append(model)
                    self._changed.wait_for(lambda: self._loading[0] is model)
                    self._make_room(entry)
                self._reservations[model] = entry
            yield
        finally:
            with self._changed:
                if model in self._loading:
                    self._loading.remove(model)
                self._changed.notify_all()

    def release(self, model: Evictable, *, parked: bool = False) -> None:
        with self._changed:
            if (entry := self._reservations.pop(model, None)) and parked:
                self._reservations[model] = replace(entry, parked=True, evicted=False)
            self._changed.notify_all()

    def _make_room(self, wanted: _Reservation) -> None:
        return_freed_memory()
        if not self._reservations:
            self._base_bytes = self._measure()
        if warning := check_fit(wanted.footprint, self._base_bytes, self.ram_limit, self.gpu_limit):
            log.warning(warning)
        since = time.monotonic()
        while True:
            short_of_ram = self._ram_needed(wanted.footprint) > self.ram_limit
            holders = list(self._reservations) if short_of_ram else self._on_full_gpus(wanted)
            if not holders:
                return
            leaving = [holder for holder in holders if self._reservations[holder].evicted]
            victim = min(leaving or holders, key=lambda one: (one.requests > 0, one.last_used))
            if leaving or not victim.requests or time.monotonic() - since > IDLE_WAIT_S:
                self._evict(victim, may_park=not short_of_ram)
            self._changed.wait(_POLL_S)

    def _ram_needed(self, wanted: Footprint) -> float:
        held = self._reservations.values()
        estimated = self._base_bytes + sum(entry.ram_bytes for entry in held)
        room = room_to_load(wanted, (entry.footprint for entry in held), self.ram_limit)
        return max(estimated, self._measure()) + room

    def _on_full_gpus(self, wanted: _Reservation) -> list[Evictable]:
        for gpu in wanted.gpus:
            there = {t: c for t, c in self._reservations.items() if gpu in c.gpus and not c.parked}
            if sum(c.footprint.gpu_bytes for c in (wanted, *there.values())) > self.gpu_limit:
                return list(there)
        return []

    def _evict(self, victim: Evictable, *, may_park: bool) -> None:
        entry = self._reservations[victim]
        if not entry.evicted:
            log.info("Model '%s' makes room under the memory limit.", victim.name)
        entry.evicted = True
        to_cpu = may_park and victim.prefers_parking
        victim.evict(to_cpu=to_cpu and self._ram_needed(entry.footprint) <= self.ram_limit)
