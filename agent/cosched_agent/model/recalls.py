"""How often each job has been evicted from held room that it had borrowed."""

from collections import OrderedDict
from math import inf

from cosched_agent.model.owners import controller_key, submitted
from cosched_agent.model.pod import Pod
from cosched_agent.model.recent import remember
from cosched_agent.model.store import Store

_LIMIT = 2  # a job's new pods start at the back, so with no limit it could starve


class Recalls:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._times: OrderedDict[tuple[str, str], list[float]] = OrderedDict()  # by job

    def spent(self, pod: Pod) -> bool:
        """Whether the pod's job has been recalled as often as any job may be."""
        return bool(self._times) and len(self._times.get(self._job(pod), ())) >= _LIMIT

    def last(self, pod: Pod) -> float:
        return max(self._times.get(self._job(pod), ()), default=-inf)

    def cut_short(self, pod: Pod, started: float, now: float) -> None:
        if pod.record and pod.record.loan and pod.obj.metadata.controller and not self.spent(pod):
            times = remember(self._times, self._job(pod), [])
            # A pod that started before the last recall went as a part of that one.
            if not times or started >= int(times[-1]):
                times.append(now)

    def _job(self, pod: Pod) -> tuple[str, str]:
        """The workload that was submitted: a JobSet that restarts gives its pods new controllers."""
        workload = submitted(self._store, pod).metadata
        return (pod.namespace, workload.uid) if workload else controller_key(pod)
