"""Holds a configuration against what the index was built from."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from freshdex.domain import Generation
from freshdex.errors import ConfigError
from freshdex.registry.database import Database

_START_AFRESH = "or build a new index in another --data-dir or database"


class Pipeline(NamedTuple):
    parser: int
    max_tokens: int
    model: str
    dimensions: int | None


async def serving_generation(db: Database, pipeline: Pipeline) -> Generation | None:
    """None before the first start. Refuses a pipeline other than the one that built the index."""
    rows = await db.fetch(
        "SELECT g.*, i.id AS installation FROM generations g, installation i WHERE g.state = 'serving'"
    )
    if not rows:
        return None
    built = rows[0]
    if built["model"] != pipeline.model or pipeline.dimensions not in (None, built["dimensions"]):
        raise ConfigError(
            f"the index was built with the embedder {built['model']} ({built['dimensions']} dimensions), and the "
            f"configuration names {pipeline.model} ({pipeline.dimensions or 'any'} dimensions). Their vectors "
            f"cannot be mixed: put [embedder] back as it was, {_START_AFRESH}."
        )
    if built["max_tokens"] != pipeline.max_tokens:
        raise ConfigError(
            f"the index was built with chunking.max_tokens = {built['max_tokens']}, not {pipeline.max_tokens}: "
            f"put that back, {_START_AFRESH}."
        )
    return Generation(
        **{name: built[name] for name in ("id", "name", "installation", "model", "dimensions", "max_tokens")},
        prefix=db.schema,
    )


async def create_first_generation(db: Database, pipeline: Pipeline) -> None:
    await db.fetch(
        """
        INSERT INTO generations (name, state, parser, max_tokens, model, dimensions)
        VALUES ('default', 'serving', $1, $2, $3, $4)
        ON CONFLICT DO NOTHING
        """,
        *pipeline,
    )


async def register_sources(db: Database, roots: Mapping[str, str], moved: Collection[str] = ()) -> None:
    """Refuses a known name with another root, whose first sweep would delete all its documents."""
    async with db.transaction() as connection:
        for name, root in sorted(roots.items()):
            known = await connection.fetchval(
                """
                INSERT INTO sources AS s (name, root) VALUES ($1, $2)
                ON CONFLICT (name) DO UPDATE SET root = CASE WHEN $3 THEN $2 ELSE s.root END
                RETURNING root
                """,
                name,
                root,
                name in moved,
            )
            if name in moved:  # so that the next sweep reads each document's new address
                await connection.execute("UPDATE documents SET version = version || '-moved' WHERE source = $1", name)
                await connection.execute("UPDATE feeds SET cursor = NULL, chain_since = NULL WHERE source = $1", name)
            if known != root:
                raise ConfigError(
                    f"the source {name!r} was indexed from {known}, not from {root}. If it has moved, add "
                    f"`--moved {name}` to `freshdex up` or `freshdex migrate`. If this is another source, give "
                    "it another name in freshdex.toml, or use another --data-dir."
                )
