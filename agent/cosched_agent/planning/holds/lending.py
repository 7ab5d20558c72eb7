"""Lending held room, so that it does not idle while its gang waits for other pods to end.

Work that is sure to end before the gang could start may have the room at once. So may work that is expected
to, on condition that it can be evicted if the gang is ready first. When the room has been held for
`lendAfter`, so may any work that a controller would create again. Work that cannot be put back waits four
times as long, and only while the gang is behind a pod with no end in sight.
"""

from collections.abc import Iterator
from math import ceil, inf
from typing import NamedTuple

from cosched import duration, record
from cosched.record import Loan
from cosched_agent.model import Pod
from cosched_agent.model.deadlines import ends_by, runs_for_good
from cosched_agent.planning.fit.demand import Demand
from cosched_agent.planning.holds.hold import FOR_MEMBERS, PATIENT, Cause, Hold, holder_name
from cosched_agent.planning.holds.loans import lent_by
from cosched_agent.planning.session import Session

_DAY = 86400.0
_PATIENCE_FOR_OTHERS = 4


class Borrower(NamedTuple):
    ends_by: float
    expected_end: float  # infinite unless it may be evicted for running longer
    recallable: bool
    finite: bool  # a gang could wait for it to end


class Offer(NamedTuple):
    """To whom a hold lends its room."""

    ending_by: float = -inf
    expected_by: float = -inf
    recallable_from: float = inf
    finite_from: float = inf

    def takes(self, borrower: Borrower, now: float) -> bool:
        later = (borrower.recallable and self.recallable_from <= now) or (
            borrower.finite and self.finite_from <= now
        )
        return later or borrower.ends_by <= self.ending_by or borrower.expected_end <= self.expected_by


def borrower_of(session: Session, demand: Demand) -> Borrower:
    pods, store, run_times = demand.pods, session.cluster.store, session.cluster.run_times
    recalls = session.cluster.recalls

    def evictable(pod: Pod) -> bool:
        guarded = session.cluster.budgets.of(pod)
        return pod.preemptible and not guarded and not recalls.spent(pod)

    # Evicting a part of a gang that runs already would cost more than the loan was worth.
    whole = session.settings.evictions and not any(pod_set.running for pod_set in demand.pod_sets)
    may_evict = whole and all(map(evictable, pods))
    recallable = may_evict and all(pod.obj.metadata.controller for pod in pods)
    # A pod that nothing would create again is put at risk only by its owner's own word.
    estimates = map(run_times.estimate, {pod.shape: pod for pod in pods}.values() if may_evict else ())
    lasts = max(
        (each.seconds if each and (recallable or each.stated) else inf for each in estimates), default=inf
    )
    end = max(ends_by(store, pod, session.now) for pod in pods)
    # A job that was recalled is likely to be long, and the gang would have to wait for the whole of it.
    barred = any(session.now < recalls.last(pod) + _DAY for pod in pods if recalls.spent(pod))
    return Borrower(end, session.now + lasts, recallable, not (barred or any(map(runs_for_good, pods))))


def offers(session: Session) -> Iterator[tuple[Hold, Offer]]:
    settings, now = session.settings.holds, session.now
    after = duration.seconds(settings.lend_after) or inf
    for hold in session.holds.where(lambda hold_class: hold_class.cause in PATIENT):
        start_by = inf if hold.start_by is None else hold.start_by
        open_from = _open_to_all_from(session, hold)
        yield (
            hold,
            Offer(
                start_by if settings.backfill and start_by < inf else -inf,
                min(hold.expected_start or -inf, now + _DAY) if settings.backfill else -inf,
                hold.since + after if start_by > now + after else inf,
                max(open_from, _stated_end(session, hold)) if open_from < inf else inf,
            ),
        )


def _open_to_all_from(session: Session, hold: Hold) -> float:
    after = duration.seconds(session.settings.holds.lend_after) or inf
    distant = hold.start_by is None or hold.start_by > session.now + _DAY
    if hold.cause is not Cause.REPAIR and distant and _blocked(session, hold):
        return hold.since + after * _PATIENCE_FOR_OTHERS
    return inf


def turn_ends(session: Session, hold: Hold) -> float:
    """From when the hold no longer keeps other gangs from getting one. It stays, and comes before theirs."""
    return min(_open_to_all_from(session, hold), hold.since + _DAY) if hold.cause is Cause.STARVATION else inf


def _blocked(session: Session, hold: Hold) -> bool:
    """Whether a pod with no end in sight is in the way.

    Borrowers do not count, or they could follow each other, unless a min keeps them from being recalled.
    """
    return any(_without_deadline(session, hold))


def _without_deadline(session: Session, hold: Hold) -> Iterator[Pod]:
    pods = (each.pod for each in hold.victims if each.pod.placement is each)
    original = (pod for pod in pods if not (pod.record and pod.record.loan) or _kept_by_min(pod, hold))
    return (pod for pod in original if ends_by(session.cluster.store, pod, session.now) > session.now + _DAY)


def _kept_by_min(pod: Pod, hold: Hold) -> bool:
    return pod.placement not in hold.recallable and lent_by(pod, hold.gang)


def _stated_end(session: Session, hold: Hold) -> float:
    """When those pods will be overdue, if all of them say that they end within a day."""
    last = -inf
    for pod in _without_deadline(session, hold):
        last = max(last, pod.started + (session.cluster.run_times.stated(pod) or inf))
        if last > session.now + _DAY:
            return -inf
    return min(last + duration.seconds(session.settings.holds.lend_after), hold.since + _DAY)


def lenders(session: Session, demand: Demand) -> dict[Hold, Offer]:
    if not (found := {hold: offer for hold, offer in offers(session) if hold.gang not in demand.gangs}):
        return {}
    borrower = borrower_of(session, demand)
    return {hold: offer for hold, offer in found.items() if offer.takes(borrower, session.now)}


def continued_loan(session: Session, demand: Demand, own_holds: list[Hold]) -> Loan | None:
    """A borrowing gang's new members are on the same loan, or replacing them would end it."""
    if not (session.holds and session.cluster.victim_index.loans):
        return None
    vacated = (each.pod for hold in own_holds if hold.cause is Cause.VACANCY for each in hold.placements)
    records = (
        *(pod.record for pod_set in demand.pod_sets for pod in pod_set.running),
        *(record.read(pod.obj.metadata) for pod in vacated),
    )
    for found in dict.fromkeys(each.loan for each in records if each and each.loan):
        holds = session.holds.where(lambda hold_class: hold_class.cause in FOR_MEMBERS)
        if any(record.tag(holder_name(hold.gang)) in record.tags(found.holders) for hold in holds):
            return found
    return None


def loan(session: Session, demand: Demand, used: dict[Hold, Offer]) -> Loan:
    """A pod that promised to end in time may be evicted once that time has passed."""
    borrower, holders = borrower_of(session, demand), record.roster(holder_name(hold.gang) for hold in used)
    if all(borrower.ends_by <= offer.ending_by for offer in used.values()):
        return Loan(holders, ceil(borrower.ends_by))
    if borrower.recallable:
        return Loan(holders, int(session.now))
    in_time = all(borrower.expected_end <= offer.expected_by for offer in used.values())
    return Loan(holders, ceil(borrower.expected_end) if in_time else 0)
