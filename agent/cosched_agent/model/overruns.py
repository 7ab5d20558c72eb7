"""By how much a namespace's jobs run longer than they said.

Jobs count by their work, and old ones count less. So tiny jobs that keep their word hide no large one that
did not.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from heapq import nlargest
from statistics import fmean
from typing import NamedTuple

from cosched_agent.model.recent import remember

_JOBS = 10  # so many ended jobs are kept for a namespace: those that count most
_HALF_LIFE = 6 * 3600.0
_FRESH_FOR = 60.0  # seconds
_LEAST_SIZE = 1e-9  # a pod may request nothing


class Overrun(NamedTuple):
    at: float  # when it ended, or now
    lasted: float
    stated: float
    size: float  # as a fraction of the cluster

    @property
    def ratio(self) -> float:
        return self.lasted / self.stated

    def weight(self, now: float) -> float:
        work = max(self.size, _LEAST_SIZE) * max(self.lasted, 1.0)
        return float(work * 0.5 ** (max(now - self.at, 0.0) / _HALF_LIFE))


class Overruns:
    def __init__(self, running: Callable[[str], Iterable[Overrun]]) -> None:
        self._running = running
        self._ended: OrderedDict[str, dict[Hashable, Overrun]] = OrderedDict()  # by namespace and job
        self._overrunning: dict[str, list[Overrun]] = {}
        self._factors: dict[str, float] = {}
        self._read_at = 0.0

    def ended(self, namespace: str, job: Hashable, overrun: Overrun, *, known: bool) -> None:
        """`known` says that the job may have been counted already."""
        jobs = remember(self._ended, namespace, {})
        if not (known and job in jobs and jobs[job].at >= overrun.at):
            jobs[job] = overrun
            self._factors.pop(namespace, None)
        if len(jobs) > _JOBS:
            latest = max(each.at for each in jobs.values())
            del jobs[min(jobs, key=lambda key: jobs[key].weight(latest))]

    def factor(self, namespace: str, now: float) -> float:
        """At least 1. A job that overruns by more than the ended ones did counts while it still runs."""
        if not 0 <= now - self._read_at < _FRESH_FOR:
            self._overrunning, self._factors, self._read_at = {}, {}, now
        if namespace not in self._overrunning:
            overrunning = (each for each in self._running(namespace) if each.ratio > 1)
            self._overrunning[namespace] = nlargest(_JOBS, overrunning, key=lambda each: each.weight(now))
        if namespace not in self._factors:
            ended = list(self._ended.get(namespace, {}).values())
            mean = _mean(ended)
            worse = [each for each in self._overrunning[namespace] if each.ratio > mean]
            self._factors[namespace] = _mean(ended + worse)
        return self._factors[namespace]


def _mean(jobs: list[Overrun]) -> float:
    latest = max((each.at for each in jobs), default=0.0)
    weights = [each.weight(latest) for each in jobs]
    return max(fmean([each.ratio for each in jobs], weights), 1.0) if jobs else 1.0
