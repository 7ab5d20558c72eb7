"""Preempt: evict pods only when the whole demand then fits, and hold the room for it."""

from dataclasses import replace
from functools import partial
from math import inf

from cosched_agent.model import Change, Transaction
from cosched_agent.model.deadlines import ends_by
from cosched_agent.placement.resources import slots
from cosched_agent.planning.actions.decision import Attempt, Preempt, Reserve, Wait
from cosched_agent.planning.fit.bounds import may_fit
from cosched_agent.planning.fit.gang_fit import Fit
from cosched_agent.planning.fit.preemption.search import find_preemption
from cosched_agent.planning.holds.hold import Cause, Hold, lift
from cosched_agent.planning.holds.loans import loans_of
from cosched_agent.planning.holds.precedence import outranked

_DEPARTMENT_PATIENCE = 300.0
_CHECK_EVERY = 30.0  # seconds, because a victim may get stuck
_BINDING_PATIENCE = 3.0  # seconds for which a new demand waits for a possible victim's Bindings


def preempt(attempt: Attempt) -> Preempt | Reserve | Wait | None:
    session, demand, preemptor = attempt.session, attempt.demand, attempt.preemptor
    if (patient_until := _patient_until(attempt)) > session.now:
        preemptor = replace(preemptor, owed=())
    earlier, check_at = session.holds.of(demand.gang, [Cause.PREEMPTION]), session.now + _CHECK_EVERY
    may_evict = (
        earlier
        or preemptor.has_victims()
        or loans_of(session.cluster, demand.gang, owed=bool(preemptor.owed))
    )
    if not (session.settings.evictions and may_evict) or attempt.hopeless:
        return Wait(patient_until) if patient_until > session.now else None
    lifted = attempt.own_holds + outranked(session, demand, preemptor)
    if earlier and _still_good(attempt, earlier[0], lifted):
        return Reserve(earlier[0], retry_at=check_at)
    attempt.searched_victims = True
    with Transaction(session.cluster) as txn:
        lift(txn, lifted)
        plan, causes, retry_at, events = find_preemption(session, demand, preemptor, attempt.budget)
    if plan is None:
        retry_at = min(retry_at, patient_until) if patient_until > session.now else retry_at
        return Wait(retry_at, frozenset((Change.RELEASE, *events)))
    # A pod that is still being bound cannot be taken yet, but would lose less work than any that runs.
    # A demand that fits without victims would be bound elsewhere if it waited.
    soon = retry_at <= min(pod.created for pod in demand.pods) + _BINDING_PATIENCE
    if causes and soon and not (attempt.fits or earlier):
        return Wait(retry_at, frozenset((Change.RELEASE, *events)))

    nominated = any(each.nominated for each in earlier)
    # It keeps its turn among the gangs that hold room.
    before = session.holds.of(demand.gang, (Cause.STARVATION, Cause.PREEMPTION))
    since = before[0].since if before else session.now
    hold = Hold(
        demand.gang, Cause.PREEMPTION, plan.required, since, nominated=nominated, victims=plan.victims
    )
    if not causes:
        return Reserve(hold, retry_at=check_at)
    why = [f"has the higher priority {preemptor.priority}"] if "priority" in causes.values() else []
    if "reclaim" in causes.values() and preemptor.leaf:
        lent = f"takes back what quota {preemptor.owed[0].quota.path} lent" if preemptor.owed else ""
        why.append(lent or f"has the better claim to what both borrow, under quota {preemptor.leaf.path}")
    if "recall" in causes.values():
        why.append("now needs the room that was held for it and lent")
    subject = f"{'pod' if demand.gang.lone else 'gang'} {demand.gang}"
    return Preempt(hold, causes, f"Preempted by {subject}, which {' and '.join(why)}.", check_at)


def _patient_until(attempt: Attempt) -> float:
    """Where the nodes have room and only a max is in the way, a department's min is reclaimed after a while.

    In ACK's worked example of a quota tree, a team first gets its own min and no more. This keeps it true.
    """
    preemptor, placer = attempt.preemptor, attempt.session.placer
    above = preemptor.owed and all(each.quota is not preemptor.leaf for each in preemptor.owed)
    if (
        above
        and attempt.fit_error.overdraft
        and may_fit(placer, attempt.demand, partial(slots, placer.cluster))
    ):
        return min(pod.created for pod in attempt.demand.pods) + _DEPARTMENT_PATIENCE
    return 0.0


def _still_good(attempt: Attempt, hold: Hold, lifted: list[Hold]) -> bool:
    """Whether the demand fits where it is held, once the same victims have left."""
    session = attempt.session
    pinned = {each.pod.uid: each.node for each in hold.standing()}
    leaving = [each for each in hold.victims if each.pod.placement is each and each.pod.leaving]
    with Transaction(session.cluster) as txn:
        lift(txn, lifted)
        for placement in leaving:
            if ends_by(session.cluster.store, placement.pod, session.now) < inf:
                txn.remove(placement)
        return bool(leaving) and Fit(session.placer, txn, pinned=pinned).run(attempt.demand) is not None
