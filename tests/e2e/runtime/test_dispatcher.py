"""Every write gets one true answer, whatever happens to its requests."""

import asyncio
import re
import threading
import time

import pytest

from cosched.objects.kinds import ACK_POD_GROUP, POD, Ref
from cosched_agent.messages import Bind, Create, Delete, Evict, Outcome, Patch, RecordEvent
from cosched_agent.runtime import event_recorder
from cosched_agent.runtime.dispatcher import Dispatcher
from cosched_agent.runtime.event_recorder import EventRecorder
from cosched_agent.runtime.leader_client import LeaderClient
from cosched_agent.runtime.lease import Term
from cosched_agent.runtime.metrics import Traffic
from cosched_agent.runtime.rate_limiter import RateLimiter
from tests.support.admission import binding_policy, binding_webhook
from tests.support.builders import crd, pod, pod_group
from tests.support.waiting import consistently, eventually

BINDING = "POST .*/binding"


class Leader:
    """An dispatcher in its term, and the answers that it has given."""

    def __init__(self, background, api, *, rate=0, concurrency=8, timeout=15, events=100):
        self.answers = []
        self.term, self.traffic, self.rate_limiter = Term(), Traffic(), RateLimiter(rate, concurrency)
        self._background = background
        tasks = background.wait(_open_task_group())
        self.dispatcher = Dispatcher(
            tasks, EventRecorder("cosched", events, self.traffic), self.traffic, self.answers.append
        )
        self.dispatcher.open(LeaderClient(api, self.term, self.rate_limiter, self.traffic, timeout))

    def submit(self, *actions, behind=False):
        self._background.call(lambda: self.dispatcher.submit(actions, behind=behind))
        return actions[0]

    def answer(self, write):
        return next((done for done in self.answers if done.write is write), None)

    def outcome(self, write):
        return eventually(lambda: self.answer(write), interval=0.01).outcome

    def do(self, write):
        return self.outcome(self.submit(write))


async def _open_task_group():
    opened = asyncio.get_running_loop().create_future()

    async def hold():
        async with asyncio.TaskGroup() as tasks:
            opened.set_result(tasks)
            await asyncio.Event().wait()

    _holders.append(asyncio.create_task(hold()))
    return await opened


_holders = []


@pytest.fixture
def lead(proxy, background):
    leaders = []

    def start(**options):
        leaders.append(Leader(background, background.api(proxy.kubeconfig()), **options))
        return leaders[-1]

    yield start
    for leader in leaders:
        assert len({done.write for done in leader.answers}) == len(leader.answers)


@pytest.fixture
def new(bare):
    def create(obj, kind=POD):
        metadata = bare.create(pod(obj) if isinstance(obj, str) else obj)["metadata"]
        return Ref(kind, metadata["namespace"], metadata["name"], metadata["uid"])

    return create


def condition(ref, reason="Unschedulable", **options):
    body = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}}
    return Patch(ref, body, "status", **options)


def test_a_binding_carries_its_annotations_and_a_dry_run_changes_nothing(bare, lead, new):
    leader, a = lead(), new("a")
    assert leader.do(Bind(a, "n", {}, dry_run=True)) is Outcome.OK
    assert bare.placements() == {}
    assert leader.do(Bind(a, "n", {"k": "v"})) is Outcome.OK
    assert bare.placements() == {"a": "n"}
    assert bare.get("pod", "a")["metadata"]["annotations"] == {"k": "v"}


def test_a_conflict_is_explained_by_reading_the_pod(bare, lead, new):
    leader = lead()
    deleting = pod("deleting")
    deleting["metadata"]["finalizers"] = ["example.com/hold"]
    expected = {
        new(pod("ours", nodeName="n")): Outcome.OK,
        new(pod("theirs", nodeName="other")): Outcome.CONFLICT,
        new(pod("gated", schedulingGates=[{"name": "gate"}])): Outcome.REFUSED,
        new("deleted"): Outcome.GONE,
        new(deleting): Outcome.GONE,
    }
    bare.delete("pod", "deleted")
    bare.delete("pod", "deleting")
    assert {ref: leader.do(Bind(ref, "n", {})) for ref in expected} == expected
    bare.patch("pod", "deleting", {"metadata": {"finalizers": None}})


