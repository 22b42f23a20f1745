"""One model's engines on their devices."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

from ct2serve.batching.batcher import Batcher
from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.batching.statistics import Statistics
from ct2serve.config.schema import BatchingConfig, ModelConfig
from ct2serve.hosting.interfaces import Engine, Model
from ct2serve.hosting.resources.cores import CoreBudget, Width
from ct2serve.hosting.resources.devices import Placement, choose_devices, load_cublas, packs_weights
from ct2serve.hosting.resources.process import fresh_pages, return_freed_memory

Outcome = TypeVar("Outcome")


def place(config: ModelConfig, cores: CoreBudget, owner: object, width: Width) -> list[Placement]:
    """One placement per device. On a CPU, `owner` holds its threads until it releases them."""
    device, indices = choose_devices(config.device, config.device_index)
    if device != "cpu":
        return place_on_gpus(config, indices)
    replicas, threads = cores.assign(owner, config.inter_threads, config.intra_threads, width)
    allowed = cores.share if threads == 1 and config.intra_threads is None else None
    return [Placement(device, 0, replicas, threads, config.compute_type, allowed)]


def place_on_gpus(config: ModelConfig, indices: tuple[int, ...]) -> list[Placement]:
    shape = config.inter_threads or 1, config.intra_threads or 1
    return [Placement("cuda", index, *shape, config.compute_type) for index in indices]


def policy_for(batching: BatchingConfig, default: BatchPolicy) -> BatchPolicy:
    max_size = batching.max_size or max(batching.pad_to, default=default.max_size)
    return replace(
        default,
        max_size=max_size,
        # Larger batches than the default get a budget to match.
        max_cost=batching.max_tokens
        or default.max_cost * max(max_size, default.max_size) // default.max_size,
        pad_to=batching.pad_to,
        max_wait_s=batching.max_wait_ms / 1000,
    )


class Replicas:
    def __init__(self, name: str, model: Model, config: ModelConfig, cores: CoreBudget) -> None:
        self._name = name
        self.model = model
        self._cores = cores
        self._engines: list[Engine] = []
        self.placements = place(config, cores, name, model.width)
        self.device = self.placements[0].device
        self.gpus = tuple(one.index for one in self.placements if one.device == "cuda")
        self.policy = policy_for(config.batching, model.default_policy(self.device))

    def __str__(self) -> str:
        first = self.placements[0]
        indices = ",".join(str(placement.index) for placement in self.placements)
        where = "cpu" if self.device == "cpu" else f"cuda:{indices}"
        return (
            f"{where}, inter_threads {first.replicas}, intra_threads {first.threads}, "
            f"compute_type {first.compute_type}"
        )

    def load(self) -> None:
        """Creates the engines, or brings parked ones back."""
        if self.device == "cuda":
            load_cublas()
        if self._engines:
            for engine in self._engines:
                _on_own_thread(engine.unpark)
        else:
            with fresh_pages() if packs_weights(self.device) else nullcontext():
                for placement in self.placements:
                    self._engines.append(_on_own_thread(self.model.create_engine, placement))
        for engine in self._engines:
            _on_own_thread(engine.try_out)
        return_freed_memory()  # Quantizing at load frees more than it keeps.

    def start_batcher(self, policy: BatchPolicy, statistics: Statistics) -> Batcher:
        runners = [engine for engine in self._engines for _ in range(self.placements[0].replicas)]
        return Batcher(runners, policy, statistics, self._take_cores)

    def park(self) -> None:
        for engine in self._engines:
            _on_own_thread(engine.park)

    def free(self) -> None:
        self._engines.clear()
        if self.device == "cpu":
            self._cores.release(self._name)

    def _take_cores(self) -> AbstractContextManager[None]:
        if self.device != "cpu":
            return nullcontext()
        return self._cores.take(self._name, self.placements[0].threads)


def _on_own_thread(call: Callable[..., Outcome], *arguments: object) -> Outcome:
    """A thread keeps its CUDA device and its OpenMP helpers until it ends."""
    with ThreadPoolExecutor(1, "engine-setup") as pool:
        return pool.submit(call, *arguments).result()
