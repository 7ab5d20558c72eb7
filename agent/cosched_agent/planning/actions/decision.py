"""What an action is given, and what it may return."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple

from cosched.record import Loan
from cosched_agent.model import ClusterEvent, Pod, Transaction
from cosched_agent.planning.budget import BASE, MOST_DOUBLINGS, Budget
from cosched_agent.planning.fit.bounds import could_ever_fit
from cosched_agent.planning.fit.demand import Demand, GangGroup
from cosched_agent.planning.fit.gang_fit import Plan
from cosched_agent.planning.fit.preemption.preemptor import Preemptor
from cosched_agent.planning.holds.future_members import inherited
from cosched_agent.planning.holds.hold import Hold
from cosched_agent.planning.reasons import FitError, Reason
from cosched_agent.planning.session import Session

_DIAGNOSIS, _SEARCH = 8, 32  # the least that a failed attempt and a search for victims cost


@dataclass
class Attempt:
    """One attempt to schedule a demand. An action may change the ledgers only through a transaction."""

    session: Session
    txn: Transaction
    group: GangGroup
    demand: Demand
    fit_error: FitError = field(default=FitError(Reason.UNSCHEDULABLE, ""))  # why it did not fit as it is
    fits: bool = False  # as it is, but its ResourcePolicy would rather preempt
    searched_victims: bool = False
    budgets: dict[str, Budget] = field(default_factory=dict)  # of each search that was made

    def budget(self, search: str) -> Budget:
        """A gang that ran out last time gets more, and does not try again what it has ruled out."""
        if search not in self.budgets:
            state = self.session.state(self.demand.gang)
            budget = self.budgets[search] = Budget(BASE << min(state.exhaustions, MOST_DOUBLINGS))
            if last := state.budgets.get(search):
                budget.ruled_out |= {key: set(rows) for key, rows in last.ruled_out.items()}
        return self.budgets[search]

    def __post_init__(self) -> None:
        self._clock = self.session.cluster.nodes.clock

    @property
    def operations(self) -> int:
        """A measure of the work done so far, in which placing one pod is about 1."""
        tried = (self.session.cluster.nodes.clock - self._clock) // 2
        searched = sum(each.spent + _SEARCH * (name != "fit") for name, each in self.budgets.items())
        return _DIAGNOSIS + len(self.demand.pods) // 8 + tried + searched

    @property
    def exhausted(self) -> bool:
        return any(each.exhausted for each in self.budgets.values())

    @cached_property
    def own_holds(self) -> list[Hold]:
        session, gangs = self.session, self.demand.gangs
        own = (hold for gang in gangs for hold in (*session.holds.of(gang), *inherited(session, gang)))
        return list(dict.fromkeys(own))

    @cached_property
    def preemptor(self) -> Preemptor:
        return Preemptor.of(self.session.placer, self.demand, self.session.holds)

    @cached_property
    def hopeless(self) -> bool:
        return not could_ever_fit(self.session.placer, self.demand)

    @property
    def lacks_room(self) -> bool:
        return self.fit_error.reason is Reason.UNSCHEDULABLE


class Allocate(NamedTuple):
    """Bind the plan, whose placements are in the attempt's transaction."""

    plan: Plan
    displaced: list[Hold]  # the holds of others that give way to it
    loan: Loan | None = None  # if it borrows held room


class Reserve(NamedTuple):
    """Hold room. The hold may be one that stands already."""

    hold: Hold
    displaced: tuple[Hold, ...] = ()
    retry_at: float = inf


class Preempt(NamedTuple):
    """Hold room, and evict the pods that are in it."""

    hold: Hold
    causes: dict[Pod, str]  # each victim, with its label in the metrics
    message: str
    retry_at: float


class GiveUp(NamedTuple):
    """Evict the gang's own members, so that it can start again whole."""

    waves: list[list[Pod]]  # each goes once the one before it has gone
    torn: bool
    message: str
    warning: str = ""
    retry_at: float = inf


class LetGo(NamedTuple):
    """Release the new nodes that were held, and ask for none for a while."""

    retry_at: float


class Wait(NamedTuple):
    """This action can do nothing now, and the next one is tried."""

    retry_at: float = inf
    events: frozenset[ClusterEvent] = frozenset()
    fit_error: FitError | None = None


Outcome = Allocate | Reserve | Preempt | GiveUp | LetGo


class Decision(NamedTuple):
    """The one value that the queue, the conditions and `explain` all read."""

    group: GangGroup
    attempt: Attempt | None  # None if nothing can be asked for yet
    outcome: Outcome | None
    fit_error: FitError | None  # None if the gang is to be bound
