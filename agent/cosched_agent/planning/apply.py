"""The one place where a decision takes effect, and where a gang's phase changes."""

from collections.abc import Callable
from functools import partial
from math import inf

from cosched_agent.model import Change, Changes, Gang, Pod, Stage
from cosched_agent.planning.actions.decision import (
    Allocate,
    Attempt,
    Decision,
    GiveUp,
    LetGo,
    Preempt,
    Reserve,
)
from cosched_agent.planning.actions.scale_up import asking_since
from cosched_agent.planning.binding.commit import Commit
from cosched_agent.planning.binding.evictions import Eviction
from cosched_agent.planning.fit.demand import Demand, GangGroup
from cosched_agent.planning.fit.placeholders import is_placeholder
from cosched_agent.planning.handle import FAULT_PAUSE, Handle
from cosched_agent.planning.holds import future_members
from cosched_agent.planning.holds.hold import FOR_MEMBERS, Cause, Hold
from cosched_agent.planning.jobs import JobQueues
from cosched_agent.planning.order import stated_time
from cosched_agent.planning.queue.unschedulable import UnschedulablePool
from cosched_agent.planning.reasons import Context, FitError, Reason
from cosched_agent.planning.session import Phase, Session
from cosched_agent.planning.status.conditions import Conditions
from cosched_agent.planning.status.provisioning import Provisioning
from cosched_agent.planning.status.scale_signal import ScaleSignal


