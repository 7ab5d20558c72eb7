"""Which borrowers of held room are evicted when its gang is ready, and what the room does otherwise."""

from random import Random

import pytest

from cosched import jobs
from cosched.objects import kinds
from tests.core.scenario import GPU, World
from tests.core.test_quota import teams

HOUR = 3600


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


@pytest.mark.parametrize(("own_ends", "evicted"), [(True, []), (False, ["mine"])])
def test_a_borrower_that_has_come_within_its_min_is_not_recalled_for_another_borrower(own_ends, evicted):
    world = World()
    world.nodes(4, gpu=8)
    teams(world, GPU, a=8, b=0, c=8)
    world.pod("block", gpu=8, namespace="c")
    world.pod("own", gpu=8, namespace="a", spec=on("node-3"))
    apart = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-3"]}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [apart]}]
        }
    }
    world.run().gang("big", 3, gpu=8, namespace="b", spec={"affinity": {"nodeAffinity": required}})
    world.run(1800).pod("mine", gpu=8, namespace="a", owner="mine")
    assert world.run(HOUR).bound("mine") == 1
    world.finish("block", *["own"] * own_ends)
    assert world.run(HOUR).evicted == evicted


def holding_all(nodes):
    """A gang that needs every node waits for one pod, and lends the other nodes."""
    world = World()
    world.recreate = True
    world.nodes(nodes, gpu=8)
    teams(world, GPU, a=0, b=0, c=8)
    world.pod("block", gpu=8, namespace="c")
    world.run().gang("big", nodes, gpu=8, namespace="b")
    return world.run(1800)


@pytest.mark.parametrize(("minimum", "evicted"), [(7, 0), (0, 8)])
def test_loans_that_are_above_a_min_only_together_are_not_all_recalled(minimum, evicted):
    world = holding_all(2)
    world.pods("mine", 8, gpu=1, namespace="a", owner="mine")
    assert world.run(HOUR).bound("mine") == 8
    teams(world, GPU, a=minimum, b=0, c=8)
    world.run().finish("block")
    assert len(world.run(HOUR).evicted) == evicted
    # While the gang waits, the room that the blocker has left does not idle.
    world.pod("filler", gpu=8, namespace="other", owner="filler")
    assert world.run(HOUR).bound("filler") == (not evicted)
    world.finish(*(pod["metadata"]["name"] for pod in world.named("mine")))
    assert world.run(60).bound("big") == 2


def test_where_a_min_allows_one_recall_the_loan_that_is_in_the_way_goes():
    world = World()
    world.nodes(3, gpu=8)
    teams(world, GPU, a=0, b=0, c=9)
    world.pod("long", gpu=1, namespace="c", node="node-1")
    world.pod("block", gpu=8, namespace="c", node="node-2")
    world.run().gang("big", 2, gpu=8, namespace="b")
    world.run(1800).pod("old", gpu=7, namespace="a", owner="old", spec=on("node-0"))
    world.run(1800).pod("young", gpu=7, namespace="a", owner="young", spec=on("node-1"))
    assert (world.run(60).bound("old"), world.bound("young")) == (1, 1)
    teams(world, GPU, a=7, b=0, c=9)
    world.run().finish("block")
    assert (world.run(60).evicted, world.bound("big")) == (["old"], 2)


def lending_again(world, number):
    """A new pod with no known end, and room held behind it for a new gang."""
    world.pod(f"long-{number}", gpu=1, namespace="other", node="n")
    world.gang(
        f"big-{number}", 2, gpu=4, namespace=f"t{number}", priority=1, spec={"preemptionPolicy": "Never"}
    )
    world.run(2 * HOUR)
    for member in range(2 if number else 0):
        world.remove(f"big-{number - 1}-{member}")
    return world


