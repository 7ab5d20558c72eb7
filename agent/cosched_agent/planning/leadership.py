"""What a replica does when it starts to lead, and when it stops."""

from cosched_agent.model import Change, Gang, Placement
from cosched_agent.model.pod import PlacementState
from cosched_agent.planning.binding.evictions import mark
from cosched_agent.planning.handle import Handle
from cosched_agent.planning.holds import future_members
from cosched_agent.planning.holds.hold import Cause, Hold
from cosched_agent.planning.session import Session
from cosched_agent.planning.status.conditions import shows_hold


def begin(session: Session, handle: Handle) -> None:
    """Look at every gang, and hold again what the last leader evicted for or kept for replacements."""
    cluster, nominated = session.cluster, dict[Gang, list[Placement]]()
    cluster.gangs.part_runs(cluster.changes)
    for pod in cluster.waiting.values():
        if pod.ours and pod.gang:
            handle.review(pod.gang)
            if shows_hold(pod):
                state = session.state(pod.gang)
                state.held_before = state.had_hold = True
            if node := cluster.nodes.get(pod.obj.status.nominated_node_name):
                nominated.setdefault(pod.gang, []).append(Placement(pod, node))
    for gang, placements in nominated.items():
        session.holds.put(Hold(gang, Cause.PREEMPTION, placements, session.now, nominated=True))
    cleared = {each.node for placements in nominated.values() for each in placements}
    for gang in cluster.gangs.named.values():
        handle.review(gang)
        for each in future_members.being_replaced(session, gang, cleared):
            cluster.changes.lost[each.pod] = each
    cluster.changes.events.update((Change.QUOTAS, Change.POLICIES))


def end(session: Session, handle: Handle) -> None:
    """Give back all that is not bound. A Binding that still lands counts as another scheduler's."""
    for hold in session.holds:
        session.holds.drop(hold)
    for pod in list(session.cluster.waiting.values()):
        if pod.ours and pod.placement and pod.placement.state is PlacementState.ASSUMED:
            session.cluster.release(pod.placement)
    for pod in list(session.evicting):
        mark(session, pod, evicting=False)
    handle.timers.clear()
    handle.writes.unanswered.clear()
    handle.writes.take()
