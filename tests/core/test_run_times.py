"""`agent.order`, expected run times, and what a tenant gains by misstating them."""

from datetime import UTC, datetime

import pytest

from cosched import keys
from cosched.objects import kinds
from cosched_agent import inspection
from cosched_agent.planning.status.conditions import timestamp
from tests.core.scenario import START, World

HOUR = 3600


def runs(time):
    return {"annotations": {keys.EXPECTED_RUNTIME: time}}


def full(**agent):
    world = World(**agent)
    world.node("n", gpu=8)
    world.pod("blocker", gpu=8, namespace="other")
    return world.run()


def next_to_start(world, *names):
    world.run().remove("blocker")
    return [name for name in names if world.run().bound(name)]


def has_run(world, namespace, seconds, **options):
    name = f"earlier-{world.now:.0f}"
    world.pod(name, cpu=1, namespace=namespace, **options)
    world.run(seconds).finish(name)
    world.run()


def holders(world):
    return [hold.gang.name for hold in world.scheduler.session.holds]


@pytest.mark.parametrize(
    ("order", "first"), [("Balanced", "short"), ("Throughput", "short"), ("Age", "long")]
)
def test_short_work_goes_first_unless_the_order_is_by_age(order, first):
    world = full(order=order)
    world.pod("long", gpu=8, **runs("10h"))
    world.run(60).pod("short", gpu=8, **runs("10m"))
    assert next_to_start(world, "long", "short") == [first]


def test_with_nothing_known_the_oldest_goes_first():
    world = full()
    world.pod("old", gpu=8)
    world.run(60).pod("new", gpu=1)
    assert next_to_start(world, "old", "new") == ["old"]


@pytest.mark.parametrize("order", ["Balanced", "Throughput"])
def test_priority_comes_before_run_time(order):
    world = full(order=order, evictions=False)
    world.pod("short", gpu=8, **runs("1m"))
    world.pod("urgent", gpu=8, priority=1, **runs("100h"))
    assert next_to_start(world, "short", "urgent") == ["urgent"]


def test_a_workloads_run_time_counts_for_its_pods():
    world = full()
    for name, time in (("long", "10h"), ("short", "10m")):
        world.put(kinds.JOB, name, metadata=runs(time))
        world.pod(name, gpu=8, owner=name)
        owner = world.get(name)["metadata"]["ownerReferences"][0] | {"apiVersion": "batch/v1"}
        world.patch(name, metadata={"ownerReferences": [owner]})
        world.run(10)
    assert next_to_start(world, "long", "short") == ["short"]


def test_a_namespaces_earlier_jobs_stand_in_for_a_run_time():
    world = full()
    has_run(world, "slow", 5 * HOUR)
    has_run(world, "quick", 600)
    for name in ("slow", "quick"):
        world.run(10).pod(name, gpu=8, namespace=name)
    assert next_to_start(world, "slow", "quick") == ["quick"]


