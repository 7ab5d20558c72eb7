"""What the agent no longer needs goes back to the system, without waiting for the garbage collector."""

import asyncio
import gc
import os
import platform
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvloop

from cosched.kube import connections
from cosched.kube.api import Api
from cosched.kube.credentials import Credentials
from cosched_agent.runtime.memory import trim
from coschedctl.sandbox.installation import ENVIRONMENT
from tests.bench.usage import memory_mib


def secured():
    return sum(isinstance(each, ssl.SSLObject) for each in gc.get_objects())


def test_connections_that_only_a_burst_needed_are_closed(bare, monkeypatch):
    async def burst_and_trickle():
        before = secured()
        async with Api(Credentials(bare.plane.kubeconfig)) as api:
            await asyncio.gather(*(api.request("GET", "/version") for _ in range(8)))
            opened = secured() - before
            monkeypatch.setattr(connections, "_LONGEST_IDLE", 0.2)
            for _ in range(10):
                await api.request("GET", "/version")
                await asyncio.sleep(0.05)
            return opened, secured() - before

    gc.collect()
    assert uvloop.run(burst_and_trickle()) == (8, 1)


def test_closed_connections_let_go_of_their_buffers(bare):
    async def open_and_close():
        before = secured()
        async with Api(Credentials(bare.plane.kubeconfig)) as api:
            await asyncio.gather(*(api.request("GET", "/version") for _ in range(8)))
            opened = secured() - before
        await asyncio.sleep(0.1)
        return opened, secured() - before

    gc.collect()
    gc.disable()
    try:
        assert uvloop.run(open_and_close()) == (8, 0)
    finally:
        gc.enable()


def test_a_kind_is_listed_and_watched_on_one_connection_that_no_other_kind_takes(bare):
    async def watch_in_turns():
        before, opened = secured(), []
        async with Api(Credentials(bare.plane.kubeconfig)) as api:
            for number, kind in enumerate(("pods", "nodes", "pods", "nodes")):
                await api.download(f"/api/v1/{kind}?limit=1", silence=60)
                path = f"/api/v1/{kind}?watch=true&timeoutSeconds=1&labelSelector=turn-{number}"
                async for _ in api.lines(path, silence=60):
                    pass
                opened.append(secured() - before)
        return opened

    gc.collect()
    assert uvloop.run(watch_in_turns()) == [1, 2, 2, 2]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc keeps such pages")
def test_holes_in_the_heap_are_given_back():
    this = SimpleNamespace(pid=os.getpid())
    blocks = [bytes([1]) * 50_000 for _ in range(1000)]
    del blocks[::2]
    before = memory_mib(this, "RssAnon")
    trim()
    assert memory_mib(this, "RssAnon") < before - 15


# `os.read` allocates and shrinks as a TLS read does. A few of the objects that are made in between live long.
_READS = """
import heapq, os, random
from pathlib import Path

def size():
    return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")

bytes(2**20)  # as after any list, large blocks now come from the heap
(source, sink), chance, alive = os.pipe(), random.Random(1), []
for turn in range(100_000):
    if turn == 20_000:
        before = size()
    os.write(sink, bytes(chance.randrange(100, 2000)))
    os.read(source, 2**18)
    lasts = chance.randrange(100_000 if chance.random() < 0.005 else 1000)
    heapq.heappush(alive, (turn + lasts, b"x" * chance.randrange(500, 1000)))
    while alive and alive[0][0] <= turn:
        heapq.heappop(alive)
print(size() - before)
"""


def test_reads_do_not_fragment_the_heap_in_the_images_environment():
    image = Path(__file__).parents[3].joinpath("Dockerfile").read_text()
    assert all(f"ENV {name}={value}\n" in image for name, value in ENVIRONMENT.items())
    grown = subprocess.check_output([sys.executable, "-c", _READS], env=os.environ | ENVIRONMENT)
    assert int(grown) < 2 * 2**20
