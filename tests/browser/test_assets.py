"""How the dashboard's files are served and shipped."""

from pathlib import Path
from zipfile import ZipFile

import aiohttp
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]
SERVICE = ROOT / "services/query"
ASSETS = SERVICE / "freshdex_query/dashboard/assets"
FILES = [path for path in ASSETS.rglob("*") if path.is_file()]


async def get(stack, path, **headers):
    async with aiohttp.request("GET", stack.url + path, headers=headers) as response:
        await response.read()
        return response


async def test_every_file_is_served_without_a_key_under_a_strict_policy(new_stack):
    stack = await (await new_stack(source={"readers": []}, keys={"app": {"secret": "app"}})).start("query")
    for path in ["/", *(f"/assets/{file.relative_to(ASSETS)}" for file in FILES)]:
        response = await get(stack, path, Host="search.example")
        policy = response.headers["Content-Security-Policy"]
        assert (response.status, response.headers["X-Content-Type-Options"]) == (200, "nosniff")
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert "unsafe" not in policy
        assert (await get(stack, path, **{"If-None-Match": response.headers["ETag"]})).status == 304
    for path in ("/assets/other.js", "/assets/lib", "/assets/..%2F__init__.py"):
        assert (await get(stack, path)).status == 404


async def test_an_open_service_keeps_the_page_from_other_sites(new_stack):
    stack = await (await new_stack()).start("query")
    assert (await get(stack, "/", Host="rebound.example")).status == 403


def test_the_wheel_holds_every_file(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        assert FILES
        assert {file.relative_to(SERVICE).as_posix() for file in FILES} <= set(archive.namelist())