def test_a_binding_in_flight_does_not_bind_a_new_pod_of_the_same_name(bare, proxy, lead, new):
    leader, gate = lead(), threading.Event()
    held = proxy.on(BINDING, before=gate)
    bind = leader.submit(Bind(new("a"), "n", {}))
    eventually(lambda: held.hits)
    bare.delete("pod", "a")
    new(pod("a", cpu=64))
    gate.set()
    assert leader.outcome(bind) is Outcome.GONE
    assert bare.placements() == {}


@pytest.mark.parametrize(
    "fault", [{"lose_reply": True}, {"lose_request": True}, {"status": 504}, {"status": 502}, {"status": 401}]
)
def test_an_unknown_outcome_is_resent_until_it_is_known(bare, proxy, lead, new, fault):
    broken = proxy.on(BINDING, times=2, **fault)
    assert lead().do(Bind(new("a"), "n", {})) is Outcome.OK
    assert len(broken.hits) == 2
    assert bare.placements() == {"a": "n"}


def test_a_reply_that_never_comes_is_not_awaited_for_ever(proxy, lead, new):
    proxy.on(BINDING, times=1, after=threading.Event())
    assert lead(timeout=1).do(Bind(new("a"), "n", {})) is Outcome.OK


def test_a_refusal_keeps_the_room_while_an_earlier_attempt_may_land(bare, proxy, lead, new):
    leader, gate = lead(), threading.Event()
    proxy.on(BINDING, times=1, hang_up_first=True, before=gate)
    refusals = proxy.on(BINDING, status=403)
    bind = leader.submit(Bind(new("a"), "n", {}))
    eventually(lambda: len(refusals.hits) > 1)
    assert leader.answer(bind) is None
    gate.set()
    assert leader.outcome(bind) is Outcome.OK
    assert bare.placements() == {"a": "n"}


def test_a_refusal_stands_once_an_earlier_attempt_cannot_land(proxy, lead, new):
    lost = proxy.on(BINDING, times=1, lose_request=True)
    proxy.on(BINDING, status=403)
    assert lead(timeout=1).do(Bind(new("a"), "n", {})) is Outcome.REFUSED
    assert time.monotonic() - lost.hits[0].began >= 1


def test_a_policy_refuses_a_binding_in_its_own_words(bare, lead, new):
    leader, a = lead(), new("a")
    binding_policy(bare, refusing="a")
    bind = leader.submit(Bind(a, "n", {}))
    assert leader.outcome(bind) is Outcome.REFUSED
    assert "not this one" in leader.answer(bind).message


@pytest.mark.parametrize("behaviour", ["down", 500, 503, 429, 409, 404, "hangs"])
def test_a_failing_webhook_ends_as_a_refusal(bare, lead, new, behaviour):
    leader, a = lead(timeout=1), new("a")
    with binding_webhook(bare, behaviour):
        assert leader.do(Bind(a, "n", {})) is Outcome.REFUSED
    assert bare.placements() == {}


def test_pushback_pauses_every_write_and_narrows_the_window(bare, proxy, lead, new):
    leader, a, b = lead(), new("a"), new("b")
    busy = proxy.on(BINDING, times=1, status=429, retry_after=1)
    first = leader.submit(Bind(a, "n", {}))
    eventually(lambda: leader.rate_limiter.window < 8, interval=0.01)
    assert (leader.do(Bind(b, "n", {})), leader.outcome(first)) == (Outcome.OK, Outcome.OK)
    assert all(call.began - busy.hits[0].began > 0.99 for call in proxy.seen(BINDING)[1:])


def test_the_rate_is_limited(proxy, lead, new):
    leader, binds = lead(rate=10), [Bind(new(f"p{index}"), "n", {}) for index in range(8)]
    began = time.monotonic()
    leader.submit(*binds)
    assert {leader.outcome(bind) for bind in binds} == {Outcome.OK}
    assert proxy.seen(BINDING)[-1].began - began > 0.55


