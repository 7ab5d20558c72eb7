"""What a leader knows besides the cluster. Actions read it, and change nothing in it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

from cosched_agent.model import Gang, Pod
from cosched_agent.placement.placer import Placer
from cosched_agent.planning.budget import Budget
from cosched_agent.planning.holds.hold import Holds
from cosched_agent.planning.reasons import FitError, Reason


class Phase(Enum):
    IDLE = "no write is under way for it, so it may be attempted"
    BINDING = "its plan is being committed"
    EVICTING = "pods are being evicted for it, or from it"


@dataclass(slots=True)
class GangState:
    """What the planner remembers about a gang. Losing it to a restart costs time, never correctness."""

    phase: Phase = Phase.IDLE
    abort: Callable[[], None] | None = None  # ends the commit or the eviction that is under way
    fit_error: FitError | None = None
    excluded: dict[str, FitError] = field(default_factory=dict)  # members with a reason of their own, by UID
    refused: dict[str, FitError] = field(default_factory=dict)  # members whose Binding was refused, by UID
    # By UID, the members that lack room, but must not ask autoscalers for it: their quota would not allow it.
    beyond_max: dict[str, FitError] = field(default_factory=dict)
    backoffs: int = 0
    paused_until: float = 0.0  # after a fault
    reviewed: float = 0.0  # when it was last looked at while its members were still arriving
    exhaustions: int = 0  # attempts in a row in which a search ran out of its budget
    budgets: dict[str, Budget] = field(default_factory=dict)  # as the last of those left them
    held_before: bool = False  # the last leader held room for it, and this one has yet to attempt it
    had_hold: bool = False  # room has been held for it because it waited long
    stated_for_hold: float | None = None  # the run time that it stated then, as far as this leader knows
    asking_since: float | None = None  # when it began to ask autoscalers for nodes
    quiet_until: float = 0.0  # it does not ask for nodes before then
    scale_up_failures: int = 0
    torn_since: float | None = None
    given_up: bool = False  # it is torn, and its time to be finished has run out
    short_since: float | None = None  # when it fell below its minimum, if it asked for `restart-after`
    reported: set[Hashable] = field(default_factory=set)  # warnings and patches that are sent only once


class QueuedJobs(Protocol):
    def job_of(self, pod: Pod) -> Hashable:
        """The job that made the pod if a queue released it, and otherwise None."""

    def placed_with(self, pod: Pod) -> list[Pod]:
        """The placed pods of that job. Suspending the job would stop all of them."""


class Session:
    """It lasts for one term as leader."""

    def __init__(self, placer: Placer, jobs: QueuedJobs) -> None:
        self.placer, self.cluster, self.jobs = placer, placer.cluster, jobs
        self.settings = self.cluster.settings.agent
        self.holds = Holds(self.cluster)
        self.states: dict[Gang, GangState] = {}
        self.evicting: set[Pod] = set()
        self.eviction_refused: dict[str, float] = {}  # by UID, the time until which a pod is left alone

    @property
    def now(self) -> float:
        return self.cluster.now

    def state(self, gang: Gang) -> GangState:
        return self.states.get(gang) or self.states.setdefault(gang, GangState())

    def idle(self, gang: Gang) -> bool:
        return gang not in self.states or self.states[gang].phase is Phase.IDLE

    def fit_error_of(self, pod: Pod) -> FitError | None:
        if pod.gang is None or (state := self.states.get(pod.gang)) is None:
            return None
        error = state.excluded.get(pod.uid) or state.fit_error
        lacks_room = error is not None and error.reason is Reason.UNSCHEDULABLE
        return state.beyond_max.get(pod.uid, error) if lacks_room else error
