"""What coschedctl may ask of the core, besides stepping a Scheduler with messages."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from math import inf
from typing import NamedTuple

import msgspec

from cosched.quantity import Amounts
from cosched_agent.model import Cluster, Gang, Node, Placement, Pod, Stage
from cosched_agent.model.deadlines import OVERDUE
from cosched_agent.model.owners import owners, submitted
from cosched_agent.placement.devices.usage import CardUsage, NumaUsage, describe
from cosched_agent.placement.filter_result import Code
from cosched_agent.planning.actions.hold import due_at
from cosched_agent.planning.fit.bounds import could_ever_fit
from cosched_agent.planning.fit.demand import Demand, gang_group_of, read_demand
from cosched_agent.planning.fit.flavors import by_flavor, flavors_of
from cosched_agent.planning.fit.tiers import tiers_of
from cosched_agent.planning.holds.hold import FOR_MEMBERS
from cosched_agent.planning.queue.active import entry_of, rank
from cosched_agent.planning.quota_upkeep import restore_history
from cosched_agent.planning.reasons import Context, FitError, Reason
from cosched_agent.planning.status.accounting.meter import Days
from cosched_agent.planning.status.decisions import Evicted
from cosched_agent.planning.status.estimates.starts import estimated_starts, later_of
from cosched_agent.planning.status.explain.advice import advise, advise_blindly, advise_queued
from cosched_agent.planning.status.explain.expected_start import expected_start
from cosched_agent.planning.status.explain.obstacles import Obstacles, obstacles_of, stuck_pods
from cosched_agent.planning.status.explain.shortfalls import fit_sentence, shortfalls
from cosched_agent.planning.status.namespaces.waits import IN_LINE
from cosched_agent.planning.status.network import gang_network, level_names, node_path
from cosched_agent.planning.status.quotas import unknown_in
from cosched_agent.quota.accounts import Overdraft
from cosched_agent.scheduler import Scheduler

__all__ = ["CardUsage", "Cluster", "Code", "Context", "FitError", "Gang", "Node", "NumaUsage", "Overdraft"]
__all__ += ["by_flavor", "gang_network", "later_of", "level_names", "node_path", "unknown_in"]
__all__ += ["IN_LINE", "OVERDUE", "Evicted", "Pod", "Reason", "Stage", "describe", "tiers_of"]
__all__ += ["advise_blindly", "advise_queued", "fit_sentence", "owners", "shortfalls", "submitted"]


class Waiting(NamedTuple):
    """A gang that waits for room or quota."""

    place: int  # in the order in which gangs are attempted, from 1
    hopeless: bool  # it would not fit even an empty cluster
    hold_at: float  # when it may start to have room held
    held: list[Node]
    start_by: float | None
    victims: list[Pod]


def waiting(scheduler: Scheduler) -> dict[Gang, Waiting]:
    session, cluster, found = scheduler.session, scheduler.cluster, []
    for gang, state in list(session.states.items()):
        if state.fit_error and state.fit_error.reason in IN_LINE and gang.by_stage().waiting:
            demand = read_demand(session, group := gang_group_of(session, gang))
            if isinstance(demand, Demand) and gang in demand.gangs:
                order = rank(cluster, entry_of(session, group))
                found.append((order, gang, demand))
    line = {}
    for place, (_, gang, demand) in enumerate(sorted(found, key=lambda each: each[0]), 1):
        holds = session.holds.of(demand.gang, FOR_MEMBERS)
        nodes = [each.node for hold in holds for each in hold.standing()]
        victims = [each.pod for hold in holds for each in hold.victims if not each.pod.terminating]
        hopeless, start_by = not could_ever_fit(session.placer, demand), holds[0].start_by if holds else None
        line[gang] = Waiting(place, hopeless, due_at(session, demand), nodes, start_by, victims)
    return line


def advice(scheduler: Scheduler, gang: Gang, error: FitError) -> list[str]:
    """What would unblock the gang. This may cost as much as an attempt to schedule it."""
    session, obstacles = scheduler.session, Obstacles()
    if error.reason in IN_LINE:
        demand = read_demand(session, gang_group_of(session, gang))
        if isinstance(demand, Demand):
            obstacles = obstacles_of(session, demand, error, stuck_pods(session.cluster))
    return advise(error, obstacles)


def estimated_start(scheduler: Scheduler, gang: Gang) -> float | None:
    """If nothing were ahead of the gang. This may cost as much as an attempt to schedule it."""
    demand = read_demand(scheduler.session, gang_group_of(scheduler.session, gang))
    return expected_start(scheduler.session, demand) if isinstance(demand, Demand) else None


def played_starts(scheduler: Scheduler, line: Iterable[Gang]) -> dict[Hashable, float]:
    """By gang, and by the UID of a queued job. `later_of` makes an estimate of one."""
    work = estimated_starts(scheduler.session, scheduler.queues, line)
    while True:
        try:
            next(work)
        except StopIteration as done:
            return dict(done.value)


def fit_error(scheduler: Scheduler, pod: Pod) -> FitError | None:
    return scheduler.session.fit_error_of(pod)


def held(scheduler: Scheduler) -> Iterator[Placement]:
    return (each for hold in scheduler.session.holds for each in hold.standing())


def usage(scheduler: Scheduler, until: float) -> Days:
    """What a scheduler that was made with `metering` has counted since the last call."""
    accountant = scheduler.reports.accountant
    return accountant.take(until) if accountant else {}


def recall_past(cluster: Cluster) -> None:
    """Count past borrowing as the leader does, which also leaves out what it cannot read."""
    with suppress(msgspec.ValidationError):
        restore_history(cluster)


def charge(scheduler: Scheduler, pod: Pod) -> Amounts:
    """What the pod costs its quota. One that waits counts under a flavor only if it can use no other."""
    quotas = scheduler.cluster.quotas
    if pod.stage is Stage.BOUND and pod.placement:
        return quotas.charge_of(pod.placement)
    flavors = flavors_of(scheduler.session.placer, [pod.shape])
    return quotas.charge(pod.charge, flavors[0]) if len(flavors) == 1 else pod.charge


def last_retry(scheduler: Scheduler) -> float:
    """The latest moment at which time alone is known to change why a gang waits."""
    errors = (state.fit_error for state in scheduler.session.states.values())
    times = (each.retry_at for each in errors if each and not each.rechecks)
    return max((each for each in times if each < inf), default=0.0)
