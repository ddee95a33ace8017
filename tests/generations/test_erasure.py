import asyncio
import secrets
from contextlib import asynccontextmanager

import pyarrow.parquet
import pytest

from freshdex.registry import audit, erasure, publications
from tests.support.text import prose, sections
from tests.support.waiting import Gate, eventually


@pytest.fixture
def secret():
    return f"x{secrets.token_hex(8)}"


@pytest.fixture
def traces(tmp_path_factory, secret):
    """The tables, and the files of Milvus and NATS, that hold the secret."""

    def holds(file):
        try:
            data = (
                str(pyarrow.parquet.read_table(file).to_pylist()).encode()
                if file.suffix == ".parquet"
                else file.read_bytes()
            )
        except FileNotFoundError:
            return False
        return secret.encode() in data

    async def find(stack):
        home, installation = tmp_path_factory.getbasetemp() / "servers0", stack.runtime.generations.serving.installation
        files = [one for name in ("milvus", "nats") for one in (home / name).rglob("*") if installation in str(one)]
        tables = await stack.sql("SELECT array_agg(tablename) FROM pg_tables WHERE schemaname = current_schema()")
        holding = {
            table
            for table in [*tables, "pg_stats"]
            if await stack.sql(f"SELECT count(*) FROM {table} t WHERE strpos(t::text, $1) > 0", secret)
        }
        return holding | {file.relative_to(home).parts[0] for file in files if file.is_file() and holds(file)}

    return find


async def fill(stack, secret):
    await stack.put("kept.md", sections(f"apple {prose(1)}", prose(2)))
    await stack.put("gone.md", f"# {secret}\n\napple {secret}")
    await stack.put("edited.md", f"apple pie {secret}")
    await eventually(lambda: stack.sql("SELECT bool_and(wanted = done) FROM publications"))
    await eventually(stack.milvus_is_exact)
    await stack.milvus("flush")
    await stack.sql("ANALYZE")
    (stack.folder / "gone.md").unlink()
    stack.write("edited.md", "apple tart")
    await stack.hint("gone.md", "edited.md")


async def test_a_purge_leaves_the_text_in_no_table_stream_or_file_of_any_generation(new_stack, secret, traces):
    stack = await (await new_stack(source={"watch": False}, pipelines={"v2": {"chunking": {"max_tokens": 64}}})).start()
    await stack.build("v2")
    await fill(stack, secret)
    await eventually(stack.milvus_is_exact)
    await stack.built()
    assert "milvus" in await traces(stack)
    embedded = len(stack.embedder.texts)

    receipt = await stack.ok("POST", "/v1/purge", {})

    assert await traces(stack) == set()
    assert (receipt["documents"], receipt["vectors"], receipt["history_events"]) == (1, 2, 2)
    assert receipt["collections"] == [{"generation": name, "method": "rebuilt"} for name in ("default", "v2")]
    assert not await stack.sql("SELECT count(*) FROM history WHERE doc_id = 'gone.md'")
    assert await stack.found("apple") == await stack.found("apple", generation="v2") == {"kept.md", "edited.md"}
    assert (len(stack.embedder.texts), await stack.milvus_is_exact()) == (embedded, True)
    assert (await stack.ok("POST", "/v1/purge", {}))["collections"] == []


async def test_deleted_text_is_erased_by_itself_after_erase_after(new_stack, secret, traces):
    stack = await (await new_stack(source={"watch": False}, erase_after="1s")).start()
    await fill(stack, secret)
    await stack.sql(
        "INSERT INTO history (kind, source, document, details) SELECT 'failed', source, key, $1 FROM documents"
        " WHERE doc_id = 'gone.md'",
        {"reason": f"cannot parse {secret}", "retrying": False},
    )
    assert await traces(stack) >= {"milvus", "history"}

    async def is_erased():
        await asyncio.sleep(0.3)
        return not await traces(stack) and await stack.sql("SELECT count(*) FROM vectors") == 3

    await eventually(is_erased)
    assert (await stack.document("gone.md"))["state"] == "deleted"
    assert await stack.found("apple") == {"kept.md", "edited.md"}


