"""`agent.order`: where a gang stands among those of equal priority and share, and when it gets room held.

A gang is ordered as if it had been created some delay later. The delay grows with the time that the gang is
expected to run, so short work overtakes long work, but only work that arrives within that delay does.
"""

from collections.abc import Iterable, Sequence
from math import inf

from cosched import duration
from cosched_agent.model import Cluster, Gang, Pod, Shape
from cosched_agent.planning.holds.hold import Cause
from cosched_agent.planning.session import Session

_HOUR, _DAY = 3600.0, 86400.0
_LONGEST_PATIENCE = {"Age": 0.0, "Balanced": _DAY, "Throughput": 7 * _DAY}
# Under Throughput, a gang lets others by for this many times the node time that it will use itself.
_YIELDING = 1000.0


def run_time(cluster: Cluster, pods: Sequence[Pod]) -> float | None:
    """Until the last of the pods ends. Members of one shape are taken to be alike."""
    estimates = (cluster.run_times.estimate(pod) for pod in {pod.shape: pod for pod in pods}.values())
    return max((each.seconds for each in estimates if each), default=None)


def stated_time(cluster: Cluster, pods: Iterable[Pod]) -> float | None:
    said = map(cluster.run_times.stated, {pod.shape: pod for pod in pods}.values())
    return max(filter(None, said), default=None)


def delay(session: Session, gang: Gang, pods: Sequence[Pod], members: int) -> float:
    """`members` is how many of the waiting `pods` must start together."""
    cluster, order = session.cluster, session.settings.order
    if order == "Age":
        return 0.0
    if session.holds.of(gang, [Cause.STARVATION]):
        return -inf  # before anyone can borrow the room that it is ready to use
    seconds = run_time(cluster, pods) or cluster.run_times.usual()
    if order == "Balanced":
        return min(seconds * _part_of_a_node(cluster, pods[-1].shape), _DAY) if seconds else 0.0
    if session.now >= min(pod.created for pod in pods) + _LONGEST_PATIENCE[order]:
        return 0.0
    return _YIELDING * (seconds or _HOUR) * _part_of_a_node(cluster, pods[-1].shape) * members


def patience(session: Session, gang: Gang, pods: Sequence[Pod]) -> float:
    """How long a gang waits before room is held for it. Under Balanced, as long as it will then run."""
    settings = session.settings
    least, most = duration.seconds(settings.holds.starvation_after) or inf, _LONGEST_PATIENCE[settings.order]
    state = session.states.get(gang)
    if state and state.had_hold and state.stated_for_hold == stated_time(session.cluster, pods):
        return least  # its estimate may have grown since, but not because its owner now says otherwise
    if settings.order == "Balanced":
        most = min(most, run_time(session.cluster, pods) or 0.0)
    return max(least, most)


def _part_of_a_node(cluster: Cluster, shape: Shape) -> float:
    """The most that the pod takes of any resource of the node that has most of it."""
    room, nodes = cluster.room, cluster.nodes
    largest = nodes.memo(
        "largest offers",
        lambda: {
            name: int(room.allocatable(name).max(where=nodes.real, initial=1)) for name in room.resources
        },
    )
    return min(max(amount / largest.get(name, 1) for name, amount in shape.request.items()), 1.0)
