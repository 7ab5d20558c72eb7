"""Why jobs wait, in words that name nothing of another namespace.

The long loops are generators that yield the work they have done, in units of about one gang looked at, so
that their caller can spread them over many steps.
"""

from collections import defaultdict
from collections.abc import Generator, Hashable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from typing import TypeVar

from msgspec import structs

from cosched.objects.published import Shortfall, Wait, WaitingJob
from cosched_agent.model import Gang, Pod, Stage
from cosched_agent.model.owners import submitted
from cosched_agent.planning.fit.demand import gang_group_of
from cosched_agent.planning.holds.hold import FOR_MEMBERS
from cosched_agent.planning.jobs import JobQueues
from cosched_agent.planning.queue.active import entry_of, rank
from cosched_agent.planning.reasons import Context, FitError, Reason
from cosched_agent.planning.session import Session
from cosched_agent.planning.status.estimates.starts import estimated_starts, later_of
from cosched_agent.planning.status.explain.advice import advise
from cosched_agent.planning.status.explain.shortfalls import fit_sentence, shortfalls
from cosched_agent.planning.status.namespaces.trials import Prospects, Trials
from cosched_agent.planning.writes import clipped

T = TypeVar("T")
Work = Generator[int, None, T]

IN_LINE = (Reason.UNSCHEDULABLE, Reason.QUOTA_EXCEEDED, Reason.QUEUED)
_MOST_REASONS = 300  # in one namespace
_DRIFT = 0.1  # an estimate is published anew when it has moved by this part of the wait that is left


@dataclass(slots=True)
class _Alike:
    """The gangs of one namespace that wait for the same reason. The first stands for all."""

    gang: Gang
    error: FitError
    jobs: dict[tuple[str, str], tuple[Gang, WaitingJob]] = field(default_factory=dict)


class GangWaits:
    def __init__(self, session: Session, queues: JobQueues) -> None:
        self._session, self._queues, self.trials = session, queues, Trials(session)
        self._played: dict[Hashable, float] = {}
        self._shown: dict[Hashable, float] = {}  # the estimates of this round
        self._shown_before: dict[Hashable, float] = {}

    @property
    def first_estimate(self) -> float:
        """When time alone makes the status wrong."""
        return min(self._shown.values(), default=inf)

    def estimate(self, key: Hashable, alone: float | None = None) -> datetime | None:
        """Of a gang, or of a queued job by its UID, once `collect` has run."""
        now, before = self._session.now, self._shown_before.get(key, 0.0)
        if (start := later_of(self._played.get(key), alone, now)) is None:
            return None
        self._shown[key] = before if abs(start - before) < _DRIFT * (start - now) else start
        return _time(self._shown[key])

    def collect(self) -> Work[tuple[dict[str, list[Wait]], dict[str, set[str]]]]:
        """For each namespace, its reasons in the order of the line, and the titles of its waiting jobs."""
        line = yield from self._line()
        alike: dict[Hashable, _Alike] = {}
        titles, reasons = defaultdict[str, set[str]](set), defaultdict[str, int](int)
        for place, gang, pod, error in line:
            title = submitted(self._session.cluster.store, pod).title
            holds = self._session.holds.of(gang, FOR_MEMBERS)
            titles[gang.namespace].add(title)
            wanted = error.overdraft and error.overdraft.wanted
            key = (gang.namespace, error.cause, error.needed, wanted, pod.shape, gang if holds else None)
            if key not in alike and reasons[gang.namespace] < _MOST_REASONS:
                reasons[gang.namespace] += 1
                alike[key] = _Alike(gang, error)
            name = "" if gang.lone else gang.name
            if key in alike and (title, name) not in alike[key].jobs:
                start_by = _time(holds[0].start_by) if holds and holds[0].start_by else None
                alike[key].jobs[title, name] = gang, WaitingJob(title, name, place, start_by)
            yield 1
        in_line = dict.fromkeys(gang for place, gang, _, _ in line if place)
        self._played = yield from estimated_starts(self._session, self._queues, in_line)
        self._shown_before, self._shown = self._shown, {}
        yield from self.trials.renew(
            {key: (each.gang, each.error) for key, each in alike.items() if each.error.reason in IN_LINE}
        )
        length = max((place for place, *_ in line), default=0)
        waits: defaultdict[str, list[Wait]] = defaultdict(list)
        for known, each in alike.items():
            waits[each.gang.namespace].append((yield from self._wait(known, each, length)))
            yield 3
        return waits, titles

    def _line(self) -> Work[list[tuple[int, Gang, Pod, FitError]]]:
        """Each gang with its place, and with one pod for each reason that its members wait for."""
        session, ranked, others = self._session, [], []
        # Ranking a gang takes long, and most gangs have the same rank as another.
        ranks: dict[Hashable, tuple[object, ...]] = {}
        for gang, state in list(session.states.items()):
            reasons: dict[Reason, tuple[Pod, FitError]] = {}
            for pod in gang.members.values() if state.fit_error or state.excluded else ():
                if pod.ours and pod.stage is Stage.WAITING and (error := session.fit_error_of(pod)):
                    reasons.setdefault(error.reason, (pod, error))
            others += [(0, gang, *each) for reason, each in reasons.items() if reason not in IN_LINE]
            if in_line := [each for reason, each in reasons.items() if reason in IN_LINE]:
                entry = entry_of(session, gang_group_of(session, gang))
                alike = (gang.namespace, entry.key.urgency, *entry.request.items(), entry.flavors)
                if alike not in ranks:
                    ranks[alike] = rank(session.cluster, entry)[:-1]
                ranked.append(((*ranks[alike], entry.key), gang, in_line))
            yield 1 + len(gang.members) // 8
        line = enumerate(sorted(ranked, key=lambda each: each[0]), 1)
        return [(place, gang, *each) for place, (_, gang, in_line) in line for each in in_line] + others

    def _wait(self, key: Hashable, alike: _Alike, line_length: int) -> Work[Wait]:
        # The error's `detail` is left out, since it may name another team's gang.
        error = self.trials.errors.found.get(key, alike.error)
        obstacles, hold_at, alone = self.trials.prospects.found.get(key, Prospects())
        advice = advise(error, obstacles, alike.gang.namespace)
        if self._session.now < hold_at < inf:
            advice.append(f"Or wait: from {_time(hold_at):%Y-%m-%d %H:%M} UTC it may have room held for it.")
        jobs = []
        for gang, job in alike.jobs.values():
            start = self.estimate(gang, alone) if job.place and not obstacles.hopeless else None
            jobs.append(job if start == job.start_by else structs.replace(job, estimated_start=start))
            yield len(jobs) % 4 == 0
        return Wait(
            reason="Preempting" if Context.PREEMPTING in error.context else error.reason.value,
            message=clipped(error.message),
            fit=fit_sentence(error),
            fitted=0 if error.padded else error.fitted,
            needed=0 if error.padded else error.needed,
            shortfalls=[Shortfall(*each) for each in shortfalls(error)],
            advice=list(map(clipped, advice)),
            line_length=line_length if error.reason in IN_LINE else 0,
            jobs=jobs,
        )


def _time(moment: float) -> datetime:
    return datetime.fromtimestamp(int(moment), UTC)
