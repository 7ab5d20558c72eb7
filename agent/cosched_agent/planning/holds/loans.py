"""Which borrowers of its held room a gang may recall.

A gang that is not owed its room recalls no job whose new pods would lie within a min, alone or once the
other victims have gone. Those pods would take the room straight back.
"""

from collections.abc import Collection, Iterable, Mapping
from math import inf
from typing import NamedTuple

from cosched import record
from cosched.quantity import Amounts, add_to
from cosched.quota_tree import Quota
from cosched_agent.model import Cluster, Gang, Placement, Pod
from cosched_agent.planning.holds.hold import holder_name
from cosched_agent.quota.entitlement import Standing, apart

_CLOCK_SKEW = 60.0  # seconds, between the API server and the agent


class Successor(NamedTuple):
    """The least that a recalled job will ask for again."""

    quotas: tuple[Quota, ...]  # its leaf, and those of its departments that the gang is not in
    request: frozenset[tuple[str, int]]

    @classmethod
    def of(cls, cluster: Cluster, job: list[Placement], gang: Gang) -> "Successor | None":
        """None where no min could speak for it."""
        quotas, pod = cluster.quotas, job[0].pod
        own, other = quotas.leaf(pod.namespace), quotas.leaf(gang.namespace)
        if own is None or other in (None, own):
            return None
        needed = min(max(pod.record.minimum, 1) if pod.record else 1, len(job))
        least = {name: value * needed // len(job) for name, value in charge_of(cluster, job).items()}
        if not quotas.judged(own, least):
            return None
        return cls(tuple(apart(quotas, other, own)), frozenset(least.items()))

    def within_min(self, cluster: Cluster, gone: Mapping[Quota, Amounts]) -> bool:
        """Once so much, which includes the job itself, has `gone` from each quota."""
        request, taken = dict(self.request), {quota: dict(gone.get(quota, {})) for quota in self.quotas}
        for amounts in taken.values():
            add_to(amounts, request, -1)
        judged = cluster.quotas.judged(self.quotas[0], request)
        wanted = [name for name in request if name.partition("@")[0] in judged]
        standing = Standing(cluster.quotas, list(self.quotas), wanted, owed=False, taken=taken)
        return not standing.exposes(request)


def charge_of(cluster: Cluster, placements: Iterable[Placement]) -> Amounts:
    charge: Amounts = {}
    for placement in placements:
        add_to(charge, cluster.quotas.charge_of(placement))
    return charge


def within_min(cluster: Cluster, placement: Placement, gang: Gang) -> bool:
    """Whether the pod's quota, or a department that the gang is not in, is within its min."""
    if (successor := Successor.of(cluster, [placement], gang)) is None:
        return False
    charge = dict(successor.request)
    return successor.within_min(cluster, dict.fromkeys(successor.quotas, charge))


def lent_by(pod: Pod, gang: Gang) -> bool:
    """Whether the pod borrowed the gang's room on condition that it can be evicted."""
    loan = pod.record.loan if pod.record else None
    return bool(loan and loan.until and record.tag(holder_name(gang)) in record.tags(loan.holders))


def loans_of(cluster: Cluster, gang: Gang, *, owed: bool) -> Collection[Placement]:
    """The gang's borrowers, each of which it could recall alone.

    Those from before its members existed borrowed from an earlier gang of the same name.
    """
    loans = cluster.victim_index.loans
    if not (found := loans.get(record.tag(holder_name(gang))) if loans else None):
        return ()
    created = min((pod.created for pod in gang.members.values()), default=inf)
    found = {each for each in found if each.pod.started + _CLOCK_SKEW >= created}
    return found if owed else [each for each in found if not within_min(cluster, each, gang)]


def recallable_together(cluster: Cluster, loans: Iterable[Placement], gang: Gang) -> frozenset[Placement]:
    """All of these loans if they can all be recalled, and otherwise as many of the youngest as can."""
    jobs, found = dict[Gang | Placement, list[Placement]](), set[Placement]()
    for each in sorted(loans, key=lambda each: (-each.pod.started, each.pod.uid)):
        if each.pod.leaving:
            found.add(each)
        else:
            jobs.setdefault(each.pod.gang or each, []).append(each)
    gone, successors = dict[Quota, Amounts](), dict[Quota, set[Successor]]()
    for job in jobs.values():
        if successor := Successor.of(cluster, job, gang):
            after = {quota: charge_of(cluster, job) for quota in successor.quotas}
            for quota, amounts in after.items():
                add_to(amounts, gone.get(quota, {}))
            related = successors.setdefault(successor.quotas[-1], set())
            if any(each.within_min(cluster, gone | after) for each in (successor, *related)):
                continue
            related.add(successor)
            gone |= after
        found.update(job)
    return frozenset(found)
