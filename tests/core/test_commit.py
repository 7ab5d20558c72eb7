"""Gangs stay all or nothing through refusals, crashes and rejections."""

import pytest

from cosched import keys
from cosched.objects import kinds
from cosched_agent.messages import Bind, BindingsGuarded, Done, Draining, Evict, Leading, Outcome
from cosched_agent.planning.status.conditions import timestamp
from tests.core.scenario import World


def binds(world, *, dry_run=False):
    return [each.pod.name for each in world.actions if isinstance(each, Bind) and each.dry_run == dry_run]


def binding_of(*names, answer, dry_run=None):
    def intercept(write):
        hit = isinstance(write, Bind) and write.pod.name in names and dry_run in (None, write.dry_run)
        return answer if hit else None

    return intercept


def torn(cpu=3, **member):
    """Gang `a` of three, of which only a-0 and a-1 were bound before the leader died."""
    world = World(**member.pop("agent", {}))
    world.node("n", cpu=cpu)
    world.gang("a", 3, cpu=1, **member)
    world.intercept = binding_of("a-2", answer="drop", dry_run=False)
    assert world.run().bound("a") == 2
    world.intercept = lambda write: None
    return world


def take_the_room(world):
    world.pod("other", cpu=1, node="n", spec={"schedulerName": "default-scheduler"})


def test_a_denied_member_binds_none_and_others_get_the_room():
    world = World()
    world.node("n", cpu=3)
    world.intercept = binding_of("a-1", answer=Outcome.REFUSED)
    world.gang("a", 3, cpu=1)
    world.run().pod("z", cpu=3)
    assert (world.run().bound("a"), world.bound("z")) == (0, 1)
    assert {world.reason(f"a-{index}") for index in range(3)} == {"BindRefused"}
    world.intercept = lambda write: None
    world.finish("z")
    assert world.run(60).bound("a") == 3


def test_refusals_are_retried_with_growing_pauses():
    world = World()
    world.node("n")
    world.intercept = binding_of("p", answer=Outcome.REFUSED)
    world.pod("p")
    assert len(binds(world.run(120))) == 7


def test_a_denied_member_is_left_out_when_another_can_take_its_place():
    world = World()
    world.node("n")
    world.intercept = binding_of("a-0", answer=Outcome.REFUSED)
    world.gang("a", 3, 2)
    assert world.run().bound("a") == 2


def test_dry_runs_are_skipped_for_lone_pods_and_where_nothing_guards_bindings():
    world = World()
    world.node("n")
    world.pod("p")
    world.gang("a", 2)
    world.run().tell(BindingsGuarded(False))
    world.gang("b", 2)
    assert (binds(world.run(), dry_run=True), world.bound()) == (["a-0", "a-1"], 5)


def test_a_binding_without_an_answer_keeps_its_room():
    world = World()
    world.node("n", cpu=1)
    world.intercept = binding_of("p", answer="drop")
    world.pod("p", cpu=1)
    world.run().pod("q", cpu=1, priority=10)
    assert binds(world.run(600)) == ["p"]


def test_an_unsent_binding_keeps_its_room_and_is_sent_again():
    world = World()
    world.node("n", cpu=1)
    world.intercept = binding_of("p", answer=Outcome.UNSENT)
    world.pod("p", cpu=1)
    world.pod("q", cpu=1)
    world.run(3).intercept = lambda write: None
    assert (world.run(2).bound("p"), world.bound("q")) == (1, 0)


def test_a_pod_recreated_larger_while_its_binding_is_in_flight_is_planned_afresh():
    world = World()
    world.node("small", cpu=1)
    world.intercept = lambda write: "drop" if isinstance(write, Bind) else None
    world.pod("p", cpu=1)
    world.run().remove("p")
    world.intercept = lambda write: None
    world.pod("p", cpu=2)
    assert (world.run().bound(), world.reason("p")) == (0, "Unschedulable")


