"""The rendered pods as local processes from the wheel: two of each service, on three NATS servers."""

import asyncio
import secrets
import shlex
from contextlib import aclosing
from functools import partial

import orjson
import pytest

from freshdex_cli.embedded.child import Program
from tests.cluster.helm import SERVICES
from tests.cluster.image import install_wheel
from tests.cluster.jetstream import NatsCluster
from tests.cluster.kubelet import Node
from tests.cluster.load import KEY, Load, Search
from tests.cluster.programs import PATIENCE, answers, conda, new_port, running
from tests.cluster.release import Release
from tests.support.cms import SECRET, Cms
from tests.support.models import write_model
from tests.support.prometheus import Prometheus
from tests.support.waiting import Gate, eventually


@pytest.fixture(scope="module")
async def cms():
    async with Cms.running() as serving:
        serving.put("welcome", "Welcome aboard.")
        yield serving


@pytest.fixture(scope="module")
async def nats(tmp_path_factory):
    async with NatsCluster.running(tmp_path_factory.mktemp("nats")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
async def node(tmp_path_factory, servers, nats):
    folder = tmp_path_factory.mktemp("node")
    (handbook := folder / "handbook").mkdir()
    (handbook / "refunds.md").write_text("# Refunds\n\nThe refund window is 30 days.")
    shared = {"NATS_URL": nats.url, "MILVUS_URL": servers.milvus, "ADMIN_KEY": KEY, "WEBHOOK_SECRET": SECRET}
    return Node(
        folder,
        await install_wheel(folder),
        secrets={"freshdex": shared, "postgres-app": {"uri": servers.postgres}},
        claims={"handbook": handbook, "model": write_model(folder / "model")},
    )


@pytest.fixture(scope="module")
def values(cms):
    """With no feed and a sweep a day, only its webhook brings a document of the CMS in."""
    http = {"kind": "http", "url": cms.url, "webhook_secret": "${WEBHOOK_SECRET}", "sweep_interval": "24h"}
    http["timeout"] = "1h"  # for the test that holds its answers back
    sources = {"cms": http, "handbook": {"kind": "folder", "path": "/sources/handbook"}}
    return {
        "config": {
            "servers": {"nats_replicas": 3},
            "embedder": {"model": "/models/lookup"},
            "sources": {name: source | {"readers": ["everyone"]} for name, source in sources.items()},
        },
        "defaults": {"env": {"POSTGRES_URL": {"secretKeyRef": {"name": "postgres-app", "key": "uri"}}}},
        "folders": {"handbook": _claimed("handbook", "/sources/handbook")},
        "files": {"model": _claimed("model", "/models/lookup")},
    }


def _claimed(claim, path):
    return {"mountPath": path, "volume": {"persistentVolumeClaim": {"claimName": claim}}}


@pytest.fixture(scope="module")
async def release(helm, node, values):
    async with aclosing(Release(node)) as installed:
        await installed.apply(await helm.render(**values))
        await all_found(installed, "welcome", "refunds.md")
        await Search(installed).sweep("cms")  # so that none is still due from a reconciler's start
        yield installed


async def all_found(release, *ids):
    """An id is also a word of its document."""
    missing = set(ids)

    async def none_missing():
        words = " ".join(doc_id.removesuffix(".md") for doc_id in list(missing)[:50])
        missing.difference_update(await Search(release).found(words))
        return await asyncio.sleep(0.1, not missing)

    await eventually(none_missing, PATIENCE)


async def test_an_edit_is_found_through_each_replica(release, node, nats):
    assert {name: len(pods) for name, pods in release.pods.items()} == dict.fromkeys(SERVICES, 2)
    (file := node.claims["handbook"] / "parking.md").write_text("Parking is free.")
    await all_found(release, "parking.md")
    for pod in release.pods["query"]:
        command = shlex.split(
            """sh -c 'FRESHDEX_API_KEY="${ADMIN_KEY}" freshdex search "parking"'"""
        )  # as in the notes
        assert "Parking is free." in await pod.execute(*command, FRESHDEX_URL=pod.url())
        assert not await answers(f"{pod.url()}/v1/status")
    file.unlink()
    await Search(release).shows("parking")

    copies = [set(await nats.streams(name)) for name in nats.nodes]
    assert copies[0] == copies[1] == copies[2] != set()


@pytest.mark.timeout(720)
async def test_the_query_of_keda_counts_what_waits(helm, release, cms, tmp_path):
    manifests = await helm.render(keda={"enabled": True, "prometheusUrl": "http://prometheus:9090"})
    query = manifests.all("ScaledObject")["worker"]["spec"]["triggers"][0]["metadata"]["query"]
    # The labels that the Prometheus operator gives the targets of a ServiceMonitor.
    service = manifests.all("Service")["reconciler"]["metadata"]
    targets = [pod.url().removeprefix("http://") for pod in release.pods["reconciler"]]
    scraped = {"targets": targets, "labels": {"namespace": service["namespace"]}}
    job = {"job_name": service["name"], "scrape_interval": "3s", "static_configs": [scraped]}
    (config := tmp_path / "prometheus.yaml").write_bytes(orjson.dumps({"scrape_configs": [job]}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'tsdb'}"]
    flags.append(f"--web.listen-address=127.0.0.1:{(port := new_port())}")
    program = Program("prometheus", [await conda("prometheus", "prometheus"), *flags])
    prometheus, search, gate = Prometheus(port), Search(release), Gate()
    ids = [f"word{secrets.token_hex(6)}" for _ in range(7)]

    async def reaches(backlog):
        """While both replicas report the documents."""
        expression = f"({query}) == {backlog} and count(freshdex_lane_depth == {len(ids)}) == 2"

        async def holds():
            return await asyncio.sleep(0.25, await prometheus.query(expression))

        await eventually(holds, 120 + PATIENCE)  # after a slow reading, the gauges rest for up to 2 minutes

    async with running(program, tmp_path, partial(answers, f"{prometheus.url}/-/ready")):
        cms.intercept = gate.hold
        try:
            for doc_id in ids:
                cms.put(doc_id, doc_id)
            await search.hint(*ids, source="cms", wait=False)
            await reaches(7)
            await search.ok("POST", "/v1/sources/cms/pause")
            await reaches(0)
        finally:
            cms.intercept = None
            gate.open()
            await search.ok("POST", "/v1/sources/cms/resume")
    await all_found(release, *ids)


@pytest.mark.parametrize("service", SERVICES)
async def test_a_roll_loses_no_hint_and_fails_no_query(helm, release, values, cms, service):
    listings = cms.calls("documents")
    values[service] = {"image": {"tag": "next"}}
    async with Load.running(release, cms) as load:
        assert await release.apply(await helm.render(**values)) == {service}
        await release.stopped()
    assert load.searches
    assert load.hinted
    await all_found(release, *load.hinted)
    if service != "reconciler":  # which sweeps when it starts
        assert cms.calls("documents") == listings, "a sweep would hide a lost hint"


async def test_it_outlives_the_nats_server_that_leads_its_work(release, nats, cms):
    (work,) = (stream for name, stream in (await nats.streams()).items() if name.endswith("_work"))
    async with Load.running(release, cms) as load:
        await eventually(lambda: len(load.hinted) >= 3, PATIENCE)
        nats.nodes[work["cluster"]["leader"]].stop()
        await eventually(lambda: len(load.hinted) >= 12, PATIENCE)
    await all_found(release, *load.hinted)
