"""The protocol that a source implements."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Annotated, ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable

from pydantic import Field, model_validator

from freshdex.content.parse import suffix_of
from freshdex.domain import EVERYONE, Finding, Lane, Listed, Membership, Metadata
from freshdex.settings import Interval, Principal, Regex, Rule, Seconds, Section, Size, last_match
from freshdex.sources.notes import Notes, NotesInMemory
from freshdex.sources.subscriptions import Subscriber
from freshdex.sources.triggers import Feed, Pushable, Watchable

Tier = Literal["critical", "operational", "reference"]

_BUDGETS: dict[Tier, float] = {"critical": 300.0, "operational": 3600.0, "reference": 86400.0}


class SourceSettings(Section):
    """The keys that every `[sources.NAME]` table has."""

    kind: str
    tier: Tier = "operational"
    tiers: dict[Rule, Tier] = {}
    readers: list[Principal] | None = None
    reader_rules: dict[Rule, list[Principal]] = {}
    namespaced: bool = False
    permission_interval: Interval = 3600.0
    permission_ceiling: Interval | None = None
    checks_per_second: float = Field(default=20.0, gt=0, le=10**6)
    sweep_interval: Interval | None = None
    deep_sweep_interval: Interval | None = None
    trust_versions: bool = True
    event_delay: Annotated[Seconds, Field(le=600)] = 3.0
    """How long a sweep waits for the event of a change, before it calls that drift."""
    max_size: Size = 100_000_000
    parse_timeout: Annotated[Interval, Field(le=86400)] = 300.0
    parse_memory: Annotated[Size, Field(ge=100_000_000, le=10**15)] = 2_000_000_000
    ignore_text: list[Regex] = []
    embed_metadata: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]] = []
    concurrency: int | None = Field(default=8, ge=1, le=256)
    requests_per_second: float | None = Field(default=None, ge=0.001)
    read_lag: Seconds | None = None
    """How long reads may trail events. None: not known, so each webhook is looked into again."""

    @model_validator(mode="after")
    def _check_permissions(self) -> Self:
        if self.permission_ceiling and self.permission_ceiling < self.permission_interval:
            raise ValueError("permission_ceiling must be at least permission_interval")
        return self

    def tier_of(self, doc_id: str) -> Tier:
        pattern = last_match(self.tiers, doc_id)
        return self.tier if pattern is None else self.tiers[pattern]

    def rule_of(self, doc_id: str) -> str | None:
        return last_match(self.reader_rules, doc_id)

    def readers_of(self, doc_id: str) -> list[str]:
        """For a document that brings none."""
        rule = self.rule_of(doc_id)
        return self.default_readers if rule is None else self.reader_rules[rule]

    @property
    def default_readers(self) -> list[str]:
        return [EVERYONE] if self.readers is None else self.readers

    @property
    def seconds_until_readers_expire(self) -> float:
        return self.permission_ceiling or max(86400.0, 4 * self.permission_interval)

    @property
    def check_rate(self) -> float:
        """The fetches a second that readers may cause."""
        return min(self.checks_per_second, (self.requests_per_second or math.inf) / 2)

    def budget(self, doc_id: str) -> float:
        """The age in seconds past which a result is stale."""
        return _BUDGETS[self.tier_of(doc_id)]

    @property
    def default_budget(self) -> float:
        return _BUDGETS[self.tier]

    @property
    def shortest_budget(self) -> float:
        return min(_BUDGETS[tier] for tier in (self.tier, *self.tiers.values()))

    @property
    def longest_budget(self) -> float:
        return max(_BUDGETS[tier] for tier in (self.tier, *self.tiers.values()))

    def lane(self, doc_id: str) -> Lane:
        """Where a live edit goes."""
        return Lane.URGENT if self.tier_of(doc_id) == "critical" else Lane.NORMAL

    @property
    def seconds_between_sweeps(self) -> float:
        return self.sweep_interval or self.shortest_budget / 3

    @property
    def seconds_between_deep_sweeps(self) -> float | None:
        return self.deep_sweep_interval or (None if self.trust_versions else self.shortest_budget / 3)


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    version: str
    """Equal to the listed version for as long as the document and its readers are unchanged."""
    content: bytes
    media_type: str
    title: str | None = None
    url: str | None = None
    modified_at: datetime | None = None
    metadata: Metadata = field(default_factory=dict)
    readers: list[str] | None = None
    """None: the source's readers. Empty: nobody."""