def test_bindings_go_before_status_and_status_before_events(proxy, lead, new):
    leader, a, b, c = lead(concurrency=1), new("a"), new("b"), new("c")
    label = Patch(c, {"metadata": {"labels": {"k": "v"}}}, urgent=True)
    leader.submit(RecordEvent(a, "Why", "because"), condition(a), condition(c), Bind(b, "n", {}), label)
    eventually(lambda: leader.dispatcher.empty)
    sent = [re.search(r"(pods/.*|events)\?", call.path)[1] for call in proxy.calls]
    assert sent == ["pods/b/binding", "pods/c/status", "pods/c", "pods/a/status", "events"]


@pytest.mark.parametrize("until", ["it catches up", "they are overdue"])
def test_events_wait_while_the_planner_is_behind(proxy, lead, new, monkeypatch, until):
    leader, a = lead(), new("a")
    status = leader.submit(condition(a), RecordEvent(a, "Why", "because"), behind=True)
    assert leader.outcome(status) is Outcome.OK
    consistently(lambda: not proxy.seen("/events"), seconds=0.2)
    if until == "they are overdue":
        monkeypatch.setattr(event_recorder, "_LONGEST_DELAY", 0)
    leader.submit(condition(a), behind=until == "they are overdue")
    eventually(lambda: leader.traffic.events["written"] == 1)


def test_a_binding_drops_queued_patches_and_waits_for_the_one_in_flight(bare, proxy, lead, new):
    leader, a, gate = lead(), new("a"), threading.Event()
    held = proxy.on("PATCH", before=gate)
    flying, queued = condition(a), condition(a, "Queued")
    leader.submit(flying, queued)
    eventually(lambda: held.hits)
    bind = leader.submit(Bind(a, "n", {}))
    assert leader.outcome(queued) is Outcome.UNSENT
    consistently(lambda: not proxy.seen(BINDING), seconds=0.2)
    gate.set()
    assert (leader.outcome(flying), leader.outcome(bind)) == (Outcome.OK, Outcome.OK)
    assert [c["status"] for c in bare.get("pod", "a")["status"]["conditions"]] == ["True"]


def test_a_write_that_keeps_failing_holds_up_no_other(proxy, lead, new):
    leader, a, b = lead(concurrency=1), new("a"), new("b")
    proxy.on("pods/a/", lose_request=True)
    stuck = leader.submit(Bind(a, "n", {}))
    assert leader.do(condition(b)) is Outcome.OK
    assert leader.answer(stuck) is None


def test_nothing_leaves_after_the_term_and_everything_is_answered(proxy, background, lead, new):
    leader, gate = lead(concurrency=1), threading.Event()
    held = proxy.on(BINDING, after=gate)
    flying, queued, patch = Bind(new("a"), "n", {}), Bind(new("b"), "n", {}), condition(new("c"))
    leader.submit(flying, queued, patch, RecordEvent(flying.pod, "Why", "because"))
    eventually(lambda: held.hits)
    leader.term.deadline = time.monotonic()
    gate.set()
    assert leader.outcome(flying) is Outcome.OK
    background.call(leader.dispatcher.close)
    late = leader.submit(Evict(flying.pod))
    assert {leader.outcome(write) for write in (queued, patch, late)} == {Outcome.UNSENT}
    assert len(proxy.calls) == 1


def test_the_term_is_checked_again_after_connecting(bare, proxy, lead, new):
    leader, verdicts = lead(), iter([True])
    leader.term.valid = lambda: next(verdicts, False)
    assert leader.do(Bind(new("a"), "n", {})) is Outcome.UNSENT
    assert proxy.calls == []


def test_no_write_touches_a_later_object_of_the_same_name(bare, lead, new):
    bare.install_crds(crd(ACK_POD_GROUP.api_version, "PodGroup"))
    leader, old_pod, old_group = lead(), new("a"), new(pod_group("g", 1), ACK_POD_GROUP)
    bare.delete("pod", "a")
    bare.delete("podgroups", "g")
    writes = [
        lambda: condition(old_pod),
        lambda: Patch(old_pod, {"metadata": {"labels": {"k": "v"}}}),
        lambda: Evict(old_pod),
        lambda: Delete(old_pod),
        lambda: Patch(old_group, {"status": {"phase": "Running"}}, "status"),
        lambda: Patch(old_group, {"spec": {"minMember": 2}}),
        lambda: Delete(old_group),
    ]
    assert [leader.do(write()) for write in writes] == [Outcome.GONE] * len(writes)
    successors = bare.create_all([pod("a"), pod_group("g", 1)])
    assert [leader.do(write()) for write in writes] == [Outcome.GONE] * len(writes)
    assert [bare.get("pod", "a"), bare.get("podgroups", "g")] == successors


