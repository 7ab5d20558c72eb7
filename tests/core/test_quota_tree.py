"""Departments, GPU models and weights."""

import os
import random
from collections import Counter

import pytest

from cosched import keys, quota_tree
from cosched.objects import kinds
from cosched_agent.messages import Evict
from tests.core.queues.world import Queued
from tests.core.scenario import GPU, World
from tests.core.test_quota import plant, quota, teams

H100, A100 = f"{GPU}@H100", f"{GPU}@A100"
SEEDS = range(int(os.environ.get("COSCHED_SEEDS", "20")))


def gpus(name, low=None, high=None, *children, **more):
    return quota(name, low, high, *children, resource=GPU, **more)


def departments(world, most=None):
    a, b = (gpus(name, 4, None, gpus(f"{name}1", 2), gpus(f"{name}2", 2)) for name in "ab")
    plant(world, gpus("root", 8, most, a, b))


def submit(world, team, count, **more):
    world.pods(team, count, gpu=1, namespace=team, owner=team, **more)
    return world.run()


@pytest.mark.parametrize("most", [None, 8])
def test_a_department_is_owed_its_min(most):
    world = World()
    world.node("n", gpu=8)
    departments(world, most)
    submit(world, "a1", 8)
    assert (submit(world, "b1", 8).bound("b1"), len(world.evicted)) == (4, 4)
    submit(world, "b2", 8)
    assert [world.bound(team) for team in ("a1", "b1", "b2")] == [4, 2, 2]


def test_under_a_max_alone_a_departments_min_is_reclaimed_after_five_minutes():
    world = World()
    world.node("n", gpu=16)
    departments(world, 8)
    submit(world, "a1", 8)
    assert (submit(world, "b1", 8).run(290).bound("b1"), world.run(20).bound("b1")) == (2, 4)


def test_what_a_team_leaves_idle_goes_to_its_siblings_first():
    world = World(evictions=False)
    departments(world)
    submit(world, "a1", 8).run(5)
    submit(world, "b1", 8).node("n", gpu=8)
    assert (world.run().bound("a1"), world.bound("b1")) == (4, 4)


def test_a_victim_that_keeps_its_department_at_its_min_goes_first():
    world = World()
    world.node("n", gpu=8)
    departments(world)
    world.gang("gang", 3, gpu=1, namespace="a1")
    world.pods("lone", 2, gpu=1, namespace="a1", priority=5)
    submit(world, "b1", 3)
    assert [name[:4] for name in submit(world, "b2", 1).evicted] == ["lone"]


def test_an_unrelated_quota_with_a_cpu_min_changes_nothing():
    world = World()
    world.node("n", gpu=4)
    teams(world, GPU, a=2, b=2)
    world.put(kinds.ELASTIC_QUOTA, "etl", "etl", spec={"min": {"cpu": 8}})
    submit(world, "a", 4, cpu=1)
    assert submit(world, "b", 4, cpu=1, labels={keys.PREEMPTIBLE: "false"}).bound("b") == 2


def test_a_team_with_no_gpu_quota_cannot_keep_the_owner_out_with_cpu():
    world = World()
    world.node("n", cpu=8, gpu=4)
    teams(world, GPU, owner=2, other=2, etl=0)
    world.pods("other", 2, cpu=1, namespace="other")
    world.pods("etl", 6, cpu=1, namespace="etl", priority=5)
    world.run()
    assert {name[:3] for name in submit(world, "owner", 2, cpu=2).evicted} == {"etl"}
    assert world.bound("owner") == 2


def two_models(world, **leaves):
    for model in ("A100", "H100"):
        world.nodes(2, prefix=model, gpu=4, labels={"nvidia.com/gpu.product": model})
    children = [{"name": name, "namespaces": [name], **limits} for name, limits in leaves.items()]
    plant(world, {"name": "root", "children": children})


def models(world, team):
    return Counter(node[:4] for node in world.where(team).elements())


