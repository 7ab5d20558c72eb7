"""Room kept for a gang that cannot use it yet. A hold is placements in the ledgers, like any others."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import product
from math import inf
from typing import NamedTuple

from cosched import record
from cosched.quantity import Amounts, add_to
from cosched.quota_tree import Quota
from cosched_agent.model import Change, Cluster, Gang, Mask, Node, Placement, Transaction
from cosched_agent.model.pod import PlacementState
from cosched_agent.quota.entitlement import Standing, apart

# Where pods end all the time, choosing the nodes for a hold after each of them would be wasted work.
_SHORTEST_TURN = 1.0
_CLOCK_SKEW = 60.0  # seconds, between the API server and the agent


class Cause(StrEnum):
    # For members that exist. A gang has at most one of these.
    PREEMPTION = "preemption"
    STARVATION = "starvation"
    REPAIR = "repair"
    REPLACEMENT = "replacement"
    SCALE_UP = "growth"
    # For members that do not exist yet.
    VACANCY = "vacancy"
    RESOURCES = "minResources"


FOR_MEMBERS = (Cause.PREEMPTION, Cause.STARVATION, Cause.REPAIR, Cause.REPLACEMENT, Cause.SCALE_UP)


# These wait for other pods to end by themselves, and lend their room meanwhile.
PATIENT = (Cause.STARVATION, Cause.REPLACEMENT, Cause.REPAIR)
# These take turns on the same nodes: two gangs that each held a part would wait for each other.
EXCLUSIVE = (Cause.STARVATION, Cause.SCALE_UP)


class HoldClass(NamedTuple):
    """All that decides whom a hold gives way to. Thousands of holds have only a few of these."""

    cause: Cause
    owners: frozenset[tuple[int, str]]  # the priorities and namespaces of its pods
    charged: frozenset[str]  # the names under which it is charged to quota


@dataclass(slots=True, eq=False)
class Hold:
    gang: Gang
    cause: Cause
    placements: list[Placement]
    since: float
    until: float = inf
    start_by: float | None = None  # when the pods in its way will all have ended, if that is known
    expected_start: float | None = None  # when they are expected to have, by their run times
    nominated: bool = False  # victims have been evicted for it
    victims: list[Placement] = field(default_factory=list)  # the pods that it evicted, or waits for
    spared: frozenset[Placement] = frozenset()  # the loans among those that a min keeps it from recalling
    planned: float = 0.0  # when its nodes were last chosen

    @property
    def nodes(self) -> set[Node]:
        return {each.node for each in self.placements}

    def standing(self) -> list[Placement]:
        """Its placements that are in the ledgers: their pods may have been deleted since."""
        return [each for each in self.placements if each.pod.placement is each]


class Holds:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_gang: dict[Gang, dict[Cause, Hold]] = {}
        self._classes: dict[Hold, HoldClass] = {}
        self.next_turn = 0.0  # no new gang gets room held for having waited long before then
        self.by_class: dict[HoldClass, dict[Hold, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_gang)

    def __iter__(self) -> Iterator[Hold]:
        return iter([hold for holds in self._by_gang.values() for hold in holds.values()])

    def of(self, gang: Gang, causes: Iterable[Cause] = Cause) -> list[Hold]:
        holds = self._by_gang.get(gang)
        return [holds[cause] for cause in causes if cause in holds] if holds else []

    def where(self, test: Callable[[HoldClass], bool]) -> list[Hold]:
        return [hold for hold_class, holds in self.by_class.items() if test(hold_class) for hold in holds]

    def rivals(
        self, gangs: Collection[Gang], nodes: Mask, causes: Collection[Cause] = tuple(Cause)
    ) -> Iterator[Hold]:
        """Other gangs' holds on any of these nodes."""
        for hold in self.where(lambda hold_class: hold_class.cause in causes):
            if hold.gang not in gangs and any(nodes[each.node.row] for each in hold.placements):
                yield hold

    def put(self, hold: Hold) -> None:
        """Put a hold into the ledgers, in place of the gang's last one of that sort."""
        if hold in self.of(hold.gang):
            return
        kept = {(each.pod.uid, each.node) for each in hold.placements}
        for old in self.of(hold.gang, FOR_MEMBERS if hold.cause in FOR_MEMBERS else [hold.cause]):
            # Announcing that the same room was freed would wake rivals, and they this gang, for ever.
            for each in old.standing():
                if (each.pod.uid, each.node) in kept:
                    self._cluster.remove(each)
            self.drop(old)
        hold.placements = [
            Placement(each.pod, each.node, PlacementState.HELD, each.allocations) for each in hold.placements
        ]
        for each in hold.placements:
            self._cluster.add(each)
        self._by_gang.setdefault(hold.gang, {})[hold.cause] = hold
        owners = frozenset((each.pod.priority, each.pod.namespace) for each in hold.placements)
        charged = frozenset(name for each in hold.placements for name in self._cluster.quotas.charge_of(each))
        self._classes[hold] = HoldClass(hold.cause, owners, charged)
        self.by_class.setdefault(self._classes[hold], {})[hold] = None

    def drop(self, hold: Hold) -> None:
        holds = self._by_gang.get(hold.gang, {})
        if holds.get(hold.cause) is hold:
            for each in hold.standing():
                self._cluster.release(each)
            del holds[hold.cause]
            if not holds:
                del self._by_gang[hold.gang]
            hold_class = self._classes.pop(hold)
            del self.by_class[hold_class][hold]
            if not self.by_class[hold_class]:
                del self.by_class[hold_class]
            if hold.cause in EXCLUSIVE:
                self.next_turn = hold.planned + _SHORTEST_TURN
                self._cluster.changes.events.add(Change.HOLD_ENDED)
            if hold.nominated:
                self._cluster.changes.pods.update(dict.fromkeys(each.pod for each in hold.placements))

    def release(self, gang: Gang, causes: Iterable[Cause] = Cause) -> None:
        for hold in self.of(gang, causes):
            self.drop(hold)


