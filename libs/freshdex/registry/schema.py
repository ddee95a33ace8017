"""Numbered migrations, and which code may use which schema.

Each migration's first line names the oldest schema whose code still works once it is applied.
"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import NamedTuple, Self

import asyncpg

from freshdex.errors import ConfigError, TransientError
from freshdex.registry.database import Connection, Database

_WATCH_SECONDS = 2.0


class Migration(NamedTuple):
    sql: str
    oldest_code: int

    @classmethod
    def parse(cls, sql: str) -> Self:
        if not (header := re.match(r"-- Works with the code of schema (\d+) and newer\.\n", sql)):
            raise ValueError("a migration starts with: -- Works with the code of schema N and newer.")
        return cls(sql, int(header[1]))


MIGRATIONS = [
    Migration.parse(file.read_text())
    for file in sorted(files("freshdex.registry").joinpath("migrations").iterdir(), key=lambda file: file.name)
]
LATEST = len(MIGRATIONS)


class State(NamedTuple):
    version: int
    """0 in an empty database."""
    oldest_code: int

    def require_fit(self, code: int) -> None:
        if code < self.oldest_code:
            raise ConfigError(
                f"the registry has schema {self.version}, which needs the code of schema {self.oldest_code} or newer, "
                f"and this freshdex knows {code}: upgrade freshdex"
            )


class Probe(NamedTuple):
    major_version: int
    encoding: str
    is_read_only: bool
    may_create: bool
    may_use_temporary_tables: bool
    schema: int
    oldest_code: int


async def probe(db: Database) -> Probe:
    """What `migrate` would find. Changes nothing."""
    async with db.session() as connection:
        major_version, encoding, is_read_only, may_create, may_use_temporary_tables = await connection.fetchval(
            """
            SELECT (
                current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
                current_setting('transaction_read_only')::boolean,
                coalesce(
                    (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
                    has_database_privilege(current_database(), 'CREATE')
                ),
                has_database_privilege(current_database(), 'TEMPORARY')
            )
            """,
            db.schema,
        )
        state = await _state(connection, db.schema)
        return Probe(major_version, encoding, is_read_only, may_create, may_use_temporary_tables, *state)


async def migrate(db: Database, *, upgrade: bool = True, migrations: Sequence[Migration] = MIGRATIONS) -> int:
    """Applies what is missing and returns how many that was. Safe to run twice, or at once.

    Without `upgrade`, only an empty database is set up, and an older schema is a reason to wait.
    """

    async def missing() -> Sequence[Migration]:
        state = await _state(connection, db.schema)
        state.require_fit(len(migrations))
        if 0 < state.version < len(migrations) and not upgrade:
            raise TransientError(
                f"the registry has schema {state.version}, and {len(migrations)} is needed: run `freshdex migrate`"
            )
        return migrations[state.version :]

    async with db.session() as connection:
        if not await missing():  # without the lock, so that a restart does not wait for a later version's migration
            return 0
        with _permissions("change the registry's schema"):
            async with connection.transaction():
                await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"{db.schema}.migrate")
                pending = await missing()
                if not (current := len(migrations) - len(pending)):
                    await _create(connection, db.schema)
                for code in range(1, max((migration.oldest_code for migration in pending), default=0)):
                    await _shut_out(db, connection, code)
                # Searches queue behind a statement that waits for a table, so it gives up soon and is tried again.
                await connection.execute("SET LOCAL lock_timeout = '2s'")
                for version, migration in enumerate(pending, current + 1):
                    await connection.execute(migration.sql)
                    await connection.execute("INSERT INTO migrations VALUES ($1, $2)", version, migration.oldest_code)
        return len(pending)


async def admit(connection: Connection, schema: str) -> None:
    """For each connection of a service. Its lock tells a migration which code is at work."""
    await connection.execute("SELECT pg_advisory_lock_shared(hashtext($1), $2)", f"{schema}.code", LATEST)
    (await _state(connection, schema)).require_fit(LATEST)


async def watch(db: Database) -> None:
    """Raises `ConfigError` once this code can no longer use the registry."""
    while True:
        await asyncio.sleep(_WATCH_SECONDS)
        with suppress(TransientError):
            async with db.checked_connection() as connection:
                (await _state(connection, db.schema)).require_fit(LATEST)


async def _shut_out(db: Database, migrating: Connection, code: int) -> None:
    """Ends that code's connections, and holds back new ones until they can see why."""
    name = f"{db.schema}.code"
    locking = asyncio.ensure_future(migrating.execute("SELECT pg_advisory_xact_lock(hashtext($1), $2)", name, code))
    try:
        while not (await asyncio.wait([locking], timeout=0.1))[0]:
            await db.fetch(
                """
                SELECT pg_terminate_backend(pid) FROM pg_locks
                WHERE locktype = 'advisory' AND mode = 'ShareLock' AND granted
                    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                    AND (classid, objid, objsubid) = (hashtext($1)::oid, $2::int::oid, 2)
                """,
                name,
                code,
            )
        locking.result()
    finally:
        locking.cancel()
        await asyncio.wait([locking])


async def _create(connection: Connection, schema: str) -> None:
    # IF NOT EXISTS would ask for the right to create one, which a role that was given its schema may lack.
    if not await connection.fetchval("SELECT true FROM pg_namespace WHERE nspname = $1", schema):
        await connection.execute(f'CREATE SCHEMA "{schema}"')
    await connection.execute(
        f"""
        CREATE TABLE "{schema}".migrations (
            version integer PRIMARY KEY, oldest_code integer NOT NULL, applied_at timestamptz DEFAULT now()
        )
        """
    )


async def _state(connection: Connection, schema: str) -> State:
    with _permissions("read the registry"):
        if not await connection.fetchval(
            "SELECT true FROM pg_tables WHERE (schemaname, tablename) = ($1, 'migrations')", schema
        ):
            return State(0, 0)
        try:
            return State(
                *await connection.fetchval(f'SELECT (max(version), max(oldest_code)) FROM "{schema}".migrations')
            )
        except asyncpg.UndefinedColumnError as error:
            raise ConfigError(f"the schema {schema} holds other tables than freshdex's: set servers.prefix") from error


@contextmanager
def _permissions(action: str) -> Iterator[None]:
    try:
        yield
    except asyncpg.InsufficientPrivilegeError as error:
        raise ConfigError(f"cannot {action}: {error}") from error