def test_a_pod_goes_to_a_model_that_is_owed_then_to_one_that_is_allowed():
    world = World()
    two_models(world, a={"min": {H100: 2}, "max": {H100: 3, A100: 1}})
    assert models(submit(world, "a", 2), "a") == {"H100": 2}
    assert models(submit(world, "a", 4, first=2), "a") == {"H100": 3, "A100": 1}
    assert world.run(2).reason("a-5") == "QuotaExceeded"
    used = world.get("tree", kinds.QUOTA_TREE)["status"]["root"]["children"][0]["used"]
    assert used == {GPU: "4", H100: "3", A100: "1"}
    world.finish(next(pod["metadata"]["name"] for pod in world.named("a") if pod["spec"].get("nodeName")))
    assert world.run().bound("a") == 4


def test_a_gang_stays_on_one_model_where_it_can():
    world = World()
    two_models(world, a={"min": {H100: 2, A100: 6}})
    world.gang("g", 6, gpu=1, namespace="a")
    assert models(world.run(), "g") == {"A100": 6}


def test_reclaim_takes_the_model_that_is_owed():
    world = World()
    two_models(world, a={"min": {A100: 8}}, b={"min": {H100: 8}}, c={})
    submit(world, "c", 16)
    assert (models(submit(world, "b", 10), "b"), len(world.evicted)) == ({"H100": 8}, 8)


def test_a_min_of_one_model_gains_nothing_on_another():
    world = World()
    two_models(world, b={"min": {H100: 8}}, c={})
    submit(world, "c", 16)
    assert submit(world, "b", 4, spec={"nodeSelector": {"nvidia.com/gpu.product": "A100"}}).evicted == []


@pytest.mark.parametrize(("name", "nearest"), [(f"{GPU}@H10", "H100"), ("nvidia.com/gpus", GPU)])
def test_a_name_that_no_node_has_gets_a_warning_with_the_nearest(name, nearest):
    world = World()
    two_models(world, a={"max": {name: 1}})
    assert world.run(5).notes("InvalidQuotaTree")[0].endswith(f"The nearest is {nearest}.")


def test_a_resource_may_be_spelt_as_in_a_resource_quota():
    world = World()
    two_models(world, a={"max": {f"requests.{GPU}": 1}})
    assert submit(world, "a", 2).bound("a") == 1


@pytest.mark.parametrize("weight", ["0", "-1", "heavy", "nan", "inf", ""])
def test_a_weight_must_be_a_positive_number(weight):
    with pytest.raises(quota_tree.QuotaTreeError, match=r"children\[0\] \(r/a\): cosched.io/weight"):
        quota_tree.parse({"root": quota("r", 1, 1, quota("a", attributes={quota_tree.WEIGHT: weight}))})


@pytest.mark.parametrize(("weight", "split"), [("1", (24, 16)), ("2", (29, 11))])
def test_what_nobody_is_owed_is_divided_by_weight_for_pods_and_queued_jobs_alike(weight, split):
    leaves = [quota("a", 9, attributes={quota_tree.WEIGHT: weight}), quota("b", 1)]
    pods, queued = World(), Queued(cpu=40)
    for world in (pods, queued):
        plant(world, quota("root", 10, 40, *leaves))
    for team in "ab":
        pods.pods(team, 40, cpu=1, namespace=team)
        for index in range(40):
            queued.job(f"{team}-{index}", namespace=team)
    pods.node("n", cpu=40)
    assert (pods.run().bound("a"), pods.bound("b")) == split
    assert (queued.operate().bound("a"), queued.bound("b")) == split


@pytest.mark.parametrize(
    ("policy", "split"), [("Never", (28, 4)), ("LowerPriority", (28, 4)), ("FairShare", (16, 16))]
)
def test_borrowers_are_evened_out_only_where_the_setting_allows(policy, split):
    world = World(preemption={"amongBorrowers": policy})
    world.recreate, world.grace = True, 10
    world.nodes(4, gpu=8)
    teams(world, GPU, a=4, b=4, idle=24)
    submit(world, "a", 28).run(60)
    assert (submit(world, "b", 28).run(3600).bound("a"), world.bound("b")) == split
    assert not [each for each in world.quiet(43200) if isinstance(each, Evict)]


