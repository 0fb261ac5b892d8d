"""The lab in figures, for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from benchgate.lab.devices import status
from benchgate.lab.lab import Lab
from benchgate.model.device import Occupancy


def metrics(lab: Lab) -> bytes:
    """Prometheus's text format. Counters start from 0 with each server."""
    registry = CollectorRegistry()
    registry.register(_LabCollector(lab))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _LabCollector(Collector):
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def collect(self) -> Iterator[Metric]:
        lab, writer = self._lab, self._lab.journal.writer
        states = GaugeMetricFamily(
            "benchgate_device_state",
            "1 for the state that a device is in.",
            labels=["device", "mode", "state"],
        )
        latches = GaugeMetricFamily(
            "benchgate_estop_latched", "1 while a device's e-stop is latched.", labels=["device"]
        )
        for name, device in lab.registry.devices.items():
            now = status.state_of(device).state
            for state in get_args(Occupancy):
                states.add_metric([name, device.config.mode, state], state == now)
            latches.add_metric([name], device.latch is not None)
        runs = CounterMetricFamily(
            "benchgate_runs", "Runs that have ended.", labels=["device", "status"]
        )
        for labels, count in lab.runs.ended.items():
            runs.add_metric(labels, count)
        refusals = CounterMetricFamily(
            "benchgate_refusals", "Requests that were refused.", labels=["code"]
        )
        for code, count in lab.dispatcher.refusals.items():
            refusals.add_metric([code], count)
        plans = GaugeMetricFamily(
            "benchgate_plans", "Plans that have not ended.", labels=["status"]
        )
        counts = Counter(each.record.state.status for each in lab.plans.live.values())
        for live in ("running", "waiting", "paused", "cancel_requested"):
            plans.add_metric([live], counts[live])
        yield from (states, latches, runs, refusals, plans)

        pending = sum(each.status == "pending" for each in lab.approvals.listed())
        yield GaugeMetricFamily(
            "benchgate_approvals_pending", "Requests that wait for an operator.", pending
        )
        yield GaugeMetricFamily(
            "benchgate_journal_writable", "0 while commits fail.", not writer.failing
        )
        yield CounterMetricFamily("benchgate_journal_commits", "Synced commits.", writer.commits)
        yield CounterMetricFamily(
            "benchgate_journal_commit_seconds", "Time spent in commits.", writer.commit_s
        )
