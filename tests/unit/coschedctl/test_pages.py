"""The dashboard and the simulation's report, in a real browser. Screenshots stay in each test's folder."""

import re
import socket
import threading
from contextlib import contextmanager

import pytest
import urllib3

from cosched import keys
from cosched.kube.errors import KubeError, Unreachable
from cosched.objects import kinds
from coschedctl.bundled import EXAMPLES
from coschedctl.dashboard.health import Health
from coschedctl.dashboard.server import listen
from coschedctl.dashboard.state import State
from coschedctl.reading.documents import parse
from coschedctl.replay.runs import ARRIVAL, DURATION
from coschedctl.sandbox.cards import card_node
from coschedctl.snapshots.saved import from_documents
from tests.core.queues.world import Queued
from tests.core.scenario import World
from tests.core.test_network import racks
from tests.support import eventually, gang, job, node, pod, workloads
from tests.support.browser import chromium, expect, record
from tests.support.command_line import ctl
from tests.support.snapshots import busy_cluster, snapshot_of

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
        yield page


def visit(page, url, ready):
    page.goto(url)
    page.locator(ready).first.wait_for(state="attached")


def text(page, selector):
    return " ".join(page.locator(selector).inner_text().split())


def snapshot(world):
    return from_documents(parse(snapshot_of(world), "snapshot"))[0]


@contextmanager
def serving(read, interval=3600, probe=Health):
    server, url = listen(State(read, interval), probe, 0)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


def test_the_dashboard_shows_gangs_queues_quotas_and_cards(page, tmp_path):
    requests, errors = record(page)
    with serving(lambda: snapshot(busy_cluster())) as url:
        visit(page, url, ".tile")
        page.screenshot(path=tmp_path / "dashboard.png", full_page=True)
        assert "research / rlhf Unschedulable 0 / 4" in text(page, "#gangs")
        assert "2 of 4 members fit" in text(page, "#gangs")
        assert "Lower the minimum to 2" in text(page, "#gangs")
        assert "32 (8 borrowed) · min 24 · max 56" in text(page, "#quotas")
        assert "search / embeddings" in text(page, "#queues")
        page.locator("[data-node=t4-0]").first.click()
        assert "14 / 16 GiB" in text(page, "#node")
        page.locator("#filter").fill("llm")
        assert (page.locator("#gangs .badge").count(), page.locator(".tile").count()) == (1, 4)
        assert errors == []
        assert all(request.startswith((url, "data:")) for request in requests)


def test_nodes_can_be_grouped_by_a_level_of_the_network(page, tmp_path):
    with serving(lambda: snapshot(racks(a1=2, a2=3, b1=1).run())) as url:
        visit(page, url, ".tile")
        page.locator("#group").select_option("rack")
        visit(page, page.url, ".domain")
        page.screenshot(path=tmp_path / "racks.png", full_page=True)
        assert page.locator(".domain h3").all_inner_texts() == ["a / 1 (2)", "a / 2 (3)", "b / 1 (1)"]
        assert page.locator("#group").input_value() == "rack"


def test_it_follows_the_cluster_keeps_text_as_text_and_says_when_it_is_stale(page):
    world, faults = World(), []

    def read():
        if faults:
            raise faults[0]
        return snapshot(world)

    with serving(read, interval=0) as url:
        visit(page, url, ".tiles b")
        world.node(MARKUP, taints=[{"key": MARKUP, "effect": "NoSchedule"}])
        world.put(kinds.QUOTA_TREE, "t", "kube-system", spec={"root": {"name": MARKUP, "max": {MARKUP: 1}}})
        world.pod(MARKUP, annotations={keys.BURST_RESOURCE: MARKUP})
        eventually(lambda: text(page, "#gangs").count(MARKUP) == 2)
        page.locator(".tile").first.click()
        faults.append(KubeError(MARKUP))
        expect(page.locator("#error")).to_have_text(f"This page is out of date: {MARKUP}.")
        assert all(MARKUP in text(page, part) for part in ("#gangs", "#quotas", "#node", "#nodes"))
        assert page.locator("img").count() == 0