def test_the_next_leader_finishes_a_torn_gang_ahead_of_higher_priorities():
    world = torn()
    world.pod("urgent", cpu=1, priority=100, spec={"preemptionPolicy": "Never"})
    assert (world.restart().run().bound("a"), world.bound("urgent")) == (3, 0)


def test_a_torn_gang_gets_room_as_it_frees_up_and_is_not_preempted():
    world = torn()
    take_the_room(world)
    world.patch("other", spec={"priority": 1000})
    world.restart().pod("urgent", cpu=1, priority=100, spec={"preemptionPolicy": "PreemptLowerPriority"})
    assert world.run(10).evicted == []
    world.finish("other")
    world.step()
    assert world.node_of("a-2")


def test_a_torn_gang_is_undone_after_its_timeout_with_the_roster_last():
    world = torn(owner="job")
    take_the_room(world)
    assert world.restart().run(59).evicted == []
    assert world.run(2).evicted == ["a-1", "a-0"]
    assert world.bound("a") == 0


def test_bare_pods_of_a_torn_gang_are_reported_and_never_deleted():
    world = torn()
    take_the_room(world)
    assert world.restart().run(3600).evicted == []
    assert ["a-0, a-1" in each for each in world.notes("GangTorn")] == [True]


def test_with_evictions_off_a_torn_gang_is_only_reported():
    world = torn(owner="job", agent={"evictions": False})
    take_the_room(world)
    assert (world.restart().run(600).evicted, len(world.notes("GangTorn"))) == ([], 1)


def test_undoing_is_tried_again_while_a_budget_refuses():
    world = torn(owner="job")
    take_the_room(world)
    world.intercept = lambda write: Outcome.REFUSED if isinstance(write, Evict) else None
    assert world.restart().run(100).bound("a") == 2
    world.intercept = lambda write: None
    assert world.run(31).bound("a") == 0


def test_a_started_gang_that_lost_members_is_left_alone_after_a_restart():
    world = World()
    world.node("n")
    world.gang("a", 4, owner="job")
    world.run().finish("a-1")
    world.finish("a-2", phase="Failed")
    world.remove("a-3")
    assert world.restart().run(3600).evicted == []


def test_a_rejection_tears_the_gang_and_backs_the_node_off():
    world = World()
    world.nodes(2, cpu=1)
    world.gang("a", 2, cpu=1, owner="job")
    world.run().reject("a-1")
    world.gang("a", 1, 2, first=2, cpu=1, owner="job")
    assert "rejected a pod a moment ago" in world.run(9).message("a-2")
    assert world.run(2).node_of("a-2")


def test_a_rejected_member_that_is_not_replaced_undoes_the_gang():
    world = World()
    world.nodes(2, cpu=1)
    world.gang("a", 2, cpu=1, owner="job")
    world.run().reject("a-1")
    assert world.run(61).evicted == ["a-0"]


def test_a_new_leader_counts_the_timeout_from_the_rejection():
    world = World()
    world.nodes(2, cpu=1)
    world.gang("a", 2, cpu=1, owner="a")
    timeout = next(iter(world.run(100).cluster.gangs.named.values())).spec.timeout
    world.patch("a-1", status={"startTime": timestamp(world.now)})
    world.reject("a-1")
    assert world.run(timeout - 5).restart().run(4).evicted == []
    assert world.run(2).evicted == ["a-0"]


def test_the_rejection_of_a_member_that_stood_in_for_another_tears_the_gang():
    world = World()
    world.node("n")
    world.gang("a", 3, 2, owner="job")
    world.run().reject("a-1")
    world.run().reject("a-2")
    assert world.restart().run(61).evicted == ["a-0"]


def test_a_later_replacement_that_is_rejected_tears_nothing():
    world = World()
    world.node("n")
    world.gang("a", 3, 2, owner="job")
    world.run().reject("a-1")
    world.run(30).remove("a-2")
    world.gang("a", 1, 2, first=3, owner="job")
    world.run().reject("a-3")
    assert world.run(600).evicted == []


