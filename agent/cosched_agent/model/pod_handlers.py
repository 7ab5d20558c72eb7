"""Keeping the cluster's pods equal to the API server's."""

from collections.abc import Callable

from cosched import record
from cosched.intent import read_pod
from cosched.objects.pod import PodObject
from cosched_agent.model.changes import Change
from cosched_agent.model.claim_handlers import ClaimHandlers
from cosched_agent.model.cluster import Cluster
from cosched_agent.model.group_priority import with_group_priority
from cosched_agent.model.pod import Placement, PlacementState, Pod, Stage, stage_of
from cosched_agent.model.shape import Shape


def _live_shape(pod: Pod) -> Shape | None:
    return pod.shape if pod.stage in (Stage.WAITING, Stage.BOUND) else None


class PodHandlers:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.observers: list[Callable[[Pod], None]] = []  # told of each pod that the watch changes or removes
        self._names = cluster.settings.scheduler_names
        self.claims = ClaimHandlers(cluster, self.put)

    def put(self, obj: PodObject) -> None:
        cluster, metadata = self._cluster, obj.metadata
        intent, problems = read_pod(obj, cluster.settings)
        shape = cluster.shapes.of(with_group_priority(cluster.store, obj, intent), intent)
        stage = stage_of(obj)
        decided = record.read(metadata) if obj.spec.node_name else None
        pod = cluster.pods.get(metadata.uid)
        in_mix = _live_shape(pod) if pod else None
        if pod is None:
            pod = Pod(obj, metadata.uid, metadata.namespace, metadata.name, shape, stage)
            pod.ours = obj.spec.scheduler_name in self._names
            pod.membership, pod.problems, pod.record = intent.gang, problems, decided
            cluster.pods[pod.uid] = pod
            cluster.gangs.enrol(pod, cluster.changes)
            was_rejected = False
        else:
            if stage is Stage.WAITING and pod.stage in (Stage.BOUND, Stage.GONE):
                stage, decided = pod.stage, pod.record  # the watch is behind a Binding's reply
            if pod.gang and obj.status.phase != pod.obj.status.phase:
                cluster.changes.progressed.add(pod.gang)
            was_rejected, was_running = pod.rejected, pod.stage is Stage.BOUND and not pod.leaving
            counted = (shape, metadata.labels, metadata.deletion_timestamp is not None)
            adopted = metadata.owner_references != pod.obj.metadata.owner_references
            recounted = adopted or counted != (pod.shape, pod.labels, pod.terminating)
            read = (stage, intent.gang, problems, decided)
            assumed = pod.placement if pod.stage is Stage.WAITING and stage is Stage.BOUND else None
            if decided and assumed and not assumed.held and assumed.node.name == obj.spec.node_name:
                self.bound(assumed, decided)  # the watch is ahead of the Binding's reply
            if recounted or read != (pod.stage, pod.membership, pod.problems, pod.record):
                before = (pod.shape.charge, pod.shape.request, pod.labels, pod.terminating)
                with cluster.changing_pod(pod):
                    pod.obj, pod.shape = obj, shape
                    pod.stage, pod.membership, pod.problems, pod.record = read
                if pod.placement and before != (shape.charge, shape.request, *counted[1:]):
                    cluster.freed(pod.placement.node)
                if was_running and (stage is Stage.FAILED or (stage is Stage.BOUND and pod.terminating)):
                    self._lose(pod)
            pod.obj = obj
        cluster.mix.replace(in_mix, _live_shape(pod))
        cluster.run_times.observe(pod)
        if pod.ours and obj.spec.node_name and not was_rejected and pod.rejected:
            cluster.changes.rejected.append(pod)
            cluster.gangs.enrol(pod, cluster.changes)
        if pod.terminating and not pod.uncharged:
            cluster.changes.terminating.append(pod)
        self._settle(pod)
        for observer in self.observers:
            observer(pod)
        if obj.spec.resource_claims or pod.uid in cluster.claims.reserved:
            self.claims.pod_changed(pod)

    def drop(self, uid: str) -> None:
        if pod := self._cluster.pods.pop(uid, None):
            if pod.stage is Stage.BOUND and not pod.leaving:
                self._lose(pod)
            self._cluster.run_times.observe(pod, deleted=True)
            self.write_off(pod, deleted=True)
            for observer in self.observers:
                observer(pod)

    def bound(self, placement: Placement, decided: record.Record) -> None:
        """An assumed pod has been bound. That changes too little for it to pass through all ledgers."""
        cluster, pod = self._cluster, placement.pod
        if pod.stage is Stage.WAITING and pod.placement is placement:
            recharged = [cluster.quotas] if decided.preemptible != pod.preemptible else []
            with cluster.lifted([placement], [cluster.victim_index, *recharged]):
                pod.stage, pod.record, placement.state = Stage.BOUND, decided, PlacementState.BOUND
            cluster.gangs.enrol(pod, cluster.changes)
            del cluster.waiting[pod.uid]

    def stop_charging(self, pod: Pod) -> None:
        """As in a ResourceQuota, a pod that is stuck beyond its grace period no longer counts."""
        if pod.placement and not pod.uncharged:
            with self._cluster.lifted([pod.placement], [self._cluster.quotas]):
                pod.uncharged = True
            self._cluster.freed(pod.placement.node)

    def write_off(self, pod: Pod, *, deleted: bool = False) -> None:
        if pod.placement:
            self._cluster.release(pod.placement)
        self._cluster.mix.replace(_live_shape(pod), None)
        pod.stage = Stage.GONE
        self._cluster.waiting.pop(pod.uid, None)
        if pod.shape.devices or pod.obj.spec.resource_claims:
            self.claims.pod_changed(pod)
        self._cluster.gangs.enrol(pod, self._cluster.changes, deleted=deleted)

    def _lose(self, pod: Pod) -> None:
        if pod.gang and pod.placement and pod.ours:
            self._cluster.changes.lost[pod] = pod.placement

    def _settle(self, pod: Pod) -> None:
        """Make the pod's placement agree with the pod."""
        cluster, placement = self._cluster, pod.placement
        if pod.stage is Stage.WAITING:
            cluster.waiting[pod.uid] = pod
            cluster.changes.pods[pod] = None
            if pod.ours:
                return  # the planner's to decide
            name, state = pod.obj.status.nominated_node_name, PlacementState.HELD
        else:
            cluster.waiting.pop(pod.uid, None)
            name, state = pod.obj.spec.node_name if pod.stage is Stage.BOUND else "", PlacementState.BOUND
            if pod.stage is Stage.BOUND and not name:
                return
        devices = pod.record.devices if pod.record else None
        if placement:
            same_kind = (placement.held) == (state is PlacementState.HELD)
            if same_kind and (placement.node.name, placement.devices) == (name, devices):
                placement.state = state
                return
            cluster.release(placement)
        if name:
            cluster.add(Placement(pod, cluster.nodes.named(name), state, (devices,) if devices else ()))
            cluster.changes.events.add(Change.PODS)
