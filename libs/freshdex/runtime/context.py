"""Connects a service to the servers that all of them share."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import structlog

from freshdex.actors import Supervisor
from freshdex.bus import Bus
from freshdex.config import Config
from freshdex.domain import Generation, Lane, Stage, Trigger, backoff, digest, is_storable_id, lane_for_request
from freshdex.embedders import Embedder
from freshdex.errors import ConfigError, TransientError, describe
from freshdex.natsclient import Access
from freshdex.registry import generations, groups, hints, installation, schema
from freshdex.registry.database import Connection, Database
from freshdex.registry.hints import Hinted
from freshdex.registry.notes import StoredNotes
from freshdex.runtime.generations import Generations
from freshdex.runtime.losses import Losses
from freshdex.runtime.pace import Pace
from freshdex.runtime.pipelines import measured_recipe_of, open_fitting_embedder, pipeline_of
from freshdex.sources import Source, source_class
from freshdex.telemetry import metrics
from freshdex.telemetry.traces import own_trace, span

if TYPE_CHECKING:
    from freshdex.index.milvus import Index

log = structlog.get_logger()


_CREATING_TOGETHER = 2.0
"""Seconds for which services that make the same collection at once may get in each other's way."""


@dataclass(frozen=True, slots=True)
class Runtime:
    config: Config
    db: Database
    bus: Bus
    generations: Generations
    sources: dict[str, Source[Any]]
    paces: dict[str, Pace]
    supervisor: Supervisor
    resources: AsyncExitStack
    """Closed after the actors have stopped."""
    readiness: list[Callable[[], Awaitable[str | None]]] = field(default_factory=list)
    """Each says what the service is waiting for, or None."""

    async def hint(
        self,
        source: str,
        lanes: Mapping[str, Lane],
        trigger: Trigger,
        together_with: Callable[[Connection], Awaitable[None]] | None = None,
    ) -> list[Hinted]:
        """Where every trigger ends. Once this returns, the work survives any crash.

        `together_with` runs in the same transaction, as the saving of a cursor must.
        """
        storable = {doc_id: lane for doc_id, lane in lanes.items() if is_storable_id(doc_id)}
        if len(storable) < len(lanes):
            log.warning("ids skipped: they are empty, too long or hold NUL", source=source)
        labels = {"source": source, "trigger": trigger.value}
        kind = self.sources[source]
        about_source = self.config.sources[source].read_lag, kind.events_name_deletes, kind.has_readers
        hinted: list[Hinted] = []
        with span("hint", labels | {"documents": len(storable)}) if storable else nullcontext():
            if together_with:
                async with self.db.transaction() as transaction:
                    hinted = await hints.raise_wanted(
                        transaction, source, storable, trigger, *about_source, own_trace()
                    )
                    await together_with(transaction)
            elif storable:
                hinted = await hints.raise_wanted(self.db, source, storable, trigger, *about_source, own_trace())
            await self.bus.enqueue(Stage.OBSERVE, source, [document.queued for document in hinted])
        metrics.hints.add(len(hinted), labels)
        return hinted

    async def retry_failures(self, source: str) -> int:
        ids = await hints.reopen_failures(self.db, source)
        return len(await self.hint(source, dict.fromkeys(ids, lane_for_request(len(ids))), Trigger.RETRY))

    async def open_index(self, generation: Generation) -> Index:
        from freshdex.index.milvus import Index, Server  # slow to import, and the detector has no use for it

        server_address(self.config, "milvus")
        server, views = Server(self.config.servers), self.generations
        connect = partial(
            Index.connect,
            server,
            generation.collection,
            generation.dimensions,
            lexical=self.config.lexical,
            note_loss=Losses(self.supervisor, self.db, generation).note,
        )
        index = await patiently(connect, _CREATING_TOGETHER)
        self.resources.push_async_callback(index.close)
        index.name, views.indexes[generation.id] = views.latest(generation).collection, index
        self.resources.callback(views.indexes.pop, generation.id)
        return index

    async def open_embedder(self, generation: Generation) -> Embedder:
        embedder = await open_fitting_embedder(await pipeline_of(self.config, generation), generation.dimensions)
        self.resources.push_async_callback(embedder.close)
        return embedder


@asynccontextmanager
async def open_runtime(config: Config) -> AsyncIterator[Runtime]:
    """Waits for as long as a server is away."""
    servers, postgres, nats = config.servers, server_address(config, "postgres"), nats_access(config)
    async with AsyncExitStack() as resources:
        db = await patiently(lambda: Database.connect(postgres, servers.prefix, schema.admit))
        resources.callback(db.close)
        await patiently(lambda: schema.migrate(db, upgrade=False))
        known = await patiently(lambda: register(db, config))
        installation_id = known.serving.installation
        bus = await patiently(lambda: Bus.connect(nats, servers.prefix, installation_id, servers.nats_replicas))
        resources.push_async_callback(bus.close)
        await patiently(lambda: bus.ensure_streams(rescale=True))
        sources = open_sources(config)
        paces = {name: Pace(db, name, settings) for name, settings in config.sources.items()}
        for name, source in sources.items():
            source.pause, source.notes = paces[name].pause, StoredNotes(db, name)
            source.relist_groups = partial(groups.request, db, name)
            source.space_out = paces[name].space_out
            source.own_name = f"freshdex_{installation_id}_{digest(name).hex()[:8]}"
            resources.push_async_callback(source.close)
        async with Supervisor.running() as supervisor:
            supervisor.guard("schema", lambda: schema.watch(db))
            yield Runtime(config, db, bus, known, sources, paces, supervisor, resources)


def open_sources(config: Config) -> dict[str, Source[Any]]:
    return {name: source_class(settings.kind)(settings) for name, settings in config.sources.items()}


async def register(db: Database, config: Config, moved: Collection[str] = ()) -> Generations:
    """Records the configuration's pipeline and sources, or refuses those that do not fit the index."""
    while not (active := await generations.active(db)):
        await generations.create_first(db, await measured_recipe_of(config))
    known = Generations(db, active)
    await pipeline_of(config, known.serving)
    await installation.register_sources(db, {name: source.root for name, source in open_sources(config).items()}, moved)
    return known


def server_address(config: Config, server: str) -> str:
    address: str | None = getattr(config.servers, server)
    if not address:
        raise ConfigError(f"servers.{server} is not configured. Set it, or let `freshdex up` run its own.")
    return address


def nats_access(config: Config) -> Access:
    servers = config.servers
    return Access(server_address(config, "nats"), servers.nats_credentials, servers.nats_certificate, servers.nats_key)


async def patiently[T](attempt: Callable[[], Awaitable[T]], seconds: float = math.inf) -> T:
    """Services start in any order. An attempt that has begun is not cut short when the time is up."""
    failures, deadline = 0, time.monotonic() + seconds
    while True:
        try:
            return await attempt()
        except TransientError as error:
            if time.monotonic() >= deadline:
                raise
            if failures % 10 == 5:
                log.warning("waiting", reason=describe(error))
        await asyncio.sleep(backoff(failures, first=0.1, ceiling=1.0))
        failures += 1