def test_an_old_rejection_does_not_condemn_a_gang_that_later_shrinks():
    world = World()
    world.node("n")
    world.gang("a", 2, owner="job")
    world.run().reject("a-1")
    world.gang("a", 1, 2, first=2, owner="job")
    world.run(30).remove("a-2")
    assert world.restart().run(3600).evicted == []


def test_a_torn_group_is_undone_together():
    world = World()
    world.node("n", cpu=4)
    group = {keys.GANG_GROUPS: '["default/a", "default/b"]'}
    world.gang("a", 2, cpu=1, owner="a", annotations=group)
    world.gang("b", 2, cpu=1, owner="b", annotations=group)
    world.intercept = binding_of("b-0", "b-1", answer="drop", dry_run=False)
    world.run().intercept = lambda write: None
    take_the_room(world)
    assert world.restart().run(62).evicted == ["a-1", "a-0"]


def test_a_lost_members_room_is_kept_for_its_replacement():
    world = World()
    world.node("n", cpu=2)
    world.gang("a", 2, cpu=1, owner="job")
    world.run().pod("rival", cpu=1)
    world.run().remove("a-1")
    world.run(10).gang("a", 1, 2, first=2, cpu=1, owner="job")
    assert (world.run().bound("a"), world.bound("rival")) == (2, 0)
    world.remove("a-2")
    assert world.run(31).bound("rival") == 1


def test_room_is_not_kept_for_a_gang_that_is_deleted_whole():
    world = World()
    world.node("n", cpu=2)
    world.gang("a", 2, cpu=1, owner="job")
    world.run().pod("rival", cpu=2)
    world.run().remove("a-1")
    world.run().remove("a-0")
    assert world.run().bound("rival") == 1


def test_restart_after_evicts_a_gang_that_stays_short():
    world = World()
    world.node("n")
    world.gang("a", 3, owner="job", annotations={keys.RESTART_AFTER: "10m"})
    world.run().finish("a-0")
    assert world.run(3600).evicted == []
    world.finish("a-1", phase="Failed")
    assert world.run(599).evicted == []
    assert world.run(2).evicted == ["a-2"]


def test_a_plan_is_dropped_if_its_node_goes_before_the_first_binding():
    world = World()
    world.nodes(2, cpu=1)
    world.gang("a", 2, cpu=1)
    world.step()
    world.remove("node-1", kinds.NODE)
    world._events.reverse()  # the dry runs are answered after the node has gone
    assert world.run().bound() == 0


def test_a_stopping_leader_finishes_its_commit_and_starts_no_other():
    world = World()
    world.node("n")
    world.gang("a", 2)
    world.step()
    assert world.scheduler.committing
    world.tell(Draining())
    world.pod("p")
    assert (world.run().bound("a"), world.bound("p"), world.scheduler.committing) == (2, 0, False)


def test_a_standby_writes_nothing_and_keeps_no_room():
    world = World()
    world.node("n", cpu=2)
    world.gang("a", 2, cpu=1)
    world.step()
    world._events.insert(0, Leading(False))
    assert world.quiet(600) == []
    assert not list(world.cluster.placements())
    world.tell(Leading(True))
    assert world.run().bound() == 2


def test_a_pod_deleted_while_the_watch_was_down_gives_its_room_back():
    world = World()
    world.node("n", cpu=1)
    world.pod("old", cpu=1)
    world.run().watching = False
    world.remove("old")
    world.pod("new", cpu=1)
    world.relist()
    assert world.run().node_of("new") == "n"


def test_no_gang_is_begun_while_writes_are_congested():
    world = World()
    world.node("n")
    world.gang("a", 2)
    world.step()
    world.pod("late")
    step = world.scheduler.step
    world.scheduler.step = lambda events, now: step(events, now, congested=True)
    for _ in range(3):
        world.step()
    assert (world.bound("a"), world.bound("late")) == (2, 0)
    world.scheduler.step = step
    assert world.run().bound("late") == 1


def mid_commit(world):
    """Plan what waits, and keep the answers to its dry runs back."""
    world.intercept = lambda write: "drop" if isinstance(write, Bind) else None
    unanswered = [each for each in world.quiet() if isinstance(each, Bind)]
    world.intercept = lambda write: None
    return [Done(each, Outcome.OK) for each in unanswered]


