"""The cluster as the planner sees it: nodes, pods, gangs and the ledgers over them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from cosched import duration
from cosched.settings import Settings
from cosched_agent.model.changes import Change, Changes
from cosched_agent.model.disruption_budgets import DisruptionBudgets
from cosched_agent.model.gangs import Gangs
from cosched_agent.model.ledgers import Ledger
from cosched_agent.model.ledgers.affinities import Affinities
from cosched_agent.model.ledgers.claims.catalog import Catalog
from cosched_agent.model.ledgers.claims.ledger import Claims
from cosched_agent.model.ledgers.claims.needs import NeedsReader
from cosched_agent.model.ledgers.devices.ledger import DeviceLedger
from cosched_agent.model.ledgers.policies import Policies
from cosched_agent.model.ledgers.ports import Ports
from cosched_agent.model.ledgers.quotas import Quotas
from cosched_agent.model.ledgers.room import Room
from cosched_agent.model.ledgers.selector_counts import SelectorCounts
from cosched_agent.model.ledgers.victim_index import VictimIndex
from cosched_agent.model.ledgers.volumes import Volumes
from cosched_agent.model.nodes import Node, NodeTable
from cosched_agent.model.pod import Placement, Pod
from cosched_agent.model.pod_mix import PodMix
from cosched_agent.model.recalls import Recalls
from cosched_agent.model.run_times import RunTimes
from cosched_agent.model.shape import Shapes
from cosched_agent.model.store import Store
from cosched_agent.quota.share import Shares


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.now = 0.0  # the time of the present step
        self.store = Store()
        self.nodes = NodeTable()
        self.pods: dict[str, Pod] = {}
        self.waiting: dict[str, Pod] = {}  # unbound pods, whichever scheduler they name
        self.claims = Claims(self.nodes, Catalog(self.nodes, self.store))
        self.device_needs = NeedsReader(self.claims, self.store)
        self.shapes = Shapes(self.device_needs)
        self.mix = PodMix(settings.agent.gpu_resources)
        self.gangs = Gangs(self.store, settings)
        self.budgets = DisruptionBudgets(self.store)
        self.changes = Changes()

        self.room = Room(self.nodes)
        self.ports = Ports(self.nodes)
        self.selector_counts = SelectorCounts(self.nodes)
        self.affinities = Affinities(self.nodes, self.store)
        self.volumes = Volumes(self.nodes, self.store)
        self.devices = DeviceLedger(self.nodes)
        self.quotas = Quotas(self.room.capacity)
        self.shares = Shares(self.quotas, duration.seconds(settings.agent.fair_share.half_life))
        self.recalls = Recalls(self.store)
        self.run_times = RunTimes(self.store, self.mix, self.shares, self.recalls, lambda: self.now)
        self.victim_index = VictimIndex(self.store, self.quotas, self.run_times, lambda: self.now)
        self.policies = Policies()
        self.ledgers: list[Ledger] = [
            self.room,
            self.ports,
            self.selector_counts,
            self.affinities,
            self.volumes,
            self.devices,
            self.claims,
            self.quotas,
            self.victim_index,
            self.policies,
        ]

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        for gang in list(changes.gangs):
            changes.gangs.update(dict.fromkeys(self.gangs.regroup(gang)))
        return changes

    def placements(self) -> Iterator[Placement]:
        for node in self.nodes.rows:
            yield from node.placements.values()

    def add(self, placement: Placement) -> None:
        placement.pod.placement = placement.node.placements[placement.pod] = placement
        for ledger in self.ledgers:
            ledger.add(placement)
        self.nodes.touch(placement.node.row)

    def remove(self, placement: Placement) -> None:
        # First, so that removing a placement twice fails before any ledger gives its room back again.
        del placement.node.placements[placement.pod]
        for ledger in self.ledgers:
            ledger.remove(placement)
        placement.pod.placement = None
        self.nodes.touch(placement.node.row)

    def release(self, placement: Placement) -> None:
        """Remove a placement for good, and tell those who wait for room."""
        self.remove(placement)
        self.freed(placement.node)
        self.nodes.retire(placement.node)

    def freed(self, node: Node) -> None:
        self.changes.rows.add(node.row)
        self.changes.events.update((Change.PODS, Change.RELEASE))

    @contextmanager
    def lifted(self, placements: Iterable[Placement], ledgers: Sequence[Ledger] = ()) -> Iterator[None]:
        """Keep placements out of the ledgers (all, or those given) while something they count by changes."""
        lifted, ledgers = list(placements), ledgers or self.ledgers
        for placement in lifted:
            for ledger in ledgers:
                ledger.remove(placement)
        try:
            yield
        finally:
            for placement in lifted:
                for ledger in ledgers:
                    ledger.add(placement)
            for row in {placement.node.row for placement in lifted}:
                self.nodes.touch(row)

    @contextmanager
    def changing_node(self, node: Node) -> Iterator[None]:
        with self.lifted(node.placements.values()):
            yield
            self.claims.catalog.offer(node)
            self.room.offer(node)
            self.devices.offer(node)
            self.nodes.changed()
        self.changes.rows.add(node.row)
        self.changes.events.add(Change.NODES)
        self.nodes.retire(node)

    @contextmanager
    def changing_pod(self, pod: Pod, *, deleted: bool = False) -> Iterator[None]:
        with self.lifted([pod.placement] if pod.placement else ()):
            yield
        self.gangs.enrol(pod, self.changes, deleted=deleted)
