"""Which workloads a pod belongs to."""

from typing import NamedTuple

from cosched import jobs
from cosched.jobs import queueing
from cosched.objects.meta import Metadata
from cosched_agent.model.pod import Pod
from cosched_agent.model.store import Store

_LONGEST_NAME = 253


class Submitted(NamedTuple):
    """What a user submitted: a workload, a gang of bare pods, or one pod."""

    namespace: str
    title: str  # as kubectl writes it, such as job/train
    metadata: Metadata | None = None  # a workload's, if its kind is watched


def owners(store: Store, pod: Metadata) -> list[tuple[str, str]]:
    """Kinds and names, from the pod's own controller up to the workload that a user submitted."""
    for job in jobs.KINDS:
        if job.pod_label and (name := pod.labels.get(job.pod_label)):
            return [(job.kind.name, name)]
    if (owner := pod.controller) is None:
        return []
    # These make Deployments or StatefulSets, which are not read.
    for job in jobs.KINDS if owner.kind in ("ReplicaSet", "StatefulSet") else ():
        if job.name_label and (name := pod.labels.get(job.name_label)):
            return [(owner.kind, owner.name), (job.kind.name, name)]
    chain = [(owner.kind, owner.name)]
    # ReplicaSets are not read, but a Deployment's are named after it.
    suffix = f"-{pod.labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return [*chain, ("Deployment", owner.name.removesuffix(suffix))]
    for _ in range(2):  # a TrainJob makes a JobSet, which makes Jobs
        row = jobs.find(owner.api_version, owner.kind)
        parent = store.get(row.kind, pod.namespace, owner.name) if row else None
        if not parent or queueing.is_top_level(parent.metadata):
            break
        owner = parent.metadata.controller
        chain.append((owner.kind, owner.name))
    return chain


def controller_key(pod: Pod) -> tuple[str, str]:
    """Equal for the pods of one controller. An owner reference can name any UID, but no other namespace."""
    owner = pod.obj.metadata.controller
    return pod.namespace, owner.uid if owner else ""


def submitted(store: Store, pod: Pod) -> Submitted:
    # A kind from the setting jobKinds is not in the table, but the pod's run knows it.
    if (run := pod.run) and not jobs.find(run.kind.kind.api_version, run.kind.kind.name):
        workload = run.workload
        return Submitted(
            pod.namespace, _title(run.kind.kind.name, run.name), workload.metadata if workload else None
        )
    if not (chain := owners(store, pod.obj.metadata)):
        return Submitted(
            pod.namespace, f"gang/{pod.membership.name}" if pod.membership else f"pod/{pod.name}"
        )
    kind, name = chain[-1]
    stored = (store.get(job.kind, pod.namespace, name) for job in jobs.KINDS if job.kind.name == kind)
    return Submitted(pod.namespace, _title(kind, name), next((obj.metadata for obj in stored if obj), None))


def _title(kind: str, name: str) -> str:
    """The API server does not limit the length of what an owner reference says."""
    return f"{kind[:_LONGEST_NAME].lower()}/{name[:_LONGEST_NAME]}"
