"""The protocol that a source implements."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

from pydantic import Field

from freshdex.domain import Lane, Metadata
from freshdex.settings import Interval, Principal, Section, Size

Tier = Literal["critical", "operational", "reference"]

_BUDGETS: dict[Tier, float] = {"critical": 300.0, "operational": 3600.0, "reference": 86400.0}


class SourceSettings(Section):
    """The keys that every `[sources.NAME]` table has."""

    kind: str
    tier: Tier = "operational"
    readers: list[Principal] | None = None
    sweep_interval: Interval | None = None
    max_size: Size = 20_000_000
    concurrency: int = Field(default=8, ge=1, le=256)

    @property
    def budget(self) -> float:
        """The age in seconds past which a result is stale."""
        return _BUDGETS[self.tier]

    @property
    def lane(self) -> Lane:
        return Lane.URGENT if self.tier == "critical" else Lane.NORMAL

    @property
    def seconds_between_sweeps(self) -> float:
        return self.sweep_interval or self.budget / 3


class Listed(NamedTuple):
    id: str
    version: str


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


@dataclass(frozen=True, slots=True)
class Changes:
    """What may have changed. A worker asks the source what is true."""

    touched: Sequence[str] = ()
    """Oldest change first."""
    missing: Sequence[str] = ()
    prefixes: Sequence[str] = ()
    """Every known id that starts with one of these may be gone."""
    gap: bool = False
    """Changes before this one may have been missed, so a sweep is needed."""


SettingsT = TypeVar("SettingsT", bound=SourceSettings)


class Source(ABC, Generic[SettingsT]):
    settings_class: ClassVar[type[SourceSettings]]

    def __init__(self, settings: SettingsT) -> None:
        """Does no I/O: every service creates its sources, whether or not it can reach them."""
        self.settings = settings

    @property
    @abstractmethod
    def root(self) -> str:
        """What the ids are relative to, without secrets. Another root is another source."""

    @abstractmethod
    async def check(self) -> None:
        """Raises `SourceUnavailableError` unless the root is readable with working credentials."""

    @abstractmethod
    def list(self) -> AsyncIterator[Sequence[Listed]]:
        """Every document, in pages. Ending proves that there is no other, so raise on any gap."""

    @abstractmethod
    async def fetch(self, doc_id: str) -> Document | None:
        """The document as it is now, or None if it is not found.

        None deletes the document, provided that `check` passes afterwards.
        """

    async def close(self) -> None:
        """Releases connections."""


@runtime_checkable
class Watchable(Protocol):
    def watch(self) -> AsyncGenerator[Changes]:
        """Yields once as soon as the watch is in place, and then for each change. Silence proves nothing."""
        ...
