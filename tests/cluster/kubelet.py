"""Runs a pod's template as a local process. Only paths, the address and the port differ from the manifest."""

import asyncio
import re
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path
from subprocess import STDOUT

from freshdex_cli.embedded.child import _die_with_parent
from tests.cluster.helm import mounts_of
from tests.cluster.programs import PATIENCE, answers, new_port, output_of
from tests.support.waiting import eventually

_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"}


@dataclass
class Node:
    folder: Path
    programs: Path
    secrets: dict
    claims: dict


class Pod:
    def __init__(self, node, manifests, template):
        self._node = node
        self._spec = template["spec"]
        (self._container,) = self._spec["containers"]
        self._root = Path(tempfile.mkdtemp(prefix=f"{self._container['name']}-", dir=node.folder))
        self._log = self._root / "log"
        self._ports = {one["containerPort"]: new_port() for one in self._container.get("ports", [])}
        self._mount(manifests)
        self._environment = _QUIET | {"PATH": f"{node.programs}:/usr/bin:/bin"} | dict(self._variables())
        self._process = self._probes = None
        self.labels = template["metadata"]["labels"]
        self.is_ready = False

    def url(self, port="http"):
        (number,) = (one["containerPort"] for one in self._container["ports"] if port in one.values())
        return f"http://127.0.0.1:{self._ports[number]}"

    async def execute(self, *command, **variables):
        return await output_of(*command, env=self._environment | variables)

    async def complete(self):
        return await self.execute(*self._command())

    async def start(self):
        """Returns when it is ready."""
        with self._log.open("w") as log:
            self._process = await asyncio.create_subprocess_exec(
                *self._command(),
                stdout=log,
                stderr=STDOUT,
                env=self._environment,
                cwd=self._root,
                preexec_fn=_die_with_parent(signal.SIGKILL),
            )
        for probe in ("startupProbe", "readinessProbe"):
            await self._until_passes(probe)
        self.is_ready = True
        self._probes = asyncio.gather(self._watch("readinessProbe"), self._watch("livenessProbe"))

    async def stop(self):
        assert self._process.returncode is None, self._log.read_text()
        self._probes.cancel()
        self._process.terminate()
        status = await asyncio.wait_for(self._process.wait(), self._spec["terminationGracePeriodSeconds"])
        assert status == 0, self._log.read_text()

    async def kill(self):
        if self._probes:
            self._probes.cancel()
            await asyncio.gather(self._probes, return_exceptions=True)
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()

    async def _passes(self, name):
        probe = self._container[name]
        return await answers(self.url(probe["httpGet"]["port"]) + probe["httpGet"]["path"], probe["timeoutSeconds"])

    async def _until_passes(self, name):
        async def passes():
            assert self._process.returncode is None, self._log.read_text()
            return await asyncio.sleep(0.1, await self._passes(name))

        await eventually(passes, PATIENCE)

    async def _watch(self, name):
        probe, failures = self._container[name], 0
        while True:
            await asyncio.sleep(probe["periodSeconds"])
            failures = 0 if await self._passes(name) else failures + 1
            if name == "readinessProbe":
                self.is_ready = failures < probe["failureThreshold"]
            elif failures >= probe["failureThreshold"]:
                self._process.kill()
                return

    def _command(self):
        words = []
        for word in self._container["command"] + self._container["args"]:
            if word.startswith("--port="):
                word = f"--port={self._ports[int(word.removeprefix('--port='))]}"
            words.append("--host=127.0.0.1" if word.startswith("--host=") else word)
        return words

    def _mount(self, manifests):
        # Also the claims of other pods, since the registry holds a folder's path against every pod's configuration.
        self._paths = {
            path: str(self._node.claims[volume["persistentVolumeClaim"]["claimName"]])
            for template in manifests.templates().values()
            for path, volume in mounts_of(template["spec"]).items()
            if "persistentVolumeClaim" in volume
        }
        files = {}
        for path, volume in mounts_of(self._spec).items():
            (folder := Path(self._paths.setdefault(path, str(self._root / volume["name"])))).mkdir(exist_ok=True)
            if "configMap" in volume:
                data = manifests.named("ConfigMap", volume["configMap"]["name"])["data"]
                files |= {folder / name: text for name, text in data.items()}
        for file, text in files.items():
            file.write_text(self._local(text))

    def _local(self, text):
        mounted = "|".join(map(re.escape, self._paths))
        return re.sub(rf"(?<![\w/])({mounted})\b", lambda match: self._paths[match[0]], text)

    def _variables(self):
        for source in self._container.get("envFrom", []):
            yield from self._node.secrets[source["secretRef"]["name"]].items()
        for variable in self._container["env"]:
            if "value" in variable:
                yield variable["name"], self._local(variable["value"])
            else:
                reference = variable["valueFrom"]["secretKeyRef"]
                yield variable["name"], self._node.secrets[reference["name"]][reference["key"]]
