"""Evicting pods through the Eviction API: all are checked first, then all go, or it is reported."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from cosched_agent.messages import Done, Evict, Outcome
from cosched_agent.model import Gang, Pod, Stage
from cosched_agent.planning.handle import Handle
from cosched_agent.planning.jobs.job import Job
from cosched_agent.planning.session import Session
from cosched_agent.planning.status.decisions import Evicted

_TRIES = 5
_REFUSED_FOR = 30.0  # seconds for which a pod whose eviction was refused is left alone
_UNSENT_FOR = 2.0  # the same, where the API server could not be reached and so refused nothing
_MARKED_FOR = 60.0  # seconds for which an evicted pod counts as leaving before the watch says so
_SUSPEND_WAIT = 30.0  # seconds for an operator to begin deleting the pods of a suspended job


class Requeuer(Protocol):
    """What an eviction needs of the job queues."""

    def job_of(self, pod: Pod) -> Job | None: ...

    def placed_with(self, pod: Pod) -> list[Pod]: ...

    def requeue(self, job: Job, why: str) -> None: ...


@dataclass(eq=False)
class Eviction:
    session: Session
    handle: Handle
    queues: Requeuer
    owner: Gang  # the gang for which room is made, or whose own members go
    causes: dict[Pod, str]  # each pod, with its label in the metrics
    reason: str
    message: str
    then: Callable[[bool], None]  # called at the end, with whether any pod went
    insisting: bool = False  # its pods' job was suspended for it, to no effect
    _open: set[Pod] = field(init=False, default_factory=set)
    _refusals: dict[Pod, Done] = field(init=False, default_factory=dict)
    _gone: set[Pod] = field(init=False, default_factory=set)
    _tries: int = field(init=False, default=0)
    _checked: bool = field(init=False, default=True)  # whether a dry run came first

    def start(self) -> None:
        for pod in self.causes:
            mark(self.session, pod, evicting=True)
        # One eviction is its own check. Suspending a job asks no disruption budget, so that needs a dry run.
        self._checked = len(self.causes) != 1 or any(map(self.queues.job_of, self.causes))
        self._send(list(self.causes), dry_run=self._checked)

    def abort(self) -> None:
        """After a fault. The answers that are still to come are ignored."""
        self._open, self._refusals = set(), {}
        self.handle.timers.cancel(self)
        self._end()

    def _send(self, pods: list[Pod], *, dry_run: bool) -> None:
        self._open, self._refusals = set(pods), {}
        for pod in pods:
            self.handle.writes.send(
                Evict(pod.ref, dry_run), partial(self._answered, pod, dry_run), self.owner
            )
        if not pods:
            self._end()

    def _answered(self, pod: Pod, dry_run: bool, done: Done) -> None:
        if pod not in self._open:
            return
        self._open.remove(pod)
        if done.outcome not in (Outcome.OK, Outcome.GONE):
            self._refusals[pod] = done
        elif not dry_run:
            self._went(pod)
        if self._open:
            return
        if dry_run and not self._refusals:
            self._evict()
        elif self._checked and not dry_run and self._refusals and self._tries < _TRIES:
            again = partial(self._send, list(self._refusals), dry_run=False)
            self.handle.timers.at(self, self.session.now + 2**self._tries, again, self.owner)
            self._tries += 1
        else:
            self._end()

    def _evict(self) -> None:
        """A job that came from a queue is suspended, which costs it no retry, unless only some pods go."""
        goes_whole: dict[Hashable, bool] = {}
        for pod in self.causes:
            job = None if self.insisting else self.queues.job_of(pod)
            if job and job.kind.suspend and job not in goes_whole:
                placed = self.queues.placed_with(pod)
                goes_whole[job] = all(each.leaving or each.stage is not Stage.BOUND for each in placed)
            if job and goes_whole.get(job):
                self.queues.requeue(job, self._message_for(pod))
                self._went(pod)
        if self._gone:
            insist = partial(self._insist, [pod for pod in self.causes if pod in self._gone])
            self.handle.timers.at(("suspended", self), self.session.now + _SUSPEND_WAIT, insist, self.owner)
        self._send([pod for pod in self.causes if pod not in self._gone], dry_run=False)

    def _insist(self, pods: list[Pod]) -> None:
        """An operator may be down, may ignore its suspend field, or may be too old to have one."""
        if left := {
            pod: self.causes[pod] for pod in pods if pod.stage is Stage.BOUND and not pod.terminating
        }:
            replace(self, causes=left, then=lambda _: None, insisting=True).start()

    def _went(self, pod: Pod) -> None:
        handle = self.handle
        self._gone.add(pod)
        # By then the watch has shown it terminating, or its job's controller has failed to stop it.
        unmark = partial(_unmark, self.session, pod)
        handle.timers.at(("evicted", pod), self.session.now + _MARKED_FOR, unmark)
        handle.writes.record_event(pod.ref, self.reason, self._message_for(pod))
        if not self.insisting:
            handle.metrics.evictions.labels(self.causes[pod]).inc()
            handle.decisions.evicted(self._evicted(pod))

    def _evicted(self, pod: Pod) -> Evicted:
        return Evicted(pod, self.causes[pod], self.message, self.owner)

    def _message_for(self, pod: Pod) -> str:
        message = self._evicted(pod).own_message
        return f"{message} Suspending its job did not stop it." if self.insisting else message

    def _pause_after_refusal(self) -> float:
        """A torn gang has no other victims to turn to, so its pauses begin short and double.

        A refusal can be brief, as from an API server that has just started.
        """
        state = self.session.states.get(self.owner)  # the gang may have gone
        since = state.torn_since if state else None
        if since is None or "torn" not in self.causes.values():
            return _REFUSED_FOR
        return min(max(self.session.now - since - self.owner.spec.timeout, _UNSENT_FOR), _REFUSED_FOR)

    def _end(self) -> None:
        session, went = self.session, bool(self._gone)
        for pod in self.causes:
            if pod not in self._gone:
                mark(session, pod, evicting=False)
        session.eviction_refused = {
            uid: at for uid, at in session.eviction_refused.items() if at > session.now
        }
        for pod, done in self._refusals.items():
            pause = _UNSENT_FOR if done.outcome is Outcome.UNSENT else self._pause_after_refusal()
            session.eviction_refused[pod.uid] = session.now + pause
            outcome = "Others were evicted, but this pod stays" if went else "No pod was evicted"
            reason = "EvictionIncomplete" if went else "EvictionRefused"
            message = f"{self._message_for(pod)} {outcome}: {done.message or done.outcome.value}"
            self.handle.writes.record_event(pod.ref, reason, message, warning=True)
        self.then(went)


def mark(session: Session, pod: Pod, *, evicting: bool) -> None:
    (session.evicting.add if evicting else session.evicting.discard)(pod)
    if pod.uid in session.cluster.pods:
        with session.cluster.changing_pod(pod):
            pod.evicting = evicting


def _unmark(session: Session, pod: Pod) -> None:
    mark(session, pod, evicting=False)
    if pod.placement and not pod.terminating:
        session.cluster.freed(pod.placement.node)  # whoever counted on its going must plan again
