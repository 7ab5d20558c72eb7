"""Kubernetes events, queued behind every other write, but for the warning that a gang is torn."""

import logging
import socket
import time
from collections import deque
from math import inf

from msgspec.json import encode

from cosched.kube.errors import ApiError, KubeError
from cosched_agent.messages import RecordEvent
from cosched_agent.planning.writes import clipped
from cosched_agent.runtime.leader_client import LeaderClient, is_pushback, is_refusal
from cosched_agent.runtime.metrics import Traffic

log = logging.getLogger(__name__)

_NAME_STEM = 230
_TRIES = 3
_LONGEST_DELAY = 10 * 10**9  # nanoseconds
# These come by the thousand and repeat a pod's condition. Any other may be the only word on its subject.
_ROUTINE = ("Scheduled", "FailedScheduling")
# Only its owner can mend a torn gang of bare pods, and on a busy API server other writes never run out.
_URGENT = "GangTorn"

_Queued = tuple[RecordEvent, int, int]  # with its time in nanoseconds, and its failed tries


class EventRecorder:
    def __init__(self, component: str, limit: int, traffic: Traffic) -> None:
        self._limit = limit
        self.urgent: deque[_Queued] = deque()
        self._rare: deque[_Queued] = deque()
        self._routine: deque[_Queued] = deque()
        self._component = component
        self._instance = socket.gethostname()
        self._traffic = traffic
        self._latest = 0

    def __len__(self) -> int:
        return len(self.urgent) + len(self._rare) + len(self._routine)

    @property
    def overdue(self) -> bool:
        """Whether some event should no longer wait for the scheduler to catch up."""
        oldest = min((queue[0][1] for queue in (self._rare, self._routine) if queue), default=inf)
        return bool(self.urgent) or time.time_ns() - oldest > _LONGEST_DELAY

    def add(self, note: RecordEvent) -> None:
        self._latest = max(time.time_ns(), self._latest + 1)  # It makes the event's name unique.
        ordinary = self._routine if note.reason in _ROUTINE else self._rare
        (self.urgent if note.warning and note.reason == _URGENT else ordinary).append((note, self._latest, 0))
        if len(self) > self._limit:
            (self._routine or self._rare or self.urgent).popleft()
            self._traffic.events["dropped"] += 1

    def drop_all(self) -> None:
        self._traffic.events["dropped"] += len(self)
        self.urgent.clear()
        self._rare.clear()
        self._routine.clear()

    async def send_one(self, client: LeaderClient) -> None:
        queue = self.urgent or self._rare or self._routine
        note, at, tries = queue.popleft()
        path = f"/api/v1/namespaces/{note.target.namespace or 'default'}/events"
        try:
            await client.send("POST", path, self._body(note, at))
        except KubeError as error:
            tries += not is_pushback(error)
            has_room = client.term.valid() and len(self) < self._limit
            if not is_refusal(error) and tries < _TRIES and has_room:
                # An event that is throttled must not keep Bindings waiting.
                queue = self._rare if queue is self.urgent and is_pushback(error) else queue
                queue.appendleft((note, at, tries))
                return
            if not (isinstance(error, ApiError) and error.reason == "AlreadyExists"):
                self._traffic.events["dropped"] += 1
                log.debug("dropped event %s on %s: %s", note.reason, note.target.name, error)
                return
        self._traffic.events["written"] += 1

    def _body(self, note: RecordEvent, at: int) -> bytes:
        target = note.target
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at // 10**9))
        return encode(
            {
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {"name": f"{target.name[:_NAME_STEM].rstrip('.-')}.{at:x}"},
                "involvedObject": {
                    "apiVersion": target.kind.api_version,
                    "kind": target.kind.name,
                    "namespace": target.namespace,
                    "name": target.name,
                    "uid": target.uid,
                },
                "type": "Warning" if note.warning else "Normal",
                "reason": note.reason,
                "message": clipped(note.message),
                "source": {"component": self._component},
                "reportingComponent": self._component,
                "reportingInstance": self._instance,
                "firstTimestamp": stamp,
                "lastTimestamp": stamp,
                "count": 1,
            }
        )
