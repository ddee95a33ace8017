"""Helm against a real API server, in a namespace that enforces the `restricted` level."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.cluster.apiserver import KINDS, ApiServer
from tests.cluster.helm import CHART, EXAMPLE, SERVICES
from tests.cluster.programs import PATIENCE, RefusedError
from tests.support.waiting import eventually

_ENDINGS = {"succeeded": ("SuccessCriteriaMet", "Complete"), "failed": ("FailureTarget", "Failed")}


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    async with ApiServer.running(tmp_path_factory.mktemp("apiserver")) as running:
        yield running


@pytest.fixture
async def namespace(server):
    return await server.new_namespace()


@pytest.fixture
def release(helm, namespace):
    """Runs a command of Helm's. In the job controller's place, it ends the migration as `migration` says."""

    async def run(command, *arguments, migration="succeeded", **values):
        where = "--kubeconfig", namespace.server.kubeconfig, "--namespace", namespace.name
        if command == "uninstall":
            return await helm.run(command, "kb", *where)
        earlier = {job["metadata"]["uid"] for job in (await namespace.all("Job")).values()}
        running = asyncio.create_task(helm.run(command, "kb", CHART, *where, *arguments, values=values))

        async def new_jobs():
            if running.done():
                pytest.fail(f"no migration ran: {running.result()}")
            await asyncio.sleep(0.1)
            return [job for job in (await namespace.all("Job")).values() if job["metadata"]["uid"] not in earlier]

        try:
            (job,) = await eventually(new_jobs, PATIENCE)
            await assert_can_start(namespace, job["spec"]["template"])
            await end(namespace, job, migration)
            return await running
        finally:
            running.cancel()

    return run


async def assert_can_start(namespace, template):
    assert await namespace.refusal_of(template) is None
    needed = {volume["configMap"]["name"] for volume in template["spec"]["volumes"] if "configMap" in volume}
    assert needed <= (await namespace.all("ConfigMap")).keys()


async def end(namespace, job, outcome):
    now = datetime.now(UTC).isoformat()
    status = {
        outcome: 1,
        "startTime": now,
        "conditions": [{"type": one, "status": "True"} for one in _ENDINGS[outcome]],
    }
    status |= {"completionTime": now} if outcome == "succeeded" else {}
    await namespace.server.ok("PATCH", f"{namespace.path('Job')}/{job['metadata']['name']}/status", {"status": status})


async def generations(namespace):
    return {
        name.removeprefix("kb-freshdex-"): one["metadata"]["generation"]
        for name, one in (await namespace.all("Deployment")).items()
    }


async def test_install_upgrade_and_uninstall(release, namespace):
    notes = await release("install")
    assert """sh -c 'FRESHDEX_API_KEY="${ADMIN_KEY}" freshdex search""" in notes
    assert await generations(namespace) == dict.fromkeys(SERVICES, 1)

    await release("upgrade", worker={"image": {"tag": "0.1.1"}})
    assert await generations(namespace) == dict.fromkeys(SERVICES, 1) | {"worker": 2}

    notes = await release("upgrade", "--values", EXAMPLE)
    assert "https://search.example.com/v1/search" in notes
    assert {kind for kind, _ in await namespace.contents()} == KINDS.keys() - {"Job", "Pod"}
    for deployment in (await namespace.all("Deployment")).values():
        await assert_can_start(namespace, deployment["spec"]["template"])

    await release("uninstall")
    assert await namespace.contents() == set()


async def test_a_failed_migration_changes_nothing_and_can_be_repeated(release, namespace):
    await release("install", "--values", EXAMPLE)
    with pytest.raises(RefusedError, match="pre-upgrade"):
        await release("upgrade", migration="failed", config={"erase_after": "1h"})
    assert await generations(namespace) == dict.fromkeys(SERVICES, 1)
    assert "erase_after" not in (await namespace.all("ConfigMap"))["kb-freshdex-config"]["data"]["freshdex.toml"]
    assert await namespace.all("Job"), "its log is the only account of the failure"

    await release("upgrade", config={"erase_after": "1h"})
    assert await generations(namespace) == dict.fromkeys(SERVICES, 2)


async def test_the_namespace_refuses_a_pod_that_is_not_restricted(helm, namespace):
    lax = {"securityContext": {"allowPrivilegeEscalation": True}}
    templates = (await helm.render(worker=lax, serviceAccount={"create": False})).templates()
    assert await namespace.refusal_of(templates["query"]) is None
    assert "violates PodSecurity" in await namespace.refusal_of(templates["worker"])
