"""One share for pods and queued jobs alike: what a quota borrows now and has borrowed, over its weight.

Siblings are compared from the top of the tree down, and the smallest share goes first. A share is taken as it
will be halfway through the quota's next job. Taken at the start, it would give every team half a job more
than its part, and so favour those with large, long jobs.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cosched import keys
from cosched.quantity import Amounts
from cosched.quota_tree import Quota
from cosched_agent.quota.accounts import Accounts

# The past is an average over about one half-life. It counts for this much more than the present, so that
# teams whose jobs are too large to run side by side still end up with their part over time.
_PAST = 64.0
_TIE_BREAK = 1e-3  # between quotas that borrow equally, the one that uses less of anything goes first
_REFRESHES_A_HALF_LIFE = 2000
_COUNTS = ("pods", keys.MAX_JOBS)


@dataclass(slots=True)
class Past:
    average: float  # of the fraction of the cluster that was borrowed, decayed
    at: float
    rate: float = 0.0  # what has been borrowed since then


@dataclass(slots=True)
class UsualJob:
    """Work is counted in seconds of the whole cluster."""

    work: float  # the mean of the jobs with which the quota borrowed, each weighted by its own work
    total: float  # the sum of those weights, decayed
    at: float


class Shares:
    def __init__(self, accounts: Accounts, half_life: float) -> None:
        self._accounts, self.half_life = accounts, half_life
        self.history: dict[str, Past] = {}  # by path, so that it outlasts an edit of the tree
        self.usual_jobs: dict[str, UsualJob] = {}  # likewise
        self.unsaved = False
        self._refreshed = 0.0
        self.configure(0.0)

    def configure(self, now: float) -> None:
        """Call this when the quotas have been replaced."""
        accounts = self._accounts
        paths = {quota.path for quota in accounts.all}
        self.history = {path: past for path, past in self.history.items() if path in paths}
        self.usual_jobs = {path: job for path, job in self.usual_jobs.items() if path in paths}
        self._remembers = bool(self.half_life) and sum(not each.children for each in accounts.all) > 1
        self.values = np.zeros(len(accounts))  # by the number of each quota
        # For each quota, the numbers of its departments from the top down, and then its own.
        self.paths = np.zeros(
            (len(accounts), max(map(len, map(accounts.path, accounts.all)), default=0)), np.intp
        )
        for quota in accounts.all:
            path = [accounts.number(each) for each in reversed(accounts.path(quota))]
            self.paths[accounts.number(quota), : len(path)] = path
        self.update(accounts.all, now)

    def borrowed(self, quota: Quota, use: Amounts) -> float:
        """The largest fraction of the cluster by which the use is above the min."""
        accounts = self._accounts
        if not accounts.minimum[quota]:
            return self.dominant(use)
        over = accounts.beyond(quota, use)
        return self.dominant({name: over[name] for name in accounts.judged(quota, use)})

    def dominant(self, amounts: Amounts) -> float:
        capacity = self._accounts.capacity
        plain = (
            each for each in amounts.items() if each[1] > 0 and each[0] not in _COUNTS and "@" not in each[0]
        )
        return max((value / (capacity(name) or value) for name, value in plain), default=0.0)

    def present(self, quota: Quota, use: Amounts) -> float:
        """The share without the past, by which pods are evicted."""
        return self.borrowed(quota, use) / quota.weight

    def of(self, quota: Quota, now: float) -> float:
        account = self._accounts.accounts[quota]
        return self._with_past(quota, account.without(account.leaving), now)

    def _with_past(self, quota: Quota, use: Amounts, now: float) -> float:
        present = self.borrowed(quota, use) + _TIE_BREAK * self.dominant(use)
        past = self.average(quota.path, now)
        if job := self.usual_jobs.get(quota.path):
            # No more than it has borrowed: jobs of long ago put it ahead of nobody.
            past += min(1 - self._decay(job.work / 2), past)
        return (present + _PAST * past) / quota.weight

    def _decay(self, seconds: float) -> float:
        return float(0.5 ** (max(seconds, 0.0) / self.half_life)) if self.half_life else 1.0

    def borrowing(self, namespace: str) -> tuple[str, ...]:
        """The paths of the namespace's quota and departments that are above their min."""
        accounts, leaf = self._accounts, self._accounts.leaf(namespace)
        path = accounts.path(leaf) if leaf and self._remembers else ()
        return tuple(each.path for each in path if self.borrowed(each, accounts.accounts[each].used))

    def ended(self, paths: Iterable[str], charge: Amounts, members: int, seconds: float, now: float) -> None:
        """Take note of a pod, one of so many members of a job, that started while these quotas borrowed."""
        for path in paths if (work := self.dominant(charge) * seconds) else ():
            job = self.usual_jobs.setdefault(path, UsualJob(0.0, 0.0, now))
            job.total, job.at = job.total * self._decay(now - job.at) + work, now
            job.work += (work * members - job.work) * work / job.total

    def along_path(self, leaf: Quota, now: float) -> tuple[float, ...]:
        return tuple(self.of(quota, now) for quota in reversed(self._accounts.path(leaf)))

    def ahead_of(self, leaf: Quota, now: float) -> np.typing.NDArray[np.bool_]:
        """By their numbers, the quotas whose turn it is to borrow before the leaf borrows what it holds."""
        accounts = self._accounts
        ahead, related = np.zeros(len(accounts), bool), np.ones(len(accounts), bool)
        path = accounts.path(leaf)[::-1]
        borrows = [self.borrowed(quota, accounts.accounts[quota].used) > 0 for quota in path]
        for level, quota in enumerate(path):
            others, number = self.paths[:, level], accounts.number(quota)
            if all(borrows[level:]):
                smaller = self.values[others] < self._with_past(quota, accounts.accounts[quota].running, now)
                ahead |= related & smaller & (others != number) & (others > 0)
            related &= others == number
        return ahead

    def average(self, path: str, now: float) -> float:
        if (past := self.history.get(path)) is None or not self.half_life:
            return 0.0
        return past.rate + (past.average - past.rate) * self._decay(now - past.at)

    def stale(self, now: float) -> bool:
        """Whether the past has moved enough since the shares of all quotas were last worked out."""
        return bool(self.history) and now - self._refreshed > self.half_life / _REFRESHES_A_HALF_LIFE

    def update(self, quotas: Iterable[Quota], now: float) -> None:
        """Take note of the use of these quotas. It is integrated exactly, so no burst escapes a sample."""
        accounts = self._accounts
        if quotas is accounts.all:
            self._refreshed = now
        for quota in quotas:
            rate, past = self.borrowed(quota, accounts.accounts[quota].running), self.history.get(quota.path)
            if self._remembers and accounts.path(quota) and rate != (past.rate if past else 0.0):
                self.history[quota.path], self.unsaved = Past(self.average(quota.path, now), now, rate), True
            self.values[accounts.number(quota)] = self.of(quota, now)
