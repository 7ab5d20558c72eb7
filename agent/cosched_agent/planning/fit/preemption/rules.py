"""Which pods may be preempted, what must go with each, and what that costs."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cache
from math import inf

import numpy as np

from cosched import duration, selectors
from cosched.intent.ranks import rank_number
from cosched.objects import kinds
from cosched.quota_tree import Quota
from cosched_agent.model import ClusterEvent, Gang, Placement, Pod, Scores, Shape, Stage
from cosched_agent.model.deadlines import OVERDUE, ends_by
from cosched_agent.planning.fit.cost import Cost, Victim
from cosched_agent.planning.fit.demand import Demand, surplus_of
from cosched_agent.planning.fit.preemption.candidates import Candidates, sizes, slots_where
from cosched_agent.planning.fit.preemption.node_victims import Options, Spent
from cosched_agent.planning.fit.preemption.preemptor import Preemptor
from cosched_agent.planning.holds.loans import Successor, charge_of, loans_of
from cosched_agent.planning.session import Phase, Session
from cosched_agent.quota.entitlement import Standing, apart, entitlements

_PER_RANK = 1e-10  # an elastic gang shrinks from its highest rank, where all else is equal
_TORN_SPARED = 600.0  # seconds at the most, because a gang's timeout is its owner's to choose
_USUAL_GRACE = 30.0
_LEVEL = 1e-3  # the department that is furthest over its share comes first, and within it the team
# Added to a priority, which is an int32, to put a whole sort of victim before or after the rest.
_TIER = 2.0**33
_LEAVING, _LOAN, _BELOW_MIN, _OWN, _SLOW = -2 * _TIER, -_TIER, _TIER, 2 * _TIER, 4 * _TIER


class PreemptionRules:
    """Pods that are leaving anyway come first, and then those that borrowed the demand's held room.

    A demand that is owed its request takes from outsiders before its own team or department, whose pod would
    only reclaim in turn. A pod that is leaving, but more slowly than a fresh victim would, comes last.
    """

    evicts = True

    def __init__(self, session: Session, demand: Demand, preemptor: Preemptor) -> None:
        self._session, self._cluster, self._preemptor = session, session.cluster, preemptor
        self._own = {each for gang in demand.gangs for each in session.cluster.gangs.group(gang)}
        self._gang, self._own_pods = demand.gang, set(demand.pods)
        self._last_started = cache(lambda gang: max(pod.started for pod in gang.by_stage().running))
        self._loans = set(loans_of(session.cluster, demand.gang, owed=bool(preemptor.owed)))
        self._with_loans: set[Placement] = set()  # pods that borrowed nothing, but stop with one that did
        self._successors: dict[Quota, set[Successor]] = {}  # of the loans that were looked at, by department
        self._evicted = {each for hold in session.holds.of(demand.gang) for each in hold.victims}
        self._minimum_run = duration.seconds(session.settings.preemption.minimum_run_time)
        self._wait_until = session.now + _USUAL_GRACE
        self._allowances: dict[Hashable, float] = {}
        self._units: dict[Hashable, Victim | None] = {}
        self._surplus, self._sizes = cache(surplus_of), dict[Shape, float]()
        self._budgets: dict[Pod, list[str]] = {}
        self._known_rights: dict[Quota | None, tuple[float, list[Standing]]] = {}
        self._rights_as_of = -1
        quotas, self._owed_at = session.cluster.quotas, {each.quota for each in preemptor.owed}
        for quota in (above for each in preemptor.owed for above in quotas.path(each.quota)[1:]):
            if entitlements(quotas, quota, preemptor.request, preemptor.flavors):
                self._owed_at.add(quota)
        self.shifting = False
        self.retry_at = inf  # when a pod that was passed over may be taken after all
        self.events: set[ClusterEvent] = set()  # what else could allow more victims

    def size(self, shape: Shape) -> float:
        if shape not in self._sizes:
            self._sizes[shape] = self._cluster.room.share(shape.request)
        return self._sizes[shape]

    def entitled(self, pod: Pod) -> bool:
        quotas, preemptor, request = self._cluster.quotas, self._preemptor, pod.charge
        if (leaf := preemptor.leaf) is None:
            return preemptor.may_preempt
        flavor = preemptor.owed[0].flavor if preemptor.owed else None
        charge = quotas.charge(request, flavor or "")
        if quotas.overdraft(leaf, charge, {} if pod.preemptible else charge) or preemptor.shares:
            return False
        if not preemptor.owed:
            return not preemptor.flavors  # the next attempt finds out which flavor has quota left
        return any(
            each.flavor == flavor
            for each in entitlements(quotas, preemptor.owed[0].quota, request, preemptor.flavors)
        )

    def cause(self, placement: Placement) -> str:
        own, leaf = self._preemptor.leaf, self._cluster.quotas.leaf(placement.pod.namespace)
        return (
            "recall"
            if placement in self._loans or placement in self._with_loans
            else "reclaim"
            if own and leaf and leaf is not own
            else "priority"
        )

    def candidates(self) -> Candidates:
        cluster, preemptor, now = self._cluster, self._preemptor, self._session.now
        table, quotas = cluster.victim_index.table, cluster.quotas
        ceilings, shares, tiers = np.full(len(quotas), -inf), np.zeros(len(quotas)), np.zeros(len(quotas))
        for each in preemptor.rivals():
            number = quotas.number(each)
            ceilings[number], tiers[number] = self._rights(each)[0], self._tier(each)
            shares[number] = -self._overshare(each) if ceilings[number] > -inf else 0.0
        self.shifting |= bool(np.count_nonzero(shares) > 1)
        leaf, leaving = table["leaf"].astype(np.intp), table["leaving"] > 0
        priority = table["priority"] + tiers[leaf]
        fresh = table.live & (table["priority"] < ceilings[leaf]) & (table["protected"] == 0) & ~leaving
        if self._minimum_run and (young := fresh & (table["started"] + self._minimum_run > now)).any():
            self._later(table["started"][young].min() + self._minimum_run)
            fresh &= ~young
        loans = [table.slots[each] for each in self._loans if each in table.slots and not each.pod.leaving]
        fresh[loans], priority[loans] = True, table["priority"][loans] + _LOAN
        self._wait_until = now + max(table["grace"].min(where=fresh, initial=inf), _USUAL_GRACE)
        leaving &= table["deadline"] > now - OVERDUE
        priority[leaving] = np.where(table["deadline"][leaving] <= self._wait_until, _LEAVING, _SLOW)
        size, slots = sizes(cluster), slots_where(cluster, fresh | leaving)
        started, along = self._in_gangs(size)
        lost, along = (size * fresh)[slots], (self._with_drivers(size, along) * fresh)[slots]
        work = (1 + np.maximum(now - started[slots], 0)) * (lost + along)
        work *= 1 - _PER_RANK * table["rank"][slots]
        return Candidates(cluster, slots, priority[slots], lost, along, shares[leaf[slots]], work)

    def _in_gangs(self, size: Scores) -> tuple[Scores, Scores]:
        """When each pod counts as started, and the size of the rest of its gang, which would go with it.

        A gang with members to spare loses no others. They count as started with the last, so ranks decide.
        """
        table = self._cluster.victim_index.table
        started, along = table["started"].copy(), np.zeros(len(size))
        if len(members := np.flatnonzero((table["gang"] > 0) & (table["leaving"] == 0))):
            _, gang, counts = np.unique(table["gang"][members], return_inverse=True, return_counts=True)
            last, elastic = np.zeros(len(counts)), counts[gang] > table["minimum"][members]
            np.maximum.at(last, gang, started[members])
            started[members[elastic]] = last[gang[elastic]]
            along[members] = (np.bincount(gang, size[members])[gang] - size[members]) * ~elastic
        return started, along

    def _with_drivers(self, size: Scores, along: Scores) -> Scores:
        """The pods that a pod owns would go with it too."""
        index = self._cluster.victim_index
        table = index.table
        for uid, owned in index.drivers.items():
            if (driver := self._cluster.pods.get(uid)) and driver.placement in table.slots:
                slot = table.slots[driver.placement]
                along[slot] = max(along[slot], size[[table.slots[each] for each in owned]].sum())
        return along

    def _tier(self, leaf: Quota | None) -> float:
        return _OWN if leaf and not self._owed_at.isdisjoint(self._cluster.quotas.path(leaf)) else 0.0

    def _overshare(self, leaf: Quota | None) -> float:
        if leaf is None or leaf is self._preemptor.leaf:
            return 0.0
        quotas, shares = self._cluster.quotas, self._cluster.shares
        path = reversed(apart(quotas, self._preemptor.leaf, leaf))
        return sum(
            shares.present(q, quotas.accounts[q].running) * _LEVEL**depth for depth, q in enumerate(path)
        )

    def _rights(self, leaf: Quota | None) -> tuple[float, list[Standing]]:
        """Kept until the ledgers change."""
        if self._rights_as_of != self._cluster.nodes.clock:
            self._known_rights, self._rights_as_of = {}, self._cluster.nodes.clock
        if leaf not in self._known_rights:
            self._known_rights[leaf] = self._preemptor.rights(leaf)
        return self._known_rights[leaf]

    def victims(self, placements: Iterable[Placement], spent: Spent) -> Options:
        found: Options = {}
        for placement in placements:
            pod, gang = placement.pod, placement.pod.gang
            if pod in self._own_pods or not self._may_go(placement):
                continue
            if pod.leaving:
                soon = placement in self._evicted or self._ends(pod) <= self._wait_until
                found[Victim(pod.uid, [placement], Cost(_LEAVING if soon else _SLOW))] = [placement]
                continue
            owns, job = pod.uid in self._cluster.victim_index.drivers, self._session.jobs.job_of(pod)
            if not (gang or owns or job):
                found[self._victim(pod.uid, [placement])] = [placement]
                continue
            unit = job or gang or pod.uid
            if gang and not owns and (limits := self._surplus(gang).get(pod)):
                spare = self._victim(pod.uid, [placement], part_of=unit)
                spare.cost = spare.cost._replace(work=spare.cost.work * self._rank_factor(gang, pod))
                self._allowances |= limits
                spare.draws |= dict.fromkeys(limits, 1)
                found[spare] = [placement]
            if whole := self._unit(unit, pod, spent[gang]) or self._recalled(placement, spent[gang]):
                found.setdefault(whole, []).append(placement)
        return {victim: here for victim, here in found.items() if self._within(victim, spent)}

    def _rank_factor(self, gang: Gang, pod: Pod) -> float:
        """What turns a surplus member's own work into that of `candidates`."""
        now, last = self._session.now, self._last_started(gang)
        ages = (1 + max(now - last, 0)) / (1 + max(now - pod.started, 0))
        return ages * (1 - _PER_RANK * rank_number(pod.obj.metadata))

    def allows(self, victim: Victim, spent: Spent) -> bool:
        return self._within(victim, spent) and any(map(self._may_go, victim.placements))

    def _within(self, victim: Victim, spent: Spent) -> bool:
        """A dry-run eviction uses no disruption budget up, so the plan counts for itself."""
        for key, count in victim.draws.items():
            if spent[key] + count > self._allowances[key]:
                self.events.update([kinds.BUDGET] if isinstance(key, str) else ())
                return False
        if self._successors and self._would_return(victim, spent):
            return False
        return not (self._preemptor.shares and self._reverses_shares(victim))

    def _would_return(self, victim: Victim, spent: Spent) -> bool:
        """Whether this loan's job, or one that is recalled already, would then be within a min."""
        own = next((key for key in victim.draws if isinstance(key, Successor)), None)
        if own is None:
            return False
        gone = dict.fromkeys(own.quotas, charge_of(self._cluster, victim.placements))
        related = (each for each in self._successors[own.quotas[-1]] if spent[each] or each == own)
        return any(each.within_min(self._cluster, gone) for each in related)

    def _reverses_shares(self, victim: Victim) -> bool:
        first = victim.placements[0]
        if (
            first.pod.leaving
            or first in self._loans
            or not (leaf := self._cluster.quotas.leaf(first.pod.namespace))
        ):
            return False
        borrows = any(not standing.owed for standing in self._rights(leaf)[1])
        return borrows and self._preemptor.reverses_shares(leaf, charge_of(self._cluster, victim.placements))

    def _unit(self, unit: Hashable, pod: Pod, spared: int) -> Victim | None:
        """All that would stop with the pod: its gang, its job if a queue released that, and what they own."""
        known = self._units.get((unit, spared))
        if (unit, spared) not in self._units or (
            known and not all(p.pod.placement is p for p in known.placements)
        ):
            pods = [
                pod,
                *(pod.gang.members.values() if pod.gang else ()),
                *self._session.jobs.placed_with(pod),
            ]
            whole = _closure(pods, self._cluster.victim_index.drivers)
            if self._cluster.quotas.leaf(pod.namespace) not in (None, self._preemptor.leaf):
                # Otherwise one small protected member would keep all that its gang has borrowed.
                whole = [each for each in whole if not self._cluster.victim_index.protected(each.pod)]
            self._units[unit, spared] = (
                self._victim(unit, whole) if all(map(self._may_go_along, whole)) else None
            )
        elif known and self.shifting:
            known.cost = known.cost._replace(share=-self._overshare(self._cluster.quotas.leaf(pod.namespace)))
        return self._units[unit, spared]

    def _recalled(self, placement: Placement, spared: int) -> Victim | None:
        """A borrower goes even if the demand has no right to the rest of its gang or to the pods it owns.

        The other pods of its job stay.
        """
        if placement not in self._loans:
            return None
        pod, index = placement.pod, self._cluster.victim_index
        key = ("recalled", pod.gang or pod.uid)
        known = self._units.get((key, spared))
        if known is None or not all(each.pod.placement is each for each in known.placements):
            whole = _closure([pod, *(pod.gang.members.values() if pod.gang else ())], index.drivers)
            loans = [each for each in whole if each in self._loans]
            along = [
                each
                for each in whole
                if each not in self._loans and each.pod.stage is Stage.BOUND and not index.protected(each.pod)
            ]
            self._with_loans.update(along)
            known = self._victim(key, loans + along) if all(map(self._may_go_along, loans)) else None
            self._units[key, spared] = known
        return known

    def _ends(self, pod: Pod) -> float:
        return ends_by(self._cluster.store, pod, self._session.now)

    def _may_go(self, placement: Placement) -> bool:
        pod, quotas = placement.pod, self._cluster.quotas
        if pod.leaving:
            return self._ends(pod) < inf
        standings = () if placement in self._loans else self._rights(quotas.leaf(pod.namespace))[1]
        if standings and not any(each.exposes(quotas.charge_of(placement)) for each in standings):
            return False
        return self._may_go_along(placement)

    def _may_go_along(self, placement: Placement) -> bool:
        session, pod, preemptor = self._session, placement.pod, self._preemptor
        if placement in self._loans and pod.record and pod.record.loan:
            safe_until = float(pod.record.loan.until)
        elif (
            preemptor.may_preempt
            and not self._cluster.victim_index.protected(pod)
            and pod.gang not in self._own
        ):
            if pod.priority >= self._rights(self._cluster.quotas.leaf(pod.namespace))[0]:
                return False
            safe_until = pod.started + self._minimum_run
        else:
            return False
        state = session.states.get(pod.gang) if pod.gang else None
        if pod.stage is not Stage.BOUND or (state and state.phase is not Phase.IDLE):
            return self._later(session.now + 1)
        if pod.gang and state and state.torn_since is not None:
            safe_until = max(safe_until, state.torn_since + min(pod.gang.spec.timeout, _TORN_SPARED))
        safe_until = max(safe_until, session.eviction_refused.get(pod.uid, 0.0))
        return safe_until <= session.now or self._later(safe_until)

    def _later(self, when: float) -> bool:
        self.retry_at = min(self.retry_at, when)
        return False

    def _victim(self, key: Hashable, placements: list[Placement], part_of: Hashable = None) -> Victim:
        leaf, now = self._cluster.quotas.leaf(placements[0].pod.namespace), self._session.now
        priority, destroyed, work, draws = -inf, 0.0, 0.0, Counter[Hashable]()
        for placement in placements:
            pod, size = placement.pod, self.size(placement.pod.shape)
            priority = max(priority, pod.priority + (_LOAN if placement in self._loans else self._tier(leaf)))
            destroyed, work = destroyed + size, work + size * (1 + max(now - pod.started, 0))
            if self._cluster.store.within(kinds.BUDGET, pod.namespace):
                draws.update(self._budgets_of(pod))
        if any(each.overshoots(charge_of(self._cluster, placements)) for each in self._rights(leaf)[1]):
            priority += _BELOW_MIN
        recalled = not (self._preemptor.owed or self._loans.isdisjoint(placements))
        if recalled and (successor := Successor.of(self._cluster, placements, self._gang)):
            self._successors.setdefault(successor.quotas[-1], set()).add(successor)
            draws[successor], self._allowances[successor] = 1, inf
        return Victim(
            key, placements, Cost(priority, destroyed, -self._overshare(leaf), work), dict(draws), part_of
        )

    def _budgets_of(self, pod: Pod) -> list[str]:
        """The UIDs of its disruption budgets. The API server asks none about a pod that has not started."""
        if pod in self._budgets:
            return self._budgets[pod]
        found = self._cluster.budgets.of(pod) if pod.obj.status.phase != "Pending" else []
        for budget in (each for each in found if each.metadata.uid not in self._allowances):
            # The budget's status may not show the evictions that are under way.
            under_way = (
                each.namespace == pod.namespace
                and each.stage is Stage.BOUND
                and not (each.terminating or each.name in budget.status.disrupted_pods)
                and selectors.matches(budget.spec.selector, each.labels)
                for each in self._session.evicting
            )
            self._allowances[budget.metadata.uid] = budget.status.disruptions_allowed - sum(under_way)
        return self._budgets.setdefault(pod, [each.metadata.uid for each in found])


def _closure(pods: list[Pod], drivers: dict[str, set[Placement]]) -> list[Placement]:
    """The placements of these pods and of all that they own, those that are leaving aside."""
    seen = dict.fromkeys(pods)
    unvisited = list(seen)
    for pod in unvisited:
        owned = (each.pod for each in drivers.get(pod.uid, ()) if each.pod.namespace == pod.namespace)
        more = sorted((each for each in owned if each not in seen), key=lambda each: each.uid)
        seen |= dict.fromkeys(more)
        unvisited += more
    return [pod.placement for pod in seen if pod.placement and not (pod.placement.held or pod.leaving)]
