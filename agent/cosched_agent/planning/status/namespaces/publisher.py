"""Working out every namespace's status in rounds, a few milliseconds at a time.

A round begins only after a change, and writes each namespace at most once. So the writes do not depend on the
length of the queue, and stop when the cluster is still.
"""

from collections.abc import Iterator
from math import inf

import msgspec
from msgspec.structs import replace

from cosched.objects import kinds
from cosched.objects.published import STATUS_VERSION, Eviction, SchedulingStatus, Status, Wait
from cosched_agent.model import Change, Changes
from cosched_agent.model.deadlines import OVERDUE
from cosched_agent.planning.handle import Handle
from cosched_agent.planning.jobs import JobQueues
from cosched_agent.planning.session import Session
from cosched_agent.planning.status.decisions import Evicted
from cosched_agent.planning.status.namespaces.evictions import with_eviction
from cosched_agent.planning.status.namespaces.queues import queued
from cosched_agent.planning.status.namespaces.quota import quota_use
from cosched_agent.planning.status.namespaces.waits import GangWaits, Work
from cosched_agent.planning.status.quotas import asked
from cosched_agent.planning.status.writer import Key, StatusWriter, Wanted

_DELAY, _REST = 1.0, 4.0  # seconds before a round: after a change, and after the last round
# Slices are short, so that a Binding does not wait for one. They grow where steps are far apart.
_LEAST_WORK, _MOST_WORK, _WORK_A_SECOND, _PAUSE = 50, 400, 10_000, 0.002
_MOST_BYTES = 256 * 1024  # of one namespace's waits
_PER_JOB = 96  # bytes besides its names
_ESTIMATE = "an estimated start has passed"  # the key of a timer
_CLEARED = dict.fromkeys(Status.__struct_encode_fields__)


class Publisher:
    def __init__(self, handle: Handle, writer: StatusWriter, queues: JobQueues) -> None:
        self._handle, self._cluster, self._writer, self._queues = handle, handle.cluster, writer, queues
        writer.register(kinds.SCHEDULING_STATUS, self._wanted)
        handle.cache.observe(kinds.SCHEDULING_STATUS, self._observe)
        handle.decisions.on_eviction.append(self._evicted)
        self._waits: GangWaits | None
        self.end()

    def begin(self, session: Session) -> None:
        self._waits = GangWaits(session, self._queues)

    def end(self) -> None:
        self._waits = None
        self._statuses: dict[str, Status] = {}
        self._evictions: dict[str, list[Eviction]] = {}
        self._round: Iterator[int] | None = None
        self._outdated, self._rest_until, self._paused_at = False, 0.0, 0.0

    def notice(self, changes: Changes) -> None:
        if self._waits and changes and not changes.only_of(kinds.USAGE_RECORD):
            self._waits.trials.generation += bool(changes.rows) or not changes.events.isdisjoint(Change)
            self.outdate()

    def outdate(self) -> None:
        self._outdated = True
        if self._round is None:
            self._handle.timers.at(self, max(self._cluster.now + _DELAY, self._rest_until), self._work)

    def _work(self) -> None:
        if self._waits is None:
            return
        if self._round is None:
            self._round, self._outdated, self._paused_at = (
                self._collect(self._waits),
                False,
                self._cluster.now,
            )
        # Should the round raise an exception, the next change begins a new one.
        steps, self._round, done = self._round, None, 0
        self._rest_until = self._cluster.now + _REST
        due = (self._cluster.now - self._paused_at) * _WORK_A_SECOND
        for work in steps:
            if (done := done + work) >= min(max(due, _LEAST_WORK), _MOST_WORK):
                self._round, self._paused_at = steps, self._cluster.now
                self._handle.timers.at(self, self._cluster.now + _PAUSE, self._work)
                return
        if self._outdated or self._waits.trials.behind or self._queues.wake_at is not None:
            self.outdate()
        self._handle.timers.cancel(_ESTIMATE)
        if (first := self._waits.first_estimate) < inf:
            self._handle.timers.at(_ESTIMATE, first + OVERDUE, self.outdate)

    def _collect(self, gang_waits: GangWaits) -> Work[None]:
        cluster, store = self._cluster, self._cluster.store
        waits, titles = yield from gang_waits.collect()
        in_queues, queues = yield from queued(cluster, self._queues, gang_waits.estimate)
        waiting = asked(cluster)
        published = (each.metadata.namespace for each in store.all(kinds.SCHEDULING_STATUS))
        with_quota = (name for quota in cluster.quotas.all for name in quota.namespaces)
        namespaces = {*waits, *queues, *self._evictions, *self._statuses, *published, *with_quota}
        for namespace in sorted(namespaces):
            obj = store.get(kinds.NAMESPACE, "", namespace)
            if obj is None or obj.metadata.deletion_timestamp:
                self._statuses.pop(namespace, None)
                self._evictions.pop(namespace, None)
                continue
            leaf, held = cluster.quotas.leaf(namespace), in_queues.get(namespace, [])
            self._statuses[namespace] = Status(
                version=STATUS_VERSION,
                quota=quota_use(cluster, leaf, waiting.get(leaf, {})) if leaf else None,
                queues=queues.get(namespace, []),
                waiting=len(
                    {job.name for each in held for job in each.jobs}.union(titles.get(namespace, ()))
                ),
                waits=list(_bounded([*waits.get(namespace, ()), *held])),
                evictions=self._evictions_of(namespace),
            )
            self._writer.touch(Key(kinds.SCHEDULING_STATUS, namespace, cluster.settings.scheduler_name))
            yield 5

    def _observe(self, old: SchedulingStatus | None, new: SchedulingStatus | None) -> None:
        """An object is created without its status, which need not wait for the next round."""
        if new and not old and new.metadata.namespace in self._statuses:
            self._writer.touch(Key(kinds.SCHEDULING_STATUS, new.metadata.namespace, new.metadata.name))

    def _evicted(self, evicted: Evicted) -> None:
        namespace = evicted.pod.namespace
        self._evictions[namespace] = with_eviction(self._evictions_of(namespace), self._cluster, evicted)
        self.outdate()

    def _evictions_of(self, namespace: str) -> list[Eviction]:
        """At first, those that earlier leaders published."""
        if namespace not in self._evictions:
            name = self._cluster.settings.scheduler_name
            obj = self._cluster.store.get(kinds.SCHEDULING_STATUS, namespace, name) or SchedulingStatus()
            try:
                self._evictions[namespace] = msgspec.convert(obj.status.get("evictions", []), list[Eviction])
            except msgspec.ValidationError:
                self._evictions[namespace] = []
        return self._evictions[namespace]

    def _wanted(self, key: Key, obj: SchedulingStatus | None) -> Wanted:
        if (status := self._statuses.get(key.namespace)) is None:
            return Wanted({})
        # kubectl shows nothing for a field that is absent, so the count is written even when it is 0.
        return Wanted(_CLEARED | msgspec.to_builtins(status) | {"waiting": status.waiting}, metadata={})


def _bounded(waits: list[Wait]) -> Iterator[Wait]:
    """Every reason gets its first job before any gets more, so that one sweep does not crowd out the rest."""
    left, kept = _MOST_BYTES, []
    for wait in waits:
        if (left := left - len(msgspec.json.encode(replace(wait, jobs=wait.jobs[:1])))) < 0:
            break
        kept.append(wait)
    for wait in kept:
        count = 1
        while count < len(wait.jobs) and left > 0:
            left -= _PER_JOB + len(wait.jobs[count].name) + len(wait.jobs[count].gang)
            count += 1
        yield replace(wait, jobs=wait.jobs[:count])
