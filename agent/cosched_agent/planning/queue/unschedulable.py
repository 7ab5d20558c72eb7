"""Gangs that did not fit wait here until something happens that could help them.

Gangs that ask for the same thing form an equivalence class. Only the first gang of a class is retried, and
when it leaves, the next is. So ten thousand equal pods cost one attempt when a node frees up.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from itertools import count
from math import inf, log2

from cosched.quota_tree import Quota
from cosched_agent.model import Change, Changes, ClusterEvent, Gang
from cosched_agent.model.deadlines import job_limit
from cosched_agent.planning.actions.decision import Attempt
from cosched_agent.planning.fit.demand import Demand, GangGroup, Purpose
from cosched_agent.planning.fit.members import signature
from cosched_agent.planning.fit.network.request import hard_rules
from cosched_agent.planning.fit.tiers import tiers_of
from cosched_agent.planning.holds.future_members import inherited
from cosched_agent.planning.holds.hold import FOR_MEMBERS, Cause
from cosched_agent.planning.holds.lending import borrower_of
from cosched_agent.planning.queue.active import Entry, entry_of
from cosched_agent.planning.queue.free_places import FREE, UNHELD, FreePlaces, Watched
from cosched_agent.planning.queue.hints import Needs, QueueingHints
from cosched_agent.planning.reasons import FitError
from cosched_agent.planning.session import Session

# Should the hints miss a cause, the cost is this delay in seconds, and not a stranded gang.
RECHECK_EVERY = 300.0
# A gang that has waited for hours is checked after this part of its wait so far, and at least once an hour.
_RECHECK_PART, _LONGEST_RECHECK = 1 / 8, 3600.0
# Events such as "a pod ended" come all the time, and seldom help. A class that waits for one backs off by
# this many seconds for each operation of its last attempt and each class that waits likewise. So such retries
# take a few percent of a core, however many classes there are.
_BACKOFF, _NEGLIGIBLE = 0.001, 0.1
_FREQUENT = (Change.PODS, Change.RELEASE, Change.NODES)


@dataclass(slots=True, eq=False)
class EquivalenceClass:
    key: Hashable
    fit_error: FitError
    gangs: dict[Gang, Entry] = field(default_factory=dict)
    heap: list[tuple[Hashable, int, Entry]] = field(default_factory=list)  # may hold entries that have left
    events: Collection[ClusterEvent] = ()
    shape: Watched | None = None
    not_before: float = 0.0
    # Under `agent.order`, as of the last attempt. It is kept here and not with each gang, so that all of them
    # move back together when their namespace's jobs turn out to run longer.
    delay: float = 0.0

    @property
    def first(self) -> Entry:
        while self.gangs.get(self.heap[0][2].gang) is not self.heap[0][2]:
            heapq.heappop(self.heap)
        entry = self.heap[0][2]
        return entry._replace(key=entry.key._replace(turn=entry.key.created + self.delay))


def _by_age(entry: Entry) -> Entry:
    return entry._replace(key=entry.key._replace(turn=entry.key.created))


def _signature(session: Session, demand: Demand) -> Hashable:
    """Equal for demands that fail together. A gang with holds or clocks of its own is a class by itself."""
    pod_set, gang, cluster = demand.pod_sets[0], demand.gang, session.cluster
    state, pod = session.state(gang), pod_set.pods[0]
    if len(demand.gangs) > 1 or demand.purpose is not Purpose.START or pod_set.running:
        return gang
    if state.quiet_until or state.short_since or state.held_before or session.holds.of(gang):
        return gang
    if inherited(session, gang):
        return gang
    kinds = (
        Counter(signature(cluster, each) for each in pods)
        for part in demand.pod_sets
        for pods in (part.required, part.optional)
    )
    # Its Job's deadline, and whether it has a controller, decide whether it may borrow held room.
    borrows = job_limit(cluster.store, pod), pod.obj.metadata.controller is None, cluster.recalls.spent(pod)
    # Stated run times within a fifth of each other count as one.
    runs = round(4 * log2(said)) if (said := cluster.run_times.stated(pod)) else None
    rule = tuple(map(hard_rules, demand.pod_sets))
    return gang.namespace, *(frozenset(each.items()) for each in kinds), pod_set.more, rule, borrows, runs


class UnschedulablePool:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.classes: dict[Hashable, EquivalenceClass] = {}
        self._of: dict[Gang, EquivalenceClass] = {}
        self._places = FreePlaces(session.placer)
        self._hints: QueueingHints[EquivalenceClass] = QueueingHints(session, self._places)
        self._subscribers: dict[ClusterEvent, set[EquivalenceClass]] = {}
        self._serial = count()
        self._stirred = False  # something has happened since the hints last had no candidate

    @property
    def wake_at(self) -> float | None:
        if not self.classes:
            return None
        return self._session.now if self._stirred else self._hints.next_due

    def notice(self, changes: Changes) -> None:
        if Change.NODES in changes.events:
            self._places.nodes_changed(changes.rows)
        if Change.HOLD_ENDED in changes.events:
            self._hints.hold_ended()
        if Change.QUOTAS in changes.events:
            self._hints.quotas_replaced({each: each.first.gang.namespace for each in self.classes.values()})
        if Change.QUOTAS in changes.events or Change.POLICIES in changes.events:
            for equivalents in self.classes.values():
                self._hints.retry(equivalents, self._session.now)
        for event in changes.events & self._subscribers.keys():
            for equivalents in self._subscribers.pop(event):
                self._hints.retry(equivalents, equivalents.not_before if event in _FREQUENT else 0.0)
        self._stirred |= bool(self.classes) and (bool(changes.rows) or Change.HOLD_ENDED in changes.events)

    def use_changed(self, quotas: Collection[Quota]) -> None:
        self._hints.use_changed(quotas)

    def pop(self, skipped: Collection[str]) -> Entry | None:
        """The first gang of the first class that is worth an attempt, unless its namespace is `skipped`."""
        if not (self.classes and (self._stirred or self._hints.next_due <= self._session.now)):
            return None
        equivalents = self._hints.pop(skipped)
        self._stirred = equivalents is not None or bool(skipped)
        return equivalents.first if equivalents else None

    def follow(self, group: GangGroup, demand: Demand) -> FitError | None:
        """If an equal gang that is ahead of it has failed, it waits with that one, for the same reason."""
        known = self.classes.get(_signature(self._session, demand)) if self.classes else None
        if known is None or self._hints.awake(known) or known.first.gang is demand.gang:
            return None
        if (entry := _by_age(entry_of(self._session, group))).key < _by_age(known.first).key:
            return None
        self._join(entry, known)
        return known.fit_error

    def put(self, attempt: Attempt, error: FitError) -> list[Gang]:
        """Keep the gang until something could help it. Returns its equals, if their cause has changed."""
        session, demand = self._session, attempt.demand
        key = _signature(session, demand)
        equivalents = self.classes.setdefault(key, EquivalenceClass(key, error))
        changed, equivalents.fit_error = equivalents.fit_error.cause != error.cause, error
        entry = entry_of(session, attempt.group)._replace(gang=demand.gang)
        equivalents.delay = entry.key.turn - entry.key.created
        self._join(_by_age(entry), equivalents)

        holds, preemptor = session.holds.of(demand.gang, FOR_MEMBERS), attempt.preemptor
        owns_room = bool(holds or attempt.own_holds)  # an earlier stage may hold a part of it
        shape, needed, explained = self._bottleneck(attempt, owns_room)
        self._unsubscribe(equivalents)
        equivalents.shape = shape
        recheck = min(max((session.now - entry.key.created) * _RECHECK_PART, RECHECK_EVERY), _LONGEST_RECHECK)
        needs = Needs(
            namespace=demand.gang.namespace,
            request=preemptor.request,
            flavors=preemptor.flavors,
            shape=shape,
            needed=needed,
            overdraft=error.overdraft,
            preempts=preemptor.may_preempt and session.settings.evictions and not attempt.hopeless,
            holds=owns_room,
            wants_hold=Change.HOLD_ENDED in error.events,
            borrower=borrower_of(session, demand),
            due=min(error.retry_at if error.retry_at > session.now else inf, session.now + recheck),
        )
        evicts = self._hints.put(equivalents, equivalents.first.key, needs)
        events = set(error.events) - {Change.HOLD_ENDED}  # the hints decide whose turn that makes it
        waits_for_victims = holds and holds[0].cause is Cause.PREEMPTION and attempt.lacks_room and explained
        if attempt.hopeless or waits_for_victims:
            events.add(Change.NODES)
        if not waits_for_victims and (holds or evicts or not explained):
            # Counting free places cannot tell when this class is worth another attempt.
            events |= {Change.RELEASE, Change.NODES}
            if preemptor.owed or preemptor.shares:
                events.add(Change.PODS)  # a pod that is placed may make its quota a borrower
        self._subscribe(equivalents, events, attempt.operations)
        self._stirred |= bool(holds)  # its room may be worth lending
        return list(equivalents.gangs) if changed else []

    def _subscribe(self, equivalents: EquivalenceClass, events: set[ClusterEvent], operations: int) -> None:
        equivalents.events = events
        for event in events:
            self._subscribers.setdefault(event, set()).add(equivalents)
        backoff = _BACKOFF * operations * max(len(self._subscribers.get(each, ())) for each in _FREQUENT)
        equivalents.not_before = self._session.now + (backoff if backoff > _NEGLIGIBLE else 0.0)

    def _bottleneck(self, attempt: Attempt, holding: bool) -> tuple[Watched | None, int, bool]:
        """A shape to count places for, how many it needs, and whether such a count explains the failure."""
        demand, error, cluster = attempt.demand, attempt.fit_error, self._session.cluster
        if error.overdraft or error.shape is None:
            at_max = error.overdraft is not None and error.overdraft.limit == "max"
            one_charge = len({pod.shape for pod in demand.pods}) == 1 and len(attempt.preemptor.flavors) < 2
            return None, 0, at_max and one_charge  # then the hints watch that max
        if not all(name in cluster.room.resources for name in error.shape.request):
            return None, 0, attempt.hopeless
        alike = [pod for pod in demand.pods if pod.shape is error.shape]
        needed = len(alike) - (len(demand.pods) - demand.needed)
        virtual = any((tier.nodes & cluster.nodes.virtual).any() for tier in tiers_of(cluster, alike[0]))
        self._places.update()
        shape = self._places.watch(error.shape, real_only=not virtual)
        places = self._places.table[UNHELD if holding else FREE][self._places.table.slots[shape]]
        return shape, needed, attempt.hopeless or places < needed

    def _join(self, entry: Entry, equivalents: EquivalenceClass) -> None:
        if self._of.get(entry.gang) is not equivalents:
            self.leave(entry.gang)
        if equivalents.gangs.get(entry.gang) != entry:
            self._of[entry.gang], equivalents.gangs[entry.gang] = equivalents, entry
            heapq.heappush(equivalents.heap, (entry.key, next(self._serial), entry))

    def leave(self, gang: Gang) -> None:
        if (equivalents := self._of.pop(gang, None)) is None:
            return
        was_first = equivalents.first.gang is gang
        del equivalents.gangs[gang]
        if not equivalents.gangs:
            self._unsubscribe(equivalents)
            self._hints.drop(equivalents)
            del self.classes[equivalents.key]
        elif was_first:
            self._hints.reorder(equivalents, equivalents.first.key)
        elif len(equivalents.heap) > 2 * len(equivalents.gangs) + 16:
            equivalents.heap = sorted((e.key, next(self._serial), e) for e in equivalents.gangs.values())

    def _unsubscribe(self, equivalents: EquivalenceClass) -> None:
        for event in equivalents.events:
            if (subscribers := self._subscribers.get(event)) is not None:
                subscribers.discard(equivalents)
                if not subscribers:
                    del self._subscribers[event]
        if equivalents.shape:
            self._places.unwatch(equivalents.shape)