async def test_a_source_that_left_the_configuration_is_erased_whole(new_stack, tmp_path, secret, traces):
    (tmp_path / "a.md").write_text(f"apple {secret}")
    stack = await new_stack(sources={"old": {"kind": "folder", "path": str(tmp_path)}})
    stack.write("kept.md", "apple")
    await stack.start()
    await stack.ok("POST", "/v1/sources/old/block", {"id": "b.md"})
    await stack.stop()
    del stack.tables["sources"]["old"]
    await stack.start()
    assert await traces(stack) >= {"contents", "chunks", "milvus"}
    assert (await stack.request("POST", "/v1/purge", {"source": "older"}))[0] == 404

    receipt = await stack.ok("POST", "/v1/purge", {"source": "old"})

    assert (receipt["all"], receipt["documents"], await traces(stack)) == (True, 1, set())
    assert await stack.sql("SELECT array_agg(name) FROM sources") == ["docs"]
    assert await stack.found("apple") == {"kept.md"}


async def test_a_configured_source_is_erased_whole_only_on_request_and_stays_away_until_resumed(
    watched, secret, traces
):
    await watched.put("a.md", f"apple {secret}")
    assert (await watched.ok("POST", "/v1/purge", {"source": "docs"}))["documents"] == 0
    assert (await watched.request("POST", "/v1/purge", {"all": True}))[0] == 400

    assert (await watched.ok("POST", "/v1/purge", {"source": "docs", "all": True}))["documents"] == 1
    assert (await traces(watched), await watched.found("apple"), (await watched.status())["paused"]) == (
        set(),
        set(),
        True,
    )

    await watched.ok("POST", "/v1/sources/docs/resume")
    await watched.shows("apple", "a.md")


async def test_a_worker_that_returns_after_a_purge_stores_no_text(stack, secret, traces):
    stack.embedder.intercept = (slow := Gate()).hold
    stack.write("a.md", secret)
    await stack.hint("a.md", wait=False)
    await slow.reached()
    await stack.ok("POST", "/v1/purge", {"source": "docs", "all": True})
    slow.open()
    await stack.stop("worker")
    assert await traces(stack) == set()


async def test_a_rebuild_that_has_lost_its_lock_is_not_put_in_service(stack, secret, monkeypatch):
    await fill(stack, secret)
    before = await stack.sql("SELECT copy FROM generations")
    filling = Gate.around(monkeypatch, audit.Audit, "add")
    purging = asyncio.ensure_future(stack.request("POST", "/v1/purge", {}))
    await filling.reached()
    assert await stack.sql(
        """
        SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' AND granted
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND classid::bigint << 32 | objid::bigint = hashtextextended('freshdex.janitor.', 0)
        """
    )
    filling.open()

    assert ((await purging)[0], await stack.sql("SELECT copy FROM generations")) == (503, before)
    await stack.ok("POST", "/v1/purge", {})
    await eventually(stack.milvus_is_exact)


async def test_edits_during_a_rebuild_reach_the_new_collection(stack, secret, monkeypatch):
    await fill(stack, secret)
    monkeypatch.setattr("freshdex_reconciler.auditor._COUNT_EVERY", 3600)
    switching, reached, proceed = erasure.switching_to, asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def held(*arguments):
        reached.set()
        await proceed.wait()
        async with switching(*arguments):
            yield

    monkeypatch.setattr(erasure, "switching_to", held)
    purging = asyncio.ensure_future(stack.ok("POST", "/v1/purge", {}))
    await reached.wait()
    await stack.put("during.md", "banana")
    flip = Gate.around(monkeypatch, publications, "flip")
    stack.write("across.md", sections(*(f"cherry {prose(number)}" for number in range(20))))
    await stack.hint("across.md", wait=False)
    await flip.reached()
    proceed.set()
    await purging
    flip.open()

    await stack.idle()
    await eventually(stack.milvus_is_exact, timeout=10)
    assert (await stack.found("banana"), len(await stack.search("cherry", limit=50))) == ({"during.md"}, 20)
    assert not await stack.sql("SELECT count(*) FROM history WHERE kind = 'failed'")
