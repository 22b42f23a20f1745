"""One memory budget for all models: the least recently used make room for the next."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import psutil

from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.errors import NoRoom
from ct2serve.hosting.footprint import Footprint
from ct2serve.hosting.weights import return_freed_memory

log = logging.getLogger(__name__)

# Of memory_limit, at most this share is kept free for batches. Larger batches are made smaller.
BATCH_SHARE = 0.25
# A load's peak is higher in a heap that has been used than in a fresh one.
LOAD_MARGIN = 1.1
# How long a load waits for a model to become idle before it drains a busy one.
PATIENCE_S = 2.0
_POLL_S = 0.02


class Tenant(Protocol):
    name: str
    requests: int
    last_used: float

    @property
    def prefers_parking(self) -> bool: ...

    def evict(self, *, to_cpu: bool) -> None:
        """Starts to leave, without waiting. May be called again and again."""


@dataclass
class _Claim:
    footprint: Footprint
    gpus: tuple[int, ...]
    parked: bool = False
    evicted: bool = False

    @property
    def ram_bytes(self) -> int:
        return self.footprint.load_peak_bytes if self.parked else self.footprint.ram_bytes


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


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
        self._claims: dict[Tenant, _Claim] = {}
        self._loading: deque[Tenant] = deque()

    def set_limits(self, ram_limit: int | None, gpu_limit: int | None) -> None:
        self.ram_limit = ram_limit or math.inf
        self.gpu_limit = gpu_limit or math.inf

    def held_by(self, tenant: Tenant) -> tuple[int, int]:
        """Estimated bytes of RAM, and of GPU memory on all its devices."""
        claim = self._claims.get(tenant)
        if claim is None:
            return 0, 0
        return claim.ram_bytes, 0 if claim.parked else claim.footprint.gpu_bytes * len(claim.gpus)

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
        self, tenant: Tenant, footprint: Footprint, gpus: tuple[int, ...]
    ) -> Iterator[None]:
        """Makes room and holds it until `release`. Under a limit, models load one at a time."""
        claim = _Claim(footprint, gpus)
        is_limited = self.ram_limit < math.inf or (bool(gpus) and self.gpu_limit < math.inf)
        try:
            with self._changed:
                # A parked model that waits its turn here can no longer be evicted.
                self._claims.pop(tenant, None)
                if is_limited:
                    self._loading.append(tenant)
                    self._changed.wait_for(lambda: self._loading[0] is tenant)
                    self._make_room(claim)
                self._claims[tenant] = claim
            yield
        finally:
            with self._changed:
                if tenant in self._loading:
                    self._loading.remove(tenant)
                self._changed.notify_all()

    def release(self, tenant: Tenant, *, parked: bool = False) -> None:
        with self._changed:
            if (claim := self._claims.pop(tenant, None)) and parked:
                self._claims[tenant] = replace(claim, parked=True, evicted=False)
            self._changed.notify_all()

    def _make_room(self, wanted: _Claim) -> None:
        return_freed_memory()
        if not self._claims:
            self._base_bytes = self._measure()
        self._refuse_impossible(wanted.footprint)
        since = time.monotonic()
        while True:
            short_of_ram = self._ram_needed(wanted.footprint) > self.ram_limit
            holders = list(self._claims) if short_of_ram else self._on_full_gpus(wanted)
            if not holders:
                return
            leaving = [holder for holder in holders if self._claims[holder].evicted]
            victim = min(leaving or holders, key=lambda one: (one.requests > 0, one.last_used))
            if leaving or not victim.requests or time.monotonic() - since > PATIENCE_S:
                self._evict(victim, may_park=not short_of_ram)
            self._changed.wait(_POLL_S)

    def _refuse_impossible(self, footprint: Footprint) -> None:
        for key, needed, limit in (
            ("memory_limit", self._base_bytes + footprint.ram_bytes, self.ram_limit),
            ("gpu_memory_limit", footprint.gpu_bytes, self.gpu_limit),
        ):
            if needed > limit:
                raise NoRoom(
                    f"Even alone it takes {needed / 2**20:.0f} MiB, and server.{key} is "
                    f"{limit / 2**20:.0f} MiB. Raise that, or set compute_type: int8."
                )
        if self._base_bytes + footprint.load_peak_bytes > self.ram_limit:
            log.warning(
                "Loading passes memory_limit for a moment, as the weights are read whole before "
                "they are quantized. `ct2serve convert --quantization` avoids that."
            )

    def _ram_needed(self, wanted: Footprint) -> float:
        """Busy models take turns on the cores, so their batches share one reserve."""
        claims = self._claims.values()
        reserve = max((claim.footprint.busy_bytes for claim in claims), default=0)
        most = BATCH_SHARE * self.ram_limit
        estimated = self._base_bytes + sum(claim.ram_bytes for claim in claims)
        while_loading = LOAD_MARGIN * wanted.load_peak_bytes + min(reserve, most)
        afterwards = wanted.ram_bytes + min(max(reserve, wanted.busy_bytes), most)
        return max(estimated, self._measure()) + max(while_loading, afterwards)

    def _on_full_gpus(self, wanted: _Claim) -> list[Tenant]:
        for gpu in wanted.gpus:
            there = {t: c for t, c in self._claims.items() if gpu in c.gpus and not c.parked}
            if sum(c.footprint.gpu_bytes for c in (wanted, *there.values())) > self.gpu_limit:
                return list(there)
        return []

    def _evict(self, victim: Tenant, *, may_park: bool) -> None:
        claim = self._claims[victim]
        if not claim.evicted:
            log.info("Model '%s' makes room under the memory limit.", victim.name)
        claim.evicted = True
        to_cpu = may_park and victim.prefers_parking
        victim.evict(to_cpu=to_cpu and self._ram_needed(claim.footprint) <= self.ram_limit)