@pytest.mark.parametrize("seed", range(12))
def test_evictions_among_borrowers_end_whatever_the_sizes_of_their_gangs(seed):
    rng, world = random.Random(seed), World(preemption={"amongBorrowers": "FairShare"})
    world.recreate, world.grace = True, 30
    world.nodes(4, gpu=4)
    x, y = gpus("x", None, None, gpus("a"), gpus("b")), gpus("y", None, None, gpus("c", 2), gpus("d", 4))
    plant(world, gpus("root", None, 16, x, y))
    jobs = [("a", 3, 4, 5), ("b", 3, 4, 0), ("b", 1, 1, 0), ("b", 1, 1, 5), ("c", 4, 4, 5)]
    jobs += [(rng.choice("abcd"), rng.randint(1, 3), rng.choice((1, 2, 4)), 0) for _ in range(seed % 4)]
    for index, (team, size, gpu, priority) in enumerate(rng.sample(jobs, len(jobs)) if seed > 3 else jobs):
        name = f"j{index}"
        world.gang(name, size, gpu=gpu, namespace=team, owner=name, priority=priority)
        world.run(900)
    assert not [each for each in world.run(3600).quiet(1800) if isinstance(each, Evict)]


def test_a_borrower_may_evict_another_of_lower_priority_where_the_setting_allows():
    world = World(preemption={"amongBorrowers": "LowerPriority"})
    world.node("n", gpu=8)
    teams(world, GPU, a=2, b=0)
    submit(world, "a", 8)
    assert (submit(world, "b", 8, priority=1).bound("b"), world.bound("a")) == (6, 2)


def test_a_pod_that_is_stuck_terminating_stops_counting_after_its_grace_period():
    world = World()
    world.grace = None
    world.nodes(2, gpu=1)
    plant(world, gpus("a", 1, 1))
    submit(world, "a", 1).delete("a-0")
    assert (submit(world, "a", 1, first=1).reason("a-1"), world.run(45).bound("a")) == ("QuotaExceeded", 1)


def test_a_team_cannot_reclaim_again_while_its_own_pods_are_stopping():
    world = World()
    world.nodes(4, gpu=1)
    teams(world, GPU, a=1, b=1)
    submit(submit(world, "a", 1), "b", 3).grace = 86400
    world.delete("a-0")
    assert submit(world, "a", 1, first=1).run(60).evicted == []


def test_held_room_does_not_make_work_within_min_a_victim():
    world = World()
    world.nodes(2, gpu=2)
    teams(world, GPU, a=2, b=2)
    submit(world, "a", 2).pod("outside", gpu=2, priority=10)
    world.run().pod("starving", gpu=2, namespace="a")
    assert world.run(400).scheduler.session.holds
    assert submit(world, "b", 1).run(60).evicted == []


def test_only_as_many_pods_as_the_quota_allows_ask_for_nodes():
    world = World()
    plant(world, gpus("a", 0, 2))
    world.node("n", gpu=1)
    submit(world, "a", 6)
    assert Counter(world.reason(f"a-{n}") for n in range(1, 6)) == {"Unschedulable": 1, "QuotaExceeded": 4}
    world.remove("a-1")
    assert world.run().reason("a-2") == "Unschedulable"
    assert world.run(5).restart().quiet(5) == []


@pytest.mark.parametrize(("real", "evicted"), [(False, ["agent"]), (True, [])])
def test_only_a_real_daemon_sets_pod_is_safe_from_reclaim(real, evicted):
    world = World()
    world.node("n", gpu=1)
    teams(world, GPU, a=0, b=1)
    world.pod("agent", gpu=1, namespace="a", node="n", spec={"schedulerName": "default-scheduler"})
    uid = world.put(kinds.DAEMON_SET, "agent", "a")["metadata"]["uid"] if real else "typed"
    owner = {"kind": "DaemonSet", "name": "agent", "uid": uid, "controller": True}
    world.patch("agent", metadata={"ownerReferences": [owner]})
    assert submit(world, "b", 1).evicted == evicted


def test_a_rollout_of_protected_replicas_at_min_says_why_it_waits():
    world = World()
    world.node("n")
    teams(world, a=2, b=1)
    each = {"cpu": 1, "namespace": "a", "labels": {keys.PREEMPTIBLE: "false"}}
    world.pods("old", 2, owner=("ReplicaSet", "old"), **each)
    world.run().pod("new", owner=("ReplicaSet", "new"), **each)
    assert "maxUnavailable above 0" in world.run().message("new")


