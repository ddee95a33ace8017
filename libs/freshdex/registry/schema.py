"""Numbered migrations."""

from importlib.resources import files
from typing import NamedTuple

import asyncpg

from freshdex.errors import ConfigError
from freshdex.registry.database import Connection, Database

MIGRATIONS = sorted(files("freshdex.registry").joinpath("migrations").iterdir(), key=lambda file: file.name)
LATEST = len(MIGRATIONS)


class Probe(NamedTuple):
    major_version: int
    encoding: str
    is_read_only: bool
    may_create: bool
    schema: int
    """0 in an empty database."""


async def probe(db: Database) -> Probe:
    """What `migrate` would find. Changes nothing."""
    async with db.session() as connection:
        major_version, encoding, is_read_only, may_create = await connection.fetchval(
            """
            SELECT (
                current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
                current_setting('transaction_read_only')::boolean, has_database_privilege(current_database(), 'CREATE')
            )
            """
        )
        try:
            return Probe(major_version, encoding, is_read_only, may_create, await _version(connection))
        except asyncpg.InsufficientPrivilegeError as error:
            raise ConfigError(f"cannot read the registry: {error}") from error


async def migrate(db: Database, *, upgrade: bool = True) -> int:
    """Applies what is missing and returns how many that was. Safe to run twice, or at once.

    Without `upgrade`, only an empty database is set up, and an older schema is refused.
    """
    async with db.session() as connection, connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('freshdex.migrate'))")
        current = await _version(connection)
        if current > LATEST:
            raise ConfigError(f"the registry has schema {current}, and this freshdex knows {LATEST}: upgrade freshdex")
        if 0 < current < LATEST and not upgrade:
            raise ConfigError(f"the registry has schema {current}, and {LATEST} is needed: run `freshdex migrate`")
        try:
            if not current:
                await connection.execute(
                    """
                    CREATE SCHEMA IF NOT EXISTS freshdex;
                    CREATE TABLE migrations (version integer PRIMARY KEY, applied_at timestamptz DEFAULT now())
                    """
                )
            for version, file in enumerate(MIGRATIONS[current:], current + 1):
                await connection.execute(file.read_text())
                await connection.execute("INSERT INTO migrations VALUES ($1)", version)
        except asyncpg.InsufficientPrivilegeError as error:
            raise ConfigError(f"cannot change the registry's schema: {error}") from error
    return LATEST - current


async def _version(connection: Connection) -> int:
    if not await connection.fetchval("SELECT to_regclass('freshdex.migrations')"):
        return 0
    return int(await connection.fetchval("SELECT max(version) FROM migrations"))
