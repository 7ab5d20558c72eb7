"""One replica of the agent: watches feed the planner, and while it leads, its actions are carried out."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from prometheus_client import generate_latest

from cosched.duration import seconds
from cosched.kube.api import Api
from cosched.kube.client import Client
from cosched.kube.watch import Listener, Store, Watch
from cosched.objects.kinds import ELASTIC_QUOTA, QUOTA_TREE, Kind
from cosched.settings import Settings
from cosched_agent.messages import BindingsGuarded, Draining, Leading
from cosched_agent.runtime.dispatcher import Dispatcher
from cosched_agent.runtime.dry_run import log_actions
from cosched_agent.runtime.event_queue import EventQueue
from cosched_agent.runtime.event_recorder import EventRecorder
from cosched_agent.runtime.guards import Guards
from cosched_agent.runtime.leader_client import LeaderClient
from cosched_agent.runtime.lease import LEASE, Election, Term
from cosched_agent.runtime.memory import keep_trimming
from cosched_agent.runtime.metrics import Metrics, Traffic
from cosched_agent.runtime.rate_limiter import RateLimiter
from cosched_agent.runtime.watchdog import Watchdog
from cosched_agent.scheduler import Scheduler

log = logging.getLogger(__name__)

PROGRAM = "cosched-agent"
_BATCH_FOR = 0.005
_LONGEST_SLEEP = 5.0  # `wake_at` is on the wall clock, which can jump.
_CHECK_TERM_EVERY = 0.25
_FLUSH_FOR = 0.5
_SCRAPE_TIMEOUT = 8.0


@dataclass(frozen=True)
class Options:
    lease_namespace: str | None
    """None: lead without an election."""
    dry_run: bool = False


class Replica:
    def __init__(
        self, scheduler: Scheduler, settings: Settings, options: Options, api: Api, tasks: asyncio.TaskGroup
    ) -> None:
        self._scheduler = scheduler
        self._settings = settings
        self._runtime = runtime = settings.runtime
        self._options = options
        self._api = api
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._background: list[asyncio.Task[None]] = []
        self._terms: asyncio.Queue[Term] = asyncio.Queue()
        self._stopping = asyncio.Event()
        self._failed = False
        self._synced = False
        self._guarded: bool | None = None
        self._quotas_as_of = 0.0
        self._quotas_needed = asyncio.Event()
        self._traffic = Traffic()
        self._event_queue = EventQueue()
        recorder = EventRecorder(settings.scheduler_name, runtime.max_queued_events, self._traffic)
        self._dispatcher = Dispatcher(tasks, recorder, self._traffic, self._event_queue.put)
        self._watches = [self._watch(kind, self._event_queue) for kind in scheduler.kinds]
        self._guards = Guards(self._watch, self._event_queue.stirred.set)
        self._metrics = Metrics(self._traffic, self._watches + self._guards.watches, self._dispatcher.depths)
        self.watchdog = Watchdog(seconds(runtime.stuck_after))

    async def run(self) -> bool:
        """Work until `stop`, or until the planner fails. Says whether the end was clean."""
        self._start(self.watchdog.run())
        self._start(keep_trimming())
        election = self._elect()
        if election:
            first_term = await asyncio.to_thread(election.start)
        else:
            self._terms.put_nowait(first_term := Term())
        for watch in self._watches + self._guards.watches:
            self._start(watch.run())
        self._start(self._plan())
        self._start(self._confirm_quotas())
        self._start(self._lead(election, first_term))
        await self._stopping.wait()
        settled = await self._drain()
        for task in self._background:
            task.cancel()
        self._dispatcher.abort()
        if election:
            # With a write unsettled, the Lease's remaining time lets it land before the next leader looks.
            await asyncio.to_thread(election.stop, release=settled)
        return not self._failed

    def stop(self) -> None:
        self._stopping.set()

    def unready(self) -> str:
        if self._synced:
            return ""
        waiting = [watch for watch in self._watches if not watch.synced.is_set()]
        cause = next((f": {watch.error}" for watch in waiting if watch.error), "")
        return f"still listing {', '.join(repr(watch.kind) for watch in waiting) or 'admission rules'}{cause}"

    def scrape(self) -> bytes:
        """For other threads. The planner's metrics may only be read between steps."""

        async def render() -> bytes:
            return generate_latest(self._metrics.registry) + generate_latest(self._scheduler.metrics.registry)

        return asyncio.run_coroutine_threadsafe(render(), self._loop).result(_SCRAPE_TIMEOUT)

    async def _plan(self) -> None:
        while True:
            await self._reason_to_step()
            began = time.monotonic()
            try:
                self._step()
            except Exception:
                log.critical("the planner failed; stopping, as its model may be half updated", exc_info=True)
                self._failed = True
                self.stop()
                return
            took = time.monotonic() - began
            self._metrics.steps.observe(took)
            # While the API server is the limit, feeding it comes first, and larger batches cost less.
            await asyncio.sleep(max(took, _BATCH_FOR) if self._dispatcher.backlogged else 0)

    async def _reason_to_step(self) -> None:
        stirred, wake_at = self._event_queue.stirred, self._scheduler.wake_at
        wait = _LONGEST_SLEEP if wake_at is None else min(wake_at - time.time(), _LONGEST_SLEEP)
        if wait > 0 and not stirred.is_set():
            alarm = self._loop.call_later(max(wait, 0.001), stirred.set)
            await stirred.wait()
            alarm.cancel()

    def _step(self) -> None:
        events = self._event_queue.take()
        if (guarded := self._guards.guarded) != self._guarded:
            self._guarded = guarded
            self._metrics.guarded.set(guarded)
            events.insert(0, BindingsGuarded(guarded))
        actions = self._scheduler.step(
            events, time.time(), congested=self._dispatcher.congested, quotas_as_of=self._quotas_as_of
        )
        if self._scheduler.queues.quotas_needed_as_of > self._quotas_as_of:
            self._quotas_needed.set()
        if self._options.dry_run:
            for done in log_actions(actions):
                self._event_queue.put(done)
        else:
            self._dispatcher.submit(actions, behind=self._scheduler.behind)

    async def _confirm_quotas(self) -> None:
        """Read the quotas afresh before a job is released for having none."""
        watches = [watch for watch in self._watches if watch.kind in (QUOTA_TREE, ELASTIC_QUOTA)]
        while await self._quotas_needed.wait():
            needed = self._scheduler.queues.quotas_needed_as_of
            await asyncio.gather(*(watch.catch_up() for watch in watches))
            self._quotas_as_of = needed
            self._quotas_needed.clear()
            self._event_queue.stirred.set()

    def _elect(self) -> Election | None:
        namespace, name = self._options.lease_namespace, self._settings.scheduler_name
        if namespace is None:
            return None
        election = Election(
            Client(self._api.credentials, program=PROGRAM),
            namespace,
            name,
            self._runtime.lease,
            fit=lambda: not self.watchdog.problem(),
            on_term=lambda term: self._loop.call_soon_threadsafe(self._terms.put_nowait, term),
        )
        changes = self._watch(
            LEASE, Store(election.nudge), namespace=namespace, fields=f"metadata.name={name}"
        )
        self._start(changes.run())
        return election

    async def _lead(self, election: Election | None, first_term: Term | None) -> None:
        """`first_term` began before the first lists, so they are all the catching up that it needs."""
        for watch in self._watches:
            await watch.synced.wait()
        await _until(lambda: self._guards.heard)
        gc.freeze()  # What was just listed lives long, and need not be searched for cycles again.
        self._synced = True
        log.info("ready: every kind is listed")
        if election:
            election.stand()
        while True:
            term = await self._terms.get()
            if term is not first_term:
                await _until(lambda: not self._dispatcher.unanswered)
                await asyncio.gather(*(watch.catch_up() for watch in self._watches))
            if self._stopping.is_set():
                return
            if term.valid():
                await self._serve(term)
            log.warning("lost the Lease")

    async def _serve(self, term: Term) -> None:
        runtime = self._runtime
        rate_limiter = RateLimiter(runtime.requests_per_second, runtime.concurrency)
        self._dispatcher.open(
            LeaderClient(self._api, term, rate_limiter, self._traffic, seconds(runtime.request_timeout))
        )
        self._event_queue.put(Leading(True))
        self._metrics.leader.set(not self._options.dry_run)
        log.info("dry run: logging decisions and writing nothing" if self._options.dry_run else "leading")
        try:
            await _until(lambda: not term.valid(), every=_CHECK_TERM_EVERY)
        finally:
            term.end()
            self._metrics.leader.set(0)
            self._event_queue.put(Leading(False))
            self._dispatcher.close()

    async def _drain(self) -> bool:
        """Finish the commits under way. Says whether every pressing write has an outcome."""
        log.info("stopping")
        self._event_queue.put(Draining())

        def settled() -> bool:
            finished = not self._scheduler.committing and self._scheduler.reports.settled
            return not self._dispatcher.unanswered and (self._failed or finished)

        if not await _until(settled, timeout=seconds(self._runtime.drain_timeout)):
            log.warning("stopping with a commit unfinished: the next leader will finish or undo it")
            return not self._dispatcher.unanswered
        self._dispatcher.submit((), behind=False)  # A planner that has failed will not say so.
        await _until(lambda: self._dispatcher.empty, timeout=_FLUSH_FOR)
        return not self._dispatcher.unanswered

    def _watch(self, kind: Kind, listener: Listener, *, namespace: str = "", fields: str = "") -> Watch:
        silence, poll = seconds(self._runtime.watch_timeout), seconds(self._runtime.crd_poll_interval)
        return Watch(
            self._api, kind, listener, namespace=namespace, fields=fields, silence=silence, absent_poll=poll
        )

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.append(self._tasks.create_task(work))


async def _until(
    condition: Callable[[], bool], *, every: float = 0.01, timeout: float = float("inf")
) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(every)
    return True
