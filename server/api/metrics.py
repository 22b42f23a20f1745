"""The server's state and statistics, for Prometheus."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from ct2serve.batching.statistics import WAIT_BUCKETS_S, Totals
from ct2serve.hosting.status import ModelStatus, State
from ct2serve.service import Service

SIZE_BUCKETS = (1, 2, 4, 8, 16, 32, 64, 128, 256)

_GAUGES: dict[str, tuple[str, Callable[[ModelStatus], float]]] = {
    "queue_depth": ("Jobs waiting for a batch.", lambda model: model.queue_depth),
    "model_ram_bytes": ("RAM that a model holds, estimated.", lambda model: model.ram_bytes),
    "model_gpu_bytes": ("GPU memory that it holds, estimated.", lambda model: model.gpu_bytes),
    "model_requests_in_progress": ("Admitted requests.", lambda model: model.requests),
}
_COUNTERS: dict[str, tuple[str, Callable[[Totals], float]]] = {
    "engine_seconds": (
        "Time spent in batches.",
        lambda totals: sum(timed.seconds for timed in totals.batches.values()),
    ),
    "tokens": ("Input tokens, times the beam size.", lambda totals: totals.cost),
    "padding_tokens": ("Padding on top of those.", lambda totals: totals.padded_cost - totals.cost),
    "padding_items": (
        "Items added to reach a size of pad_to.",
        lambda totals: totals.padding_items,
    ),
}


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._registry = CollectorRegistry()
        self._requests = Counter(
            "ct2serve_requests", "HTTP requests.", ["route", "status"], registry=self._registry
        )
        self._seconds = Histogram(
            "ct2serve_request_seconds",
            "From a request's start to its last byte.",
            ["route"],
            buckets=WAIT_BUCKETS_S,
            registry=self._registry,
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        models = self._service.models()
        totals = {model.name: model.statistics.totals() for model in models}
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"ct2serve_{name}", meaning, labels=["model"])
            for model in models:
                gauge.add_metric([model.name], read(model))
            yield gauge
        for name, (meaning, add_up) in _COUNTERS.items():
            counter = CounterMetricFamily(f"ct2serve_{name}", meaning, labels=["model"])
            for label, its in totals.items():
                counter.add_metric([label], add_up(its))
            yield counter
        meaning = "Memory that the requests in progress have reserved."
        yield GaugeMetricFamily("ct2serve_request_ram_bytes", meaning, self._service.reserved_bytes)
        jobs = GaugeMetricFamily("ct2serve_jobs", "Jobs of /v1/jobs on record.", labels=["status"])
        for status, count in self._service.jobs.counts().items():
            jobs.add_metric([status], count)
        yield jobs
        yield _states(models)
        yield _events(totals)
        yield from _histograms(totals)


def _states(models: list[ModelStatus]) -> Metric:
    meaning = "1 for the state that a model is in."
    gauge = GaugeMetricFamily("ct2serve_model_state", meaning, labels=["model", "state"])
    for model in models:
        for state in State:
            gauge.add_metric([model.name, state], model.state is state)
    return gauge


def _events(totals: dict[str, Totals]) -> Metric:
    meaning = "Cache hits and misses, warnings, retries, fall-backs and refusals."
    counter = CounterMetricFamily("ct2serve_events", meaning, labels=["model", "event"])
    for model, its in totals.items():
        for event, times in ({"cache_hit": 0, "warning": 0} | its.events).items():
            counter.add_metric([model, event], times)
    return counter


def _histograms(totals: dict[str, Totals]) -> Iterator[Metric]:
    waits = HistogramMetricFamily(
        "ct2serve_queue_wait_seconds", "A job's wait for its batch.", labels=["model"]
    )
    sizes = HistogramMetricFamily(
        "ct2serve_batch_size", "Jobs in a batch, without padding.", labels=["model"]
    )
    for model, its in totals.items():
        bounds = [*map(str, WAIT_BUCKETS_S), "+Inf"]
        waits.add_metric(
            [model], list(zip(bounds, accumulate(its.waits), strict=True)), its.queued.seconds
        )
        within = [
            (str(bound), sum(timed.count for size, timed in its.batches.items() if size <= bound))
            for bound in SIZE_BUCKETS
        ]
        sizes.add_metric([model], [*within, ("+Inf", its.batch_count)], its.job_count)
    yield waits
    yield sizes
