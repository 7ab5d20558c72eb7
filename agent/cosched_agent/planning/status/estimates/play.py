"""Playing the line forward over pools of resources, with no nodes and no placement.

A line of jobs that cannot go on waits at the pool that stops it, and is looked at again only when that pool
has more. So the cost grows with the number of jobs, and not with jobs times teams.
"""

import heapq
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np

from cosched_agent.model import Scores

_ROUNDING = 1 - 1e-9
_MOST_LINES = 16  # of one team, and that one job may pass


@dataclass(eq=False, slots=True)
class Pool:
    """One resource of a set of nodes, or one limit of a quota."""

    free: float  # now, less what the jobs that have started in the play still use
    ends: Scores  # when the pods that run now are expected to end, in order
    freed: Scores  # what the first n of them give back together. It begins with 0
    holds: bool = False  # room on nodes is held for the first in line, and quota is not
    lent: float = 0.0  # what the jobs that have started in the play will give back
    stopped: list[tuple[float, int, "Line"]] = field(default_factory=list)  # a heap
    wake_at: float = inf

    def has_at(self, amount: float) -> float:
        """When the running pods will have left it this much."""
        if (lacking := amount * _ROUNDING - self.free) <= 0:
            return -inf
        ended = int(self.freed.searchsorted(lacking))
        return float(self.ends[ended - 1]) if ended < len(self.freed) else inf

    def will_have(self, amount: float) -> bool:
        return bool(amount * _ROUNDING <= self.free + self.lent + self.freed[-1])


def pool_of(free: float, ends: Scores, amounts: Scores, *, holds: bool = False) -> Pool:
    order = np.flatnonzero((amounts > 0) & (ends < inf))
    order = order[np.argsort(ends[order], kind="stable")]
    return Pool(free, ends[order], np.concatenate(([0.0], np.cumsum(amounts[order]))), holds)


@dataclass(eq=False, slots=True)
class Team:
    part: float = inf  # of the cluster that is its due
    served: float = 0.0  # the cluster time that it has been given in the play, over its part


class Needs(NamedTuple):
    team: Team
    kind: Hashable  # a team's jobs of one kind start in order
    size: float  # as a part of the cluster
    waits_for: dict[Pool, float]
    takes: dict[Pool, float]  # those, and its part of other sets of nodes that overlap with its own


class Waiter(NamedTuple):
    key: Hashable
    place: int
    needs: Needs
    lasts: float


Line = deque[Waiter]


class Play:
    def __init__(self, now: float) -> None:
        self.starts: dict[Hashable, float] = {}  # a job whose start cannot be told is left out
        self._now = now
        self._lines: dict[Team, dict[Hashable, Line]] = {}
        self._events: list[tuple[float, int, Pool | Waiter, int]] = []
        self._serial = count()

    def add(self, waiter: Waiter) -> None:
        lines, kind = self._lines.setdefault(waiter.needs.team, {}), waiter.needs.kind
        lines.setdefault(kind if kind in lines or len(lines) < _MOST_LINES else None, deque()).append(waiter)

    def book(self, waiter: Waiter, start: float) -> None:
        """The job has room held for it, so it starts then whatever else waits."""
        self._at(max(start, self._now), waiter, 1)

    def run(self) -> Iterator[None]:
        """Yields for each job that it has looked at, and now and then while jobs end."""
        begin = pool_of(0.0, np.zeros(0), np.zeros(0))
        for line in (line for lines in self._lines.values() for line in lines.values()):
            self._stop(line, begin)
        self._wake_at(begin, self._now)
        while self._events:
            self._now, _, subject, sign = heapq.heappop(self._events)
            if isinstance(subject, Pool):
                if subject.wake_at == self._now:
                    subject.wake_at = inf
                    yield from self._serve(subject)
            elif sign > 0:
                self._start(subject)
            else:
                for pool, amount in subject.needs.takes.items():
                    pool.free += amount
                    pool.lent -= amount
                self._wake(subject.needs.takes)
                if len(self._events) % 8 == 0:
                    yield

    def _serve(self, pool: Pool) -> Iterator[None]:
        """The team that has had least goes first."""
        passed: list[Line] = []
        while pool.stopped and len(passed) < (1 if pool.holds else _MOST_LINES):
            served, place, line = heapq.heappop(pool.stopped)
            team, needs = line[0].needs.team, line[0].needs.waits_for
            if served < team.served:
                self._stop(line, pool)
                continue
            lacking = (
                each
                for each, amount in needs.items()
                if each.has_at(amount) > self._now
                or (each.holds and each.stopped and each.stopped[0][:2] < (served, place))
            )
            possible = all(each.will_have(amount) for each, amount in needs.items())
            if (stopping := next(lacking, None) if possible else None) is None:
                waiter = line.popleft()
                if possible:
                    self._start(waiter)
                if line:
                    self._stop(line, pool)
            elif stopping is pool:
                passed.append(line)
                self._wake_at(pool, pool.has_at(needs[pool]))
            else:
                self._stop(line, stopping)
                self._wake_at(stopping, self._now)
            yield
        for line in passed:
            self._stop(line, pool)

    def _start(self, waiter: Waiter) -> None:
        needs, ends = waiter.needs, waiter.lasts < inf
        self.starts[waiter.key] = self._now
        needs.team.served += needs.size * (waiter.lasts if ends else 1.0) / needs.team.part
        for pool, amount in needs.takes.items():
            pool.free -= amount
            pool.lent += amount * ends
        if ends:
            self._at(self._now + waiter.lasts, waiter, -1)
        else:
            self._wake(needs.takes)  # the first in line there may now never start

    def _stop(self, line: Line, pool: Pool) -> None:
        heapq.heappush(pool.stopped, (line[0].needs.team.served, line[0].place, line))

    def _wake(self, pools: Iterable[Pool]) -> None:
        for pool in pools:
            if pool.stopped:
                self._wake_at(pool, self._now)

    def _wake_at(self, pool: Pool, when: float) -> None:
        if when < pool.wake_at:
            pool.wake_at = when
            self._at(when, pool, 0)

    def _at(self, when: float, subject: Pool | Waiter, sign: int) -> None:
        heapq.heappush(self._events, (when, next(self._serial), subject, sign))