def recalled_twice():
    world = World()
    world.recreate = True
    world.node("n", gpu=8)
    lending_again(world, 0).pod("borrower-0", gpu=1, owner="borrower")
    for number in range(2):
        assert world.run(1800).bound("borrower") == 1
        world.remove(f"long-{number}")
        assert (len(world.run(60).evicted), world.bound(f"big-{number}")) == (number + 1, 2)
        lending_again(world, number + 1)
    return world


def test_a_job_that_was_recalled_twice_does_not_make_the_next_gang_wait_for_it():
    world = recalled_twice()
    assert world.run(12 * HOUR).bound("borrower") == 0
    world.remove("long-2")
    assert (world.run().bound("big-2"), len(world.evicted)) == (2, 2)


def test_a_jobset_that_restarts_with_new_jobs_is_still_recalled_only_twice():
    world = World()
    world.node("n", gpu=8)
    kind = next(each.kind for each in jobs.KINDS if each.kind.name == "JobSet")
    uid = world.put(kind, "set", spec={})["metadata"]["uid"]
    owner = {"apiVersion": kind.api_version, "kind": "JobSet", "name": "set", "uid": uid, "controller": True}
    for number, borrows in enumerate((1, 1, 0)):
        lending_again(world, number).put(kinds.JOB, f"try-{number}", metadata={"ownerReferences": [owner]})
        pod = world.pod(f"borrower-{number}", gpu=1, owner=f"try-{number}")
        job = pod["metadata"]["ownerReferences"][0] | {"apiVersion": "batch/v1"}
        world.patch(f"borrower-{number}", metadata={"ownerReferences": [job]})
        assert world.run(1800).bound("borrower") == borrows
        world.remove(f"long-{number}")
        world.run(60)
    assert len(world.evicted) == 2


def test_after_a_day_a_job_that_was_recalled_twice_gets_idle_room_for_good():
    world = recalled_twice()
    assert world.run(26 * HOUR).bound("borrower") == 1
    world.remove("long-2")
    assert (world.run(HOUR).bound("borrower"), len(world.evicted)) == (1, 2)


def lent_to_a_team(sizes, minimum):
    """The gang is ready but for these loans, whose team has only then been given its min."""
    world = holding_all(4)
    for number, size in enumerate(sizes):
        world.run(60).pod(f"loan-{number}", gpu=size, namespace="a", owner=f"loan-{number}")
    assert world.run().bound("loan") == len(sizes)
    teams(world, GPU, a=minimum, b=0, c=8)
    world.run().finish("block")
    return world.run(600)


@pytest.mark.parametrize("seed", range(20))
def test_loans_are_recalled_exactly_if_none_would_come_back_within_the_min(seed):
    random = Random(seed)
    sizes, minimum = [random.randint(1, 8) for _ in range(random.randint(1, 3))], random.randint(0, 6)
    world = lent_to_a_team(sizes, minimum)
    starts = min(sizes) > minimum
    assert (len(world.evicted), world.bound("big")) == (len(sizes) * starts, 4 * starts)
    world.pod("filler", gpu=8, namespace="other", owner="filler")
    assert world.run(600).bound("filler") == (not starts)


@pytest.mark.parametrize("sizes", [[1], [1, 1], [6, 1]])
def test_behind_loans_that_a_min_protects_the_room_is_lent_to_bare_pods_too(sizes):
    world = lent_to_a_team(sizes, 1)
    world.pod("bare", gpu=8, namespace="other")
    assert (world.run(2 * HOUR).bound("bare"), world.evicted) == (1, [])


def test_a_hold_behind_another_gangs_borrower_lends_its_room():
    world = World()
    world.nodes(2, gpu=8)
    world.pod("long", gpu=8, namespace="x", node="node-0")
    world.run().gang("first", 2, gpu=8, namespace="a", owner="first")
    world.run(1800).pod("loan", gpu=1, namespace="b", owner="loan")
    world.run(600).gang("second", 2, gpu=4, namespace="c", owner="second")
    world.run(3 * HOUR).pod("job", gpu=4, namespace="d", owner="job")
    assert (world.run(HOUR).bound("job"), world.evicted) == (1, [])
