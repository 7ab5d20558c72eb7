"""Room kept for a gang that cannot use it yet. A hold is placements in the ledgers, like any others."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

from cosched_agent.model import Change, Cluster, Gang, Mask, Node, Placement, Transaction
from cosched_agent.model.pod import PlacementState

# Where pods end all the time, choosing the nodes for a hold after each of them would be wasted work.
_SHORTEST_TURN = 1.0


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
    recallable: frozenset[Placement] = frozenset()  # the borrowers among those that it may evict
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
