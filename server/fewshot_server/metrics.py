"""What Prometheus can learn. No label holds an owner, an id or anything that a client wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        route = ["method", "route"]
        self.requests = Counter(
            "fewshot_requests", "Replies", [*route, "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "fewshot_request_seconds", "Time to reply", route, registry=registry, buckets=_SECONDS
        )
        stages = Histogram(
            "fewshot_stage_seconds",
            "Time in a stage",
            ["stage"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.queueing, self.decoding, self.embedding, self.fitting, self.propagating = (
            stages.labels(stage) for stage in ("queue", "decode", "embed", "fit", "propagate")
        )
        self.queued_images = Gauge("fewshot_queued_images", "Images waiting", registry=registry)
        self.batch_size = Histogram(
            "fewshot_batch_size",
            "Images in a run of the backbone",
            registry=registry,
            buckets=(1, 4, 16, 32),
        )
        self._lookups = Counter(
            "fewshot_cache_lookups", "Cache lookups", ["cache", "result"], registry=registry
        )

    def count_lookup(self, cache: str, hit: bool) -> None:
        self._lookups.labels(cache, "hit" if hit else "miss").inc()
