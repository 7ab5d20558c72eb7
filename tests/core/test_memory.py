"""The core lets go of the work that has come and gone. No name or shape comes twice."""

import gc
from collections import Counter
from random import Random
from types import FunctionType, ModuleType

import pytest

from cosched import keys
from cosched.objects import kinds
from cosched_agent.messages import Done, Leading
from cosched_agent.model import Gang, Placement, Pod
from cosched_agent.model.ledgers.claims.ledger import Claim
from cosched_agent.planning.holds.hold import Hold
from cosched_agent.planning.jobs.job import Job
from cosched_agent.planning.queue.active import Entry
from cosched_agent.scheduler import Scheduler
from tests.core.claims.world import DeviceWorld
from tests.core.queues.world import Queued
from tests.core.scenario import GPU, World
from tests.support.devices import claim, from_claim

TEAMS = ("a", "b")


def reachable(root):
    """How many objects of each type are kept."""
    counts, seen, stack = Counter(), set(), [root]
    while stack:
        obj = stack.pop()
        if id(obj) not in seen and not isinstance(obj, type | ModuleType):
            seen.add(id(obj))
            counts[type(obj)] += 1
            stack += (obj.__closure__ or ()) if isinstance(obj, FunctionType) else gc.get_referents(obj)
    return counts


def come_and_go(world, random, serial):
    """Thirty jobs compete for a few nodes, and then all of them and a node are deleted."""
    world.node(f"n{serial}", gpu=8, labels={"pool": f"p{serial}"})
    for index in range(30):
        name, team = f"j{serial}x{index}", random.choice((*TEAMS, "guest"))
        apart = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": "kubernetes.io/hostname"}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        each = {
            "namespace": team,
            "memory": f"{100 + 30 * serial + index}Mi",
            "gpu": random.choice((1, 2, 4, 9)),
            "priority": random.choice((0, 0, 10)),
            "labels": {"app": name},
            "annotations": random.choice(({}, {keys.EXPECTED_RUNTIME: f"{60 + serial}s"})),
            "spec": random.choice(({}, {}, {"affinity": affinity})),
            "owner": name,
        }
        if team in TEAMS and random.random() < 0.3:
            world.job(name, 2, team)
        elif size := random.choice((0, 2, 3)):
            world.gang(name, size, size + (random.random() < 0.1), **each)
        else:
            world.pod(name, **each)
        if index % 6 == 0:
            world.operate(100)
            world.finish(*(pod["metadata"]["name"] for pod in world.named()[:3]))
    for kind in (kinds.JOB, kinds.POD, kinds.QUEUE_UNIT):
        for namespace, name in list(world.objects.get(kind, ())):
            world.remove(name, kind, namespace)
    world.remove(f"n{serial}", kinds.NODE)
    world.run(60)


@pytest.fixture
def garbage():
    """The agent looks for cycles rarely, so whatever only the collector can free stays for a long time."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    yield gc.garbage
    gc.set_debug(0)
    gc.garbage.clear()


def standby_of(world):
    """A replica that sees all that the leader sees."""
    standby, lead = Scheduler(world.settings, metering=True, publishing=True), world.scheduler.step

    def step(events, now):
        standby.step([each for each in events if not isinstance(each, Done | Leading)], now)
        return lead(events, now)

    world.scheduler.step = step
    return standby


def test_nothing_is_kept_of_work_that_has_gone(garbage):
    world, random = Queued(), Random(1)
    world.scheduler = Scheduler(world.settings, metering=True, publishing=True)
    standby = standby_of(world)
    world.relist()
    world.tell(Leading(True))
    world.nodes(2, gpu=8)
    world.tree(*({"name": team, "min": {GPU: 8}, "max": {GPU: 20}} for team in TEAMS))
    for serial in range(5):
        come_and_go(world, random, serial)
    assert world.evicted
    assert world.releases
    del world.scheduler.step
    gc.collect()
    kept = reachable(world.scheduler) + reachable(standby) + Counter(map(type, garbage))
    assert [each for each in (Pod, Gang, Placement, Hold, Job, Entry) if kept[each]] == []


def test_a_standby_keeps_no_claim_that_has_gone():
    world = DeviceWorld(1)
    standby = standby_of(world)
    world.relist()
    world.tell(Leading(True))
    world.add(claim("own"))
    world.pod("p", spec=from_claim("own"))
    assert world.run().bound("p") == 1
    assert reachable(standby)[Claim] == 1
    world.remove("p")
    world.run().remove("own", kinds.RESOURCE_CLAIM)
    world.run(60)
    assert reachable(standby)[Claim] == 0


def test_many_jobs_that_end_at_once_may_or_may_not_have_stated_a_run_time():
    world = World()
    world.node("n")
    world.pods("stated", 6, cpu=1, annotations={keys.EXPECTED_RUNTIME: "1h"})
    world.pods("silent", 6, cpu=1)
    world.run(60).finish(*(pod["metadata"]["name"] for pod in world.named()))
    assert world.run().cluster.run_times.usual() == 60