def lift(txn: Transaction, holds: Iterable[Hold]) -> None:
    for hold in holds:
        for placement in hold.standing():
            txn.remove(placement)


def holder_name(gang: Gang) -> str:
    return f"{gang.namespace}/{gang.name}"


def within_min(
    cluster: Cluster, placement: Placement, rival: Gang, taken: Mapping[Quota, Amounts] | None = None
) -> bool:
    """Whether the pod's quota, or a department that the rival is not in, is within its min."""
    quotas = cluster.quotas
    own, other = quotas.leaf(placement.pod.namespace), quotas.leaf(rival.namespace)
    charge = quotas.charge_of(placement)
    if own is None or other in (None, own) or not (judged := quotas.judged(own, charge)):
        return False
    wanted = [name for name in charge if name.partition("@")[0] in judged]
    return not Standing(quotas, apart(quotas, other, own), wanted, owed=False, taken=taken).exposes(charge)


def loans_of(cluster: Cluster, gang: Gang, *, owed: bool) -> Collection[Placement]:
    """The pods that were bound in the gang's held room, on condition that they can be evicted for it.

    Those from before its members existed borrowed from an earlier gang of the same name. A gang that is not
    `owed` its room recalls no pod that is within a min by now: the pod's successor would take the room back.
    """
    loans = cluster.victim_index.loans
    if not (found := loans.get(record.tag(holder_name(gang))) if loans else None):
        return ()
    created = min((pod.created for pod in gang.members.values()), default=inf)
    found = {each for each in found if each.pod.started + _CLOCK_SKEW >= created}
    return found if owed else [each for each in found if not within_min(cluster, each, gang)]


def spared_by_min(cluster: Cluster, loans: Iterable[Placement], rival: Gang) -> frozenset[Placement]:
    """Of loans that could each be recalled, those that are within a min once the younger ones have gone."""
    quotas, units = cluster.quotas, dict[Gang | Placement, list[Placement]]()
    for each in sorted(loans, key=lambda each: (-each.pod.started, each.pod.uid)):
        if not each.pod.leaving:
            units.setdefault(each.pod.gang or each, []).append(each)
    spared, taken = set[Placement](), dict[Quota, Amounts]()
    for unit in units.values():
        if all(within_min(cluster, each, rival, taken) for each in unit):
            spared.update(unit)
        elif leaf := quotas.leaf(unit[0].pod.namespace):
            for each, quota in product(unit, quotas.path(leaf)):
                add_to(taken.setdefault(quota, {}), quotas.charge_of(each))
    return frozenset(spared)
