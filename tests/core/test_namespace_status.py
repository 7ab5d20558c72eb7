import json

from cosched.objects import kinds
from cosched_agent.messages import RecordEvent
from cosched_agent.planning.status.namespaces.waits import GangWaits
from tests.core.scenario import GPU
from tests.support.publishing import Publishing

PROMPTLY = 15


def stored(world, namespace):
    return json.dumps(world.get(world.settings.scheduler_name, kinds.SCHEDULING_STATUS, namespace))


def test_a_waiting_gang_has_its_numbers_place_start_and_advice():
    world = Publishing()
    world.node("n", gpu=8)
    world.pod("secret", gpu=4, namespace="b", spec={"activeDeadlineSeconds": 3600})
    world.run().gang("big", 2, gpu=4, namespace="a", owner="train")
    (wait,) = world.run(600).status("a").waits
    assert wait.fit == f"1 of 2 members fit; the other needs 4 {GPU}, and the best node has 0."
    assert "Lower the minimum to 1, if the job can start with that many." in wait.advice
    (job,) = wait.jobs
    assert (job.name, job.gang, job.place, f"{job.start_by:%H:%M}") == ("job/train", "big", 1, "09:00")
    assert world.writes(kinds.SCHEDULING_STATUS, 1200) == []


def test_an_estimated_start_is_published_and_stands_still():
    world = Publishing()
    world.node("n", gpu=8)
    world.pod("ahead", gpu=8, namespace="b", annotations={"cosched.io/expected-runtime": "2h"})
    world.run().pod("mine", gpu=8)
    assert f"{world.run(PROMPTLY).status().waits[0].jobs[0].estimated_start:%H:%M}" == "10:00"
    world.run(600)
    assert world.writes(kinds.SCHEDULING_STATUS, 3600) == []
    world.run(7200)  # The pod ahead has now overrun its estimate.
    assert world.writes(kinds.SCHEDULING_STATUS, 600) == []
    estimate = world.status().waits[0].jobs[0].estimated_start
    assert estimate is None or estimate.timestamp() > world.now


def test_numbers_follow_the_cluster_though_the_gang_is_not_tried_again():
    world = Publishing()
    world.node("n", gpu=8)
    world.pods("other", 8, gpu=1, namespace="b")
    world.run().gang("big", 8, gpu=1)
    assert world.run(PROMPTLY).status().waits[0].fitted == 0
    world.finish("other-0", "other-1")
    assert world.run(PROMPTLY).status().waits[0].fitted == 2


def test_pods_that_their_quota_withholds_keep_their_place():
    world = Publishing().quota(max={GPU: 1})
    world.pods("p", 3, gpu=1)
    waits = world.run(PROMPTLY).status().waits
    assert [(wait.reason, job.place) for wait in waits for job in wait.jobs] == [
        ("Unschedulable", 1),
        ("QuotaExceeded", 2),
        ("QuotaExceeded", 3),
    ]


def test_a_queued_job_has_its_place_and_the_quota_its_use():
    world = Publishing().tree({"name": "a", "min": {"cpu": 2}, "max": {"cpu": 4}}, min={"cpu": 8})
    for name in ("first", "second", "third"):
        world.job(name, 3, "a")
    status = world.operate().run(PROMPTLY).status("a")
    assert (status.quota.path, status.quota.summary, status.waiting) == ("root/a", "cpu 3/2/4", 2)
    assert [(job.name, job.place) for wait in status.waits for job in wait.jobs] == [
        ("job/second", 1),
        ("job/third", 2),
    ]
    assert [(each.name, each.waiting, each.released) for each in status.queues] == [("root-a", 2, 1)]


def test_an_eviction_is_remembered_by_later_leaders():
    world = Publishing()
    world.node("n", gpu=8)
    world.gang("low", 2, gpu=4, namespace="a")
    world.run(60).pod("secret", gpu=8, priority=5, namespace="b")
    (eviction,) = world.run(PROMPTLY).restart().run(PROMPTLY).status("a").evictions
    assert (eviction.job, eviction.count, eviction.cause, f"{eviction.time:%H:%M}") == (
        "gang/low",
        2,
        "priority",
        "08:01",
    )
    assert "secret" not in stored(world, "a")