def test_custom_objects_are_created_patched_and_deleted(bare, lead):
    bare.install_crds(crd(ACK_POD_GROUP.api_version, "PodGroup"))
    leader = lead()
    assert leader.do(Create(ACK_POD_GROUP, bare.namespace, pod_group("g", 1))) is Outcome.OK
    assert leader.do(Create(ACK_POD_GROUP, bare.namespace, pod_group("g", 1))) is Outcome.CONFLICT
    metadata = bare.get("podgroups", "g")["metadata"]
    group = Ref(ACK_POD_GROUP, bare.namespace, "g", metadata["uid"])
    assert leader.do(Patch(group, {"status": {"phase": "Running"}}, "status")) is Outcome.OK
    stale = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": {"phase": "Failed"}}
    assert leader.do(Patch(group, stale, "status")) is Outcome.CONFLICT
    assert bare.get("podgroups", "g")["status"] == {"phase": "Running"}
    assert leader.do(Delete(group)) is Outcome.OK
    assert bare.list("podgroups") == []


def test_a_disruption_budget_refuses_an_eviction_without_slowing_others(bare, lead, new):
    leader = lead()
    guarded, free = new(pod("guarded", nodeName="n", labels={"k": "v"})), new(pod("free", nodeName="n"))
    bare.patch("pod", "guarded", {"status": {"phase": "Running"}}, subresource="status")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"k": "v"}}}
    bare.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec}
    )
    assert leader.do(Evict(guarded)) is Outcome.REFUSED
    assert leader.rate_limiter.window == 8
    assert leader.do(Evict(free, dry_run=True)) is Outcome.OK
    assert set(bare.placements()) == {"guarded", "free"}
    assert leader.do(Evict(free)) is Outcome.OK
    assert set(bare.placements()) == {"guarded"}


def test_the_warning_of_a_torn_gang_does_not_wait_for_bindings(proxy, lead, new):
    leader, pods = lead(concurrency=1), [new(name) for name in "abc"]
    leader.submit(*(Bind(each, "n", {}) for each in pods), RecordEvent(pods[0], "GangTorn", "", warning=True))
    eventually(lambda: leader.dispatcher.empty)
    assert ["/events" in call.path for call in proxy.calls] == [True, False, False, False]


def test_events_are_cut_to_size_and_routine_ones_give_way(bare, lead, new):
    leader, long_name = lead(events=2), new("a" * 229 + "-" + "b" * 23)
    leader.submit(
        *(
            RecordEvent(long_name, reason, "é" * 600, warning=True)
            for reason in ("GangTorn", "Scheduled", "FailedScheduling")
        )
    )
    eventually(lambda: leader.dispatcher.empty)
    events = bare.events(long_name.name)
    assert sorted(event["reason"] for event in events) == ["FailedScheduling", "GangTorn"]
    assert {(event["type"], event["message"]) for event in events} == {("Warning", "é" * 510 + " ...")}
    assert leader.traffic.events == {"written": 2, "dropped": 1}


def test_an_event_is_written_once_through_lost_requests_and_replies(bare, proxy, lead, new):
    leader, a = lead(), new("a")
    proxy.on("/events", times=1, lose_request=True)
    proxy.on("/events", times=1, lose_reply=True)
    leader.submit(RecordEvent(a, "Why", "because"))
    eventually(lambda: leader.traffic.events["written"])
    assert len(bare.events("a")) == 1


def test_a_limit_on_events_slows_no_other_write(proxy, lead, new):
    leader = lead()
    proxy.on("/events", status=429)
    leader.submit(RecordEvent(new("a"), "Why", "because"))
    eventually(lambda: leader.traffic.events["dropped"])
    assert leader.rate_limiter.window == 8
