"""Allocate: place the demand in free room, or else also in held room that it may take."""

from itertools import chain

from cosched_agent.model import Cluster
from cosched_agent.planning.actions.decision import Allocate, Attempt, Outcome, Wait
from cosched_agent.planning.actions.preempt import preempt
from cosched_agent.planning.fit.flavors import whole_gang_choices
from cosched_agent.planning.fit.gang_fit import Fit, Plan
from cosched_agent.planning.holds.hold import Hold, lift
from cosched_agent.planning.holds.lending import Offer, continued_loan, lenders, loan
from cosched_agent.planning.holds.loans import within_min
from cosched_agent.planning.holds.precedence import outranked
from cosched_agent.planning.reasons import FitError, Reason


def allocate(attempt: Attempt) -> Outcome | Wait:
    session, demand, txn = attempt.session, attempt.demand, attempt.txn
    yielding, lending = list[Hold](), dict[Hold, Offer]()
    plan = first = _place(attempt, [])
    if isinstance(first, FitError) and session.holds:
        yielding, lending = outranked(session, demand, attempt.preemptor), lenders(session, demand)
        lending = {
            hold: offer
            for hold, offer in lending.items()
            if hold not in yielding and _waits(session.cluster, hold)
        }
        # Room that it may take is better than room that it must give back.
        plan = _place(attempt, yielding) if yielding else first
        lending = lending if isinstance(plan, FitError) else {}
        plan = _place(attempt, [*yielding, *lending]) if lending else plan
    if isinstance(plan, FitError):
        return Wait(fit_error=first if isinstance(first, FitError) else plan)
    if plan.would_rather_preempt:
        txn.undo()
        attempt.fits = True
        if (outcome := preempt(attempt)) and not isinstance(outcome, Wait):
            attempt.fit_error = FitError(Reason.UNSCHEDULABLE, "Preempting, as its ResourcePolicy asks.")
            return outcome
        lift(txn, attempt.own_holds)
        for placement in plan.required + plan.surplus:
            txn.add(placement)
    continued = continued_loan(session, demand, attempt.own_holds)
    if plan is first:
        return Allocate(plan, [], continued)
    used = set(plan.nodes.values())
    lent = {hold: offer for hold, offer in lending.items() if used & hold.nodes}
    displaced = [hold for hold in yielding if used & hold.nodes]
    return Allocate(plan, displaced, loan(session, demand, lent) if lent else continued)


def _waits(cluster: Cluster, hold: Hold) -> bool:
    """Whether a pod that cannot be recalled is still in its way.

    If not, a borrower would be evicted at once.
    """
    standing = (each for each in hold.victims if each.pod.placement is each)
    return any(each not in hold.recallable or within_min(cluster, each, hold.gang) for each in standing)


def _place(attempt: Attempt, borrowed: list[Hold]) -> Plan | FitError:
    """A plan stays in the transaction, in place of the demand's own holds."""
    placer, demand, txn = attempt.session.placer, attempt.demand, attempt.txn
    held_at = {each.pod.uid: each.node for hold in attempt.own_holds for each in hold.standing()}
    lent = [each for hold in borrowed for each in hold.standing()]
    lift(txn, attempt.own_holds + borrowed)
    fit = Fit(placer, txn) if borrowed else Fit(placer, txn, explain=True, budget=attempt.budget("fit"))
    tries = (Fit(placer, txn, within=nodes) for nodes in whole_gang_choices(placer, demand))
    plan = next(filter(None, (each.run(demand, surplus=not borrowed) for each in chain(tries, [fit]))), None)
    # Packing is a heuristic, and may miss the very placement for which room was made.
    if plan is None and held_at:
        plan = Fit(placer, txn, pinned=held_at).run(demand)
    if plan is None:
        txn.undo()
        return fit.fit_error
    for placement in lent:
        txn.add(placement)
    return plan
