"""Whom a demand may displace: by its priority, by reclaiming what it is owed, or as one borrower of
another."""

from dataclasses import dataclass, replace
from math import inf

from cosched.quantity import Amounts, add_to
from cosched.quota_tree import Quota
from cosched_agent.model import Cluster
from cosched_agent.placement.placer import Placer
from cosched_agent.planning.fit.demand import Demand
from cosched_agent.planning.fit.flavors import flavors_of
from cosched_agent.planning.holds.hold import Holds
from cosched_agent.planning.holds.loans import charge_of
from cosched_agent.quota.entitlement import Entitlement, Standing, along_path, apart

_SYSTEM_PRIORITY = 2_000_000_000
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Preemptor:
    """Of a group's gangs, the weakest sets its rights."""

    cluster: Cluster
    priority: int
    leaf: Quota | None
    request: Amounts
    flavors: tuple[str, ...]
    may_preempt: bool
    owed: tuple[Entitlement, ...]  # one for each flavor on which the request lies within a min
    shares: dict[Quota, float]  # what its quota and departments would borrow with the request, by weight

    @classmethod
    def of(cls, placer: Placer, demand: Demand, holds: Holds) -> "Preemptor":
        cluster, quotas, shapes = placer.cluster, placer.cluster.quotas, {pod.shape for pod in demand.pods}
        leaf, *others = {quotas.leaf(gang.namespace) for gang in demand.gangs}
        leaf, request = None if others else leaf, Amounts()
        for pod_set in demand.pod_sets:
            add_to(request, pod_set.least())
        own_holds = (hold for gang in demand.gangs for hold in holds.of(gang)) if leaf else ()
        held = charge_of(cluster, (each for hold in own_holds for each in hold.standing()))
        flavors, shares = flavors_of(placer, shapes), {}
        for quota in (
            quotas.path(leaf)
            if leaf and cluster.settings.agent.preemption.among_borrowers == "FairShare"
            else ()
        ):
            use = dict(quotas.accounts[quota].without(held))
            add_to(use, request)
            shares[quota] = cluster.shares.present(quota, use)
        may_preempt = not others and all(shape.spec.preemption_policy != "Never" for shape in shapes)
        owed = tuple(along_path(quotas, leaf, request, flavors, held)) if leaf else ()
        return cls(
            cluster, min(s.spec.priority for s in shapes), leaf, request, flavors, may_preempt, owed, shares
        )

    def by_flavor(self) -> "list[tuple[str | None, Preemptor]]":
        """Its rights on the nodes of each flavor that it is owed, and then those that it has on any node."""
        anywhere = tuple(each for each in self.owed if each.flavor is None)
        owed = [(each.flavor, replace(self, owed=(each, *anywhere))) for each in self.owed if each.flavor]
        return [*owed, (None, replace(self, owed=anywhere))]

    def rights(self, leaf: Quota | None, *, held: bool = False) -> tuple[float, list[Standing]]:
        """It outranks that leaf's pods below this priority, as far as one of the standings exposes them."""
        if leaf is None or leaf is self.leaf:
            return self.priority, []
        quotas = self.cluster.quotas
        path = apart(quotas, self.leaf, leaf)
        # A department's min is no reason to take from a team inside that department.
        owed = (each for each in self.owed if each.quota not in quotas.path(leaf))
        if found := [
            *filter(None, (Standing(quotas, path, each.resources, owed=True, held=held) for each in owed))
        ]:
            return _SYSTEM_PRIORITY, found
        ceiling = self._among_borrowers(path[-1])
        wanted = [name for name in self.request if name in quotas.guaranteed]
        standing = Standing(quotas, path, wanted, owed=False, held=held) if ceiling > -inf else None
        return (ceiling, [standing]) if standing else (-inf, [])

    def _among_borrowers(self, other: Quota) -> float:
        """`other` is the department, or the leaf, that competes with its own."""
        cluster, policy = self.cluster, self.cluster.settings.agent.preemption.among_borrowers
        if self.leaf is None or policy == "LowerPriority":
            return self.priority
        if policy == "Never":
            return -inf
        theirs = cluster.shares.present(other, cluster.quotas.accounts[other].running)
        return _SYSTEM_PRIORITY if self._share_beside(other) < theirs - _ROUNDING else -inf

    def _share_beside(self, other: Quota) -> float:
        shared = self.cluster.quotas.path(other)
        return self.shares[next(each for each in reversed(self.shares) if each not in shared)]

    def reverses_shares(self, leaf: Quota, charge: Amounts) -> bool:
        """Whether the leaf would be left with the smaller share, by a victim smaller than the request.

        That is not allowed between borrowers. Small work could evict the preemptor in turn, the rest of its
        room would fill up again, and the two would evict each other for ever.
        """
        cluster = self.cluster
        other = apart(cluster.quotas, self.leaf, leaf)[-1]
        left = dict(cluster.quotas.accounts[other].running)
        add_to(left, charge, -1)
        smaller = cluster.shares.dominant(charge) < cluster.shares.dominant(self.request) - _ROUNDING
        return smaller and cluster.shares.present(other, left) < self._share_beside(other) - _ROUNDING

    def outranks_hold(self, priority: int, leaf: Quota | None, request: Amounts) -> bool:
        ceiling, standings = self.rights(leaf, held=True)
        return priority < ceiling and (not standings or any(each.exposes(request) for each in standings))

    def rivals(self) -> list[Quota | None]:
        """The leaves in which it might outrank someone."""
        running = self.cluster.victim_index.priorities
        leaves = (None, self.leaf) if self.confined else running
        return [leaf for leaf in leaves if leaf in running and self.may_preempt]

    @property
    def confined(self) -> bool:
        """Whether it has no rights in any quota but its own."""
        policy = self.cluster.settings.agent.preemption.among_borrowers
        return self.leaf is not None and not self.owed and policy == "Never"

    def has_victims(self) -> bool:
        running = self.cluster.victim_index.priorities
        return any(min(running[leaf]) < self.rights(leaf)[0] for leaf in self.rivals())
