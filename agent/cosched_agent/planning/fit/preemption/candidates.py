"""The pods that might go, as arrays: what room they would leave, and which nodes are cheapest to clear.

These are estimates. They rule out the impossible and put the rest in order, and the real victims decide.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cosched_agent.model import Cluster, Counts, Mask, Scores, Shape
from cosched_agent.planning.fit.cost import Cost

Indices = NDArray[np.intp]


@dataclass
class Ranking:
    rows: Indices  # the nodes on which room for one pod could be made, the cheapest first
    costs: Scores  # for each of them, the fields of a Cost
    alone: Mask  # where the cheapest pod is enough, so that no choice of victims costs less

    def floors(self, count: int) -> dict[int, Cost]:
        """By row, the least that those of the first nodes can cost for which it is known."""
        # What is destroyed is rounded here, so only zero is exact.
        known = np.flatnonzero(self.alone[:count] & (self.costs[1, :count] == 0))
        return {
            row: Cost(*cost)
            for row, cost in zip(self.rows[known].tolist(), self.costs[:, known].T.tolist(), strict=True)
        }


@dataclass
class Candidates:
    cluster: Cluster
    slots: Indices  # from `slots_where`
    priority: Scores
    size: Scores
    collateral: Scores  # what else would go with the pod
    share: Scores
    work: Scores

    def __post_init__(self) -> None:
        self.rows: Indices = self.cluster.victim_index.table["row"][self.slots].astype(np.intp)
        self._amounts: dict[str, Scores] = {}
        self._room: dict[str, Counts] = {}

    def amounts(self, resource: str) -> Scores:
        if resource not in self._amounts:
            self._amounts[resource] = self.cluster.victim_index.table.amounts(resource)[self.slots]
        return self._amounts[resource]

    def room(self, resource: str) -> Counts:
        """What each node would have free if all of them went. Ask before any of them has been taken."""
        if resource not in self._room:
            freed = np.bincount(self.rows, self.amounts(resource), self.cluster.nodes.size)
            most = self.cluster.room.free(resource) + freed
            self._room[resource] = most.clip(-(2.0**62), 2.0**62).astype(np.int64)
        return self._room[resource]

    @cached_property
    def nodes(self) -> Mask:
        return np.bincount(self.rows, minlength=self.cluster.nodes.size) > 0

    def cheapest_first(self, among: Mask, needed: float) -> Indices:
        """The positions of some of the pods in these arrays."""
        chosen = np.flatnonzero(among)
        beyond = (self.size[chosen] + self.collateral[chosen] - needed).clip(0).round(12)
        return chosen[_lexsort(self.work[chosen], self.share[chosen], beyond, self.priority[chosen])]

    def rank(self, shape: Shape, within: Mask, needed: float) -> Ranking:
        """On each node the cheapest pods are taken until the shape fits."""
        free = self.cluster.room.free
        short = {name: (float(wanted) - free(name))[self.rows] for name, wanted in shape.request.items()}
        useful = np.logical_or.reduce([(short[name] > 0) & (self.amounts(name) > 0) for name in short])
        # A node that lacks no room is blocked by something else, such as a port, and any pod may be the
        # cause.
        useful |= np.logical_and.reduce([each <= 0 for each in short.values()])
        order = self.cheapest_first(useful & within[self.rows], needed)
        # In the smallest type that holds them, rows get a radix sort.
        narrow = self.rows[order].astype(np.min_scalar_type(self.cluster.nodes.size))
        order = order[np.argsort(narrow, kind="stable")]
        rows = self.rows[order]
        counts = np.bincount(rows)
        starts = (np.cumsum(counts) - counts)[rows]

        def so_far(values: Scores) -> Scores:
            sums = np.cumsum(values)
            running: Scores = sums - (sums - values)[starts]
            return running

        enough = np.ones(len(order), np.bool_)
        for name, lacking in short.items():
            if (lacking := lacking[order]).max(initial=0) > 0:
                part = (self.amounts(name)[order] / lacking.clip(1)).clip(0, 1)
                enough &= (lacking <= 0) | (so_far(part) > 1 - 1e-6)
        last = np.flatnonzero(enough)
        last = last[np.diff(rows[last], prepend=-1) > 0]
        pods = order[last]
        beyond = (so_far(self.size[order])[last] + self.collateral[pods] - needed).clip(0).round(9)
        alone = (last == starts[last]) & (self.collateral[pods] == 0)
        work = np.where(alone, self.work[pods], so_far(self.work[order])[last])
        costs = np.array([self.priority[pods], beyond, self.share[pods], work])
        best = _lexsort(self.cluster.nodes.name_order[rows[last]], *costs[::-1])
        return Ranking(rows[last][best], costs[:, best], alone[best])


def slots_where(cluster: Cluster, chosen: Mask) -> Indices:
    """Those slots of the victim index, in an order that every leader agrees on. It decides ties."""
    slots = np.flatnonzero(chosen)
    return slots[np.argsort(cluster.victim_index.table["tie"][slots])]


def _lexsort(*keys: Scores | Counts) -> Indices:
    """The last key decides first. Most keys are the same for all, and sorting by those is wasted."""
    telling = [key for key in keys if len(key) and key.min() != key.max()]
    return np.lexsort(telling) if telling else np.arange(len(keys[0]))


def sizes(cluster: Cluster) -> Scores:
    """For each slot of the victim index, the largest fraction of the cluster that the pod takes."""
    table = cluster.victim_index.table
    size = np.zeros(table.size)
    for name in cluster.room.resources:
        if name in table.resources and (capacity := cluster.room.capacity(name)):
            np.maximum(size, table.amounts(name) / capacity, out=size)
    return size