def test_a_pod_that_changes_gangs_mid_commit_is_counted_once():
    world = World()
    world.node("n", cpu=4)
    world.gang("a", 2, cpu=1)
    answers = mid_commit(world)
    world.patch("a-1", metadata={"labels": {keys.GANG_NAME: "b", keys.GANG_MINIMUM: "1"}})
    world.run()
    for each in answers:
        world.tell(each)
    world.run(5).pod("other", cpu=3)
    assert (world.run().bound("a-0"), world.bound("a-1"), world.bound("other")) == (0, 1, 1)


def test_a_label_edited_mid_commit_gains_no_protection():
    world = World()
    world.node("n", cpu=4)
    world.put(kinds.ELASTIC_QUOTA, "q", spec={"min": {"cpu": "1"}})
    world.gang("a", 2, cpu=2)
    answers = mid_commit(world)
    world.patch("a-1", metadata={"labels": {"quota.scheduling.alibabacloud.com/preemptible": "false"}})
    for each in answers:
        world.tell(each)
    assert (world.run().bound("a"), world.reason("a-1")) == (0, "QuotaExceeded")


def test_nobody_is_evicted_for_a_torn_gang_that_is_being_undone():
    world = torn(owner="job", priority=9)
    take_the_room(world)
    world.grace = 30
    world.now += 100
    assert world.restart().run(1).evicted == ["a-1", "a-0"]


def test_a_torn_gang_that_cannot_be_undone_keeps_the_room_it_preempted_for():
    world = torn(priority=9)
    take_the_room(world)
    world.grace = 30
    world.now += 100
    assert world.restart().run(1).get("a-2")["status"]["nominatedNodeName"] == "n"
    assert (world.run(30).evicted, world.bound("a")) == (["other"], 3)


def test_a_gang_that_stays_torn_is_not_safe_from_preemption_for_ever():
    world = World()
    world.node("n", cpu=2)
    world.gang("a", 2, cpu=1, annotations={"gang.scheduling.koordinator.sh/waiting-time": "10000h"})
    world.run().reject("a-1")
    world.run().pod("urgent", cpu=2, priority=9)
    assert world.run(700).bound("urgent") == 1


def test_a_pod_that_every_kubelet_would_reject_does_not_back_its_node_off():
    world = World()
    world.node("n")
    world.pod("bad", cpu=1)
    why = {"reason": "SysctlForbidden", "message": "Pod was rejected: forbidden sysctl"}
    world.run().patch("bad", status={"phase": "Failed", **why})
    world.run().pod("other", cpu=1, namespace="elsewhere")
    assert world.run().bound("other") == 1


def test_raising_a_running_gangs_minimum_jumps_no_line():
    world = World()
    world.node("n", cpu=4)
    world.gang("a", 1, cpu=1)
    world.pod("filler", cpu=3)
    world.run().pod("earlier", cpu=3, priority=5, spec={"preemptionPolicy": "Never"})
    world.run(1).gang("a", 3, 4, first=1, cpu=1)
    world.run().finish("filler")
    assert (world.run().bound("earlier"), world.bound("a")) == (1, 1)
    world.finish("earlier")
    assert world.run().bound("a") == 4


@pytest.mark.parametrize(("refused_for", "most_tries", "within"), [(1, 1, 3), (300, 15, 31)])
def test_undoing_a_torn_gang_is_tried_again_soon_and_then_ever_less_often(refused_for, most_tries, within):
    world = torn(owner="a")
    take_the_room(world)
    world.intercept = lambda write: Outcome.REFUSED if isinstance(write, Evict) else None
    timeout = world.restart().run().cluster.gangs.named["default", "a"].spec.timeout
    tries = [each for each in world.run(timeout + refused_for).actions if isinstance(each, Evict)]
    assert 1 <= len(tries) <= most_tries
    world.intercept = lambda write: None
    assert world.run(within).bound("a") == 0
