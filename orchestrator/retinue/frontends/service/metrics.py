"""Prometheus metrics: counters from the events, and gauges from the status at each scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from retinue import Event, Usage
from retinue.frontends.service.runs import Runs

_TURN_SECONDS = (0.25, 0.5, 1, 2, 5, 10, 20, 60, 120, 300)


class Metrics(Collector):
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._runs_finished = self._counter("runs_finished", "Runs that ended.", "status")
        self._tasks_finished = self._counter("tasks_finished", "Tasks that ended.", "status")
        self._attempts_lost = self._counter("attempts_lost", "Attempts that were lost with their worker.")
        # Not by tool: a model can make up any number of names.
        self._calls = self._counter("tool_calls", "Tool calls that ended.", "outcome")
        self._turns_failed = self._counter("model_failures", "Model requests that failed.", "kind")
        self._tokens = self._counter("tokens", "Tokens that models read and wrote.", "kind")
        self._cost = self._counter("cost_dollars", "The cost of the requests whose price is known.")
        self._turns = Histogram(
            "retinue_turn_seconds", "How long model turns took.", registry=self.registry, buckets=_TURN_SECONDS
        )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"retinue_{name}", meaning, labels, registry=self.registry)

    def count(self, event: Event) -> None:
        if event.type == "call_finished":
            self._calls.labels("error" if event.result.is_error else "ok").inc()
        elif event.type == "turn_finished":
            self._turns.observe(event.seconds)
            self._spend(event.usage)
        elif event.type == "compacted":
            self._spend(event.usage)
        elif event.type == "turn_failed":
            self._turns_failed.labels(event.kind).inc()
        elif event.type == "attempt_lost":
            self._attempts_lost.inc()
        elif event.type == "task_finished":
            self._tasks_finished.labels(event.result.status).inc()
        elif event.type == "run_finished":
            self._runs_finished.labels(event.status).inc()

    def _spend(self, usage: Usage) -> None:
        self._tokens.labels("input").inc(usage.input_tokens)
        self._tokens.labels("cache_read").inc(usage.cache_read_tokens)
        self._tokens.labels("output").inc(usage.output_tokens)
        self._cost.inc(usage.cost or 0)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._runs.orchestrator.status()
        yield GaugeMetricFamily("retinue_runs", "Runs that are going on.", len(status.runs))
        yield GaugeMetricFamily("retinue_questions", "Questions that wait.", len(self._runs.desk.questions))
        yield GaugeMetricFamily("retinue_workers", "Workers that have joined.", len(status.workers))
        capacity = sum(worker.capacity for worker in status.workers if not worker.draining)
        yield GaugeMetricFamily("retinue_worker_capacity", "Tasks that the workers can run at once.", capacity)
        tasks = {"running": status.tasks_running, "waiting": status.tasks_waiting, "queued": status.tasks_queued}
        yield _by("retinue_tasks", "Tasks that have not ended.", "state", tasks)
        servers = {server.name: int(server.state == "ready") for server in status.servers if server.state != "disabled"}
        yield _by("retinue_server_ready", "1 for an MCP server that is connected.", "server", servers)


def _by(name: str, meaning: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
