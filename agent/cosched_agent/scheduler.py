"""The whole scheduler: `step(events, now) -> actions`. It does no I/O and reads no clock.

The live agent, `simulate`, `whatif` and `explain` all run this.
"""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from math import inf

from cosched.objects.kinds import USAGE_RECORD, Kind, Ref
from cosched.objects.meta import Metadata
from cosched.settings import Settings
from cosched_agent import messages
from cosched_agent.model import Changes, Cluster, Gang, Placement, Transaction
from cosched_agent.model.cache import Cache
from cosched_agent.placement.placer import Placer
from cosched_agent.planning import leadership
from cosched_agent.planning.actions import decide
from cosched_agent.planning.apply import Applier
from cosched_agent.planning.binding.allocations import ALLOCATORS
from cosched_agent.planning.binding.claim_sweeper import ClaimSweeper
from cosched_agent.planning.fit.demand import Demand, gang_group_of, read_demand
from cosched_agent.planning.handle import Handle
from cosched_agent.planning.jobs import JobQueues
from cosched_agent.planning.queue.active import entry_of
from cosched_agent.planning.queue.node_backoff import NodeBackoff
from cosched_agent.planning.queue.scheduling_queue import SchedulingQueue
from cosched_agent.planning.quota_upkeep import QuotaUpkeep
from cosched_agent.planning.review import Reviewer
from cosched_agent.planning.session import Phase, Session
from cosched_agent.planning.status import resources
from cosched_agent.planning.status.gauges import Gauges
from cosched_agent.planning.status.reports import Reports
from cosched_agent.planning.status.writer import StatusWriter

log = logging.getLogger(__name__)

# Enough to keep the API server busy, and little enough that the watches are read in between.
_OPERATIONS_A_STEP = 256


