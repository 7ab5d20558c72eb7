"""cosched on a sandbox control plane: a Helm release, with local processes in place of its pods."""

import json
import sys
from collections.abc import Sequence

import urllib3
import yaml

from cosched import keys
from cosched.kube.errors import ApiError
from cosched.objects.meta import Json
from coschedctl.bundled import CHART
from coschedctl.sandbox.control_plane import ControlPlane, answers
from coschedctl.sandbox.errors import SandboxError
from coschedctl.sandbox.processes import LOOPBACK, Process

NAMESPACE = "cosched-system"
ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}  # as in the Dockerfile, which says why
_RELEASE = "cosched"
_DRAIN_SECONDS = 30.0
_REAL_MACHINE = "sandbox.cosched.io/real-machine"  # The node agent needs one, and no node has this label.
# Chart values that suit a small, busy machine.
_LEAN: Json = {
    "config": {"log": {"format": "text"}, "webhook": {"workers": 1, "shutdownDelay": "0s"}},
    "webhook": {"timeoutSeconds": 30},
}


class Installation:
    """Each program runs under the chart's service account for it, so missing RBAC shows.

    `settings` are always a part of the config file, laid over what the chart renders.
    """

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.cert_dir = plane.host.folder / "tls"
        self.cert_dir.mkdir()
        self.webhook_address = f"{LOOPBACK}:{plane.host.port()}"
        self.agent_address = f"{LOOPBACK}:{plane.host.port()}"

    def start(self, settings: Json | None = None) -> None:
        """Install or upgrade, and wait until pods are routed and scheduled."""
        self.install_chart(settings)
        self._start_programs()

    def follow_upgrade(self) -> bool:
        """Restart the programs if a `helm upgrade` has changed their settings, and say whether it has."""
        stored = self._stored_settings()
        if stored is None or stored == self.settings:
            return False
        self.settings: Json = stored
        self._start_programs()
        return True

    def _start_programs(self) -> None:
        self.start_webhook(wait=False)
        self.start_agent(wait=False)
        self.issue_certificates()
        self.await_webhook()
        self.await_agent()

    def install_chart(self, settings: Json | None = None, *, lean: bool = True) -> None:
        """With `lean` off the chart keeps its own defaults."""
        self.plane.create_namespace(NAMESPACE)
        self.plane.create_namespace("default", {keys.ENABLED: "true"})
        no_pods = {
            "agent": {"replicas": 0},
            "certs": {"replicas": 0},
            "webhook": {"replicas": 0, "url": f"https://{self.webhook_address}"},
            "node": {"nodeSelector": {_REAL_MACHINE: "true"}},
        }
        values = merged(merged(_LEAN if lean else {}, {"config": settings or {}}), no_pods)
        flags = ("--install", f"--namespace={NAMESPACE}", "--history-max=3", "--values=-")
        result = self.plane.helm("upgrade", _RELEASE, CHART, *flags, stdin=json.dumps(values))
        if result.returncode:
            raise SandboxError(f"the chart does not install: {result.stderr.strip()}")
        self.plane.await_crds(self.plane.api.list("customresourcedefinitions"))
        self.settings = self._stored_settings() or {}

    def issue_certificates(self) -> None:
        flags = (f"--cert-dir={self.cert_dir}", "--once")
        self._run("cosched-certs", "cosched_certs.main", flags, None).join()

    def start_webhook(self, settings: Json | None = None, *, wait: bool = True) -> None:
        flags = (f"--address={self.webhook_address}", f"--cert-dir={self.cert_dir}")
        self.webhook = self._run("cosched-webhook", "cosched_webhook.main", flags, settings)
        if wait:
            self.await_webhook()

    def await_webhook(self) -> None:
        url = f"https://{self.webhook_address}/readyz"
        self.webhook.wait_until(lambda: answers(url, self.cert_dir / "ca.crt") and self._is_consulted())

    def start_agent(
        self, settings: Json | None = None, flags: Sequence[str] = (), *, wait: bool = True
    ) -> None:
        self.stop_agent()
        flags = (f"--http-address={self.agent_address}", f"--lease-namespace={NAMESPACE}", *flags)
        self.agent = self._run("cosched-agent", "cosched_agent.runtime.main", flags, settings)
        if wait:
            self.await_agent()

    def await_agent(self) -> None:
        self.agent.wait_until(lambda: answers(f"http://{self.agent_address}/readyz"))

    def stop_agent(self, *, kill: bool = False) -> None:
        """The Lease goes too, so that the next agent does not wait for a killed one."""
        if agent := self.plane.host.processes.get("cosched-agent"):
            agent.stop(0 if kill else _DRAIN_SECONDS)
            self.plane.api.delete_all("leases", namespace=NAMESPACE)

    def agent_metrics(self) -> str:
        return urllib3.request("GET", f"http://{self.agent_address}/metrics", timeout=60).data.decode()

    def _stored_settings(self) -> Json | None:
        config = self.plane.api.find("configmap", _RELEASE, namespace=NAMESPACE)
        return config and yaml.safe_load(config["data"]["config.yaml"])

    def _run(self, name: str, module: str, flags: Sequence[str], settings: Json | None) -> Process:
        config = self.plane.host.write(f"{name}.yaml", yaml.safe_dump(merged(self.settings, settings or {})))
        kubeconfig = self.plane.account_kubeconfig(NAMESPACE, name)
        files = ("--config", config, "--kubeconfig", kubeconfig)
        return self.plane.host.run(name, [sys.executable, "-m", module, *files, *flags], ENVIRONMENT)

    def _is_consulted(self) -> bool:
        """Whether the API server has taken up both registrations: each must refuse a gang of no size."""
        labels = {keys.GANG_NAME: "probe", keys.GANG_MINIMUM: "0"}
        template = {
            "metadata": {"name": "probe", "labels": labels},
            "spec": {"containers": [{"name": "probe", "image": "probe"}]},
        }
        spec = {"selector": {"matchLabels": labels}, "template": template}
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "probe"},
            "spec": spec,
        }
        pod = {"apiVersion": "v1", "kind": "Pod", **template}
        return self._is_denied(pod) and self._is_denied(deployment)

    def _is_denied(self, obj: Json) -> bool:
        try:
            self.plane.api.create(obj, dry_run=True)
        except ApiError as error:
            return "denied the request" in error.message
        return False


def merged(base: Json, over: Json) -> Json:
    """Mappings are merged at every depth. Any other value of `over` wins."""
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in over.items()
    }