def test_any_workload_or_pod_is_found_with_its_nodes(page):
    world = World()
    world.nodes(4, gpu=8)
    replica = {"owner": ("ReplicaSet", "web-abc"), "labels": {"pod-template-hash": "abc"}}
    world.pod("web-abc-x", gpu=2, node="node-0", **replica)
    world.pod("web-abc-y", node="node-1", **replica)
    world.pod("notebook", node="node-2", spec={"schedulerName": "default-scheduler"})
    world.gang("ring", 1, node="node-3", owner="train")
    world.put(kinds.JOB, "paused", spec={"suspend": True})
    with serving(lambda: snapshot(world)) as url:
        visit(page, url, ".tile")
        for typed, row, nodes in [
            ("deployment/web", "deployment/web Running 2 / 2", ["node-0", "node-1"]),
            ("web-abc-y", "deployment/web Running", ["node-1"]),
            ("notebook", "pod/notebook Running", ["node-2"]),
            ("paused", "job/paused Suspended", []),
            ("train", "job/train Running", ["node-3"]),
        ]:
            page.locator("#filter").fill(typed)
            assert row in text(page, "#workloads")
            assert page.locator(".tile .title").all_inner_texts() == nodes
        assert "default / ring Running" in text(page, "#gangs")
        visit(page, f"{url}?node=node-0", ".detail")
        assert "default / web-abc-x deployment/web 2 nvidia.com/gpu" in text(page, "#node")


def test_the_view_is_in_the_url(page):
    with serving(lambda: snapshot(busy_cluster())) as url:
        visit(page, url, ".tile")
        page.locator("#filter").fill("t4")
        page.locator("#measure").select_option("gpu")
        page.locator("[data-node=t4-1]").click()
        assert page.url == f"{url}?filter=t4&measure=gpu&node=t4-1"
        page.reload()
        expect(page.locator("#node h3")).to_contain_text("t4-1")
        assert (page.locator(".tile").count(), page.locator("#measure").input_value()) == (2, "gpu")
        page.go_back()
        expect(page.locator("#node")).to_be_empty()
        visit(page, f"{url}?node=gone&measure=odd", ".tile")
        assert text(page, "#node") == "There is no node gone."


def test_a_refresh_keeps_the_selection_the_focus_and_the_scroll_position(page):
    world = World()
    world.node("m")
    world.pods("waits", 40, gpu=1)
    with serving(lambda: snapshot(world), interval=0) as url:
        visit(page, url, ".tile")
        page.locator(".tile").focus()
        page.locator("#gangs .scroll").evaluate("list => list.scrollTo(0, 300)")
        page.get_by_text("pod waits-3", exact=False).first.evaluate(
            "name => getSelection().selectAllChildren(name)"
        )
        world.node("a")
        world.pod("waits-99", gpu=1)
        expect(page.locator(".tile")).to_have_count(2)
        expect(page.locator("#gangs")).to_contain_text("waits-99")
        expect(page.locator("[data-node=m]")).to_be_focused()
        assert " ".join(page.evaluate("getSelection().toString()").split()) == "default / pod waits-3"
        assert page.locator("#gangs .scroll").evaluate("list => list.scrollTop") >= 300


def test_a_hang_or_a_fault_is_announced_in_words_that_stay_in_view(page):
    cluster, answers, faults = snapshot(busy_cluster()), threading.Event(), []
    answers.set()

    def read():
        answers.wait()
        if faults:
            raise faults[-1]
        return cluster

    with serving(read, interval=0) as url:
        visit(page, url, ".tile")
        page.locator(".tile").last.scroll_into_view_if_needed()
        banner = page.locator("#error")
        answers.clear()
        expect(banner).to_contain_text("out of date: reading the cluster has taken")
        expect(banner).to_be_in_viewport()
        faults.append(Unreachable("ProtocolError('Connection aborted.')"))
        answers.set()
        expect(banner).to_have_text("This page is out of date: the API server does not answer.")
        faults.append(KeyError("bug"))
        expect(banner).to_contain_text("its terminal says why")
        faults.clear()
        expect(banner).to_be_hidden()
        page.route("**/*.json", lambda _: None)  # Requests are now neither answered nor refused.
        expect(banner).to_have_text("This page is out of date: coschedctl dashboard does not answer.")


def test_long_names_leave_room_for_the_rest_of_the_table(page, tmp_path):
    world = World()
    world.node("n" * 253)
    world.pod("p" * 253, gpu=1, namespace="s" * 63)
    world.pod("r" * 253, node="n" * 253, owner="j" * 63)
    with serving(lambda: snapshot(world)) as url:
        visit(page, f"{url}?node={'n' * 253}", ".detail")
        page.screenshot(path=tmp_path / "long.png", full_page=True)
        overflows = "all => all.filter((each) => each.scrollWidth > each.clientWidth).length"
        assert page.locator("html, .scroll").evaluate_all(overflows) == 0


