"""Hold: keep room as it frees up, for a gang that would otherwise be overtaken for ever."""

from dataclasses import replace
from functools import partial
from math import inf

from cosched_agent.model import Change, Transaction
from cosched_agent.placement.resources import slots
from cosched_agent.planning.actions.decision import Attempt, Reserve, Wait
from cosched_agent.planning.fit.bounds import may_fit, reach
from cosched_agent.planning.fit.demand import Demand, Purpose
from cosched_agent.planning.fit.flavors import allowed_nodes
from cosched_agent.planning.fit.preemption.endings import Endings
from cosched_agent.planning.fit.preemption.victim_selection import VictimSelection
from cosched_agent.planning.holds.hold import EXCLUSIVE, FOR_MEMBERS, Cause, Hold, lift
from cosched_agent.planning.holds.lending import lenders, turn_ends
from cosched_agent.planning.holds.precedence import later_holds, outranked
from cosched_agent.planning.order import patience
from cosched_agent.planning.session import Session

_REPLAN_AFTER, _REPLAN_PER_MEMBER = 10.0, 0.1  # seconds
_HOLDS_A_NAMESPACE = 2  # on the same nodes, so that holds whose turn has ended do not pile up
_CAUSES = {
    Purpose.REPAIR: Cause.REPAIR,
    Purpose.REPLACE: Cause.REPLACEMENT,
    Purpose.START: Cause.STARVATION,
    Purpose.ENLARGE: Cause.STARVATION,
}


def due_at(session: Session, demand: Demand) -> float:
    """When the demand has waited long enough. A torn gang and a replacement do not wait."""
    if _CAUSES.get(demand.purpose) is Cause.STARVATION:
        return min(pod.created for pod in demand.pods) + patience(session, demand.gang, demand.pods)
    return inf if demand.purpose is Purpose.SURPLUS or session.state(demand.gang).given_up else 0.0


def _cluster_is_full(attempt: Attempt) -> bool:
    """The max of a tree's root is often the cluster's size, and then says only that the nodes lack room."""
    over, placer = attempt.fit_error.overdraft, attempt.session.placer
    if not (over and over.limit == "max" and over.quota.children and over.quota.parent is None):
        return False
    return not may_fit(placer, attempt.demand, partial(slots, placer.cluster))


def hold(attempt: Attempt) -> Reserve | Wait | None:
    session, demand, placer = attempt.session, attempt.demand, attempt.session.placer
    if not (attempt.lacks_room or _cluster_is_full(attempt)) or attempt.hopeless:
        return None
    if (due := due_at(session, demand)) > session.now:
        return Wait(due)
    cause, now = _CAUSES[demand.purpose], session.now
    earlier = next(iter(session.holds.of(demand.gang, [cause])), None)
    if earlier:
        usable = [each for each in earlier.standing() if placer.eligible(each.pod.shape)[each.node.row]]
        replan_at = earlier.planned + max(_REPLAN_AFTER, demand.needed * _REPLAN_PER_MEMBER)
        if len(usable) != demand.needed:
            earlier = replace(earlier, placements=[])
        elif now < replan_at:
            return Reserve(earlier, retry_at=replan_at)
    lifted = attempt.own_holds + outranked(session, demand, attempt.preemptor, patient=True)
    nodes = reach(placer, demand)
    if cause is Cause.STARVATION and not earlier:
        rivals = [each for each in session.holds.rivals(demand.gangs, nodes, EXCLUSIVE) if each not in lifted]
        mates = sum(each.gang.namespace == demand.gang.namespace for each in rivals)
        if mates >= _HOLDS_A_NAMESPACE or any(turn_ends(session, each) > now for each in rivals):
            return Wait(events=frozenset((Change.HOLD_ENDED,)))
        if now < session.holds.next_turn:
            return Wait(session.holds.next_turn)
    # Room may be held twice: by a gang whose turn has ended, and by a later one that will borrow it.
    lending = (each for each in lenders(session, demand) if turn_ends(session, each) <= now)
    later = later_holds(session, demand)
    shared = (*lending, *later) if cause is Cause.STARVATION else ()
    with Transaction(session.cluster) as txn:
        lift(txn, dict.fromkeys((*lifted, *shared)))
        budget, endings = (
            attempt.budget("hold"),
            Endings(session.cluster, demand, owed=bool(attempt.preemptor.owed)),
        )
        plan = VictimSelection(placer, demand, endings, budget, allowed_nodes(placer, demand)).run()
    if plan is None:
        keep = earlier and earlier.placements and budget.exhausted
        return Reserve(earlier) if earlier and keep else Wait(events=frozenset((Change.RELEASE,)))
    # A new leader does not know when the hold began. If its turn began again, the next would be lost.
    state = session.state(demand.gang)
    restored = cause is Cause.STARVATION and state.held_before and state.had_hold
    since = earlier.since if earlier else due if restored else now
    held = Hold(demand.gang, cause, plan.required, since, victims=plan.victims, planned=now)
    held.start_by, held.expected_start = endings.latest_start(plan), endings.expected_start(plan)
    held.recallable = endings.recallable(plan)
    # Once it holds room, it ends only the holds that are in its way. Others would be made again at once.
    beside = (each for each in session.holds.rivals(demand.gangs, nodes, FOR_MEMBERS) if each in lifted)
    own = held.nodes
    return Reserve(
        held, tuple(each for each in beside if not earlier or (each not in later and own & each.nodes))
    )