class Scheduler:
    def __init__(self, settings: Settings, *, metering: bool = False, publishing: bool = False) -> None:
        """`metering` keeps accounts. `publishing` also stores them, and each namespace's status."""
        self.cluster = Cluster(settings)
        self.cache = Cache(self.cluster)
        self.placer = Placer(self.cluster, ALLOCATORS)
        self._handle = Handle(self.cluster, self.cache)
        self._writer = StatusWriter(self._handle)
        resources.register(self._handle, self._writer)
        self.queues = JobQueues(self._handle, self._writer)
        self._quota_upkeep = QuotaUpkeep(self._handle, self._writer)
        self.metrics, self.decisions = self._handle.metrics, self._handle.decisions
        self.metrics.registry.register(Gauges(self.queues, lambda: self.session if self._leading else None))
        self.reports = Reports(
            self._handle, self._writer, self.queues, metering=metering, publishing=publishing
        )
        self._leading, self._guarded = False, True  # a standby only keeps the model warm
        self._forget()

    def _forget(self) -> None:
        """All that the planner remembers is here, and goes when the Lease does."""
        self.session = Session(self.placer, self.queues)
        self.queue = SchedulingQueue(self.session)
        self._reviewer = Reviewer(self.session, self._handle, self.queue.unschedulable)
        self._applier = Applier(self.session, self._handle, self.queue.unschedulable, self.queues)
        self._sweeper = ClaimSweeper(self._handle)
        self._node_backoff, self._draining = NodeBackoff(self._handle), False

    def step(
        self,
        events: Iterable[messages.Event],
        now: float,
        *,
        congested: bool = False,
        quotas_as_of: float = inf,
    ) -> list[messages.Action]:
        """While the API server is `congested`, commits go on but no gang is begun: it would only wait half
        bound, with work of higher priority behind it. A caller whose events may lag gives `quotas_as_of`, the
        time before which it has delivered every change of quota, and advances it to
        `queues.quotas_needed_as_of`."""
        # 1. Bring the model up to date, and pass on the answers to earlier writes.
        self.cluster.now = now
        for event in events:
            self._receive(event)
        self.cache.settle()
        for call, owner in self._handle.timers.due(now):
            self._confined("run a timer", owner, call)
        changes = self.cluster.take_changes()
        self.queues.notice(changes)
        self._confined("report", None, partial(self.reports.notice, changes))
        if not self._leading:
            self.cluster.claims.to_sweep.clear()  # a new leader looks at every claim
            return []

        # 2. Queue the gangs that changed, and the unschedulable ones that a change could help.
        self._notice(changes)
        self._confined("give back devices", None, self._sweeper.sweep)

        # 3. Attempt gangs in order, until the step is long enough or freed room may have changed that order.
        budget = 0 if congested or self._draining else _OPERATIONS_A_STEP
        while budget > 0 and (gang := self.queue.pop()):
            budget -= self._confined("plan", gang, partial(self._attempt, gang)) or 1
            if self.cluster.changes.rows:
                break

        # 4. Release queued jobs, and report.
        self._confined("write conditions", None, partial(self._applier.flush, changes))
        self.queue.follow_use()
        self._quota_upkeep.save_soon()
        if not self._draining:
            self._confined("run the job queues", None, partial(self.queues.step, self.session, quotas_as_of))
        self._writer.flush(USAGE_RECORD if self._draining else None)
        return self._handle.writes.take()

    def _attempt(self, gang: Gang) -> int:
        """Decide what to do for the gang, and do it. Returns the work done, in operations."""
        group = gang_group_of(self.session, gang)
        if not all(map(self.session.idle, group.members)):
            return 1
        catalog = self.cluster.claims.catalog
        before, demand = catalog.work, read_demand(self.session, group)
        if isinstance(demand, Demand):
            if not self._applier.detach(demand):
                return 1
            if error := self.queue.unschedulable.follow(group, demand):
                self._applier.follow(group, demand, error)
                return 1
        mode = self.session.settings.dry_run_bindings
        with Transaction(self.cluster) as txn:
            decision = decide(self.session, txn, group, demand)
            self._applier.apply(decision, dry_run=mode == "always" or (mode == "auto" and self._guarded))
        self.reports.attempted()
        attempt, failed = decision.attempt, decision.fit_error is not None
        operations = 1 if attempt is None else attempt.operations if failed else len(attempt.demand.pods)
        operations += int(catalog.work - before)
        self.queue.charge(gang, operations, failed=failed)
        return operations

    def _notice(self, changes: Changes) -> None:
        self.queue.notice(changes)
        self._quota_upkeep.notice(changes)
        for pod in changes.rejected:
            self._node_backoff.rejected(pod)
        lost: dict[Gang, list[Placement]] = {}
        for each in changes.lost.values():
            if gang := self.cluster.gangs.bound_in(each.pod):
                lost.setdefault(gang, []).append(each)
        for gang, placements in lost.items():
            self._confined("hold room", gang, partial(self._reviewer.keep_vacancy, gang, placements))
        for gang in changes.gangs:
            self._confined("review", gang, partial(self._review, gang))
        for pod in changes.pods:
            self._applier.conditions.notice(pod)
        if changes.events:
            for commit in [each for each in self._applier.commits if each.preparing and not self._draining]:
                self._confined("bind", commit.owner, commit.advance)
        resources.refresh(self._handle, self._writer, changes)

    def _review(self, gang: Gang) -> None:
        if group := self._reviewer.review(gang):
            self.queue.active.push(entry_of(self.session, group))
        else:
            self.queue.active.discard(gang)

    def _confined(self, attempted: str, gang: Gang | None, call: Callable[[], int | None]) -> int | None:
        """A fault affects the gang that the call was for, and no other."""
        try:
            return call()
        except Exception:
            self._handle.report_fault(f"{attempted} for gang {gang}" if gang else attempted)
            if gang:
                self._confined("recover from that", None, partial(self._applier.recover, gang))
            return None

    def _receive(self, event: messages.Event) -> None:
        match event:
            case messages.Changed(kind, obj):
                try:
                    self.cache.put(kind, obj)
                except ValueError as error:
                    self._skip(kind, obj.metadata, str(error))
            case messages.Done(write) if write in self._handle.writes.unanswered:
                then, owner = self._handle.writes.unanswered.pop(write)
                self._confined("take in the answer to a write", owner, partial(then, event))
            case messages.Removed(kind, uid):
                self.cache.drop(kind, uid)
            case messages.Relisted(kind, uids):
                self.cache.keep_only(kind, uids)
            case messages.Garbled(kind, metadata, error):
                self._skip(kind, metadata, error)
            case messages.BindingsGuarded(guarded):
                self._guarded = guarded
            case messages.Draining():
                self._draining = True
                self.reports.drain()
            case messages.Leading(leading):
                self._node_backoff.abandon()
                self.queues.step_down()
                self._writer.clear()
                self.reports.end()
                leadership.end(self.session, self._handle)
                self._forget()
                self.cache.settle()
                self._leading = leading
                if leading:
                    leadership.begin(self.session, self._handle)
                    self._confined("begin to report", None, partial(self.reports.begin, self.session))
                    self._quota_upkeep.begin()

    def _skip(self, kind: Kind, metadata: Metadata, error: str) -> None:
        """What was last understood of the object stays in force."""
        log.warning("cannot read %s %s/%s: %s", kind.name, metadata.namespace, metadata.name, error)
        self.metrics.faults.inc()
        if self._leading:
            ref = Ref(kind, metadata.namespace, metadata.name, metadata.uid)
            self._handle.writes.record_event(
                ref, "Unreadable", f"cosched cannot read this: {error}", warning=True
            )

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """What to watch. Any of them may be absent from the cluster."""
        return self.cache.kinds

    @property
    def committing(self) -> bool:
        evicting = any(state.phase is Phase.EVICTING for state in self.session.states.values())
        return evicting or any(not commit.preparing for commit in self._applier.commits)

    @property
    def behind(self) -> bool:
        """Whether gangs are still to be attempted."""
        return bool(self.queue.active) and not self._draining

    @property
    def wake_at(self) -> float | None:
        """When to step even if no event has come. It is not after `now` while work remains."""
        if not self._leading:
            return None
        has_work = self.queue.active or self._writer.has_work or self.cluster.claims.to_sweep
        if self.cluster.changes or (has_work and not self._draining):
            return self.cluster.now
        times = [self._handle.timers.next]
        if not self._draining:
            times += self.queues.wake_at, self.queue.unschedulable.wake_at, self._applier.wake_at
        return min((each for each in times if each is not None), default=None)