def test_queues_of_one_name_are_told_apart(page):
    world = Queued()
    for namespace in "ab":
        world.put(kinds.ELASTIC_QUOTA, "team", namespace, spec={"max": {"cpu": 1}})
        world.job(f"large-{namespace}", 2, namespace)
    with serving(lambda: snapshot(world)) as url:
        visit(page, url, "#queues td")
        assert {"a / team", "b / team"} <= set(page.locator("#queues .label").all_text_contents())
        page.locator("#filter").fill("large-b")
        assert page.locator("#queues .label").all_text_contents() == ["b / team", "b / large-b", "b / team"]


def test_nodes_that_are_cordoned_or_have_no_gpu_look_so(page):
    world = World()
    world.node("plain")
    world.nodes(3, gpu=8)
    world.patch("node-1", kinds.NODE, spec={"unschedulable": True})
    world.patch("node-2", kinds.NODE, status={"conditions": [{"type": "Ready", "status": "False"}]})
    with serving(lambda: snapshot(world)) as url:
        visit(page, f"{url}?measure=gpu", ".tile")
        shades = page.locator(".tile .dot").evaluate_all("dots => dots.map((dot) => dot.classList[1])")
        assert shades == ["level0", "cordoned", "down", "absent"]


def test_pinned_pods_are_listed_in_the_order_of_their_cpus(page, tmp_path):
    world = World()
    for kind, obj in zip((kinds.NODE, kinds.NODE_TOPOLOGY), card_node("n", "share", [16]), strict=True):
        world.put(kind, "n", **{key: obj[key] for key in obj.keys() - {"apiVersion", "kind"}})
    for name in ("z", "y", "b", "a"):
        world.pod(name, cpu=2, memory="1Gi", annotations={"cpuset-scheduler": "true"})
        world.run(1)
    with serving(lambda: snapshot(world)) as url:
        visit(page, f"{url}?node=n", ".detail")
        page.screenshot(path=tmp_path / "pinned.png", full_page=True)
        listed = re.findall(r"default/(\w) (\d+)", text(page, "#node"))
        names, first_cpus = [name for name, _ in listed], [int(cpu) for _, cpu in listed]
        assert (names[0], len(names), first_cpus) == ("z", 4, sorted(first_cpus))


def test_what_the_user_may_not_list_is_not_shown_as_absent(page):
    partial = snapshot(World())
    partial.hidden.append(repr(kinds.NODE))
    with serving(lambda: partial) as url:
        visit(page, url, ".tiles b")
        assert "? nodes" in text(page, "#tiles")
        assert text(page, "#quotas") == "None that you may read."


def test_five_thousand_nodes_stay_usable(page, tmp_path):
    world = World()
    world.nodes(5000, gpu=8)
    for index in range(0, 5000, 3):
        world.pod(f"p{index}", gpu=1 + index % 8, node=f"node-{index}")
    world.pods("large", 300, gpu=9)
    with serving(lambda: snapshot(world)) as url:
        visit(page, url, ".dotted")
        page.screenshot(path=tmp_path / "large.png", full_page=True)
        assert page.locator(".dotted button").count() == 5000
        assert page.locator("*").count() < 9000
        assert "200 more" in text(page, "#gangs")
        page.locator("#filter").fill("node-4998")
        page.locator(".tile").first.click()
        assert "nvidia.com/gpu 7 / 8" in text(page, "#node")


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "state.json", "localhost:1234", 200),
        ("GET", "state.json", "example.com", 403),
        ("GET", "state.json", "[::1]", 200),
        ("GET", "state.json", "not a host", 403),
        ("GET", "", "127.0.0.1.example.com:80", 403),
        ("GET", "assets/../server.py", "127.0.0.1", 404),
        ("POST", "state.json", "127.0.0.1", 501),
    ],
)
def test_it_only_reads_and_only_for_its_own_pages(method, path, host, status):
    with serving(lambda: snapshot(World())) as url:
        assert url.startswith("http://127.0.0.1:")
        assert urllib3.request(method, url + path, headers={"Host": host}).status == status


