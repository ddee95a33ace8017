"""What Kubernetes's controllers would do with the rendered chart."""

import asyncio
import itertools
import time

from tests.cluster.kubelet import Pod

_PROPAGATION = 1.0
"""Seconds for which a Service still sends requests to a pod that was told to stop."""


class Release:
    def __init__(self, node):
        self._node = node
        self._created = []
        self._stops = []
        self._routed_until = {}
        self._turns = itertools.count()
        self.manifests = None
        self.pods = {}

    async def apply(self, manifests):
        """Runs the hook, then rolls each Deployment whose template has changed. Returns their names."""
        before = self.manifests.templates() if self.manifests else {}
        self.manifests = manifests
        await Pod(self._node, manifests, manifests.templates()["migration"]).complete()
        changed = {
            name: deployment["spec"]
            for name, deployment in manifests.all("Deployment").items()
            if deployment["spec"]["template"] != before.get(name)
        }
        async with asyncio.TaskGroup() as rollouts:
            for name, spec in changed.items():
                rollouts.create_task(self._roll(self.pods.setdefault(name, []), spec))
        return set(changed)

    async def stopped(self):
        """Fails if a pod that was replaced did not end cleanly."""
        await asyncio.gather(*self._stops)

    async def aclose(self):
        for pod in self._created:
            await pod.kill()
        await asyncio.gather(*self._stops, return_exceptions=True)

    def url(self, component):
        """The next endpoint of its Service."""
        service = self.manifests.all("Service")[component]["spec"]
        endpoints = [
            pod
            for pod in self._created
            if service["selector"].items() <= pod.labels.items()
            and pod.is_ready
            and time.monotonic() < self._routed_until.get(pod, float("inf"))
        ]
        assert endpoints, f"the Service {component} has no endpoint"
        return endpoints[next(self._turns) % len(endpoints)].url(service["ports"][0]["targetPort"])

    async def _roll(self, pods, spec):
        assert spec["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}, "no other is modelled"
        old = list(pods)
        for _ in range(spec["replicas"]):
            self._created.append(pod := Pod(self._node, self.manifests, spec["template"]))
            await pod.start()
            pods.append(pod)
            if old:
                pods.remove(leaving := old.pop())
                self._routed_until[leaving] = time.monotonic() + _PROPAGATION
                self._stops.append(asyncio.create_task(leaving.stop()))
