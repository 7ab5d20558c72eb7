"""What each quota is owed at every level of the tree, and from whom that may be reclaimed."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from cosched.quantity import Amounts, add_to
from cosched.quota_tree import Quota
from cosched_agent.quota.accounts import Accounts

ANY_FLAVOR = None


class Entitlement(NamedTuple):
    """A request lies within the min of a leaf, or of a department above it."""

    quota: Quota
    flavor: str | None  # only on nodes of this flavor
    resources: tuple[str, ...]  # what it is owed, with the flavor where that flavor's own min covers it


def headroom(accounts: Accounts, quota: Quota, use: Amounts) -> dict[str | None, Amounts]:
    """How much more of each guaranteed resource lies within the min: on any node, and on each flavor."""
    over = accounts.beyond(quota, use)
    room: dict[str | None, Amounts] = {
        ANY_FLAVOR: {name: max(-over[name], 0) for name in accounts.guaranteed}
    }
    for resource in accounts.flavors.keys() & accounts.guaranteed:
        for flavor, name in accounts.flavors[resource].items():
            if over[name] < 0:
                room.setdefault(flavor, dict(room[ANY_FLAVOR]))[resource] -= over[name]
    return room


def entitlements(
    accounts: Accounts, quota: Quota, request: Amounts, flavors: Collection[str], own: Amounts | None = None
) -> list[Entitlement]:
    """At this one level. `own` is charged already, as room that is held for the request.

    Pods that are stopping still count, or a team could reclaim its min again and again.
    """
    if not (judged := accounts.judged(quota, request)):
        return []
    use, found = accounts.accounts[quota].without(own or {}), []
    for flavor, room in headroom(accounts, quota, use).items():
        if (flavor is ANY_FLAVOR or flavor in flavors) and all(
            request[name] <= room[name] for name in judged
        ):
            low = accounts.minimum[quota]
            names = ((name, f"{name}@{flavor}") for name in judged)
            owed = (
                full if use.get(full, 0) + request[name] <= low.get(full, 0) else name for name, full in names
            )
            found.append(Entitlement(quota, flavor, tuple(owed)))
    return found


def along_path(
    accounts: Accounts, leaf: Quota, request: Amounts, flavors: Collection[str], own: Amounts | None = None
) -> list[Entitlement]:
    """For each flavor, the entitlement at the lowest level that has one."""
    found: dict[str | None, Entitlement] = {}
    for quota in accounts.path(leaf):
        for each in entitlements(accounts, quota, request, flavors, own):
            found.setdefault(each.flavor, each)
        if ANY_FLAVOR in found:
            break
    return list(found.values())


def apart(accounts: Accounts, own: Quota | None, other: Quota) -> list[Quota]:
    """The other leaf, and those of its departments that the own leaf is not in."""
    shared = accounts.path(own) if own else ()
    return [quota for quota in accounts.path(other) if quota not in shared]


class Standing:
    """Whether a leaf, with its departments, has borrowed what another leaf is after.

    Work within a min is safe at every level, so all of `quotas` must be above theirs.
    """

    def __init__(
        self,
        accounts: Accounts,
        quotas: list[Quota],
        wanted: Collection[str],
        *,
        owed: bool,
        held: bool = False,
        taken: Mapping[Quota, Amounts] | None = None,
    ):
        """`owed`: the other leaf is owed the `wanted` resources. With `held`, held room counts as used.

        What is `taken` from each quota does not.
        """
        self._accounts, self._wanted, self.owed = accounts, wanted, owed
        self._over: dict[Quota, Amounts] = {}
        for quota in quotas:
            account = accounts.accounts[quota]
            use = account.without(account.leaving) if held else account.running
            if taken and quota in taken:
                add_to(use := dict(use), taken[quota], -1)
            self._over[quota] = accounts.beyond(quota, use)
        self._leaf = quotas[0]

        def exposed(quota: Quota) -> bool:
            return any(self._over[quota][name] > 0 for name in wanted)

        self._borrows = all(map(exposed, quotas))
        # A team that is promised none of it cannot keep its owner out by filling the nodes' CPU.
        self._unpromised = owed and accounts.minimum[self._leaf].keys().isdisjoint(
            n.partition("@")[0] for n in wanted
        )

    def __bool__(self) -> bool:
        return self._borrows or self._unpromised

    def exposes(self, charge: Amounts) -> bool:
        """Whether a pod with this charge may be taken."""
        if self._unpromised and not self._accounts.judged(self._leaf, charge):
            return True
        return bool(self) and all(self._borrowed(quota, charge) for quota in self._over)

    def _borrowed(self, quota: Quota, charge: Amounts) -> bool:
        over, flavors = self._over[quota], self._accounts.flavors
        if not (judged := self._accounts.judged(quota, charge)):
            return any(name in charge and over[name] > 0 for name in self._wanted)
        for resource in judged:
            flavored = [name for name in flavors.get(resource, {}).values() if name in charge]
            if all(over[name] > 0 for name in flavored) and (
                over[resource] > 0 or any(n in self._wanted for n in flavored)
            ):
                return True
        return False

    def overshoots(self, charge: Amounts) -> bool:
        """Whether taking all of this would leave a department below its min."""
        departments = [over for quota, over in self._over.items() if quota.children]
        return any(0 < over[name] < charge.get(name, 0) for over in departments for name in self._wanted)
