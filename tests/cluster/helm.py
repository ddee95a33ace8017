"""Helm, kept apart from this machine's own settings and clusters."""

import os
from pathlib import Path

import orjson
import yaml

from tests.cluster.programs import output_of

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/freshdex"
EXAMPLE = ROOT / "deploy/helm/examples/freshdex.yaml"
SERVICES = ("query", "detector", "worker", "reconciler")


def mounts_of(pod):
    """The volume at each path."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    return {mount["mountPath"]: volumes[mount["name"]] for mount in pod["containers"][0]["volumeMounts"]}


class Manifests(list):
    def all(self, kind):
        """By component."""
        return {one["metadata"]["labels"]["app.kubernetes.io/component"]: one for one in self if one["kind"] == kind}

    def named(self, kind, name):
        (found,) = (one for one in self if (one["kind"], one["metadata"]["name"]) == (kind, name))
        return found

    def templates(self):
        return {name: one["spec"]["template"] for name, one in (self.all("Deployment") | self.all("Job")).items()}


class Helm:
    def __init__(self, program, home):
        self._program = program
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": str(home / "none")}

    async def run(self, *arguments, values=None):
        more = [] if values is None else ["--values", "-"]
        stdin = orjson.dumps(values).decode()
        return await output_of(self._program, *map(str, arguments), *more, env=self._environment, stdin=stdin)

    async def render(self, *arguments, release="kb", chart=CHART, **values):
        text = await self.run("template", release, chart, "--namespace", "search", *arguments, values=values)
        return Manifests(filter(None, yaml.safe_load_all(text)))
