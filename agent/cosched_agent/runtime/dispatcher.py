"""Carrying out the planner's actions: the pressing ones first, then status patches, then events.

Every write is answered by exactly one `Done`. Each object has a line of writes, and only the head of a line
is ever in a lane, in flight, or resting between attempts.
"""

import asyncio
import logging
import random
from collections import OrderedDict
from collections.abc import Callable, Iterable

from cosched_agent.messages import Action, Bind, Done, Outcome, Patch, RecordEvent, Write
from cosched_agent.runtime.api_calls import ApiCall, delivery_of
from cosched_agent.runtime.event_recorder import EventRecorder
from cosched_agent.runtime.leader_client import LeaderClient
from cosched_agent.runtime.metrics import Traffic

log = logging.getLogger(__name__)

Item = ApiCall[Write]

_FIRST_REST = 0.05
_LONGEST_REST = 2.0
# Status patches and events get this share of the window, so that a Binding never waits for a free place.
_BACKGROUND_SHARE = 0.25
_CONGESTED = 256
_NOT_LEADING = "this replica is not the leader"


class Dispatcher:
    def __init__(
        self,
        tasks: asyncio.TaskGroup,
        recorder: EventRecorder,
        traffic: Traffic,
        answer: Callable[[Done], None],
    ) -> None:
        self._tasks = tasks
        self._recorder = recorder
        self._traffic = traffic
        self._answer = answer
        self._client: LeaderClient | None = None
        self._lines: dict[object, list[Item]] = {}
        self._pressing = _Lane()
        self._patches = _Lane()
        self._resting: dict[Item, asyncio.TimerHandle] = {}
        self._senders: set[asyncio.Task[None] | None] = set()
        self._behind = False
        self._in_flight = 0
        self._in_background = 0
        self._timer: asyncio.TimerHandle | None = None
        self.unanswered = 0
        """Pressing writes with no outcome yet."""

    @property
    def backlogged(self) -> bool:
        """Pressing writes are waiting for a place, so the API server is what limits us."""
        return bool(self._pressing)

    @property
    def congested(self) -> bool:
        """So many wait that the API server will not run dry before the planner has made more."""
        return len(self._pressing) > _CONGESTED

    @property
    def empty(self) -> bool:
        return not (self._lines or self._recorder or self._in_flight)

    def depths(self) -> dict[str, int]:
        patches = sum(len(line) for line in self._lines.values()) - self.unanswered
        return {"pressing": self.unanswered, "status": patches, "events": len(self._recorder)}

    def open(self, client: LeaderClient) -> None:
        self._client = client

    def close(self) -> None:
        """The term is over. Requests in flight are answered as they end, and everything else now."""
        self._client = None
        self._recorder.drop_all()
        for item in (*self._pressing, *self._patches, *self._resting):
            self._withdraw(item)
            self._finish(item, item.done(Outcome.UNSENT, _NOT_LEADING))

    def abort(self) -> None:
        """The process is ending: wait for no more replies."""
        self.close()
        for sender in filter(None, self._senders):
            sender.cancel()

    def submit(self, actions: Iterable[Action], *, behind: bool = False) -> None:
        """While the planner is `behind`, events wait. They would take its CPU, and that of the API server."""
        self._behind = behind
        for action in actions:
            if isinstance(action, RecordEvent):
                if self._client:
                    self._recorder.add(action)
                continue
            item = delivery_of(action)
            self.unanswered += item.pressing
            if item.key in self._lines and isinstance(action, Bind) and not action.dry_run:
                self._drop_patches(self._lines[item.key])
            line = self._lines.setdefault(item.key, [])
            line.append(item)
            if len(line) == 1:
                self._enter_lane(item)
            elif item.pressing and line[0] in self._patches:
                self._withdraw(line[0])
                self._enter_lane(line[0])
        self._add_senders()

    def _drop_patches(self, line: list[Item]) -> None:
        for item in line[::-1]:
            if isinstance(item.write, Patch):
                item.superseded = True
                if item is not line[0] or self._withdraw(item):
                    self._finish(item, item.done(Outcome.UNSENT, "the pod is being bound"))

    def _enter_lane(self, head: Item) -> None:
        if self._client is None:
            self._finish(head, head.done(Outcome.UNSENT, _NOT_LEADING))
        elif head.pressing or any(item.pressing for item in self._lines[head.key]):
            self._pressing.add(head)
        else:
            self._patches.add(head)

    def _withdraw(self, head: Item) -> bool:
        """Take a write out of wherever it waits. False if it is in flight."""
        if timer := self._resting.pop(head, None):
            timer.cancel()
            return True
        return self._pressing.remove(head) or self._patches.remove(head)

    def _finish(self, item: Item, done: Done) -> None:
        self.unanswered -= item.pressing
        self._traffic.writes[item.verb, done.outcome.value] += 1
        self._answer(done)
        line = self._lines[item.key]
        was_head = line[0] is item
        line.remove(item)
        if not line:
            del self._lines[item.key]
        elif was_head:
            self._enter_lane(line[0])

    def _rest(self, item: Item) -> None:
        item.attempts += 1
        if item.attempts & (item.attempts - 1) == 0 and item.attempts >= 8:
            log.warning("still trying to %s after %d attempts: %s", item.verb, item.attempts, item.problem)
        rest = min(_FIRST_REST * 2 ** min(item.attempts, 10), _LONGEST_REST) * random.uniform(0.5, 1.0)
        self._resting[item] = asyncio.get_running_loop().call_later(rest, self._try_again, item)

    def _try_again(self, item: Item) -> None:
        del self._resting[item]
        self._enter_lane(item)
        if item in self._pressing:
            self._pressing.move_to_end(item, last=False)  # Its gang may be half bound.
        self._add_senders()

    def _add_senders(self) -> None:
        """A sender is a task that sends one write after another, for as long as it is allowed to."""
        if self._client is None or self._timer:
            return
        window = self._client.rate_limiter.window
        background = min(self._ready_in_background(), self._background_room(window))
        wanted = min(self._in_flight + len(self._pressing) + background, int(window))
        while len(self._senders) < wanted:
            self._senders.add(self._tasks.create_task(self._send()))

    def _ready_in_background(self) -> int:
        deferred = self._behind and not self._recorder.overdue
        return len(self._patches) + (0 if deferred else len(self._recorder))

    def _background_room(self, window: float) -> int:
        return max(int(window * _BACKGROUND_SHARE), 1) - self._in_background

    async def _send(self) -> None:
        while (client := self._client) and client.term.valid() and self._may_send(client):
            background = not self._pressing
            self._in_flight += 1
            self._in_background += background
            if (lane := self._pressing or self._patches) and not self._recorder.urgent:
                await self._deliver(lane.popitem(last=False)[0], client)
            else:
                await self._recorder.send_one(client)
            self._in_flight -= 1
            self._in_background -= background
            if len(self._senders) < int(client.rate_limiter.window):
                self._add_senders()
        self._senders.discard(asyncio.current_task())

    def _may_send(self, client: LeaderClient) -> bool:
        window = client.rate_limiter.window
        if self._timer or self._in_flight >= int(window):
            return False
        if not self._pressing and min(self._ready_in_background(), self._background_room(window)) <= 0:
            return False
        if wait := client.rate_limiter.take():
            self._timer = asyncio.get_running_loop().call_later(max(wait, 0.001), self._resume)
        return not wait

    def _resume(self) -> None:
        self._timer = None
        self._add_senders()

    async def _deliver(self, item: Item, client: LeaderClient) -> None:
        done = await item.attempt(client)
        if done is None and (item.superseded or not client.term.valid()):
            done = item.done(Outcome.UNSENT, item.problem)
        if done is None:
            self._rest(item)
        else:
            self._finish(item, done)


class _Lane(OrderedDict[Item, None]):
    """First in, first out, and a write can leave from the middle."""

    def add(self, item: Item) -> None:
        self[item] = None

    def remove(self, item: Item) -> bool:
        return self.pop(item, True) is None