def test_neither_a_holder_nor_a_stuck_pod_of_another_team_is_named():
    world = Publishing()
    world.grace = None
    world.node("n", gpu=8)
    world.pods("secret-stuck", 2, gpu=2, namespace="b")
    world.run().delete("secret-stuck-0")
    world.node("m", gpu=4)
    world.gang("secret-holder", 5, gpu=2, namespace="b")
    world.run(600).pod("mine", gpu=8, namespace="a")
    assert "administrator" in " ".join(world.run(PROMPTLY).status("a").waits[0].advice)
    assert "secret" not in stored(world, "a")


def said(world):
    """Every Event so far, by the namespace that can read it."""
    events = [each for each in world.actions if isinstance(each, RecordEvent)]
    return {name: " ".join(each.message for each in events if each.target.namespace == name) for name in "ab"}


def test_events_name_a_holder_only_to_its_own_namespace():
    world = Publishing()
    world.node("n", gpu=8)
    world.pod("running", gpu=4)
    world.run().gang("secret", 2, gpu=4, namespace="b")
    world.run(600).pod("mine", gpu=1, namespace="a")
    world.pod("theirs", gpu=1, namespace="b")
    events = said(world.run(PROMPTLY))
    assert "held for an earlier gang" in events["a"]
    assert "secret" not in events["a"]
    assert "That gang is b/secret." in events["b"]


def test_events_of_a_preempted_job_do_not_name_another_namespaces_preemptor():
    world = Publishing(cpu=2).tree({"name": "a"}, {"name": "b", "min": {"cpu": 2}})
    world.job("borrower", 2, "a")
    world.operate().pod("secret", cpu=2, namespace="b")
    world.run(60)  # The job's controller ignores the suspension, so its pods are evicted too.
    assert world.notes("Requeued")
    assert "Suspending its job did not stop it." in said(world)["a"]
    assert "secret" not in said(world)["a"]


def test_the_job_ahead_is_named_only_to_its_own_namespace():
    world = Publishing()
    team = {"name": "team", "namespaces": ["a", "b"], "max": {"cpu": 2}}
    world.put(kinds.QUOTA_TREE, "t", "kube-system", spec={"root": {"name": "root", "children": [team]}})
    world.put(kinds.QUEUE, "root-team", "kube-system", spec={"queuePolicy": "FIFO"})
    for name, namespace in (("running", "b"), ("secret", "b"), ("next", "b"), ("mine", "a")):
        world.job(name, 2, namespace)
    assert world.operate().run(PROMPTLY).status("a").waits[0].jobs[0].place == 3
    assert "secret" not in stored(world, "a")
    assert "b/secret" in world.status("b").waits[1].message


def test_a_long_queue_costs_a_bounded_object_and_few_writes():
    world = Publishing(cpu=1)
    world.pods("x" * 200, 1500, cpu=1)
    world.pod("odd", cpu=2)
    status = world.run(PROMPTLY).status()
    assert (status.waiting, len(status.waits)) == (1500, 2)
    assert len(stored(world, "default")) < 300_000
    writes = []
    for index in range(20):
        world.finish(f"{'x' * 200}-{index}")
        writes += world.writes(kinds.SCHEDULING_STATUS, 1)
    assert 1 <= len(writes) <= 5


def test_storing_the_accounts_does_not_make_the_agent_go_through_the_queue_again(monkeypatch):
    world, rounds, collect = Publishing(), [], GangWaits.collect
    monkeypatch.setattr(GangWaits, "collect", lambda waits: rounds.append(world.now) or collect(waits))
    world.pod("running", cpu=1)
    world.pod("waiting", gpu=1)
    assert world.run(1000).status().waiting == 1  # The pod is next tried again at 1200 s.
    rounds.clear()
    assert len(world.writes(kinds.USAGE_RECORD, 180)) == 6
    assert rounds == []


def test_a_status_is_emptied_when_nothing_waits_and_comes_back_if_deleted():
    world = Publishing()
    world.pod("p", gpu=1)
    assert world.run(2).status().waiting == 1
    world.node("n", gpu=1)
    assert world.run(PROMPTLY).status().waits == []
    world.remove(world.settings.scheduler_name, kinds.SCHEDULING_STATUS)
    assert world.run(PROMPTLY).status().version == 1