class RandomTree:
    """Two or three levels, with CPU and two GPU models. The mins add up to no more than the cluster has."""

    def __init__(self, rng):
        self.rng, self.limits, self.under = rng, {}, {}
        self.root = self.node("r", {H100: 8, A100: 8, "cpu": 8}, 0)

    def node(self, name, budget, depth):
        rng = self.rng
        low = dict(budget)
        high = {key: value + rng.randint(0, 4) for key, value in low.items() if depth and rng.random() < 0.3}
        node = {
            "name": name,
            "min": low,
            "max": high,
            "attributes": {quota_tree.WEIGHT: str(rng.randint(1, 3))},
        }
        self.limits[name] = low, high
        if depth == 0 or (depth < 3 and rng.random() < 0.5):
            first = {key: rng.randint(0, value) for key, value in budget.items()}
            second = {key: rng.randint(0, value - first[key]) for key, value in budget.items()}
            node["children"] = [
                self.node(f"{name}{n}", each, depth + 1) for n, each in enumerate((first, second))
            ]
            self.under[name] = [*self.under[f"{name}0"], *self.under[f"{name}1"]]
        else:
            node["namespaces"] = self.under[name] = [name]
        return node

    def use(self, world, name, *, waiting=False):
        pods = (pod for pod in world.named() if pod["metadata"]["namespace"] in self.under[name])
        found = (pod for pod in pods if bool(pod["spec"].get("nodeName")) != waiting)
        return Counter(pod["metadata"]["labels"]["asks"].replace("gpu-", f"{GPU}@") for pod in found)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_min_is_met_no_max_is_passed_and_evictions_end(seed):
    rng = random.Random(seed)
    world, tree = (
        World(preemption={"amongBorrowers": rng.choice(["Never", "LowerPriority", "FairShare"])}),
        RandomTree(rng),
    )
    world.recreate = True
    world.node("cpu", cpu=8)
    for model in ("A100", "H100"):
        world.nodes(2, prefix=model, cpu=0, gpu=4, labels={"cosched.io/flavor": model})
    plant(world, tree.root)
    for turn in range(14):
        team, model = rng.choice(tree.under["r"]), rng.choice(["A100", "H100", None])
        asks = {"gpu": 1, "spec": {"nodeSelector": {"cosched.io/flavor": model}}} if model else {"cpu": 1}
        each = {"namespace": team, "owner": team, "priority": rng.choice([0, 5]), **asks}
        world.pods(f"p{turn}", rng.randint(1, 8), labels={"asks": f"gpu-{model}" if model else "cpu"}, **each)
        world.run(rng.choice([1, 100]))
        for name, (_, high) in tree.limits.items():
            assert all(tree.use(world, name)[key] <= most for key, most in high.items()), name
    world.run(1000)
    for name, (low, _) in tree.limits.items():
        for key, least in low.items():
            if name != "r" and tree.use(world, name)[key] < least:
                # All that still waits under it is held back by a max further down.
                for team in (each for each in tree.under[name] if tree.use(world, each, waiting=True)[key]):
                    below = (team[:end] for end in range(len(name) + 1, len(team) + 1))
                    assert any(tree.use(world, q)[key] >= tree.limits[q][1].get(key, 99) for q in below), (
                        name,
                        key,
                    )
    assert not [each for each in world.quiet(7200) if isinstance(each, Evict)]


def test_a_team_with_no_min_cannot_protect_the_cpu_that_keeps_the_owner_out():
    world = World()
    world.node("n", cpu=8, gpu=8)
    plant(world, gpus("root", 8, None, gpus("a", 8), gpus("b")))
    world.pods(
        "b", 8, cpu=1, namespace="b", labels={"quota.scheduling.alibabacloud.com/preemptible": "false"}
    )
    world.run().pod("owner", cpu=1, gpu=1, namespace="a")
    assert (world.run(60).bound("owner"), world.bound("b")) == (1, 7)


def test_pods_that_could_use_any_model_ask_for_nodes_only_as_far_as_the_models_quotas_allow():
    world = World()
    for model in ("A100", "H100"):
        world.node(model, gpu=1, labels={"cosched.io/flavor": model})
        world.pod(model, gpu=1, node=model)
    world.put(kinds.ELASTIC_QUOTA, "team", "a", spec={"max": {A100: 1, H100: 1}})
    submit(world, "a", 5)
    assert Counter(world.reason(f"a-{index}") for index in range(5)) == {
        "Unschedulable": 2,
        "QuotaExceeded": 3,
    }
