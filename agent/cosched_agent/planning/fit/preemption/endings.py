"""The pods that a hold may wait for: those that will go by themselves."""

from collections.abc import Iterable
from functools import cache, partial
from math import inf

import numpy as np

from cosched_agent.model import Cluster, Placement, Pod, Scores, Shape
from cosched_agent.model.deadlines import FURTHEST, OVERDUE, ends_by, runs_for_good
from cosched_agent.planning.fit.cost import Cost, Victim
from cosched_agent.planning.fit.demand import Demand
from cosched_agent.planning.fit.gang_fit import Plan
from cosched_agent.planning.fit.preemption.candidates import Candidates, sizes, slots_where
from cosched_agent.planning.fit.preemption.node_victims import Options, Spent
from cosched_agent.planning.holds.loans import loans_of, recallable_together

UNKNOWN = 1e15  # later than any deadline


def _expected_end(started: Scores, lasts: Scores, now: float) -> Scores:
    """A pod that has outlasted its estimate is expected to run as long again as it has so far."""
    return np.where(started + lasts >= now, started + lasts, 2 * now - started)


class Endings:
    """A pod's end stands in for its priority, so the soonest come first, and then the smallest.

    The end is the deadline, or the expected end if that is sooner. Of pods with neither,
    one that restarts in place may well never end, and comes last.
    """

    shifting = False
    evicts = False  # so nodes are not kept idle for a gang that its quota holds back

    def __init__(self, cluster: Cluster, demand: Demand, *, owed: bool = False) -> None:
        self._cluster, self._own, self._own_pods = cluster, set(demand.gangs), set(demand.pods)
        self._owed, self._together = owed, cache(partial(recallable_together, cluster, gang=demand.gang))
        loans = (
            (each, each.pod.record and each.pod.record.loan)
            for each in loans_of(cluster, demand.gang, owed=owed)
        )
        self._loans = {each: max(loan.until, cluster.now) for each, loan in loans if loan}

    def candidates(self) -> Candidates:
        table, now = self._cluster.victim_index.table, self._cluster.now
        known = (table["deadline"] > now - OVERDUE) & (table["deadline"] < now + FURTHEST)
        end = np.where(known, table["deadline"], UNKNOWN + table["restarts"])
        end = np.minimum(end, _expected_end(table["started"], table["lasts"], now))
        for each, until in self._loans.items():
            if (slot := table.slots.get(each)) is not None:
                known[slot], end[slot] = True, min(end[slot], until)
        slots = slots_where(self._cluster, table.live & (known | (table["for_good"] + table["leaving"] == 0)))
        zeros = np.zeros(len(slots))
        return Candidates(self._cluster, slots, end[slots], sizes(self._cluster)[slots], zeros, zeros, zeros)

    def victims(self, placements: Iterable[Placement], spent: Spent) -> Options:
        cluster, found, table = self._cluster, Options(), self._cluster.victim_index.table
        for placement in (each for each in placements if each.pod not in self._own_pods):
            pod = placement.pod
            end = self._sure_end(placement)
            if end < inf or not (runs_for_good(pod) or pod.leaving or pod.gang in self._own):
                end = min(end, UNKNOWN + (pod.shape.spec.restart_policy == "Always"))
                if (slot := table.slots.get(placement)) is not None:
                    end = min(
                        end, float(_expected_end(table["started"][slot], table["lasts"][slot], cluster.now))
                    )
                found[Victim(pod.uid, [placement], Cost(end, cluster.room.share(pod.shape.request)))] = [
                    placement
                ]
        return found

    def recallable(self, plan: Plan) -> frozenset[Placement]:
        loans = frozenset(each for each in plan.victims if each in self._loans)
        return loans if self._owed else self._together(loans)

    def _spared(self, plan: Plan) -> set[Placement]:
        """The loans in the plan's way that must be waited for, since not all can be recalled."""
        return (self._loans.keys() & plan.victims) - self.recallable(plan)

    def latest_start(self, plan: Plan) -> float | None:
        """When the pods in the plan's way are sure to have ended."""
        store, now = self._cluster.store, self._cluster.now
        spared = (ends_by(store, each.pod, now) for each in self._spared(plan))
        end = max([now, *map(self._sure_end, plan.victims), *spared])
        return end if end < inf else None

    def expected_start(self, plan: Plan) -> float | None:
        if self._spared(plan):
            return self.latest_start(plan)
        return max(plan.cost.priority, self._cluster.now) if plan.cost.priority < UNKNOWN else None

    def _sure_end(self, placement: Placement) -> float:
        end = ends_by(self._cluster.store, placement.pod, self._cluster.now)
        return min(end, self._loans.get(placement, inf))

    def allows(self, victim: Victim, spent: Spent) -> bool:
        return True

    def size(self, shape: Shape) -> float:
        return 0.0

    def entitled(self, pod: Pod) -> bool:
        return False