class Page(list[Listed]):
    """A page of a listing that also tells what it passed over, for status to show."""

    def __init__(self, listed: Iterable[Listed], unsupported: Iterable[str]) -> None:
        super().__init__(listed)
        self.unsupported = Counter(suffix_of(name)[:16] for name in unsupported)


@runtime_checkable
class Scoped(Protocol):
    def list_below(self, folder: str) -> AsyncIterator[Sequence[Listed]]:
        """Like `list`, for the ids that start with `folder`, which ends in `/`."""
        ...


class Retention(NamedTuple):
    what: str
    """Names it for an operator, who may have to remove it by hand."""
    size: int
    limit: int


@runtime_checkable
class Retaining(Protocol):
    """A source whose system keeps something for freshdex's sake, which grows while it is not read."""

    async def retention(self) -> Retention | None: ...

    async def release(self) -> None:
        """Called past the limit, and on a purge of the whole source. The feed's cursor has then expired."""
        ...


class Source[SettingsT: SourceSettings](ABC):
    """When it is throttled, a source raises `TransientError` with `retry_after`, which pauses every worker."""

    settings_class: ClassVar[type[SourceSettings]]
    events_name_deletes: ClassVar[bool] = False
    """Whether every delete comes as `Changes.missing`. If not, any event for a known document may be one."""
    has_readers: bool = True
    """Whether documents may bring readers of their own."""

    def __init__(self, settings: SettingsT) -> None:
        """Does no I/O: every service creates its sources, whether or not it can reach them."""
        self.settings = settings
        self.feed: Feed | None = None
        self.memberships: Callable[[], AsyncIterator[Sequence[Membership]]] | None = None
        """Lists every member of every group, in pages. Ending proves that there is no other."""
        self.pause: Callable[[float], Awaitable[None]] = asyncio.sleep
        """Waits, and has every worker wait. For a listing that is throttled, and would lose its place by raising."""
        self.space_out: Callable[[float], Awaitable[None]] = asyncio.sleep
        """Waits until the rate allows a further request, after which no worker starts one for that many seconds."""
        self.relist_groups: Callable[[], Awaitable[None]] = partial(asyncio.sleep, 0)
        """Has `memberships` listed soon, as when an event tells of a member who left, or a group is new."""
        self.subscriber: Subscriber | None = None
        self.notes: Notes = NotesInMemory()
        self.own_name = "freshdex"
        """Unique to this source of this installation, for what it makes in its system. Fit for an identifier."""

    @property
    @abstractmethod
    def root(self) -> str:
        """What the ids are relative to, without secrets. Another root is another source."""

    @property
    def is_pushed(self) -> bool:
        """Whether a watch or a webhook is set up to tell of every change."""
        return isinstance(self, Watchable | Pushable)

    @property
    def timely_feed(self) -> Feed | None:
        """The feed, if it is polled more often than the source is swept."""
        return self.feed if self.feed and self.feed.poll_interval < self.settings.seconds_between_sweeps else None

    @property
    def announces(self) -> Literal["everything", "edits", "nothing"]:
        """The changes that a sweep should never be the first to find."""
        feed = self.timely_feed
        return "everything" if self.is_pushed or (feed and feed.is_gap_free) else "edits" if feed else "nothing"

    @abstractmethod
    async def check(self) -> None:
        """Raises `SourceUnavailableError` unless the root is readable with working credentials."""

    @abstractmethod
    def list(self) -> AsyncIterator[Sequence[Listed]]:
        """Every document, in pages. Ending proves that there is no other, so raise on any gap."""

    @abstractmethod
    async def fetch(self, doc_id: str) -> Document | None:
        """The document as it is now, or None if it is not found.

        None deletes the document, provided that `check` then passes and a second call gives None too.
        """

    async def diagnose(self) -> Sequence[Finding] | None:
        """For `freshdex doctor`, and changes nothing. With None, doctor reads the feed's first cursor instead."""
        return None

    async def close(self) -> None:  # noqa: B027 - not every source holds any
        """Releases connections."""