def test_a_new_leader_learns_from_the_ended_pods_that_are_left():
    world = full()
    world.pod("earlier", cpu=1)
    end = {"finishedAt": datetime.fromtimestamp(START + HOUR, UTC).isoformat()}
    status = {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": {"terminated": end}}]}
    world.run(HOUR).patch("earlier", status=status)
    uid = world.pod("new", gpu=8)["metadata"]["uid"]
    cluster = world.run(HOUR).restart().run().cluster
    assert cluster.run_times.estimate(cluster.pods[uid]) == (HOUR, False)


@pytest.mark.parametrize("ended", [True, False])
def test_a_namespace_that_understates_falls_behind_even_with_jobs_that_already_wait(ended):
    world = full(holds={"starvationAfter": "0"})
    world.pod("overrun", cpu=1, namespace="liar", **runs("1m"))
    world.pods("liar", 3, gpu=8, namespace="liar", **runs("1m"))
    world.pod("honest", gpu=8, namespace="honest", **runs("30m"))
    world.run().patch("overrun", metadata=runs("10h"))
    world.run(2 * HOUR).finish(*["overrun"] * ended)
    assert next_to_start(world, "liar", "honest") == ["honest"]


def test_overstating_earns_no_credit():
    world = full()
    has_run(world, "a", 60, **runs("1000h"))
    world.pod("honest", gpu=8, namespace="b", **runs("1h"))
    world.pod("longer", gpu=8, namespace="a", **runs("2h"))
    assert next_to_start(world, "honest", "longer") == ["honest"]


@pytest.mark.parametrize(
    ("order", "time", "after"),
    [
        ("Balanced", "1m", 300),
        ("Balanced", "2h", 2 * HOUR),
        ("Balanced", "1000h", 24 * HOUR),
        ("Age", "2h", 300),
        ("Throughput", "2h", 7 * 24 * HOUR),
    ],
)
def test_room_is_held_after_a_wait_that_follows_the_run_time(order, time, after):
    world = full(order=order)
    world.gang("big", 2, gpu=4, **runs(time))
    assert (holders(world.run(after - 1)), holders(world.run(2))) == ([], ["big"])


def test_a_long_gang_starts_although_short_jobs_always_wait():
    world = World()
    world.node("n", gpu=2)
    world.pod("short-0", gpu=1, **runs("10m"))
    world.run(300).gang("big", 2, gpu=1, **runs("2h"))
    started = {"short-0": START}
    for index in range(1, 60):
        world.pods(f"short-{index}", 2, gpu=1, **runs("10m"))
        world.run()
        for pod in world.named("short"):
            if pod["spec"].get("nodeName"):
                started.setdefault(pod["metadata"]["name"], world.now)
        world.run(300).finish(*(name for name, at in started.items() if world.now - at == 600))
        if world.run().bound("big"):
            break
    assert world.bound("big") == 2


def holding():
    """Room is held for `big`, behind a pod that is expected to end at the third hour."""
    world = World(holds={"lendAfter": "0"})
    world.node("n", gpu=8)
    world.pod("long", gpu=1, namespace="other", **runs("3h"))
    world.run().gang("big", 2, gpu=4, namespace="big")
    return world.run(HOUR)


def test_held_room_is_lent_to_work_that_is_expected_to_end_in_time():
    world = holding()
    world.pod("in-time", gpu=1, **runs("1h"))
    world.pod("too-long", gpu=1, **runs("3h"))
    world.pod("protected", gpu=1, labels={keys.PREEMPTIBLE: "false"}, **runs("1h"))
    assert [world.run().bound(name) for name in ("in-time", "too-long", "protected")] == [1, 0, 0]


def test_a_bare_borrower_is_evicted_only_once_it_overruns():
    world = holding()
    world.pod("borrower", gpu=1, **runs("1h"))
    world.run(60).finish("long")
    assert world.run(HOUR - 120).evicted == []
    assert (world.run(180).evicted, world.bound("big")) == (["borrower"], 2)


def test_an_expected_run_time_alone_ends_nothing():
    world = World()
    world.node("n")
    world.pod("p", cpu=1, **runs("1m"))
    assert world.run(HOUR).bound("p") == 1


@pytest.mark.parametrize("failover", [False, True])
def test_a_gang_keeps_its_hold_when_its_estimate_grows(failover):
    world = World(holds={"lendAfter": "0"})
    world.node("n", gpu=8)
    world.pod("long", gpu=1, namespace="other")
    world.pod("earlier", gpu=4, namespace="big")
    world.run(10 * HOUR).gang("big", 2, gpu=4, namespace="big")
    world.run(HOUR).pod("small", gpu=4, namespace="third")
    ended = {"finishedAt": timestamp(world.now), "exitCode": 0}
    statuses = [{"name": "main", "state": {"terminated": ended}}]
    world.patch("earlier", status={"phase": "Succeeded", "containerStatuses": statuses})
    if failover:
        world.restart()
    assert world.run(HOUR).bound("small") == 0
    world.finish("long")
    assert world.run().bound("big") == 2


@pytest.mark.parametrize("edited", ["20h", None])
def test_a_hold_that_was_won_by_understating_is_lost_with_the_statement(edited):
    world = World(holds={"lendAfter": "0"})
    world.node("n", gpu=8)
    world.pod("earlier", gpu=1, namespace="cheat")
    world.run(20 * HOUR).remove("earlier")
    world.pod("long", gpu=1, namespace="other")
    world.run().pod("cheat", gpu=8, namespace="cheat", **runs("1m"))
    assert world.run(600).scheduler.session.holds
    world.patch("cheat", metadata={"annotations": {keys.EXPECTED_RUNTIME: edited}})
    assert not world.run(600).scheduler.session.holds


def test_pods_of_one_job_that_are_recalled_together_count_once():
    world = holding()
    world.recreate = True
    for number in range(2):
        world.run(5).pod(f"borrower-{number}", gpu=1, owner="borrower", **runs("10m"))
    world.run(60).finish("long")
    assert len(world.run(60).evicted) == 2
    assert [world.cluster.recalls.spent(pod) for pod in world.cluster.waiting.values()] == [False] * 2


@pytest.mark.parametrize("cover", ["brief", "sleeping"])
def test_tiny_pods_hide_no_overrun(cover):
    world = World()
    world.node("n", gpu=8)
    if cover == "sleeping":
        world.pods("tiny", 80, cpu="1m", namespace="liar", **runs("10000h"))
    world.run().pod("large", gpu=8, namespace="liar", **runs("1m"))
    world.run(4 * HOUR)
    if cover == "brief":
        world.finish("large")
        world.pods("tiny", 80, cpu="1m", namespace="liar", **runs("1s"))
        world.run(1).finish(*(f"tiny-{number}" for number in range(80)))
    assert world.run(120).cluster.run_times.corrected("liar", 60) == pytest.approx(4 * HOUR, rel=0.05)


def test_an_overrun_is_forgiven_as_honest_work_is_done():
    world = World()
    world.node("n", gpu=8)
    world.pod("wrong", gpu=8, **runs("10m"))
    world.run(4 * HOUR).finish("wrong")
    for number in range(12):
        world.pod(f"honest-{number}", gpu=8, **runs("4h"))
        world.run(4 * HOUR).finish(f"honest-{number}")
    assert world.run(120).cluster.run_times.corrected("default", 60) == pytest.approx(60, rel=0.01)


@pytest.mark.parametrize(("hours", "bound"), [(3.1, 0), (5, 1)])
def test_room_is_not_lent_for_good_until_the_pod_in_the_way_overruns_its_word(hours, bound):
    world = World()
    world.node("n", gpu=8)
    world.pod("long", gpu=1, namespace="other", **runs("3h"))
    world.run().gang("big", 2, gpu=4, namespace="big")
    world.run(600).pod("bare", gpu=1, **runs("720h"))
    assert world.run(hours * HOUR - 600).bound("bare") == bound


def test_two_holds_on_the_same_room_outlast_a_failover():
    world = World()
    world.node("n", gpu=8)
    world.pod("long", gpu=1, namespace="other")
    for name in ("first", "second"):
        world.run(60).gang(name, 2, gpu=4, owner=name)
    holds = world.run(3 * HOUR).restart().run(30).scheduler.session.holds
    assert [hold.gang.name for hold in sorted(holds, key=lambda hold: hold.since)] == ["first", "second"]


@pytest.mark.parametrize("seconds", [60, HOUR])
def test_a_waiting_gang_has_an_estimated_start_with_or_without_a_hold(seconds):
    world = World()
    for name, time in (("a", "5h"), ("b", "2h")):
        world.node(name, gpu=8)
        world.pod(f"on-{name}", gpu=8, namespace="other", **runs(time))
    world.run().gang("big", 2, gpu=4)
    gang = world.run(seconds).cluster.gangs.named["default", "big"]
    assert inspection.estimated_start(world.scheduler, gang) == START + 2 * HOUR
