"""The agent's memory while jobs come and go. No name or shape comes twice, so whatever is kept shows."""

import asyncio
import itertools
import re
import statistics
import time
from random import Random

from cosched.objects.kinds import ACK_POD_GROUP, NODE, POD
from tests.bench import workloads
from tests.bench.contenders import cosched
from tests.bench.rig import WORK
from tests.bench.usage import memory_mib
from tests.support import RUN_FOR, builders

_MINUTES = 24
_NODES = 50
_JOBS_A_SECOND = 12
_JOB_SECONDS = 4
_JOBS_A_NODE_CHANGE = 20
_AT_ONCE = b'{"gracePeriodSeconds": 0}'
_QUEUED = re.compile(r"^cosched_queued_writes\S* (\S+)$", re.M)


async def steady_churn(rig):
    """It runs once. The first sixth is warm-up; the second is compared with the last."""
    await rig.prepare(_NODES)
    jobs = rig.scaled(_MINUTES * 60 * _JOBS_A_SECOND, least=12)
    lifetime = min(_JOB_SECONDS, jobs / _JOBS_A_SECOND / 6)
    kubelets, random, names, memory = rig.plane.start_kubelets(), Random(1), itertools.count(), []
    async with rig.stopwatch() as stopwatch, cosched(rig) as agent, asyncio.TaskGroup() as tasks:
        rig.installation.await_agent()
        began = time.monotonic()
        for number in range(jobs):
            await asyncio.sleep(began + number / _JOBS_A_SECOND - time.monotonic())
            rig.plane.host.require_alive()
            tasks.create_task(
                _live(rig, _job(random, number, names, lifetime), lifetime, gentle=number % 4 == 0)
            )
            if number % _JOBS_A_NODE_CHANGE == 0:
                tasks.create_task(_passing_node(rig, _NODES + number, 3 * lifetime))
            memory.append(memory_mib(agent, "RssAnon"))
        # Many of either mean that the machine did not keep up, and then growth is no sign of a leak.
        alive = rig.etcd.count(f"pods/{WORK}")
        queued = sum(map(float, _QUEUED.findall(await asyncio.to_thread(rig.installation.agent_metrics))))
    kubelets.stop()
    if not stopwatch.bound:
        raise RuntimeError("no pod was bound")
    sixths = [statistics.median(memory[part * jobs // 6 : (part + 1) * jobs // 6]) for part in range(6)]
    yield {
        "minutes": jobs / _JOBS_A_SECOND / 60,
        "pods created": next(names),
        "pods bound": len(stopwatch.bound),
        "pods alive at the end": alive,
        "writes queued at the end": queued,
        **{f"memory in sixth {part}, MiB": value for part, value in enumerate(sixths, 1)},
    }


def _job(random, number, names, lifetime):
    """A lone pod or a gang, by labels or by PodGroup. Some finish, some never fit, some lack a member."""
    name, size = f"job-{number}", random.choice((1, 1, 4, 6, 8))
    minimum = size + (random.random() < 0.05)
    fields = {
        "cpu": 64 if random.random() < 0.05 else 1,
        "memory": f"{256 + number}Mi",
        "annotations": {RUN_FOR: f"{lifetime / 2:.1f}s"} if random.random() < 0.5 else {},
        "labels": {"app": name},
    }
    objects = []
    if size > 1 and random.random() < 0.3:
        objects.append((ACK_POD_GROUP, builders.pod_group(name, minimum)))
        fields["labels"][builders.GANG] = name
    elif size > 1:
        fields["labels"] |= builders.gang_labels(name, minimum)
    return objects + [(POD, workloads.pod(next(names), **fields)) for _ in range(size)]


async def _passing_node(rig, number, lifetime):
    """No controller runs here, so this also does what the pod garbage collector would.

    Otherwise the pods of a deleted node would stay Terminating for ever, and so stay in the agent.
    """
    await _live(rig, [(NODE, workloads.node(number))], lifetime)
    await asyncio.sleep(lifetime)
    orphans = f"{POD.path(WORK)}?fieldSelector=spec.nodeName%3D{workloads.node_name(number)}"
    await rig.api.request("DELETE", orphans, _AT_ONCE, timeout=120)


async def _live(rig, objects, lifetime, *, gentle=True):
    options = b"{}" if gentle else _AT_ONCE
    for kind, obj in objects:
        await rig.post(kind.path(WORK), obj)
    await asyncio.sleep(lifetime)
    for kind, obj in objects:
        await rig.api.request("DELETE", kind.path(WORK, obj["metadata"]["name"]), options, timeout=120)