def test_every_reply_has_the_protective_headers_and_an_unchanged_state_is_not_sent_again():
    with serving(lambda: snapshot(World())) as url:
        replies = [urllib3.request("GET", url + path) for path in ("state.json", "", "map.js", "absent")]
        tag = replies[0].headers["ETag"]
        replies.append(urllib3.request("GET", url + "state.json", headers={"If-None-Match": tag}))
    assert [(reply.status, reply.headers.get("Content-Type")) for reply in replies] == [
        (200, "application/json; charset=utf-8"),
        (200, "text/html; charset=utf-8"),
        (200, "text/javascript; charset=utf-8"),
        (404, "text/plain; charset=utf-8"),
        (304, None),
    ]
    for reply in replies:
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert reply.headers["Cache-Control"] == "no-store"


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = ctl("dashboard", "--from=-", "--port", port, stdin=snapshot_of(World()).decode(), code=1)
    assert f"cannot listen on port {port}: Address already in use. Choose another" in result.stderr


def test_the_report_draws_the_timeline_utilisation_and_waits(page, tmp_path):
    requests, errors = record(page)
    report = tmp_path / "report.html"
    ctl("simulate", "-f", EXAMPLES / "simulation", "--report", report)
    visit(page, report.as_uri(), "#longest")
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    drawn = ("#timeline g", "#timeline rect.evicted", "#quotas .line")
    assert [page.locator(each).count() for each in drawn] == [7, 2, 2]
    assert "All 7 7 56m39s" in text(page, "#waits")
    assert "nvidia.com/gpu" in text(page, "#longest tr:has-text('job/ablation')")
    assert (requests, errors) == ([report.as_uri()], [])

    ctl(
        "simulate",
        "-f-",
        "--report",
        report,
        stdin=[node("n"), pod("a", namespace=MARKUP, resources={MARKUP: 1})],
    )
    visit(page, report.as_uri(), "#longest")
    assert (text(page, "#longest").count(MARKUP), page.locator("img").count()) == (3, 0)


@pytest.fixture
def report(page, tmp_path):
    def show(manifests, *flags, **options):
        file = tmp_path / "report.html"
        result = ctl("simulate", "-f-", "--report", file, *flags, stdin=manifests, **options)
        page.goto(file.as_uri())
        page.screenshot(path=tmp_path / "report.png", full_page=True)
        return result

    return show


def quota(namespace, **spec):
    manifest = workloads.workload("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "q", spec)
    return workloads.annotated(manifest, namespace=namespace)


def test_the_report_says_why_a_job_waited_in_its_queue(page, report):
    held = {DURATION: "1h", "scheduling.x-k8s.io/suspend": "true"}
    report(
        [
            node("n"),
            quota("default", max={"cpu": 1}),
            *(workloads.annotated(job(name, 1), held) for name in "ab"),
        ]
    )
    assert "job/b 1 1h Finished The job waits for quota" in text(page, "#longest")


def test_the_report_counts_refused_and_future_jobs_and_shows_idle_gpus(page, report):
    later = [workloads.annotated(each, {ARRIVAL: "2h"}) for each in (job("later", 1), *gang("ring", 3))]
    result = report([node("n", gpu=8), job("runs", 1), job("Refused", 1), *later], "--until=1h", code=1)
    left_out = "The waits leave out 1 job that admission refused and 2 jobs due after the end."
    assert left_out in result.stdout
    assert left_out in text(page, "main")
    assert "1 of 4 jobs started" in text(page, ".tiles")
    assert "0% nvidia.com/gpu used" in text(page, ".tiles")


@pytest.mark.parametrize(("teams", "jobs", "drawn", "named"), [(12, 120, 12, 120), (70, 420, 64, 40)])
def test_a_large_report_names_its_jobs_and_quotas_or_says_what_it_leaves_out(
    page, report, teams, jobs, drawn, named
):
    timed = [{ARRIVAL: f"{index}m", DURATION: "20m"} for index in range(jobs)]
    pods = [
        workloads.annotated(pod(f"p{index}", namespace=f"t{index % teams}"), each)
        for index, each in enumerate(timed)
    ]
    report([node("n"), *(quota(f"t{index}", max={"cpu": 64}) for index in range(teams)), *pods])
    assert (page.locator("#quotas .line").count(), page.locator("#timeline g text").count()) == (drawn, named)
    assert (f"the highest {drawn} of {teams}" in text(page, "#quotas")) == (drawn < teams)
