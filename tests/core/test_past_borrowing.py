"""Teams take turns by weight, because what they have borrowed is remembered."""

import json
from collections import Counter

import msgspec
import pytest

from cosched import quota_tree, record
from cosched.objects import kinds
from cosched_agent.messages import Create, Evict, Patch
from cosched_agent.planning.quota_upkeep import restore_history
from tests.core.scenario import GPU, START, World
from tests.core.test_quota import plant, teams
from tests.core.test_quota_tree import gpus


def play(world, jobs, days):
    """Each team always has enough jobs of its size and length waiting. Returns the GPU-hours of each."""
    hours, running, waiting, serial = Counter(), {}, {team: [] for team in jobs}, 0
    last, evicted = START + days * 86400, {}

    def note(write):
        if isinstance(write, Evict):
            evicted[write.pod.name.partition("-")[0]] = world.now

    world.intercept = note
    while world.now < last:
        for team, (size, _) in jobs.items():
            while len(waiting[team]) < 4 // size:
                waiting[team].append(name := f"{team}{(serial := serial + 1)}")
                world.gang(name, size, gpu=8, namespace=team, owner=name)
        world.run()
        started = [(team, name) for team in jobs for name in waiting[team] if world.bound(name)]
        for team, name in started:
            waiting[team].remove(name)
            start = json.loads(world.named(name)[0]["metadata"]["annotations"][record.ANNOTATION])["at"]
            running[name] = team, start, start + jobs[team][1] * 3600
        if started:
            continue
        world.run(min(world.now + 7200, last, *(end for _, _, end in running.values())) - world.now)
        for name, (team, start, end) in list(running.items()):
            if min(end, last) <= world.now or name in evicted:
                hours[team] += 8 * jobs[team][0] * (evicted.get(name, world.now) - start) / 3600
                del running[name]
                for pod in world.named(name):
                    world.remove(pod["metadata"]["name"])
    return hours


# By team: its weight, the nodes of each job, and its hours.
MONTHS = {
    "each needs the whole cluster": {"a": (1, 4, 3), "b": (1, 4, 9), "c": (2, 4, 5)},
    "unequal sizes": {"a": (1, 1, 11), "b": (3, 4, 6), "c": (2, 2, 4)},
}


@pytest.mark.parametrize("case", MONTHS)
def test_over_a_month_each_team_borrows_its_weights_part(case):
    world, month = World(), MONTHS[case]
    world.nodes(4, gpu=8)
    leaves = (gpus(team, attributes={quota_tree.WEIGHT: str(each[0])}) for team, each in month.items())
    plant(world, gpus("root", None, None, *leaves))
    hours = play(world, {team: each[1:] for team, each in month.items()}, 30)
    weights = sum(each[0] for each in month.values())
    parts = [hours[team] / hours.total() / (month[team][0] / weights) for team in month]
    print("Each part, over that of its weight:", [round(each, 3) for each in parts])
    assert parts == pytest.approx([1, 1, 1], abs=0.05)


@pytest.mark.parametrize(("half_life", "winner"), [("168h", "b"), ("0s", "a")])
def test_past_borrowing_outlasts_a_failover_in_a_bounded_number_of_writes(half_life, winner):
    world = World(fairShare={"halfLife": half_life})
    world.node("n", gpu=1)
    teams(world, GPU, a=0, b=0)
    world.pod("past", gpu=1, namespace="a")
    world.run(86400).remove("past")
    world.run(600).restart()
    writes = [
        each for each in world.actions if isinstance(each, Create | Patch) and "quotahistories" in repr(each)
    ]
    assert len(writes) <= 2
    for team in "ab":
        world.pod(team, gpu=1, namespace=team)
    assert world.run().bound(winner) == 1


@pytest.mark.parametrize("failover", [False, True])
def test_of_two_teams_with_equal_pasts_the_one_with_shorter_jobs_goes_first(failover):
    world = World()
    world.node("n", gpu=2)
    teams(world, GPU, a=0, b=0)
    world.pod("long", gpu=1, namespace="a")
    for hour in range(10):
        world.pod(f"short-{hour}", gpu=1, namespace="b")
        world.run(3600).remove(f"short-{hour}")
    world.remove("long")
    world.run(600)
    if failover:
        world.restart()
    world.pod("a", gpu=2, namespace="a")
    world.pod("b", gpu=2, namespace="b")
    assert world.run().bound("b") == 1


@pytest.mark.parametrize("past", ["within its min", "long ago"])
def test_a_long_job_does_not_count_against_a_team_that_has_not_borrowed_lately(past):
    world = World()
    world.node("n", gpu=4)
    teams(world, GPU, a=2 if past == "within its min" else 0, b=0)
    world.pod("long", gpu=2, namespace="a")
    world.run(3 * 86400).remove("long")
    world.run(60 * 86400 if past == "long ago" else 0).pod("brief", gpu=1, namespace="a")
    world.pod("borrowed", gpu=2, namespace="b")
    world.run(60).remove("brief")
    world.run(12 * 3600).remove("borrowed")
    world.pod("b", gpu=4, namespace="b")
    world.pod("z", gpu=4, namespace="a")
    assert world.run().bound("z") == 1


def test_a_long_job_within_a_teams_min_does_not_weigh_on_what_it_borrows_beside_it():
    world = World()
    world.node("n", gpu=4)
    teams(world, GPU, a=2, b=0)
    world.pod("long", gpu=2, namespace="a")
    world.run(7 * 86400)
    for team, hours in (("b", 6), ("a", 4)):
        world.pod("borrowed", gpu=2, namespace=team)
        world.run(hours * 3600).remove("borrowed")
    world.pod("borrowed", gpu=2, namespace="a")
    world.run(1).remove("long")
    world.run().remove("borrowed")
    world.run().pod("b", gpu=4, namespace="b")
    world.pod("z", gpu=4, namespace="a")
    assert world.run().bound("z") == 1


@pytest.mark.parametrize("job", [[1, -3600, 4e9], [1e308, 1, 0], [1]])
def test_a_history_with_impossible_jobs_is_refused(job):
    world = World()
    world.put(kinds.QUOTA_HISTORY, "default", spec={"version": 1, "jobs": {"root/a": job}})
    with pytest.raises(msgspec.ValidationError, match="jobs"):
        world.restart().run()


@pytest.mark.parametrize("row", [[0.5, -1, 0], ["half", 0, 0], "0.5"])
def test_one_unreadable_row_costs_no_other_team_its_past(row):
    world = World()
    world.node("n", gpu=4)
    teams(world, GPU, a=0, b=0)
    a, b = (world.run().cluster.quotas.leaf(team).path for team in "ab")
    spec = {"version": 1, "quotas": {b: row, a: [0.5, world.now, 0]}}
    world.put(kinds.QUOTA_HISTORY, "default", spec=spec)
    cluster = world.run().cluster
    with pytest.raises(msgspec.ValidationError, match=f"spec.quotas of {b}"):
        restore_history(cluster)
    assert [cluster.shares.average(path, world.now) for path in (a, b)] == [0.5, 0]
