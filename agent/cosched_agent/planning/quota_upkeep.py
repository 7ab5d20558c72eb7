"""The parts of quota that follow the clock: past borrowing, and pods that are stuck terminating."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import msgspec

from cosched import duration
from cosched.objects import kinds
from cosched.objects.scheduling import QuotaHistory
from cosched_agent.model import Change, Changes, Cluster, Pod, Stage
from cosched_agent.planning.handle import Handle
from cosched_agent.planning.status.writer import Key, StatusWriter, Wanted
from cosched_agent.quota.share import Past, UsualJob

_KEY = Key(kinds.QUOTA_HISTORY, "", "default")
_VERSION = 1
_Number = Annotated[float, msgspec.Meta(ge=0, le=1e100)]  # so that no product of them overflows
_Row = tuple[_Number, _Number, _Number]
_SAVE_AFTER = 300.0  # seconds, so a failover loses at most this much of a change in borrowing
_SAVES_A_HALF_LIFE, _SOONEST = 20, 5.0  # a short half-life is saved sooner, or it would be lost
_STOPPING = 10.0  # a pod takes a moment to go once its grace period is over


class _Stored(msgspec.Struct):
    """The spec of the QuotaHistory. Fields may be added, but none is renamed or changes its meaning."""

    version: int
    quotas: dict[str, object] = {}  # by path, a row with the fields of a Past
    jobs: dict[str, object] = {}  # and one with those of a UsualJob


def _readable(field: str, rows: dict[str, object], faults: list[str]) -> Iterator[tuple[str, _Row]]:
    for path, row in rows.items():
        try:
            yield path, msgspec.convert(row, _Row)
        except msgspec.ValidationError as error:
            faults.append(f"spec.{field} of {path}: {error}")


def restore_history(cluster: Cluster) -> None:
    """Raises `msgspec.ValidationError` for what cannot be read, after restoring the rest."""
    if stored := cluster.store.get(*_KEY):
        spec, faults = msgspec.convert(stored.spec, _Stored), list[str]()
        cluster.shares.history = {
            path: Past(average, min(at, cluster.now), rate)
            for path, (average, at, rate) in _readable("quotas", spec.quotas, faults)
        }
        cluster.shares.usual_jobs = {
            path: UsualJob(*each) for path, each in _readable("jobs", spec.jobs, faults)
        }
        cluster.shares.configure(cluster.now)
        if faults:
            raise msgspec.ValidationError("; ".join(faults))


class QuotaUpkeep:
    def __init__(self, handle: Handle, writer: StatusWriter) -> None:
        self._handle, self._cluster, self._writer = handle, handle.cluster, writer
        half_life = duration.seconds(self._cluster.settings.agent.fair_share.half_life)
        self._save_after = min(_SAVE_AFTER, max(half_life / _SAVES_A_HALF_LIFE, _SOONEST))
        writer.register(kinds.QUOTA_HISTORY, self._wanted)
        handle.cache.pods.observers.append(self._pod_changed)

    def begin(self) -> None:
        """A new leader goes on from what the last one stored. What it cannot read, it starts afresh."""
        try:
            restore_history(self._cluster)
        except msgspec.ValidationError:
            self._handle.report_fault("read the QuotaHistory")

    def notice(self, changes: Changes) -> None:
        for pod in self._cluster.pods.values() if Change.QUOTAS in changes.events else changes.terminating:
            deleted = pod.obj.metadata.deletion_timestamp
            if deleted and pod.placement and self._cluster.quotas.leaf(pod.namespace):
                stop = partial(self._handle.cache.pods.stop_charging, pod)
                self._handle.timers.at(("stuck", pod.uid), deleted.timestamp() + _STOPPING, stop)

    def _pod_changed(self, pod: Pod) -> None:
        """A grace period can be years long, and the timer would keep a pod that has gone for all of it."""
        if pod.stage is Stage.GONE:
            self._handle.timers.cancel(("stuck", pod.uid))

    def save_soon(self) -> None:
        if self._cluster.shares.unsaved:
            self._cluster.shares.unsaved = False
            self._handle.timers.at(
                "history", self._cluster.now + self._save_after, partial(self._writer.touch, _KEY)
            )

    def _wanted(self, key: Key, obj: QuotaHistory | None) -> Wanted:
        shares = self._cluster.shares
        quotas = {
            path: [round(past.average, 9), round(past.at, 3), round(past.rate, 9)]
            for path, past in shares.history.items()
        }
        jobs = {
            path: [round(job.work, 6), round(job.total, 6), round(job.at, 3)]
            for path, job in shares.usual_jobs.items()
        }
        return Wanted({}, {"version": _VERSION, "quotas": quotas, "jobs": jobs}, {})
