"""One model's engines on their devices."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from ct2serve import kernels
from ct2serve.batching.batcher import Batcher
from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.batching.statistics import Statistics
from ct2serve.config.schema import BatchingConfig, ModelConfig
from ct2serve.hosting.interfaces import Engine, Model
from ct2serve.hosting.resources.cores import CoreBudget, Width
from ct2serve.hosting.resources.devices import Placement, choose_devices, load_cublas, packs_weights
from ct2serve.hosting.resources.process import fresh_pages, return_freed_memory


def place(config: ModelConfig, cores: CoreBudget, owner: object, width: Width) -> list[Placement]:
    """One placement per device. On a CPU, `owner` holds its threads until it releases them."""
    device, indices = choose_devices(config.device, config.device_index)
    if device != "cpu":
        return place_on_gpus(config, indices)
    replicas, threads = cores.assign(owner, config.inter_threads, config.intra_threads, width)
    allowed = cores.share if threads == 1 and config.intra_threads is None else None
    # A spare replica with OpenMP helpers would slow all the others down.
    spare = int(threads == 1 and config.inter_threads is None)
    return [Placement(device, 0, replicas, threads, config.compute_type, allowed, spare)]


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
        # The GPU's allocator belongs to the thread that loaded the weights, and ends with it.
        self._gpu_threads: dict[int, _SetupThread] = {}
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
        else:
            kernels.activate()
        if self._engines:
            self._on_each_engine(lambda engine: engine.unpark())
        else:
            with fresh_pages() if packs_weights(self.device) else nullcontext():
                for placement in self.placements:
                    self._on_device(placement, partial(self._create_engine, placement))
        self._on_each_engine(lambda engine: engine.try_out())
        return_freed_memory()  # Quantizing at load frees more than it keeps.

    def start_batcher(self, policy: BatchPolicy, statistics: Statistics) -> Batcher:
        first = self.placements[0]
        count = first.replicas + first.spare_replicas
        runners = [engine for engine in self._engines for _ in range(count)]
        return Batcher(runners, policy, statistics, self._take_cores, first.spare_replicas)

    def park(self) -> None:
        """With several replicas on a GPU it frees the weights, and `load` reads them again.

        CTranslate2 would give each replica a copy of its own, in RAM and then on the GPU.
        """
        if self.placements[0].replicas > 1:
            self.drop_engines()
        self._on_each_engine(lambda engine: engine.park())

    def drop_engines(self) -> None:
        if self.device == "cpu":
            self._engines.clear()
        while self._engines:
            self._on_device(self.placements[len(self._engines) - 1], self._drop_last_engine)

    def free(self) -> None:
        self.drop_engines()
        for thread in self._gpu_threads.values():
            thread.close()
        if self.device == "cpu":
            self._cores.release(self._name, self.placements[0].replicas, self.placements[0].threads)

    def _create_engine(self, placement: Placement) -> None:
        self._engines.append(self.model.create_engine(placement))

    def _drop_last_engine(self) -> None:
        del self._engines[-1]

    def _take_cores(self, is_short: bool) -> AbstractContextManager[None]:
        if self.device != "cpu":
            return nullcontext()
        return self._cores.take(self._name, self.placements[0].threads, is_short=is_short)

    def _on_each_engine(self, call: Callable[[Engine], None]) -> None:
        for placement, engine in zip(self.placements, self._engines, strict=False):
            self._on_device(placement, partial(call, engine))

    def _on_device(self, placement: Placement, call: Callable[[], None]) -> None:
        """A thread keeps its CUDA device and its OpenMP helpers until it ends."""
        if placement.device == "cpu":
            with closing(_SetupThread()) as thread:
                thread.run(call)
        else:
            if placement.index not in self._gpu_threads:
                self._gpu_threads[placement.index] = _SetupThread()
            self._gpu_threads[placement.index].run(call)


class _SetupThread:
    """Unlike a ThreadPoolExecutor, it still takes work while Python exits and models are freed."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], None], Future[None]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="engine-setup", daemon=True)
        self._thread.start()

    def run(self, call: Callable[[], None]) -> None:
        done: Future[None] = Future()
        self._calls.put((call, done))
        done.result()

    def close(self) -> None:
        self._calls.put(None)
        self._thread.join()

    def _work(self) -> None:
        for call, done in iter(self._calls.get, None):
            try:
                call()
            except BaseException as error:
                done.set_exception(error)
            else:
                done.set_result(None)
            del call, done  # They may hold the engine, which must be freed when it is dropped.