class Applier:
    def __init__(self, session: Session, handle: Handle, pool: UnschedulablePool, queues: JobQueues) -> None:
        self._session, self._handle, self._pool, self._queues = session, handle, pool, queues
        self.conditions = Conditions(session, handle)
        self._scale_signal = ScaleSignal(session, self.conditions)
        self._provisioning = Provisioning(session, handle)
        self.commits: set[Commit] = set()

    def apply(self, decision: Decision, *, dry_run: bool) -> None:
        group, attempt, outcome, error = decision
        handle, gangs = self._handle, list(group.members)
        self._exclude(group)
        if attempt and attempt.searched_victims:
            handle.metrics.preemptions.inc()
        match outcome:
            case Allocate() if attempt:
                self._allocate(attempt, outcome, dry_run)
            case Reserve(hold, displaced):
                self._hold(hold)
                if attempt and hold.cause is Cause.STARVATION:
                    state = self._session.state(hold.gang)
                    state.had_hold = True
                    state.stated_for_hold = stated_time(self._session.cluster, attempt.demand.pods)
                self._displace(*displaced)
            case Preempt(hold, causes, message):
                self._hold(hold)
                handle.metrics.victims.observe(len(causes))
                self._evict(gangs, causes, "Preempted", message, partial(self._preempted, hold))
            case GiveUp():
                self._give_up(gangs, outcome)
            case LetGo(until):
                self._let_go(gangs[0], until)
        if error:
            self._wait(gangs, attempt, error, holding=isinstance(outcome, Reserve | Preempt))

    def detach(self, demand: Demand) -> bool:
        """A pod may still have a placement from the gang or group that it was in before.

        Such a hold is dropped. Such a commit must end first, and then this returns False.
        """
        holds, placed = self._session.holds, {pod.placement for pod in demand.pods if pod.placement}
        placed.difference_update(*(hold.placements for hold in holds.of(demand.gang)))
        if not placed:
            return True
        self._displace(*(hold for hold in holds if not placed.isdisjoint(hold.placements)))
        if not (free := all(each.held for each in placed)):
            self._handle.review_at(demand.gang, self._session.now + 1)
        return free

    def follow(self, group: GangGroup, demand: Demand, error: FitError) -> None:
        """The gang waits for the same reason as an equal one, without an attempt of its own."""
        self._exclude(group)
        self._show(demand.gangs, demand, error)

    def recover(self, gang: Gang) -> None:
        """After a fault, give back all that the gang has not bound, and leave it alone for a while."""
        self._pool.leave(gang)
        self._session.holds.release(gang)
        self._handle.review_at(gang, self._session.now + FAULT_PAUSE)
        state = self._session.state(gang)
        if state.phase is not Phase.BINDING:  # a commit pauses the members that it could not bind
            state.paused_until = self._session.now + FAULT_PAUSE
        if state.abort:
            state.abort()

    def _exclude(self, group: GangGroup) -> None:
        """Remember the members that were left out of the demand, and when each may be tried again."""
        for gang in group.members:
            state = self._session.state(gang)
            state.excluded = {uid: why for uid, why in group.excluded.items() if uid in gang.members}
            state.held_before = False
            if (retry_at := min((why.retry_at for why in state.excluded.values()), default=inf)) < inf:
                self._handle.review_at(gang, retry_at)

    def _set_phase(self, gangs: list[Gang], phase: Phase, abort: Callable[[], None] | None = None) -> None:
        for gang in gangs:
            state = self._session.state(gang)
            state.phase, state.abort = phase, abort
            if phase is Phase.IDLE:
                self._handle.review(gang)

    def _hold(self, hold: Hold) -> None:
        """Choosing the nodes for a hold again is no new decision."""
        if not self._session.holds.of(hold.gang, [hold.cause]):
            self._handle.decisions.held(hold)
        self._session.holds.put(hold)

    def _displace(self, *holds: Hold) -> None:
        for hold in holds:
            self._session.holds.drop(hold)
            self._handle.review(hold.gang)

    def _allocate(self, attempt: Attempt, outcome: Allocate, dry_run: bool) -> None:
        session, cluster, plan = self._session, self._session.cluster, outcome.plan
        # Placeholders have shown that the later pods fit. A hold, made below, keeps their room.
        for placement in plan.required:
            if is_placeholder(placement.pod):
                attempt.txn.remove(placement)
        plan.required = [each for each in plan.required if not is_placeholder(each.pod)]
        # Once the commit owns the placements, it is the commit that releases them after a fault.
        commit = Commit(
            session, self._handle, attempt.demand, plan, outcome.loan, self._committed, dry_run=dry_run
        )
        self.commits.add(commit)
        self._set_phase(commit.gangs, Phase.BINDING, commit.abort)
        attempt.txn.keep()
        cluster.changes.events.add(Change.PODS)
        for hold in attempt.own_holds:
            self._end_own_hold(hold)
        self._displace(*outcome.displaced)
        for gang in commit.gangs:
            state = session.state(gang)
            state.fit_error, state.asking_since, state.exhaustions, state.budgets = None, None, 0, {}
            state.had_hold = False
            self._pool.leave(gang)
        for gang in dict.fromkeys((*commit.gangs, *(hold.gang for hold in attempt.own_holds))):
            if gang not in commit.gangs:
                self._handle.review(gang)
            if (rest := future_members.remainder(session, gang)) and rest.until > session.now:
                self._hold(rest)
        self._provisioning.withdraw(attempt.demand)
        commit.advance()

    def _end_own_hold(self, hold: Hold) -> None:
        """The plan took the hold's placements out of the ledgers. Room that it did not use is now free."""
        cluster = self._session.cluster
        self._session.holds.drop(hold)
        for each in hold.placements:
            if not (each.pod.placement and each.pod.placement.node is each.node):
                cluster.freed(each.node)
                cluster.nodes.retire(each.node)

    def _committed(self, commit: Commit) -> None:
        self.commits.discard(commit)
        self._set_phase(commit.gangs, Phase.IDLE)

    def _evict(
        self,
        gangs: list[Gang],
        causes: dict[Pod, str],
        reason: str,
        message: str,
        then: Callable[[bool], None],
    ) -> None:
        def ended(went: bool) -> None:
            self._set_phase(gangs, Phase.IDLE)
            then(went)

        eviction = Eviction(
            self._session, self._handle, self._queues, gangs[0], causes, reason, message, ended
        )
        self._set_phase(gangs, Phase.EVICTING, eviction.abort)
        eviction.start()

    def _preempted(self, hold: Hold, went: bool) -> None:
        hold.nominated |= went
        if not hold.nominated:
            self._session.holds.drop(hold)

    def _give_up(self, gangs: list[Gang], outcome: GiveUp) -> None:
        session, state = self._session, self._session.state(gangs[0])
        if outcome.torn and not state.given_up:
            state.given_up = True
            message = f"{outcome.message} {outcome.warning}"
            self._handle.writes.record_event(gangs[0].subject, "GangTorn", message, warning=True)
            self._handle.review(gangs[0])
        for gang in gangs if outcome.torn else ():
            session.holds.release(gang, (each for each in Cause if each not in FOR_MEMBERS))
        waves = [wave for wave in outcome.waves if wave]
        cause, reason = ("torn", "GangTorn") if outcome.torn else ("restart", "GangRestarted")

        def next_wave(_: bool) -> None:
            if all(pod.evicting or pod.stage is not Stage.BOUND for pod in waves[0]):
                self._give_up(gangs, outcome._replace(waves=waves[1:]))

        if waves:
            self._evict(gangs, dict.fromkeys(waves[0], cause), reason, outcome.message, next_wave)

    def _let_go(self, gang: Gang, until: float) -> None:
        state, rest = self._session.state(gang), until - self._session.now
        state.scale_up_failures += 1
        state.quiet_until = state.asking_since = until
        message = f"Gang {gang} let its new nodes go: the rest did not come. It asks again in {rest:.0f}s."
        self._handle.writes.record_event(gang.subject, "ScaleUpTimedOut", message, warning=True)

    def _wait(self, gangs: list[Gang], attempt: Attempt | None, error: FitError, *, holding: bool) -> None:
        """A group waits as one, under its first gang. Without an attempt, only a change to it can help."""
        for gang in gangs[1:] if holding else gangs:
            self._session.holds.release(gang, FOR_MEMBERS)
        for gang in gangs[1:] if attempt else gangs:
            self._pool.leave(gang)
        if attempt:
            gangs = [*gangs, *self._pool.put(attempt, error)]
            profile = attempt.demand.pods[0].shape.spec.scheduler_name
            self._handle.metrics.attempts.labels("unschedulable", profile).inc()
            state = self._session.state(attempt.demand.gang)
            state.exhaustions, state.budgets = (
                (state.exhaustions + 1, attempt.budgets) if attempt.exhausted else (0, {})
            )
        elif self._session.now < error.retry_at < inf:
            self._handle.review_at(gangs[0], error.retry_at)
        self._show(gangs, attempt.demand if attempt else None, error)

    def _show(self, gangs: list[Gang], demand: Demand | None, error: FitError) -> None:
        if demand and error.reason is Reason.UNSCHEDULABLE:
            self._session.state(demand.gang).asking_since = asking_since(self._session, demand)
            if Context.PREEMPTING not in error.context:
                self._provisioning.ask(demand)
        for gang in gangs:
            self.conditions.show(gang, error)
            self._scale_signal.notice(gang)

    def flush(self, changes: Changes) -> None:
        """Write the conditions of the pods whose reason to wait has changed."""
        self._scale_signal.refresh(changes)
        self.conditions.flush()

    @property
    def wake_at(self) -> float | None:
        """When `flush` next has something to do."""
        return self._session.now if self.conditions.has_work else self._scale_signal.wake_at
