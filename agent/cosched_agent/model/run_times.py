"""How long a pod is expected to run: by what its owner says, or by the namespace's earlier jobs.

Ended pods that the API server still has are read at start-up, so a new leader and `explain` know them too.
Forgetting the rest changes the order of gangs for a while, and nothing else.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from itertools import islice
from math import inf
from statistics import fmean
from typing import NamedTuple

from cosched import keys
from cosched.intent import syntax
from cosched.intent.statements import stated
from cosched.objects.meta import Metadata
from cosched_agent.model.deadlines import FURTHEST, runs_for_good
from cosched_agent.model.overruns import Overrun, Overruns
from cosched_agent.model.owners import controller_key, submitted
from cosched_agent.model.pod import Pod, Stage
from cosched_agent.model.pod_mix import PodMix
from cosched_agent.model.recalls import Recalls
from cosched_agent.model.recent import remember
from cosched_agent.model.store import Store
from cosched_agent.quota.share import Shares

_JOBS = 10  # an estimate rests on this many that have ended, and as many that have run for longer already
_RUNNING_PODS_READ = 64
_FRESH_FOR = 60.0  # seconds
_CLUSTER = ()


class Estimate(NamedTuple):
    seconds: float
    stated: bool


class _Run(NamedTuple):
    job: Hashable
    started: float
    stated: float | None  # as it was when the pod started: editing it later excuses no overrun
    size: float  # of its gang, as a fraction of the cluster
    borrowing: tuple[str, ...]  # the quotas that were above their min when it started
    groups: tuple[Hashable, ...]


class _Ended(NamedTuple):
    at: float
    lasted: float


class RunTimes:
    """Jobs are compared within a group: a namespace's of one size, or all of its."""

    def __init__(
        self, store: Store, mix: PodMix, shares: Shares, recalls: Recalls, now: Callable[[], float]
    ) -> None:
        self._store, self._mix, self._shares, self._now = store, mix, shares, now
        self._runs: dict[str, _Run] = {}  # by the pod's UID
        self._running: dict[Hashable, dict[str, _Run]] = {}  # by group, in the order in which they were seen
        self._ended: OrderedDict[Hashable, dict[Hashable, _Ended]] = OrderedDict()  # by group and job
        self._recalls = recalls
        self._overruns = Overruns(self._so_far)
        self._means: dict[Hashable, float | None] = {}
        self._means_at = 0.0

    def estimate(self, pod: Pod) -> Estimate | None:
        """None for a service, and where the namespace has neither said nor run anything."""
        if runs_for_good(pod):
            return None
        run = self._runs.get(pod.uid)
        if said := (run and run.stated) or self.stated(pod):
            return Estimate(self.corrected(pod.namespace, said), True)
        seconds = self.of_size(pod) if self._ended else None
        return Estimate(seconds, False) if seconds else None

    def corrected(self, namespace: str, said: float) -> float:
        """A stated time, scaled up by how much the namespace's jobs overrun."""
        return min(said * self._overruns.factor(namespace, self._now()), FURTHEST)

    def of_size(self, pod: Pod, members: int = 0) -> float | None:
        """How long the namespace's jobs of such pods ran. `members` is for a job that has no pods yet."""
        return self._mean(self._size_group(pod, members)) or self._mean((pod.namespace,))

    def usual(self) -> float | None:
        """How long the cluster's last jobs ran, in whichever namespace."""
        return self._mean(_CLUSTER)

    def stated(self, pod: Pod) -> float | None:
        """The pod's own word, else its workload's. The webhook refuses what cannot be read."""
        said = said_by(metadata := pod.obj.metadata)
        if not said and metadata.owner_references and (workload := submitted(self._store, pod).metadata):
            return said_by(workload)
        return said

    def observe(self, pod: Pod, *, deleted: bool = False) -> None:
        if not pod.obj.spec.node_name or (pod.uid not in self._runs and runs_for_good(pod)):
            return
        if pod.stage is Stage.BOUND and not (deleted or pod.terminating):
            if pod.uid not in self._runs:
                run = self._runs[pod.uid] = self._read(pod)
                for group in run.groups:
                    self._running.setdefault(group, {})[pod.uid] = run
        elif pod.uid in self._runs:
            run = self._runs.pop(pod.uid)
            for group in run.groups:
                del self._running[group][pod.uid]
                if not self._running[group]:
                    del self._running[group]
            self._end(pod, run, _finished_at(pod) or self._now())
        elif not deleted and (at := _finished_at(pod)):
            self._end(pod, self._read(pod), at, known=True)

    def _read(self, pod: Pod) -> _Run:
        said, groups = self.stated(pod), (self._size_group(pod), (pod.namespace,))
        name, members = (pod.record.gang, max(pod.record.minimum, 1)) if pod.record else ("", 1)
        size = self._shares.dominant(pod.shape.charge) * members if said else 0.0
        job = (controller_key(pod), name) if name else pod.uid
        return _Run(job, pod.started, said, size, self._shares.borrowing(pod.namespace), groups)

    def _size_group(self, pod: Pod, members: int = 0) -> Hashable:
        members = members or (pod.record.minimum if pod.record else pod.gang.minimum if pod.gang else 1)
        if gpus := self._mix.size_of(pod.shape):
            return pod.namespace, max(members, 1), gpus[0], gpus[1].amount * gpus[1].cards
        return pod.namespace, max(members, 1), "cpu", pod.shape.request.get("cpu", 0).bit_length()

    def _end(self, pod: Pod, run: _Run, at: float, *, known: bool = False) -> None:
        """`known` says that the pod may have been counted already."""
        members, lasted = max(pod.record.minimum, 1) if pod.record else 1, max(at - run.started, 0.0)
        if run.borrowing and not known:
            self._shares.ended(run.borrowing, pod.charge, members, lasted, self._now())
        if pod.rejected or pod.evicting or pod.obj.status.condition("DisruptionTarget"):
            self._recalls.cut_short(pod, run.started, self._now())
            return  # it was cut short, and says nothing about how long such jobs take
        if run.stated:
            self._overruns.ended(
                pod.namespace, run.job, Overrun(at, lasted, run.stated, run.size), known=known
            )
        for group in (*run.groups, _CLUSTER):
            jobs = remember(self._ended, group, {})
            if not (known and run.job in jobs and jobs[run.job].at >= at):
                jobs[run.job] = _Ended(at, max(lasted, 1.0))
                self._means.pop(group, None)
            if len(jobs) > _JOBS:
                del jobs[min(jobs.items(), key=lambda each: each[1].at)[0]]

    def _so_far(self, namespace: str) -> Iterator[Overrun]:
        """The namespace's running jobs that stated a time."""
        now, runs = self._now(), self._running.get((namespace,), {}).values()
        for run in {run.job: run for run in runs if run.stated}.values():
            yield Overrun(now, now - run.started, run.stated or inf, run.size)

    def _mean(self, group: Hashable) -> float | None:
        """Of the group's run times.

        A job that has outlasted the mean counts while it still runs. Otherwise a few short jobs would hide
        any number of long ones.
        """
        now = self._now()
        if not 0 <= now - self._means_at < _FRESH_FOR:
            self._means, self._means_at = {}, now

        if group not in self._means:
            ended = [each.lasted for each in self._ended.get(group, {}).values()]
            so_far = (now - run.started for run in self._oldest(group))
            mean = fmean(ended) if ended else None
            values = ended + [each for each in so_far if mean is not None and each > mean]
            self._means[group] = fmean(values) if values else None
        return self._means[group]

    def _oldest(self, group: Hashable) -> Iterator[_Run]:
        runs = islice(self._running.get(group, {}).values(), _RUNNING_PODS_READ)
        return islice({run.job: run for run in runs}.values(), _JOBS)


def said_by(metadata: Metadata) -> float | None:
    if text := stated(metadata, keys.EXPECTED_RUNTIME):
        with suppress(syntax.Unacceptable):
            return syntax.positive_seconds(text)
    return None


def _finished_at(pod: Pod) -> float | None:
    if pod.stage not in (Stage.SUCCEEDED, Stage.FAILED):
        return None
    ends = (each.state.terminated for each in pod.obj.status.container_statuses)
    return max((each.finished_at.timestamp() for each in ends if each and each.finished_at), default=None)
