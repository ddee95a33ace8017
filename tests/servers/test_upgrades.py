"""The running code is the old version, and a later one's migrations are made up."""

import asyncio
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from freshdex.errors import ConfigError, TransientError
from freshdex.registry import schema
from freshdex.registry.database import Database
from freshdex.registry.schema import LATEST, MIGRATIONS, Migration
from freshdex.runtime.context import patiently
from freshdex_cli.migrate import prepare_registry
from tests.support.command import Command
from tests.support.toml import write_config
from tests.support.waiting import eventually

NEW_COLUMNS = """
DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = current_schema() LOOP
        EXECUTE format('ALTER TABLE %I ADD COLUMN later integer NOT NULL DEFAULT 0', name);
    END LOOP;
END $$
"""


async def upgrade(stack, sql, oldest_code):
    with closing(await Database.connect(stack.config.servers.postgres)) as db:
        return await schema.migrate(db, migrations=[*MIGRATIONS, Migration(sql, oldest_code)])


async def test_old_services_run_and_restart_on_a_compatible_schema(stack):
    await stack.put("a.md", "apple")
    await stack.settle()
    assert await stack.found("apple") == {"a.md"}
    assert await patiently(lambda: upgrade(stack, NEW_COLUMNS, LATEST), 30) == 1

    await stack.put("a.md", "apricot")
    await stack.put("b.md", "banana")
    assert await stack.found("apricot") == {"a.md"}
    assert (await stack.document("a.md"))["chunks"]
    (stack.folder / "b.md").unlink()
    await stack.settle()
    await stack.stop()

    assert await prepare_registry(stack.config, ()) == 0  # the hook of a rollback
    await stack.start()
    assert await stack.found("apricot banana") == {"a.md"}


async def test_no_statement_of_old_code_runs_after_an_incompatible_migration(stack, monkeypatch):
    db = stack.runtime.db
    monkeypatch.setattr(schema, "_WATCH_SECONDS", 0.2)
    seen = set()

    async def look():
        while True:
            try:
                seen.add(await db.value("SELECT max(version) FROM migrations"))
            except TransientError:
                await asyncio.sleep(0)

    lookers = asyncio.gather(*(look() for _ in range(3)), return_exceptions=True)
    await eventually(lambda: seen)
    await upgrade(stack, "SELECT", LATEST + 1)
    for name in list(stack.running):
        assert "upgrade freshdex" in await stack.refusal(name)
    lookers.cancel()
    await asyncio.wait([lookers])
    assert seen == {LATEST}
    with pytest.raises(ConfigError, match="upgrade freshdex"):
        await prepare_registry(stack.config, ())


async def test_a_process_that_is_shut_out_fails_with_the_reason(new_stack, tmp_path):
    stack = await new_stack()
    servers = {key: stack.tables["servers"][key] for key in ("postgres", "nats", "milvus")}
    write_config(tmp_path, {"servers": servers, "embedder": stack.embedder.settings})
    async with Command.running("serve", "detector", cwd=tmp_path) as detector:
        await eventually(detector.is_ready, timeout=90)
        await upgrade(stack, "SELECT", LATEST + 1)
        assert await detector.process.wait() == 1
    assert detector.output.rstrip().endswith("upgrade freshdex")
    assert "Traceback" not in detector.output


async def test_new_services_wait_for_the_migration(new_stack, monkeypatch):
    stack = await new_stack()
    await prepare_registry(stack.config, ())
    monkeypatch.setitem(schema.migrate.__kwdefaults__, "migrations", [*MIGRATIONS, Migration("SELECT", LATEST)])
    with capture_logs() as logs:
        starting = asyncio.create_task(stack.start("detector"))
        await eventually(lambda: any("run `freshdex migrate`" in log.get("reason", "") for log in logs))
    assert await prepare_registry(stack.config, ()) == 1
    await starting


async def test_a_migration_gives_way_rather_than_hold_up_searches(stack):
    async with stack.runtime.db.transaction() as reader:
        await reader.execute("LOCK documents IN ACCESS SHARE MODE")
        with pytest.raises(TransientError, match="lock timeout"):
            await upgrade(stack, "ALTER TABLE documents ADD later integer", LATEST)
    assert await stack.sql("SELECT max(version) FROM migrations") == LATEST
